"""Where in an agent's or a workflow's run the code that is running stands."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from agent_framework import Executor, FunctionInvocationContext
from msgspec.structs import replace

from agentambit.adapting import (
    Binding,
    Cache,
    CallInfo,
    Settings,
    Source,
    StandingNotices,
    Turns,
    level,
    owner_of,
)
from agentambit.model.names import new_id

if TYPE_CHECKING:
    from agentambit_agent_framework.agents import AgentRun
    from agentambit_agent_framework.workflows import WorkflowRun

EVERYONE = "everyone"
"""The reader of a workflow's shared state, whose disputes concern each of its models."""
_MOST_SAVED_PATHS = 100


class Place(NamedTuple):
    """An agent, one of its tool calls, a workflow or one of its executors."""

    call: CallInfo
    settings: Settings
    standing: StandingNotices
    workflows: tuple[WorkflowRun, ...] = ()
    """Those that it is inside, outermost first."""
    agent: AgentRun | None = None
    tool: FunctionInvocationContext | None = None
    executor: Executor | None = None

    def inside(self, step: object, task: object, source: Source, **ids: Any) -> Place:
        """The place of one `task` of a `step` here, with other `ids` in its call."""
        outer = self.call.position
        assert outer is not None
        position = replace(outer, steps=(*outer.steps, level(step, task)), source=source)
        return self._replace(call=self.call._replace(position=position, **ids))

    def for_scope_of(self, binding: Binding) -> Place:
        """The same place, with notices of its own if those around it are another scope's."""
        owner, position = saved_owner(binding), self.call.position
        if _owners.setdefault(self.standing, owner) == owner or position is None:
            return self
        conversation = Conversation.of(position.conversation or position.run, binding)
        return self._replace(standing=conversation.standing)

    def read_by(self, reader: Hashable) -> Place:
        """The same place, which notes that a `reader` has used what it reads and writes."""
        return self._replace(call=self.call._replace(on_use=partial(self.standing.note, reader)))


_place: ContextVar[Place | None] = ContextVar("agentambit.agent_framework", default=None)
here = _place.get


@contextmanager
def at(place: Place | None) -> Iterator[None]:
    token = _place.set(place)
    try:
        yield
    finally:
        _place.reset(token)


def current_call() -> CallInfo:
    place = here()
    return place.call if place else CallInfo()


def saved_owner(binding: Binding) -> list[str]:
    """The caller's project and user, as a session or a workflow saves them."""
    return list(owner_of(binding.handle()))


class Conversation:
    """What this process knows of one session or workflow, for one project and user.

    What another process needs is kept in `saved`, a dict that travels in the framework's state.
    """

    def __init__(self) -> None:
        self.standing, self.turns = StandingNotices(), Turns()
        self.running: WeakKeyDictionary[AgentRun, asyncio.Task[Any] | None] = WeakKeyDictionary()
        self._run: str | None = None

    @staticmethod
    def of(name: str, binding: Binding) -> Conversation:
        owner = saved_owner(binding)
        key = name, binding.workspace.location, *owner
        conversation = _known.get(key) or _known.put(key, Conversation(), replace=False)
        _owners[conversation.standing] = owner
        return conversation

    def enter(self, run: AgentRun) -> bool:
        """Whether a `run` overlaps another. A failed one never ends, but its task moves on."""
        own = asyncio.current_task()
        overlaps = any(
            task and task is not own and not task.done() for task in self.running.values()
        )
        self.running[run] = own
        return overlaps

    def begin_run(self, saved: dict[str, Any]) -> None:
        self._run = new_id()
        saved.update(run=self._run, since=datetime.now(UTC).isoformat())

    def resumed_since(self, saved: dict[str, Any]) -> datetime | None:
        return None if saved["run"] == self._run else datetime.fromisoformat(saved["since"])


def save_paths(standing: StandingNotices, saved: dict[str, Any]) -> None:
    saved["paths"] = standing.paths()[-_MOST_SAVED_PATHS:]


def restore_paths(standing: StandingNotices, saved: Mapping[str, Any], binding: Binding) -> None:
    agent, known = binding.handle(), set(standing.paths())
    for path in (path for path in saved.get("paths", ()) if path not in known):
        standing.note(None, binding, agent, path)


_known: Cache[Hashable, Conversation] = Cache(2000)
_owners: WeakKeyDictionary[StandingNotices, list[str]] = WeakKeyDictionary()
