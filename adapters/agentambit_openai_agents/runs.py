"""One call of the runner: whose it is, which agent is speaking, and where it has got to."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import Any

from agents import RunContextWrapper, get_current_trace
from agents.tool_context import ToolContext
from msgspec.structs import replace

from agentambit import AmbitError
from agentambit.adapting import (
    Binding,
    BoundTool,
    Cache,
    CallInfo,
    Settings,
    acting,
    as_id,
    in_shadow,
    off_loop,
    owner_of,
    refuse_foreign,
)
from agentambit.model.names import make_scope, new_id
from agentambit_openai_agents.places import Place, Series, tick

MEMORY = "openai-agents-memory"
_CLOCK_SKEW = timedelta(minutes=5)
running: ContextVar[Run | None] = ContextVar("agentambit.openai_agents.run", default=None)
_series: Cache[Hashable, Series] = Cache(2000)


class Run:
    """A call of `Runner.run`, `run_sync` or `run_streamed`, also one that a tool makes.

    Args:
        agent: The name of the agent that it starts with.
        said: The latest of its input.
        context: Its context.
        session: The settings of its session, if that is Ambit's.
        conversation: The id of the conversation that it continues, if any.
        resumed: Where it had got to, if it was paused.
    """

    def __init__(
        self,
        agent: str,
        said: object,
        context: RunContextWrapper[Any],
        session: Settings | None,
        conversation: str | None,
        resumed: Place | None,
    ) -> None:
        self.parent: Run | None = (parent := running.get())
        self.context, self.resumed, self.session = context, resumed, session
        settings = session or Settings()
        self.settings: Settings = settings.over(parent.settings) if parent else settings
        self.binding: Binding | None = None
        """What the tools inherit from."""
        if parent and parent.settings == self.settings:
            self.binding = parent.binding
        self.has_hooks: bool = bool(parent and parent.has_hooks)
        self.in_shadow: bool = bool(parent and parent.in_shadow)
        self.tools: dict[Hashable, BoundTool] = dict(parent.tools) if parent else {}
        """One of each set of Ambit's tools that the agents have had so far."""
        self.audiences: list[str] = []
        """The conversation and the trace, whose other runs may repeat what this one reads."""
        self.recalled: set[Hashable] = set()
        """The earlier tool calls, and agents' audits, whose entries it already follows."""
        self._is_resumed: bool = bool(resumed or (parent and parent._is_resumed))
        self._place: Place | None = None
        self._first, self._started, self._trace = as_id(agent), tick(), get_current_trace()
        self._conversation = as_id(str(conversation)) if conversation else None
        self._said = said
        self._series: Series | None = None
        self._children = Series(is_workflow=True)
        self._owner: tuple[str, str] | None = None

    def adopt(self, settings: Settings, shadow: bool | None) -> None:
        """Put the `settings` of some hooks before those that the run has, with their `shadow`."""
        self.has_hooks, self.in_shadow = True, in_shadow(shadow)
        if (merged := settings.over(self.settings)) != self.settings:
            self.settings, self.binding = merged, None

    @property
    def _has_workspace(self) -> bool:
        """If not, only its tools can know one, and none must be created for the run."""
        if self.in_shadow and not (self.session or self.tools):
            return False
        return self.session is not None or any(self.settings) or self.binding is not None

    @property
    def agent(self) -> str:
        place = self._place or self.resumed
        return place.agent if place else self._first

    async def place(self) -> Place:
        """Where it has got to. The first call finds out whose it is."""
        if self._has_workspace and not (self.binding and self._place):
            await off_loop(self.identify)
        above = await self.parent.place() if self.parent else None
        self._place = self._place or self._enter(above)
        return self._place

    async def next_turn(self, agent: str) -> Place:
        """Note that the model of an `agent` is being called."""
        self._place = replace(await self.place(), agent=as_id(agent), turn=new_id())
        return self._place

    def end(self, answer: object) -> None:
        if self._series:
            self._series.turns.answered(answer, self.agent)
            self._series.leave(self._first, self.agent)

    def call(self, place: Place, call_id: str | None = None) -> CallInfo:
        """What is known of the agent at a `place`, or of its tool call with this `call_id`."""
        return CallInfo(
            place.agent,
            place.session_id,
            context=self.context,
            position=place.position(call_id),
            resumed_since=place.began if self._is_resumed else None,
        )

    def identify(self) -> None:
        """Open the workspace, and refuse to resume another project's or user's run. It blocks."""
        if not self._has_workspace:
            return
        self.binding = self.binding or self.settings.bind(MEMORY, short_lived=True)
        agent = None
        with suppress(AmbitError):  # the session or the tool that is refused will say why
            agent = self.binding.handle(call=CallInfo(self.agent, context=self.context))
            self._owner = owner_of(agent)
        if agent and self.resumed and (owner := self.resumed.owner) and owner != self._owner:
            scope = make_scope({"project": owner[0], "user": owner[1]})
            refuse_foreign(agent, f"{self.binding.namespace}/{self.resumed.session_id}", scope)

    def _enter(self, above: Place | None) -> Place:
        if self.parent and above:
            self.audiences = self.parent.audiences
            turn = self.resumed.turn if self.resumed else ""
            if isinstance(self.context, ToolContext):  # an agent as a tool
                steps = above.position(self.context.tool_call_id).steps
            else:
                self._series = self.parent._children
                steps = (*above.position("").steps, self._series.enter(self._started, self._first))
            return replace(above, agent=self.agent, steps=steps, turn=turn, owner=self._owner)
        if self.resumed:
            self.audiences = [self.resumed.session_id]
            return self.resumed
        around = acting()
        series = Series(is_workflow=self._trace is not None)
        if key := self._trace or self._conversation:
            ids = self._owner, around.project_id, around.user_id
            series = _series.put((key, ids), series, replace=False)
        step, self._series = series.enter(self._started, self._first), series
        session_id = self._conversation or around.session_id or series.id
        self.audiences = list({session_id, series.id} if self._trace else [session_id])
        began = datetime.now(UTC) - _CLOCK_SKEW
        place = Place(series.run, session_id, self._conversation, began, self._first, (step,))
        follows = series.turns.enter(place.run, self._first, self._said)
        return replace(place, owner=self._owner, follows=follows)
