"""Keyed memory that goes into each model call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agent_framework import AgentSession, ContextProvider, FunctionTool, SessionContext

from agentambit import AmbitError, Entry, InvalidInput, Receipt
from agentambit.adapting import (
    IdSource,
    Settings,
    WorkspaceLike,
    collect_notices,
    off_loop,
    render,
    shadows,
)
from agentambit.tools import explain
from agentambit_agent_framework.agents import briefing, run_of
from agentambit_agent_framework.parts import AnyJudge, Part
from agentambit_agent_framework.places import at
from agentambit_agent_framework.tools import NAMESPACE, tools_of


class AmbitContextProvider(ContextProvider):
    """Shows each model call the team's newest memories, with their authors and notices.

    Agents can share one. Its methods act as the agent or executor that calls them, or else as the
    application. A write that is refused or held raises `Blocked`.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, that of another Ambit
            part of the run, or else the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the memories are kept. It is declared on first use.
        judge: Finds contradictions between memories. It may be a chat client.
        limit: How many of the newest memories a model is shown.
        max_chars: The room for their values together.
        source_id: The provider's name in the framework.
        shadow: True is refused, since it has no store of the app's to defer to.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = NAMESPACE,
        judge: AnyJudge = None,
        limit: int = 50,
        max_chars: int = 12_000,
        source_id: str = "ambit_memory",
        shadow: bool | None = None,
    ) -> None:
        shadows(self, shadow)
        super().__init__(source_id)
        for name, number in {"limit": limit, "max_chars": max_chars}.items():
            if type(number) is not int or number < 1:
                raise InvalidInput(f"{name} must be a whole number above 0, not {number!r}")
        self._part = Part(namespace, Settings(workspace, project_id, user_id), judge)
        self.limit, self.max_chars = limit, max_chars

    async def before_run(
        self, *, agent: Any, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        """Have the `agent` shown the memories in this `session`, leaving its `state` alone.

        Only where there are no model calls to reach do they go into the `context`, once.
        """
        run = await run_of(agent, session, context)
        if run.briefs:
            run.memories.append(self._shown)
            return
        with at(run.place):
            text, _ = await off_loop(self._shown)
        context.extend_messages(self, [briefing(text)] if text else [])

    def _shown(self) -> tuple[str, list[str]]:
        try:
            with collect_notices() as notices:
                entries = self._part.memory().entries(limit=self.limit)
        except InvalidInput:
            raise
        except AmbitError as error:
            return f"Your memory could not be read. {explain(error)}", []
        return render(entries, notices, self.max_chars), [entry.path for entry in entries]

    def tools(self, namespaces: Iterable[str] = ()) -> list[FunctionTool]:
        """The five memory tools, for this memory and the other `namespaces` named."""
        return list(tools_of(self._part, namespaces=namespaces))

    async def set(self, key: str, value: Any) -> Receipt:
        """Store any JSON `value` at a `key`, and return the receipt."""
        return await off_loop(lambda: self._part.memory().put(key, value))

    async def read(self, key: str) -> Entry | None:
        """The entry at a `key`, with its value, author and notice, or None."""
        return await off_loop(lambda: self._part.memory().get(key))

    async def entries(self) -> list[Entry]:
        """The caller's memories, newest first."""
        return await off_loop(lambda: self._part.memory().entries())

    async def delete(self, key: str) -> Receipt:
        """Remove the value at a `key`. The receipt is falsy if there was none."""
        return await off_loop(lambda: self._part.memory().delete(key))

    async def clear(self) -> None:
        """Delete what only the calling agent has written or, outside any, all of the scope's."""
        await off_loop(lambda: self._part.memory().clear())
