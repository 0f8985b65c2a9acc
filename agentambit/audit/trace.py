"""Tracing a value: who read it, what they wrote afterwards, who read that, and so on.

The audit shows order, not cause, so a trace says "written after reading".
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agentambit.errors import InvalidInput
from agentambit.model import LANDED, Address, Event, Filter, Op, Violation, describe
from agentambit.model.names import split_path
from agentambit.model.values import printable, quote

if TYPE_CHECKING:
    from agentambit.client.workspace import Workspace

MOST_STEPS = 2000
MOST_LEVELS = 25
_WRITES = frozenset({Op.WRITE, Op.DELETE})


class Step(Struct, kw_only=True):
    """Who read or wrote, and when."""

    agent_id: str
    session_id: str | None
    project_id: str | None
    user_id: str | None
    at: datetime
    trace_id: str | None = None
    """The OpenTelemetry trace of the run that did, if it had one."""


class TracedRead(Step, kw_only=True):
    """A session's first read of a version."""

    told: bool
    """Whether it came with the notice of a dispute."""
    wrote_afterwards: list[TracedWrite] = []


class TracedWrite(Step, kw_only=True):
    """One version of a key, with the sessions that read it."""

    path: str
    scope: str
    version: int
    deleted: bool
    value: str | None = None
    """The value or the parts that set it apart, quoted. Set only where a violation keeps it."""
    readers: list[TracedRead] = []
    shown_elsewhere: bool = False
    """This version is reached by a shorter route too, where its readers are listed."""


class Trace(Struct):
    """A tree of versions, their readers, and what those wrote afterwards.

    Args:
        target: The violation's id or the path that was traced.
        violation: That violation, or None if the target is a path.
        writes: The versions at the roots of the tree.
        truncated: Whether a limit on size or depth left some of the tree out.
        trace_id: The OpenTelemetry trace in which the violation happened, if there was one.
    """

    target: str
    violation: Violation | None
    writes: list[TracedWrite]
    truncated: bool = False
    trace_id: str | None = None

    def __iter__(self) -> Iterator[TracedWrite]:
        """Yield every version in the trace once, nearest first."""
        waiting = deque(self.writes)
        while waiting:
            if not (writing := waiting.popleft()).shown_elsewhere:
                yield writing
            waiting += (each for reading in writing.readers for each in reading.wrote_afterwards)

    def lines(self) -> list[str]:
        """Return the tree as lines of text that are safe to print."""
        run = [f"  trace: {self.trace_id}"] if self.trace_id else []
        lines = [*describe.block(self.violation), *run, ""] if self.violation else []
        for writing in self.writes:
            lines += _drawn(writing, "")
        if self.truncated:
            lines.append(f"(cut short at {MOST_STEPS:,} steps or {MOST_LEVELS} levels)")
        return [printable(line) for line in lines]


def trace(workspace: Workspace, target: str, scope: str | None = None) -> Trace:
    """Trace who read a value, and what they wrote afterwards.

    Args:
        workspace: The workspace whose audit is read.
        target: A violation's id, to start from its versions, or a `namespace/key`, to start from
            the key's newest versions.
        scope: For a path, only this scope's versions. By default it is every scope's.

    Returns:
        The trace. It has no `writes` if nothing was written to the path.

    Raises:
        InvalidInput: The target is neither a violation's id nor a path.
    """
    tracer = _Tracer(workspace)
    violation = None
    if "/" in target:
        namespace, key = split_path(target)
        writes = workspace.events(
            None, Filter(frozenset({namespace}), key, scope, ops=_WRITES, outcomes=LANDED)
        )
        newest = deque(writes, maxlen=MOST_STEPS // 10 + 1)
        tracer.truncated = len(newest) == newest.maxlen
        roots: list[tuple[Event, str | None]] = [(write, None) for write in newest]
    elif (violation := workspace.violation(target)) is not None:
        roots = list(_versions_in(workspace, violation))
    else:
        raise InvalidInput(f"{quote(target, 60)} is neither a violation's id nor a namespace/key")
    writings = tracer.follow(roots)
    run = _trace_id_of(workspace, violation) if violation else None
    return Trace(target, violation, writings, tracer.truncated, run)


def _trace_id_of(workspace: Workspace, violation: Violation) -> str | None:
    """Only the event that recorded it knows, since a bleed or a refused write made no version."""
    moment = Filter(
        frozenset({violation.namespace}),
        since=violation.at,
        until=violation.at + timedelta.resolution,
    )
    recorded = (each for each in workspace.events(None, moment) if each.violation == violation.id)
    return next((each.trace_id for each in recorded), None)


def _versions_in(workspace: Workspace, violation: Violation) -> Iterator[tuple[Event, str | None]]:
    for party, quoted in zip(violation.parties, describe.quoted_values(violation), strict=True):
        if party.version is not None:
            namespace, key = split_path(party.path or violation.path)
            own = Filter(
                frozenset({namespace}), key, party.scope, party.agent_id, party.session_id,
                ops=_WRITES, outcomes=LANDED,
            )  # fmt: skip
            writes = (w for w in workspace.events(None, own) if w.version == party.version)
            yield from ((write, quoted) for write in islice(writes, 1))


class _Tracer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._seen: set[str] = set()
        self._reads: dict[Address, dict[tuple[object, ...], Event]] = {}
        self._budget = MOST_STEPS
        self.truncated = False

    def follow(self, roots: list[tuple[Event, str | None]]) -> list[TracedWrite]:
        """Build the tree breadth first, so that each version is reached by its shortest chain."""
        writings = [self._writing(write, value) for write, value in roots]
        waiting = deque(
            (writing, write, 1) for writing, (write, _) in zip(writings, roots, strict=True)
        )
        while waiting and self._budget > 0 and waiting[0][2] <= MOST_LEVELS:
            writing, write, level = waiting.popleft()
            for read in self._within_budget(self._first_reads(write)):
                reading = TracedRead(**_who(read), told=read.told or write.key in read.told_of)
                writing.readers.append(reading)
                for later in self._within_budget(self._writes_after(read)):
                    reading.wrote_afterwards.append(following := self._writing(later))
                    if not following.shown_elsewhere:
                        waiting.append((following, later, level + 1))
        self.truncated |= bool(waiting)
        return writings

    def _within_budget(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            if self._budget <= 0:
                self.truncated = True
                return
            self._budget -= 1
            yield event

    def _writing(self, write: Event, value: str | None = None) -> TracedWrite:
        again = write.id in self._seen
        self._seen.add(write.id)
        return TracedWrite(
            **_who(write),
            path=f"{write.namespace}/{write.key}",
            scope=write.scope,
            version=write.version or 0,
            deleted=write.op is Op.DELETE,
            value=value,
            shown_elsewhere=again,
        )

    def _first_reads(self, write: Event) -> Iterator[Event]:
        key, version = write.key or "", write.version or 0
        address = Address(write.namespace, write.scope, key)
        if address not in self._reads:
            # One pass serves all of the key's versions, and a session's repeats are dropped.
            distinct = self._reads[address] = {}
            on_key = Filter(frozenset({write.namespace}), key, write.scope)
            for event in self._workspace.events(None, on_key):
                if given := event.versions_given(key):
                    distinct.setdefault((*_session(event), given), event)
        sessions = set()
        for read in self._reads[address].values():
            if version in read.versions_given(key) and _session(read) not in sessions:
                sessions.add(_session(read))
                yield read

    def _writes_after(self, read: Event) -> Iterator[Event]:
        own = Filter(
            agent_id=read.agent_id, session_id=read.session_id, ops=_WRITES, outcomes=LANDED
        )
        writes = self._workspace.events(read.cursor, own)
        return (write for write in writes if _session(write) == _session(read))


def _session(event: Event) -> tuple[str | None, ...]:
    return event.agent_id, event.session_id, event.project_id, event.user_id


def _who(event: Event) -> dict[str, Any]:
    return {name: getattr(event, name) for name in Step.__struct_fields__}


def _drawn(writing: TracedWrite, label: str) -> list[str]:
    value = f" = {writing.value}" if writing.value else ""
    verb = "deleted" if writing.deleted else "written"
    place = f" [{writing.scope}]" if writing.scope else ""
    again = " (its readers are shown elsewhere)" if writing.shown_elsewhere else ""
    what = f"{writing.path} v{writing.version}{place}{value}"
    title = f"{what}, {verb}{label} by {_named(writing)}{again}"
    return _tree(title, [_drawn_reading(reading) for reading in writing.readers])


def _drawn_reading(reading: TracedRead) -> list[str]:
    told = "told of the dispute" if reading.told else "not told of any dispute"
    following = [_drawn(writing, " after reading") for writing in reading.wrote_afterwards]
    return _tree(f"read by {_named(reading)}, {told}", following)


def _named(step: Step) -> str:
    project = f" (project: {step.project_id})" if step.project_id else ""
    run = f" in trace {step.trace_id}" if step.trace_id else ""
    return f"{step.agent_id}{project} @ {step.at:%Y-%m-%d %H:%M:%S}{run}"


def _tree(title: str, branches: list[list[str]]) -> list[str]:
    lines = [title]
    for number, (first, *rest) in enumerate(branches, 1):
        corner, margin = ("└─ ", "   ") if number == len(branches) else ("├─ ", "│  ")
        lines += [corner + first, *(margin + line for line in rest)]
    return lines
