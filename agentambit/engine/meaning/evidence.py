"""The facts about a contradiction that the policy needs: who said what, and who had seen it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from agentambit.engine.context import Context
from agentambit.engine.contradictions import statements_of
from agentambit.engine.meaning import dismissals, ledger
from agentambit.errors import Damaged
from agentambit.meaning.candidates import Place
from agentambit.model import LANDED, Address, Filter, Op, Side
from agentambit.model.names import Scope
from agentambit.model.requests import Caller
from agentambit.policy import contradictions, lifecycle
from agentambit.policy.contradictions import Opposed

_REMEMBERED = timedelta(days=7)
"""A read longer ago than this does not count as having seen a statement."""
WHOLE = ""
"""In place of a fingerprint: the whole of a value."""


class Evidence:
    """Looks facts up in one scope. That is rare, since most statements contradict nothing."""

    def __init__(self, context: Context, namespace: str, scope: Scope) -> None:
        self._context, self._namespace, self._scope = context, namespace, scope

    def side(self, place: Place) -> Side | None:
        """A statement with its author, or None if it has ended."""
        context, (key, name), record = self._context, place, None
        with suppress(Damaged):
            record = context.store.load(Address(self._namespace, self._scope, key))
        record = lifecycle.live(context.rule(self._namespace), record, context.now())
        held = statements_of(context, record)
        if record is None or (name != WHOLE and name not in held):
            return None
        known = ledger.load(context, record)
        if name == WHOLE:
            origin, text = record.head.version, contradictions.whole_text(record.head.value, held)
        else:
            origin = ledger.origins(context, record, known, [name])[name]
            text = held[name].text
        return Side(key, name, ledger.author(context, record, known, origin), text)

    def opposed(
        self, own: Side | None, others: Iterable[Place], writing: Caller | None = None
    ) -> Iterator[Opposed]:
        """The live, undismissed pairs of a statement. `writing` is its writer, until it lands."""
        for other in map(self.side, others):
            if own is None or other is None or own.text.split() == other.text.split():
                continue
            if dismissals.is_dismissed(self._context, self._namespace, self._scope, own, other):
                continue
            is_later = writing is not None or own.by.written_at >= other.by.written_at
            earlier, later = (other, own) if is_later else (own, other)
            between_agents = earlier.by.agent_id != later.by.agent_id
            yield Opposed(
                earlier,
                later,
                own.statement == WHOLE,
                between_agents and self._had_seen(earlier, later),
                between_agents and self._is_deliberate(later, writing),
            )

    def _had_seen(self, earlier: Side, later: Side) -> bool:
        """A writer has seen a statement by reading it, or one whose notice quoted it."""
        if self._had_read(earlier, earlier.by.written_at, later):
            return True
        record, place = None, (earlier.key, earlier.statement)
        with suppress(Damaged):
            record = self._context.store.load(Address(self._namespace, self._scope, earlier.key))
        return any(
            self._had_read(side, each.later.by.written_at, later)
            for each in (record.contradictions if record else ())
            if place in each.places
            for side in (each.earlier, each.later)
            if side.key != earlier.key
        )

    def _had_read(self, side: Side, since: datetime, later: Side) -> bool:
        by = later.by
        since = max(since, by.written_at - _REMEMBERED)
        reads = Filter(
            frozenset({self._namespace}), side.key, self._scope, by.agent_id, by.session_id,
            since=since, until=by.written_at + timedelta(microseconds=1),
        )  # fmt: skip
        return any(
            max(read.versions_given(side.key)[-1:], default=0) >= side.by.version
            and contradictions.informs(read.basis.position if read.basis else None, by.position)
            for read in self._context.store.events(reads, None)
        )

    def _is_deliberate(self, later: Side, writing: Caller | None) -> bool:
        if writing is not None:
            return writing.operator or writing.deliberate
        at = later.by.written_at
        writes = Filter(
            frozenset({self._namespace}), later.key, self._scope, ops=frozenset({Op.WRITE}),
            outcomes=LANDED, since=at, until=at + timedelta(microseconds=1),
        )  # fmt: skip
        events = self._context.store.events(writes, None)
        basis = next((each.basis for each in events if each.version == later.by.version), None)
        return bool(basis and (basis.operator or basis.deliberate or basis.approval))
