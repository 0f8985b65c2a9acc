"""Committing what a review has found: the ledgers, the contradictions and their violations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from agentambit.engine.context import Context, Records
from agentambit.engine.contradictions import standing, statements_of
from agentambit.engine.events import basis, event, violation
from agentambit.engine.meaning import dismissals, ledger
from agentambit.engine.meaning.ledger import Ledger, Line
from agentambit.model import (
    Address,
    Contradiction,
    Op,
    Outcome,
    Record,
    Side,
    Violation,
    ViolationType,
)
from agentambit.model.names import Scope, digest
from agentambit.model.requests import Caller
from agentambit.policy import contradictions, lifecycle
from agentambit.policy.contradictions import Consequence, Opposed
from agentambit.policy.erasure import is_shadow_copy
from agentambit.policy.scope import membership_at
from agentambit.stores import Batch, Change


def record(
    context: Context,
    namespace: str,
    scope: Scope,
    reviewed: Mapping[str, Ledger | None],
    found: Sequence[Opposed] = (),
) -> list[Violation]:
    """Bring some entries' ledgers up to date, and name each new contradiction on both its sides.

    Whatever these entries have stopped saying is forgotten. Returns the new violations.
    """
    keys = {*reviewed, *(side.key for each in found for side in (each.earlier, each.later))}
    entries = [Address(namespace, scope, key) for key in sorted(keys)]
    vetoes = [dismissals.address_of(namespace, scope, e.earlier.text, e.later.text) for e in found]

    def decide(stored: Records) -> tuple[Batch, list[Violation]]:
        draft = _Draft(context, namespace, scope, {at.key: stored[at] for at in entries})
        for at in entries:
            draft.update_ledger(at, stored[ledger.address_of(at)], reviewed.get(at.key))
        draft.add(
            [e for e, at in zip(found, vetoes, strict=True) if not dismissals.holds(stored[at])]
        )
        for at in entries:
            if (changed := draft.records[at.key]) is not None and changed != stored[at]:
                draft.batch.changes.append(Change(changed))
        return draft.batch, draft.batch.violations

    addresses = [*entries, *map(ledger.address_of, entries), *set(vetoes)]
    return context.transact(addresses, decide)


class _Draft:
    def __init__(
        self, context: Context, namespace: str, scope: Scope, records: dict[str, Record | None]
    ) -> None:
        self._context, self._namespace, self._scope = context, namespace, scope
        self._rule, self._now = context.rule(namespace), context.now()
        self.batch, self.records = Batch(), records
        for key, stored in records.items():
            if stored and stored.contradictions:
                left = {each.places for each in standing(context, self._rule, stored, self._now)}
                kept = tuple(each for each in stored.contradictions if each.places in left)
                records[key] = replace(stored, contradictions=kept)

    def _live(self, key: str) -> Record | None:
        return lifecycle.live(self._rule, self.records[key], self._now)

    def update_ledger(self, at: Address, stored: Record | None, reviewed: Ledger | None) -> None:
        kept = None
        if (entry := self._live(at.key)) is not None:
            kept = _merged(ledger.of(entry, stored), reviewed)
            held = statements_of(self._context, entry)
            lines = {name: line for name, line in kept.lines.items() if name in held}
            origins = {line.origin for line in lines.values()}
            authors = {number: by for number, by in kept.authors.items() if number in origins}
            kept = replace(kept, lines=lines, authors=authors)
            if held and all(name in kept.lines and kept.lines[name].judged for name in held):
                self.records[at.key] = contradictions.keeping(
                    entry, lambda each: not (each.unjudged and each.later.key == at.key)
                )
        self.batch.changes += ledger.saved(ledger.address_of(at), stored, kept, self._now)

    def add(self, found: Sequence[Opposed]) -> None:
        contended: dict[tuple[str, str], list[Opposed]] = defaultdict(list)
        for each in {_unnamed(each).places: each for each in found}.values():
            if not (self._says(each.earlier) and self._says(each.later)) or self._is_known(each):
                continue
            consequence = contradictions.consequence(self._rule.for_key(each.later.key), each)
            if consequence is Consequence.CONTENTION:
                contended[each.later.key, each.later.statement].append(each)
            elif consequence is Consequence.REMARK:
                name = digest(self._namespace, self._scope, sorted(_unnamed(each).places))
                self._name(replace(_unnamed(each), id=name))
        for some in contended.values():
            if raised := self._report(some):
                for each in some:
                    self._name(replace(_unnamed(each), id=raised, disputed=True))

    def _says(self, side: Side) -> bool:
        entry = self._live(side.key)
        held = statements_of(self._context, entry)
        return bool(entry and contradictions.text_of(side, entry, held))

    def _is_known(self, found: Opposed) -> bool:
        later, places = self.records[found.later.key], _unnamed(found).places
        return bool(later and any(each.places == places for each in later.contradictions))

    def _name(self, new: Contradiction) -> None:
        for key in {new.earlier.key, new.later.key}:
            if entry := self.records[key]:
                self.records[key] = contradictions.with_added(entry, new)

    def _report(self, found: Sequence[Opposed]) -> str | None:
        """Audit the contention. Returns its violation's id, unless it is only logged."""
        later, now = found[0].later, self._now
        address = Address(self._namespace, self._scope, later.key)
        shadow = bool((entry := self.records[later.key]) and is_shadow_copy(entry, now))
        who = membership_at(address, self._rule, Caller(*later.by.ids, shadow=shadow))
        finding = contradictions.finding(who.rule, self._namespace, self._scope, found, True)
        new = None if finding.action is Outcome.LOGGED else violation(who, finding, later.key, now)
        facts = {"opposed": finding.reason, "judged": contradictions.refuses(who.rule)}
        asked = basis(who, reported=ViolationType.CONTENTION, **facts)
        self.batch.violations += [new] if new else []
        self.batch.events.append(
            event(
                who, Op.REPORT, finding.action, later.key, now, later.by.version,
                violation=new and new.id, basis=asked,
            )
        )  # fmt: skip
        return new.id if new else None


def _merged(stored: Ledger, reviewed: Ledger | None) -> Ledger:
    """A stored ledger with what a review adds. Another process may have got further."""
    if reviewed is None or reviewed.cleared != stored.cleared:
        return stored
    lines = dict(stored.lines)
    if reviewed.embedder not in (None, stored.embedder):
        lines = {name: Line(line.origin) for name, line in lines.items()}
    for name, line in reviewed.lines.items():
        was = lines.get(name, line)
        lines[name] = Line(was.origin, was.judged or line.judged, line.vector or was.vector)
    version, embedder = max(stored.version, reviewed.version), reviewed.embedder or stored.embedder
    authors = reviewed.authors | stored.authors
    return replace(stored, version=version, embedder=embedder, lines=lines, authors=authors)


def _unnamed(found: Opposed) -> Contradiction:
    return Contradiction("", replace(found.earlier, text=""), replace(found.later, text=""))
