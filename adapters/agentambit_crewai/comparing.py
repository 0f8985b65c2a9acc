"""The facts that `compare: meaning` needs about a memory: its group, and its neighbours.

A group is the folder that a `Memory`, or a scoped view of one, remembers into. A private memory is
in none. One that no `Memory` placed is in its own folder's, until one that reaches it comes close.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from crewai.memory.types import MemoryRecord

from agentambit.adapting import APP, EXTERNAL, GROUP, Screen
from agentambit_crewai.call_context import CallContext
from agentambit_crewai.calling import calling
from agentambit_crewai.index import Index, Indexed, Wanted
from agentambit_crewai.records import Stored, Vector, folder, team_folder

_MOST = 5
_NO_AGENT = frozenset({APP, EXTERNAL})


class Facts(NamedTuple):
    notes: dict[str, Any]
    near: list[str] = []
    similar: list[str] = []
    weighed: frozenset[tuple[str, int]] = frozenset()
    """The key and version of each that scored as similar, whether or not a judge cleared it."""


def group_older(context: CallContext) -> None:
    """Write down the groups of the memories that have none stored, so that they take part."""
    if not context.cache.rule.compares_meaning:
        return
    with context.cache.view() as index:
        rows = filter(None, map(index.row, index.ungrouped))
        notes = {row.key: {GROUP: row.group or False} for row in rows}
    _annotate(context, notes)


def _annotate(context: CallContext, notes: dict[str, dict[str, Any]]) -> None:
    if notes:
        context.agent.annotate(context.namespace, notes)
        context.cache.reload(context.agent, notes)


class Comparer:
    """Finds what one storage's new memories are near to, by CrewAI's own vectors."""

    def __init__(self, similarity: float, screen: Screen | None) -> None:
        self._similarity, self._screen = similarity, screen

    def facts(
        self, context: CallContext, record: MemoryRecord, vector: Vector, before: Stored | None
    ) -> Facts:
        if record.private:
            return Facts({GROUP: False})
        group, is_placed = _group(folder(record.scope), before)
        wanted, near = _meeting(group, record.id), []
        with context.cache.view() as index:
            similar = self._similar(context, index, vector, wanted)
            # A `Memory` has just searched with this vector. A bulk load would pay for each record.
            if calling.get().memory and context.cache.rule.compares_meaning:
                near = [row for row, _ in index.nearest(vector, wanted, _MOST)]
        joining = (row for row in (*near, *similar) if row.group != group)
        _annotate(context, {row.key: {GROUP: group} for row in joining})
        notes = {GROUP: group, "placed": True} if is_placed else {GROUP: group}
        keys, weighed = self._uncleared(context, record, similar), frozenset(map(_which, similar))
        return Facts(notes, [row.key for row in near], keys, weighed)

    def late(
        self, context: CallContext, record: MemoryRecord, vector: Vector, facts: Facts
    ) -> list[str]:
        """The similar memories that have landed since a memory's `facts` were gathered."""
        if record.private:
            return []
        wanted = _meeting(facts.notes[GROUP], record.id)
        with context.cache.view() as index:
            similar = self._similar(context, index, vector, wanted)
        late = [row for row in similar if _which(row) not in facts.weighed]
        return self._uncleared(context, record, late)

    def _uncleared(
        self, context: CallContext, record: MemoryRecord, similar: list[Indexed]
    ) -> list[str]:
        found = context.fetch((row.key for row in similar), peek=True)
        texts = {key: each.value.content for key, each in found.items()}
        differing = {k: t for k, t in texts.items() if t.split() != record.content.split()}
        return self._screen.conflicting(differing, record.content) if self._screen else [*differing]

    def has_rivals(self, context: CallContext, vector: Vector, within: str) -> bool:
        """Whether a teammate's memory could be found to contradict a new one."""
        wanted = _meeting(calling.get().group or team_folder(within), None)
        with context.cache.view() as index:
            if context.cache.rule.compares_meaning and not context.by_app:
                return any(_is_teammates(context, row) and wanted(row) for row in index.rows)
            return bool(self._similar(context, index, vector, wanted))

    def _similar(
        self, context: CallContext, index: Index, vector: Vector, wanted: Wanted
    ) -> list[Indexed]:
        if context.by_app or not (+index.authors).keys() - _NO_AGENT - {context.agent.agent_id}:
            return []
        found = index.above(
            vector, lambda row: _is_teammates(context, row) and wanted(row), self._similarity
        )
        return [row for row, _ in found[:_MOST]]


def _group(place: str, before: Stored | None) -> tuple[str, bool]:
    """The group for a memory in this folder, and whether a `Memory` placed it there."""
    known = [(calling.get().group, True)]
    if before is not None and isinstance(before.notes.group, str):
        known.insert(0, (before.notes.group, before.notes.placed))
    fitting = ((group, placed) for group, placed in known if group and place.startswith(group))
    return next(fitting, (team_folder(place), False))


def _meeting(group: str, own_key: str | None) -> Wanted:
    def wanted(row: Indexed) -> bool:
        may_join = row.group and not row.placed and row.group.startswith(group)
        return row.key != own_key and bool(row.group == group or may_join)

    return wanted


def _which(row: Indexed) -> tuple[str, int]:
    return row.key, row.version


def _is_teammates(context: CallContext, row: Indexed) -> bool:
    return row.author not in _NO_AGENT and not context.owns(row)
