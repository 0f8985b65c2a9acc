"""Saving, changing and removing memories, so that no agent loses one to another."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from uuid import uuid4

from crewai.memory.storage.backend import EmbeddingDimensionMismatchError
from crewai.memory.types import MemoryRecord

from agentambit import Blocked, Kind, Receipt, VersionConflict
from agentambit.adapting import APP, EXTERNAL, Memory, Write
from agentambit.model.config import OnContention, Rule
from agentambit.model.values import encode, same
from agentambit_crewai.call_context import CallContext
from agentambit_crewai.comparing import Comparer, Facts
from agentambit_crewai.index import Indexed, Wanted
from agentambit_crewai.records import Stored, notes_of, value_of, vector_of
from agentambit_crewai.wrapping import Ranking

_DELETES_PER_COMMIT = 500
_SAME_TEXT = 0.99
_SAID = "content", "source", "private"
"""What the app says of a memory. A model may fill in the rest, differently each time."""


def refuses(rule: Rule) -> bool:
    return rule.on_contention in (OnContention.BLOCK, OnContention.HOLD)


class _Draft:
    """A record on its way in. Making one checks it, so bad input stops a batch before it starts."""

    def __init__(self, record: MemoryRecord, before: Stored | None) -> None:
        self.record, self.before = record, before
        self.vector = vector_of(record.embedding)
        self.value = value_of(record)
        self.json = encode(self.value)
        self.notes = notes_of(record, self.vector)
        self.facts = Facts({})

    @property
    def changes_scores_only(self) -> bool:
        entry = self.before.entry if self.before else None
        return entry is not None and not entry.dispute and same(encode(entry.value), self.json)


class RecordWriter:
    """Makes one call's writes. `reach` is the folder that CrewAI searched before consolidating."""

    def __init__(
        self,
        context: CallContext,
        memory: Memory,
        comparer: Comparer,
        ranking: Ranking,
        reach: str | None,
    ) -> None:
        self._context, self._memory, self._reach = context, memory, reach
        self._comparer, self._ranking = comparer, ranking

    def save(self, records: Sequence[MemoryRecord]) -> None:
        """A memory that the policy refuses costs the rest of its batch nothing."""
        context = self._context
        with context.cache.view() as index:
            known = [record.id for record in records if index.row(record.id)]
        stored = context.fetch(known, peek=True)
        drafts = [self._draft(record, stored.get(record.id)) for record in records]
        self._require_one_width(drafts)

        together: list[_Draft] = []
        alone: list[_Draft] = []
        for draft in drafts:
            if twin := self._seeded_before(draft):
                draft.record.id = twin  # `remember` returns this record
            elif draft.changes_scores_only:
                self._memory.annotate(draft.record.id, draft.notes, context.agent)
            elif not context.by_app and refuses(context.cache.rule.for_key(draft.record.id)):
                alone.append(draft)
            else:
                together.append(draft)
        refusals = []
        for batch in filter(None, [together, *([draft] for draft in alone)]):
            try:
                self._save(batch, may_retry=batch is not together)
            except Blocked as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]

    def _save(self, batch: Sequence[_Draft], may_retry: bool) -> None:
        """Land some memories, and then look again. Of two that race, the later finds the other."""
        context, agent = self._context, self._context.agent
        with context.cache.view() as index:
            puts = index.puts
        receipts = self._land([self._stage(draft) for draft in batch])
        new = {draft.record.id: agent.agent_id for draft in batch if not draft.before}
        with context.cache.view() as index:
            index.unloaded |= new
        if context.by_app:
            return
        context.cache.follow(agent, lambda index: index.can_wait(agent.agent_id, ()))
        with context.cache.view() as index:
            if index.puts == puts:
                return
        for draft, receipt in zip(batch, receipts, strict=True):
            late = self._comparer.late(context, draft.record, draft.vector, draft.facts)
            if late and may_retry and not receipt.violation:
                self._take_back(draft, receipt.version)  # so that the policy can refuse it
                self._save([draft], may_retry=False)
            elif late:
                agent.annotate(context.namespace, {draft.record.id: {}}, similar=late)

    def _take_back(self, draft: _Draft, version: int | None) -> None:
        agent, path = self._context.agent, self._context.path(draft.record.id)
        if draft.before is None:
            undo = agent.stage(path, None, Kind.DELETE, version)
        else:
            value, notes = draft.before.entry.value, draft.before.entry.annotations
            undo = agent.stage(path, value, Kind.SET, version, keep_ttl=True, annotations=notes)
        self._land([undo])

    def _draft(self, record: MemoryRecord, before: Stored | None) -> _Draft:
        if before is None or self._context.call.save is None:
            return _Draft(record, before)
        if before.entry.agent_id != self._context.agent.agent_id:  # taken over since the search
            return _Draft(record.model_copy(update={"id": str(uuid4())}), None)
        # Consolidation builds its update without these two.
        kept = {"source": before.value.source, "private": before.value.private}
        return _Draft(record.model_copy(update=kept), before)

    def _seeded_before(self, draft: _Draft) -> str | None:
        """The key of a memory that the app has remembered already, as it may at each start."""
        context, within = self._context, self._reach or "/"
        if draft.before or not (context.by_app and context.call.save):
            return None

        def wanted(row: Indexed) -> bool:
            return row.author in (APP, EXTERNAL) and row.folder.startswith(within)

        with context.cache.view() as index:
            keys = [row.key for row, _ in index.above(draft.vector, wanted, _SAME_TEXT)]
        for key, stored in context.fetch(keys, peek=True).items():
            if all(getattr(stored.value, name) == getattr(draft.record, name) for name in _SAID):
                return key
        return None

    def _require_one_width(self, drafts: Sequence[_Draft]) -> None:
        widths = [self._ranking.width, *(len(draft.vector) for draft in drafts)]
        distinct = list(dict.fromkeys(filter(None, widths)))
        if len(distinct) > 1:
            raise EmbeddingDimensionMismatchError(*distinct[:2])

    def _stage(self, draft: _Draft) -> Write:
        context = self._context
        facts = self._comparer.facts(context, draft.record, draft.vector, draft.before)
        draft.facts = facts
        notes = draft.notes | facts.notes
        if crew := (draft.before.notes.crew if draft.before else context.call.crew):
            notes["crew"] = crew
        return context.agent.stage(
            context.path(draft.record.id),
            draft.value,
            Kind.RESOLVE if context.by_app and draft.before else Kind.SET,
            keep_ttl=True,
            annotations=notes,
            near=facts.near,
            similar=facts.similar,
        )

    def delete(self, wanted: Wanted, named: Collection[str] | None) -> int:
        """An agent removes a teammate's memory only by naming it, and never in consolidation."""
        context = self._context
        consolidating = context.call.save is not None
        own_only = consolidating or (named is None and not context.by_app)

        def doomed(row: Indexed) -> bool:
            if consolidating and (row.private or not row.folder.startswith(self._reach or "/")):
                return False  # the model named an id that it was never shown
            mine = not own_only or context.owns(row)
            return mine and (named is None or row.key in named) and wanted(row)

        # With its version a delete is deliberate. Without, the policy asks what the agent has read.
        deliberate = own_only or context.by_app
        deleted = 0
        rows = context.rows(doomed)
        while rows:
            some, rows = rows[:_DELETES_PER_COMMIT], rows[_DELETES_PER_COMMIT:]
            try:
                deleted += self.remove({r.key: r.version if deliberate else None for r in some})
            except VersionConflict:
                context.cache.reload(context.agent, [row.key for row in some])
                rows = context.rows(doomed)
        return deleted

    def remove(self, versions: dict[str, int | None]) -> int:
        context = self._context
        writes = [
            context.agent.stage(context.path(key), None, Kind.DELETE, version)
            for key, version in versions.items()
        ]
        return sum(map(bool, self._land(writes)))

    def _land(self, writes: Sequence[Write]) -> list[Receipt]:
        return self._memory.commit([(self._context.agent, write) for write in writes])
