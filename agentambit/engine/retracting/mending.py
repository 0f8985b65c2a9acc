"""Changing entries for a retraction: plan outside any lock, and commit only what has not moved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from agentambit.engine.context import Context, Records
from agentambit.engine.events import basis, event, state_of
from agentambit.engine.expiry import in_batches
from agentambit.errors import Damaged
from agentambit.model import (
    LANDED,
    Address,
    Comparison,
    Event,
    Filter,
    Kind,
    Op,
    Outcome,
    Record,
    RecordState,
    Version,
)
from agentambit.model.lineage import WRITES, address_of
from agentambit.model.requests import Caller
from agentambit.policy import lifecycle, retraction
from agentambit.policy.retraction import Case, Mended
from agentambit.policy.scope import membership_at
from agentambit.stores import Batch, Change

Mend = Callable[[Case], Mended | None]
Plans = dict[Address, tuple[Record, Mended]]
"""For each entry: its record as it was found, and what becomes of it."""


class Mender:
    """Plans and commits changes to entries, for the retraction with an id and `by` an operator."""

    def __init__(self, context: Context, name: str, by: str) -> None:
        self._context, self._name = context, name
        self._caller = Caller(by, name or None, operator=True)
        self._found: dict[tuple[Address, int], RecordState | None] = {}
        self._searched: set[Address] = set()
        self.firsts: dict[Address, int] = {}
        """The entries that are concerned, each with the first version that is."""
        self.damaged: list[str] = []

    def add(self, address: Address, first: int) -> None:
        self.firsts[address] = min(first, self.firsts.get(address, first))

    def note(self, write: Event) -> None:
        """Keep what a write's event says of the record before it, to spare a search."""
        self._found[address_of(write), write.version or 0] = (
            write.basis.found if write.basis else None
        )

    def _replaced_by(self, address: Address, number: int) -> RecordState | None:
        if (address, number) not in self._found and address not in self._searched:
            # One pass serves every entry. After that, only one that was raced needs another.
            wanted = {address} if self._searched else {address, *self.firsts}
            self._searched |= wanted
            key = address.key if len(wanted) == 1 else None
            namespaces = frozenset(each.namespace for each in wanted)
            writes = Filter(namespaces, key, ops=WRITES, outcomes=LANDED)
            for write in self._context.store.events(writes, None):
                if address_of(write) in wanted:
                    self.note(write)
        return self._found.get((address, number))

    def case(self, address: Address) -> Case | None:
        """An entry with its history, or None if it has ended or is not to be touched."""
        context, now = self._context, self._context.now()
        rule = context.policy_source.current().namespaces.get(address.namespace)
        record = lifecycle.visible(rule, context.store.load(address), now) if rule else None
        if rule is None or record is None:
            return None
        history = self._history(record)
        if retraction.is_exempt(rule, address.key, history):
            return None

        def older(number: int) -> Version | None:
            return next(iter(context.store.versions(address, number - 1, number)), None)

        found = partial(self._replaced_by, address)
        return Case(rule, record, history, older, found, self._name, self._caller.agent_id, now)

    def _history(self, record: Record) -> list[Version]:
        address, head = record.address, record.head
        after, step = max(0, min(self.firsts[address], head.version) - 2), 8
        history = [*self._context.store.versions(address, after, head.version - 1), head]
        is_log = any(each.kind is Kind.APPEND for each in history)
        while after and (is_log or history[0].retracted or history[0].restores):
            upto, after, step = after, max(0, after - step), step * 2
            history[:0] = earlier = self._context.store.versions(address, after, upto)
            is_log = is_log or any(each.kind is Kind.APPEND for each in earlier)
        return history

    def plan(self, addresses: Iterable[Address], mend: Mend) -> Plans:
        plans: Plans = {}
        for address in addresses:
            try:
                if (case := self.case(address)) and (mended := mend(case)):
                    plans[address] = case.record, mended
            except Damaged:  # the other entries must still have their turn
                self.damaged.append(address.path)
        return plans

    def commit(self, plans: Plans, mend: Mend) -> Plans:
        """Commit plans, making each again if its entry has been written meanwhile."""
        done: Plans = {}
        for some in in_batches(plans.items(), 100):
            waiting = dict(some)
            while waiting:
                moved = self._context.transact(list(waiting), partial(self._batch, waiting))
                done |= {address: plan for address, plan in waiting.items() if address not in moved}
                self._searched -= set(moved)
                waiting = self.plan(moved, mend)
        return done

    def _batch(
        self, plans: Mapping[Address, tuple[Record, Mended]], stored: Records
    ) -> tuple[Batch, list[Address]]:
        batch, moved = Batch(), []
        for address, (record, mended) in plans.items():
            if stored[address] != record:
                moved.append(address)
                continue
            head = mended.record.head
            added = [head] if head.version > record.head.version else []
            batch.changes.append(Change(mended.record, added, replaced=mended.marked))
            writes = [Op.WRITE if each.value else Op.DELETE for each in added]
            batch.events += [self._event(op, record, mended) for op in (*writes, Op.RETRACT)]
        return batch, moved

    def _event(self, op: Op, found: Record, mended: Mended) -> Event:
        context, head, source = self._context, mended.record.head, mended.source
        who = membership_at(found.address, context.rule(found.address.namespace), self._caller)
        why = basis(
            who,
            found=state_of(found),
            kind=head.kind,
            deliberate=True,
            comparison=Comparison((source.version,)) if source else None,
            retraction=self._name or None,
        )
        return event(who, op, Outcome.OK, found.address.key, context.now(), head.version, basis=why)
