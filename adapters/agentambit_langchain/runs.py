"""A run, the graphs that it invokes and their tasks, as they travel in LangChain's config."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from agentambit.adapting import (
    Acting,
    Binding,
    Cache,
    Shadow,
    Source,
    StandingNotices,
    fresh_session,
)
from agentambit.model.names import digest
from agentambit_langchain.internals import INTERRUPT, START

INVOCATION = "__ambit_invocation"
ACTING = "__ambit_acting"
"""Keys in `configurable`. LangGraph neither stores nor traces a key that starts so."""

Levels = tuple[tuple[str, str], ...]
_EVER = datetime(2000, 1, 1, tzinfo=UTC)
_latest: Cache[Hashable, StandingNotices] = Cache(2000)
"""What a thread has used, by its latest run in this process and that run's owner."""


@dataclass(eq=False)
class Run:
    """What lasts from a person's message to the answer, or the part of it in this process."""

    id: str = field(default_factory=lambda: fresh_session("graph"))
    thread: str | None = None
    owner: Hashable = None
    """Tells apart tenants that have a thread id in common."""
    resumed_since: datetime | None = None
    standing: StandingNotices = field(default_factory=StandingNotices)
    recalled: set[Hashable] = field(default_factory=set)
    """The agents whose earlier reads, in other processes, `standing` has."""

    def join(self, thread: str, before: str | None, after: str | None, resumes: bool) -> None:
        """Place the run in its thread, given the `input_mark` before and after its own input."""
        self.thread = thread
        if after is None:
            return
        self.id = digest(thread, after)
        earlier = None if before is None else _latest.pop((digest(thread, before), self.owner))
        if resumes or (before is not None and earlier is None):
            self.resumed_since = _EVER  # its models also hold what the earlier turns read
        self.standing = _latest.put((self.id, self.owner), earlier or self.standing)


def input_mark(checkpoint: Mapping[str, Any], is_waiting: bool) -> str | None:
    """The version of a thread's latest input, which every checkpoint up to the next one has.

    `is_waiting` says that no node has taken that input yet.
    """
    if is_waiting:
        return str(checkpoint["channel_versions"][START])
    seen = checkpoint["versions_seen"]
    versions = [seen[node][START] for node in seen if node != INTERRUPT and START in seen[node]]
    return str(max(versions)) if versions else None


class Waves:
    """Groups the `@task` calls of one caller. A wave ends when none of its calls is outstanding."""

    def __init__(self) -> None:
        self.of_call: list[int] = []
        self._unheard: list[Any] = []

    def begin(self) -> None:
        """Count a call that is about to be made."""
        # An async caller has yielded if its future is done. A thread's may be done at any time.
        self._unheard = [f for f in self._unheard if isinstance(f, Future) or not f.done()]
        self.of_call.append(self.of_call[-1] if self._unheard else len(self.of_call))

    def follow(self, future: Any) -> None:
        """Keep that call outstanding until its caller has waited for a result."""
        self._unheard.append(future)
        if isinstance(future, Future):
            wait = future.result

            def result(timeout: float | None = None) -> Any:
                try:
                    return wait(timeout)
                finally:
                    self._unheard = [each for each in self._unheard if not each.done()]

            future.result = result  # type: ignore[method-assign]


@dataclass(eq=False)
class Invocation:
    """One call of a graph: the root, a subgraph or a sub-agent."""

    run: Run
    caller: Task | None
    acting_agent: str | None
    """The agent that `acting_as` named around the call."""
    agent: str | None
    """Whom all of its nodes act as. Without one they are plain nodes."""
    is_declared: bool
    """Whether `create_agent` was given that name."""
    tools_agent: str
    """Whom a plain graph's `tools` node acts as, if its model's message is not signed."""
    backends: tuple[Binding, ...] = ()
    """The bindings of its deepagents backends, or else of those of the graph that it runs in."""
    shadows: tuple[Shadow[Any], ...] = ()
    """Likewise, for the backends that are in shadow."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """The fingerprint of the first unnamed agent that went by each name."""
    waves: defaultdict[str, Waves] = field(default_factory=lambda: defaultdict(Waves))
    model_calls: Counter[str] = field(default_factory=Counter)
    """Like `waves`, by the `frames` of the task that makes the calls."""

    def turn(self, frames: str) -> int:
        """A number that grows whenever the task at `frames` may have consulted a model."""
        waves = self.waves.get(frames)
        return self.model_calls[frames] + (len(waves.of_call) if waves else 0)


class Task(NamedTuple):
    """One execution of a node, or one tool call in it."""

    invocation: Invocation
    acting: Acting
    frames: str
    """LangGraph's path to it: `node:id|node:id`."""
    name: str
    source: Source
    levels: Levels
    node: str
    fork: str
    """The innermost `Send`, `@task` or tool call that it is, or runs in."""
    tool: str | None
    """The name of the tool that is running."""
