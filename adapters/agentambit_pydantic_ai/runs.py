"""Who is calling, and from where in a run. It is worked out from Pydantic AI's run context."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from msgspec.structs import replace
from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage

from agentambit import Agent
from agentambit.adapting import (
    Binding,
    Cache,
    CallInfo,
    Position,
    Settings,
    Source,
    StandingNotices,
    Turns,
    acting,
    as_id,
    level,
    tell,
)
from agentambit_pydantic_ai.internals import get_current_run_context, is_harness_calling
from agentambit_pydantic_ai.messages import last_response, name_of, notice_part, text_of, turn_of
from agentambit_pydantic_ai.settings import Lender

Context = RunContext[Any]
_CLOCK_SLACK = timedelta(minutes=5)


@dataclass
class _Conversation:
    """What this process remembers of a conversation from one run to the next."""

    first_run: str | None
    runs: deque[str | None] = field(default_factory=lambda: deque(maxlen=100))
    standing: StandingNotices = field(default_factory=StandingNotices)
    turns: Turns = field(default_factory=Turns)


_conversations: Cache[str | None, _Conversation] = Cache(2000)
_running: ContextVar[tuple[Run, Context] | None] = ContextVar("agentambit.run", default=None)


class Run:
    """One agent's run, which is part of the `outer` run whose tool or hook started it."""

    def __init__(self, ctx: Context, outer: tuple[Run, Context] | None) -> None:
        self.id = ctx.run_id
        self.agent_id = as_id((ctx.agent and ctx.agent.name) or acting().agent_id or "agent")
        self.settings = Settings()
        self.lender: Lender | None = outer[0].lender if outer else None
        self.is_briefed = False
        """Whether a capability adds notices to its prompts."""
        self.waiting: list[str] = []
        """The notices for its next model call."""
        self._told: tuple[int, list[str]] = -1, []
        self.tools: set[Callable[[], Binding]] = set()
        self.used: set[Binding] = set()
        """The bindings through which it has read or written."""
        self.has_recalled = False
        """Whether it has looked up what its history had used in other processes."""
        self.outer = outer
        history = list(takewhile(lambda message: message.run_id != self.id, ctx.messages))
        known = _conversations.put(ctx.conversation_id, _Conversation(self.id), replace=False)
        self.resumed_since: datetime | None = None
        if history and history[-1].run_id not in known.runs:
            began = next(filter(None, (message.timestamp for message in history)), None)
            self.resumed_since = began and began - _CLOCK_SLACK
        if self.id not in known.runs:
            known.runs.append(self.id)
        self.standing: StandingNotices = outer[0].standing if outer else known.standing
        session = as_id(ctx.conversation_id or self.id or "run")
        self._session: str = outer[0]._session if outer else session
        # An agent that a tool runs has not seen what it saw when it was last run.
        self._branch = session if outer else None
        self.reader: tuple[str | None, ...] = self.agent_id, self._branch
        self._place: Position = (
            outer[0].position(outer[1]) if outer else self._turn(ctx, history, known)
        )

    def _turn(self, ctx: Context, history: list[ModelMessage], known: _Conversation) -> Position:
        run = turn_of(ctx, history)
        if not history and known.first_run != self.id:  # it may be beside others with its id
            return Position(run)
        if (at := last_response(history)) >= 0:
            known.turns.answered(text_of(history[at : at + 1]))
        follows = known.turns.enter(run, self.agent_id, ctx.prompt)
        return Position(run, self._session, follows=follows)

    def position(self, ctx: Context) -> Position:
        if not ctx.tool_call_id:
            return replace(self._place, source=Source.AGENT)
        at = last_response(ctx.messages)
        step = name_of(ctx.messages[at]) if at >= 0 else (self.id, ctx.run_step)
        steps = (*self._place.steps, level(step, ctx.tool_call_id))
        return replace(self._place, steps=steps, source=Source.TOOL)

    def call(self, ctx: Context) -> CallInfo:
        return CallInfo(
            self.agent_id,
            self._session,
            self._branch,
            context=self._context(ctx),
            position=self.position(ctx),
            resumed_since=self.resumed_since,
            on_use=self._note,
        )

    def _note(self, binding: Binding, agent: Agent, path: str) -> None:
        self.used.add(binding)
        self.standing.note(self.reader, binding, agent, path)

    def told(self, step: int) -> list[str]:
        """The notices that were waiting for a `step`, for each attempt at its model call."""
        earlier = self._told[1] if self._told[0] == step else []
        self._told, self.waiting = (step, [*earlier, *self.waiting]), []
        return self._told[1]

    def around(self) -> Settings:
        """The settings of its capability, and then those of the runs that it is part of."""
        return self.settings.over(self.outer[0].around()) if self.outer else self.settings

    def _context(self, ctx: Context) -> Context:
        """An id function that is inherited expects the `deps` of the run that it came from."""
        own, outer = self.settings, self.outer
        if outer is None or callable(own.project_id) or callable(own.user_id):
            return ctx
        return outer[0]._context(outer[1]) if any(map(callable, self.around()[1:3])) else ctx


def run_of(ctx: Context, caller: Context | None = None) -> Run:
    """The run of a `ctx`. Without the capability nothing keeps it, and it is worked out again."""
    running = _running.get()
    if running and running[0].id == ctx.run_id:
        return running[0]
    return Run(ctx, (run_of(caller), caller) if caller else running)


@contextmanager
def entered(run: Run, ctx: Context) -> Iterator[None]:
    token = _running.set((run, ctx))
    try:
        yield
    finally:
        _running.reset(token)


def current_call() -> CallInfo:
    ctx = get_current_run_context()
    return run_of(ctx).call(ctx) if ctx else CallInfo()


def pass_on(notices: Sequence[str]) -> None:
    """Get notices to the running agent's model, or else log them."""
    ctx = get_current_run_context()
    if ctx and (run := run_of(ctx)).is_briefed:
        run.waiting += notices
    elif ctx and is_harness_calling():  # other code may be past the last model call, and add one
        said = text_of(ctx.messages)
        if new := [notice for notice in notices if notice not in said]:
            ctx.enqueue(notice_part(new))
    else:
        for notice in notices:
            tell(notice)
