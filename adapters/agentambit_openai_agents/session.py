"""A conversation that belongs to a project and user."""

from __future__ import annotations

from typing import Any, NoReturn, cast

from agents import SessionSettings, TResponseInputItem
from agents.memory import (
    SessionABC,
    await_session_mutation,
    coerce_session_settings,
    resolve_session_limit,
)

from agentambit import InvalidInput
from agentambit.adapting import (
    CallInfo,
    IdSource,
    Memory,
    Settings,
    Stack,
    WorkspaceLike,
    as_id,
    off_loop,
    shadows,
)
from agentambit.model.names import check_name
from agentambit_openai_agents.runs import running

NAMESPACE = "openai-agents-sessions"


class AmbitSession(SessionABC):
    """A `Session` of which each project and user has its own. Items name the agent that added them.

    In a run, it and `AmbitHooks` each take from the other what they leave out.

    Args:
        session_id: The conversation.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it and may take the run's
            `RunContextWrapper`. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where conversations are kept. It is declared on first use.
        session_settings: As for `SQLiteSession`: how many items a run is given.
        shadow: True is refused, since it has no store of the app's to defer to.

    Raises:
        InvalidInput: For an id that cannot be stored.
    """

    def __init__(
        self,
        session_id: str,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = NAMESPACE,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        shadow: bool | None = None,
    ) -> None:
        shadows(self, shadow)
        check_name("session_id", as_id(session_id) if isinstance(session_id, str) else session_id)
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or {})
        self.ambit_settings = Settings(workspace, project_id, user_id).checked()
        self._outside_runs: Settings | None = None
        self._namespace = namespace
        self._bound: tuple[Settings, Memory] | None = None

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)
        limit = None if limit is not None and limit < 0 else limit  # as in SQLite
        return await off_loop(lambda: self._stack().latest(limit))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items := [item for item in items if item is not None]:
            await await_session_mutation(off_loop(lambda: self._stack().extend(items)))

    async def pop_item(self) -> TResponseInputItem | None:
        item = await await_session_mutation(off_loop(lambda: self._stack().pop()))
        return cast("TResponseInputItem | None", item)

    async def clear_session(self) -> None:
        await await_session_mutation(off_loop(lambda: self._stack().clear()))

    def close(self) -> None:
        """Do nothing, for code written for `SQLiteSession`. Other sessions share the workspace."""

    def _stack(self) -> Stack:
        key, run = as_id(self.session_id), running.get()
        settings = self._outside_runs or self.ambit_settings
        if run:
            settings = self.ambit_settings.over(run.settings._replace(judge=None))
            self._outside_runs = _agreed(self._outside_runs or settings, settings)
        if (bound := self._bound) is None or bound[0] != settings:
            binding = settings.bind(self._namespace, short_lived=True, kind="state")
            bound = self._bound = settings, Memory(binding)
        call = CallInfo(run.agent, key, context=run.context) if run else CallInfo(None, key)
        memory = bound[1]
        return Stack(memory, key, memory.binding.handle(branch="", call=call))


def _agreed(earlier: Settings, latest: Settings) -> Settings:
    """What a session goes by between its runs. An id on which their hooks differ is not guessed."""
    return latest._replace(
        project_id=latest.project_id if latest.project_id == earlier.project_id else _unknown,
        user_id=latest.user_id if latest.user_id == earlier.user_id else _unknown,
    )


def _unknown() -> NoReturn:
    raise InvalidInput(
        "this session has run for several projects or users: name one with acting_as(...)"
    )
