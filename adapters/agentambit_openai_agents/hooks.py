"""Run hooks that say whose a run is."""

from __future__ import annotations

from typing import Any

from agents import Agent, AgentHookContext, Model, RunContextWrapper, Tool
from agents.lifecycle import RunHooksBase

from agentambit import InvalidInput
from agentambit.adapting import IdSource, JudgeLike, Settings, WorkspaceLike, hooks_in_shadow
from agentambit_openai_agents.judging import judge_of
from agentambit_openai_agents.runs import running


class AmbitHooks(RunHooksBase[Any, Agent[Any]]):
    """Gives a run's session and tools, nested agents' included, whatever they leave out.

    To keep hooks of your own, subclass it. Your methods need not call `super()`.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the session's.
        project_id: The project, or a function that returns it and may take the run's
            `RunContextWrapper`. `acting_as` overrides it. By default, the session's.
        user_id: The end user, likewise.
        judge: Finds contradictions between memories. It may be one of the SDK's `Model`s.
        shadow: Add no notice of its own. Parts that enforce still give theirs. By default, as
            `AMBIT_SHADOW` says.
    """

    ambit_settings = Settings()  # for a subclass that has a constructor of its own
    ambit_shadow: bool | None = None

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        judge: JudgeLike | Model | None = None,
        shadow: bool | None = None,
    ) -> None:
        self.ambit_shadow = hooks_in_shadow(self, shadow)
        judge = None if self.ambit_shadow and isinstance(judge, Model) else judge_of(judge)
        self.ambit_settings = Settings(workspace, project_id, user_id, judge).checked()

    # These two serve an app whose own hooks pass each call on to a list of others.

    async def on_agent_start(self, context: AgentHookContext[Any], agent: Agent[Any]) -> None:
        self._join()

    async def on_tool_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool
    ) -> None:
        self._join()

    def _join(self) -> None:
        if (run := running.get()) is None:
            return
        before = run.settings
        run.adopt(self.ambit_settings, self.ambit_shadow)
        if run.session and run.session.over(before)[:3] != run.session.over(run.settings)[:3]:
            raise InvalidInput(
                "the session is read before other hooks call AmbitHooks, so it cannot inherit "
                "from them: give AmbitSession the same workspace and ids"
            )
