"""An index of the audit, to count its events and page backwards. Stores read it only forwards."""

from __future__ import annotations

import threading
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import compress, count, groupby, islice
from math import inf
from operator import attrgetter
from time import monotonic
from typing import Any, Literal, NamedTuple, cast

from agentambit.client.workspace import Workspace
from agentambit.errors import InvalidInput
from agentambit.model import Event, Filter, Op, Outcome
from agentambit.model.requests import Answer, EventPage, Events, Request

STRETCH = 50
"""The events between two cursors that are kept."""
_BATCH = 5000
_IDS = ("session_id", "user_id", "scope", "project_id", "agent_id")
_LISTED = ("key", "session_id", "scope")
"""Each value of these has a list of its positions, since a trace asks for many in turn."""
_REFUSED_OR_TOLD = frozenset({Outcome.EMITTED, Outcome.BLOCKED, Outcome.OBSERVED})
_kind = attrgetter("namespace", "op", "outcome")


class Unrecorded(NamedTuple):
    """A broken rule that has an event, and no violation of its own."""

    namespace: str
    at: datetime
    kind: Literal["logged", "repeated"]


class AuditIndex:
    """A column of numbers for each field that can be filtered by. Hold `lock` to use it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.lock = threading.Lock()
        self._start_again()

    def _start_again(self) -> None:
        self._cursors: list[str | None] = [None]
        self._first: str | None = None
        self._last: str | None = None
        self._before_last: str | None = None
        self._codes: dict[object, int] = defaultdict(count().__next__)
        self._kinds: dict[tuple[str, Op, Outcome], int] = defaultdict(count().__next__)
        self._columns = {name: array("I") for name in (*_IDS, "kind")}
        self._times = array("d")
        self._periods: list[tuple[float, float]] = []
        self._lists: dict[str, dict[str | None, array[int]]] = {
            name: defaultdict(lambda: array("I")) for name in _LISTED
        }
        self.unrecorded: dict[int, Unrecorded] = {}
        self.last_used: dict[str, datetime] = {}
        """When each namespace was last used by anyone but an operator."""
        self.last_shadowed: dict[str, datetime] = {}
        """Likewise, in shadow."""

    def __len__(self) -> int:
        return len(self._times)

    def catch_up(self, deadline: float) -> bool:
        """Take in new events until the deadline, and return whether that reached the end."""
        if self._last and not self._is_intact():
            self._start_again()
        while events := self._read(self._last, _BATCH):
            self._add(events)
            if len(events) < _BATCH:
                break
            if monotonic() > deadline:
                return False
        return True

    def _read(self, after: str | None, limit: int) -> Sequence[Event]:
        return self._workspace.runner.run(Events(after=after, limit=limit)).events

    def _is_intact(self) -> bool:
        """Whether the store still has what was counted. It may be pruned, or restored."""
        try:
            ends = [*self._read(None, 1), *self._read(self._before_last, 1)]
        except InvalidInput:
            return False
        return [event.cursor for event in ends] == [self._first, self._last]

    def _add(self, events: Sequence[Event]) -> None:
        by_key, by_session, by_scope = (self._lists[name] for name in _LISTED)
        for position, event in enumerate(events, len(self)):
            by_session[event.session_id].append(position)
            by_scope[event.scope].append(position)
            for key in event.versions or (() if event.key is None else (event.key,)):
                by_key[key].append(position)
            if event.outcome is Outcome.LOGGED:
                self.unrecorded[position] = Unrecorded(event.namespace, event.at, "logged")
            elif event.op is Op.READ and event.outcome in _REFUSED_OR_TOLD and not event.violation:
                self.unrecorded[position] = Unrecorded(event.namespace, event.at, "repeated")
            if event.basis and not event.basis.operator:
                self.last_used[event.namespace] = event.at
                if event.shadow:
                    self.last_shadowed[event.namespace] = event.at
        self._cursors += (e.cursor for e in islice(events, ~len(self) % STRETCH, None, STRETCH))
        for name in _IDS:
            self._columns[name].extend(map(self._codes.__getitem__, map(attrgetter(name), events)))
        self._columns["kind"].extend(map(self._kinds.__getitem__, map(_kind, events)))
        self._times.extend(event.at.timestamp() for event in events)
        del self._periods[-1:]
        for start in range(len(self._periods) * _BATCH, len(self), _BATCH):
            times = self._times[start : start + _BATCH]
            self._periods.append((min(times), max(times)))
        self._first = self._first or events[0].cursor
        self._before_last = events[-2].cursor if len(events) > 1 else self._last
        self._last = events[-1].cursor

    def select(self, matching: Filter, among: Sequence[int] | None = None) -> Sequence[int]:
        """The positions of the events that a filter admits, in order."""
        named = ((name, getattr(matching, name)) for name in _LISTED)
        lists = {name: self._lists[name].get(of, ()) for name, of in named if of is not None}
        found = min([self._span(matching), *lists.values()], key=len) if among is None else among
        for column, admits in self._tests(matching):
            if isinstance(found, range):
                cells: Iterable[object] = column[found.start : found.stop]
            else:
                cells = map(column.__getitem__, found)
            found = list(compress(found, map(admits, cells)))
        keyed = lists.get("key")  # an event may have many keys, so they have no column
        if keyed is None or keyed is found:
            return found
        if len(found) < len(keyed) // 20:
            return [at for at in found if at in keyed[(n := bisect_left(keyed, at)) : n + 1]]
        return list(filter(set(keyed).__contains__, found))

    def _span(self, matching: Filter) -> range:
        """The positions outside which nothing is in the period. Times are only roughly in order."""
        since = matching.since.timestamp() if matching.since else -inf
        until = matching.until.timestamp() if matching.until else inf
        near = [at for at, (low, high) in enumerate(self._periods) if high >= since and low < until]
        return (
            range(near[0] * _BATCH, min(len(self), (near[-1] + 1) * _BATCH)) if near else range(0)
        )

    def _tests(self, matching: Filter) -> Iterable[tuple[array[Any], Callable[[Any], bool]]]:
        """A test of one column for each filter that is set. The usual narrowest come first."""
        for name in _IDS:
            if (wanted := getattr(matching, name)) is not None:
                yield self._columns[name], {self._codes.get(wanted)}.__contains__
        sets = matching.namespaces, matching.ops, matching.outcomes
        kinds = {
            code
            for kind, code in self._kinds.items()
            if all(among is None or part in among for part, among in zip(kind, sets, strict=True))
        }
        if len(kinds) < len(self._kinds):
            yield self._columns["kind"], kinds.__contains__
        if matching.since:
            yield self._times, matching.since.timestamp().__le__
        if matching.until:
            yield self._times, matching.until.timestamp().__gt__

    def events(self, positions: Iterable[int]) -> list[Event]:
        """Read the events at these positions, which are in order."""
        found: list[Event] = []
        for stretch, near in groupby(positions, lambda position: position // STRETCH):
            offsets = [position % STRETCH for position in near]
            read = self._read(self._cursors[stretch], offsets[-1] + 1)
            found += (read[offset] for offset in offsets if offset < len(read))
        return found


class IndexedRunner:
    """Runs requests on a workspace, finding events through the index. For one thread and task."""

    def __init__(self, workspace: Workspace, index: AuditIndex) -> None:
        self._runner, self._index = workspace.runner, index
        self._positions: dict[str | None, int] = {None: -1}
        self.location, self.listeners = self._runner.location, self._runner.listeners

    def run(self, request: Request[Answer]) -> Answer:
        page = self._find(request) if isinstance(request, Events) else None
        return self._runner.run(request) if page is None else cast("Answer", page)

    def _find(self, request: Events) -> EventPage | None:
        if request.after not in self._positions:
            return None
        with self._index.lock:
            found = self._index.select(request.filter)
            found = found[bisect_right(found, self._positions[request.after]) :]
            if len(found) > max(_BATCH, len(self._index) // STRETCH):
                return None  # the store reads so many faster in one pass
            events = self._index.events(found[: request.limit])
        self._positions.update(zip((event.cursor for event in events), found, strict=False))
        return EventPage(tuple(events), more=len(found) > request.limit)

    def close(self) -> None:
        """The workspace stays open, since it is not this runner's."""
