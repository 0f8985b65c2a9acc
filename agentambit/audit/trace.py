"""Tracing a value: who read it, what they wrote afterwards, who read that, and so on.

The audit shows order, not cause, so a trace says "written after reading".
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from agentambit.errors import InvalidInput
from agentambit.model import (
    LANDED,
    Address,
    Event,
    Filter,
    Op,
    Outcome,
    Status,
    Violation,
    describe,
)
from agentambit.model.lineage import WRITES, AfterRead, address_of, is_agents_read, session_of
from agentambit.model.names import split_path
from agentambit.model.values import printable, quote

if TYPE_CHECKING:
    from agentambit.client.workspace import Workspace

MOST_STEPS = 2000
MOST_LEVELS = 25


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
    erased: bool = False
    """Its value has been erased since."""
    retracted: bool = False
    """It has been taken back since."""
    cut: bool = False
    """A limit on size or depth was reached here, so more may follow from it than is listed."""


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
            None, Filter(frozenset({namespace}), key, scope, ops=WRITES, outcomes=LANDED)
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
        session_id=violation.actor.session_id,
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
                ops=WRITES, outcomes=LANDED,
            )  # fmt: skip
            writes = (w for w in workspace.events(None, own) if w.version == party.version)
            yield from ((write, quoted) for write in islice(writes, 1))
    if violation.action is Outcome.HELD:  # its id is its approval's, which the landed writes name
        approved = (
            each for each in workspace.approvals(Status.APPROVED) if each.id == violation.id
        )
        quoted = describe.quoted_values(violation)[-1]
        for namespace, scope, key in {w.address: None for each in approved for w in each.writes}:
            on_key = Filter(frozenset({namespace}), key, scope, ops=WRITES, outcomes=LANDED)
            for write in workspace.events(None, on_key):
                if write.basis and write.basis.approval == violation.id:
                    yield write, quoted if f"{namespace}/{key}" == violation.path else None


class _OnKey(NamedTuple):
    reads: list[Event]
    erased_upto: int
    has_retraction: bool


class _Tracer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._seen: set[str] = set()
        self._keys: dict[Address, _OnKey] = {}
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
            for read in self._within_budget(self._first_reads(write), writing):
                reading = TracedRead(**_who(read), told=read.told or write.key in read.told_of)
                writing.readers.append(reading)
                for later in self._within_budget(self._writes_after(read), writing):
                    reading.wrote_afterwards.append(following := self._writing(later))
                    if not following.shown_elsewhere:
                        waiting.append((following, later, level + 1))
        for writing, _, _ in waiting:
            writing.cut = self.truncated = True
        return writings

    def _within_budget(self, events: Iterator[Event], under: TracedWrite) -> Iterator[Event]:
        for event in events:
            if self._budget <= 0:
                under.cut = self.truncated = True
                return
            self._budget -= 1
            yield event

    def _writing(self, write: Event, value: str | None = None) -> TracedWrite:
        again = write.id in self._seen
        self._seen.add(write.id)
        erased, retracted = self._fate(write)
        return TracedWrite(
            **_who(write),
            path=f"{write.namespace}/{write.key}",
            scope=write.scope,
            version=write.version or 0,
            deleted=write.op is Op.DELETE,
            value=value,
            shown_elsewhere=again,
            erased=erased,
            retracted=retracted,
        )

    def _first_reads(self, write: Event) -> Iterator[Event]:
        key, version, sessions = write.key or "", write.version or 0, set()
        for read in self._on_key(address_of(write)).reads:
            if version in read.versions_given(key) and session_of(read) not in sessions:
                sessions.add(session_of(read))
                yield read

    def _on_key(self, address: Address) -> _OnKey:
        """One pass serves all of a key's versions, and a session's repeats are dropped."""
        if address not in self._keys:
            (namespace, scope, key), erased_upto, has_retraction = address, 0, False
            reads: dict[object, Event] = {}
            for event in self._workspace.events(None, Filter(frozenset({namespace}), key, scope)):
                if is_agents_read(event, key):
                    reads.setdefault((session_of(event), event.versions_given(key)), event)
                elif event.op is Op.ERASE and event.agent_id != "ambit":  # not an expiry
                    erased_upto = event.version or erased_upto
                has_retraction |= event.op is Op.RETRACT
            self._keys[address] = _OnKey(list(reads.values()), erased_upto, has_retraction)
        return self._keys[address]

    def _fate(self, write: Event) -> tuple[bool, bool]:
        """Whether a version is erased, and whether it is retracted.

        The audit says that a key had either, and only its history says of which versions.
        """
        address, number = address_of(write), write.version or 0
        known = self._on_key(address)
        may_be_erased = write.op is not Op.DELETE and number <= known.erased_upto
        if not (may_be_erased or known.has_retraction):
            return False, False
        try:
            viewer = self._workspace.operator("ambit", address.scope, session_id="trace")
            kept = viewer.history(address.path, after=number - 1, upto=number)
        except InvalidInput:  # its namespace is no longer declared
            return False, False
        return may_be_erased and (not kept or kept[0].erased), bool(kept and kept[0].retracted)

    def _writes_after(self, read: Event) -> Iterator[Event]:
        own = Filter(agent_id=read.agent_id, session_id=read.session_id, ops=WRITES)
        later = self._workspace.events(read.cursor, own)
        return filter(AfterRead().wrote, (e for e in later if session_of(e) == session_of(read)))


def _who(event: Event) -> dict[str, Any]:
    return {name: getattr(event, name) for name in Step.__struct_fields__}


def _drawn(writing: TracedWrite, label: str) -> list[str]:
    value = f" = {writing.value}" if writing.value else " (erased)" * writing.erased
    verb = "deleted" if writing.deleted else "written"
    place = f" [{writing.scope}]" if writing.scope else ""
    again = " (its readers are shown elsewhere)" if writing.shown_elsewhere else ""
    what = f"{writing.path} v{writing.version}{place}{value}"
    what += " (retracted)" * writing.retracted
    title = f"{what}, {verb}{label} by {_named(writing)}{again}" + " (cut short here)" * writing.cut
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
