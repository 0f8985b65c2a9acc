"""The shape of an operation: its facts, without the names, numbers and times that do not matter.

Operations of one shape are decided alike, so the policy is asked once for each shape and not once
for each of a million events. Nothing is decided here. An operation with no shape is replayed.
"""

from __future__ import annotations

from collections.abc import Hashable
from datetime import timedelta

from agentambit.model import Basis, Comparison, Event, RecordState, Source, View
from agentambit.model.config import Rule
from agentambit.model.names import APP, EXTERNAL
from agentambit.model.positions import order_of
from agentambit.rollout.authors import Authors

_NOTHING_COMPARED = Comparison()
_NO_AGENT = frozenset({APP, EXTERNAL})


class Shapes:
    """Works out the shapes of operations on the keys that have one rule."""

    def __init__(self, rule: Rule, authors: Authors) -> None:
        self._author = authors.of
        self._window = timedelta(seconds=rule.contention_window_sec)
        self._retention = rule.retention_days and timedelta(days=rule.retention_days)

    def of_read(self, event: Event, basis: Basis) -> Hashable:
        found, holder = basis.found, basis.holder
        if basis.upto is not None:
            return None
        return (
            event.outcome,
            basis.own_scope_only,
            basis.view is View.VALUE or (basis.view, found and basis.after >= found.version),
            found and self._of_record(event, found),
            holder and (self._of_record(event, holder), holder.scope, event.scope, basis.per_user),
        )

    def _of_record(self, event: Event, state: RecordState) -> Hashable:
        is_old = False
        if self._retention and not state.retired:
            written = self._author(event, state.scope or event.scope, event.key, state.version).at
            is_old = event.at - written >= self._retention
        has_ended = state.expires_at is not None and state.expires_at <= event.at
        return state.deleted, state.retired, not state.differing, has_ended, is_old

    def of_write(self, event: Event, basis: Basis) -> Hashable:
        if basis.spooled_at or basis.copied_from or basis.expected_version is not None:
            return None
        found = None if basis.found and basis.found.retired else basis.found
        head = found.version if found else 0
        own = (
            event.outcome, basis.kind, basis.deliberate, basis.application, basis.judged,
            basis.reworded, basis.opposed, basis.quotes, _against(basis.made_from, head),
        )  # fmt: skip
        if found is None:
            return own
        merge = basis.merge
        return (
            own,
            self._of_record(event, found),
            _against(basis.seen, head),
            _against(basis.fetched, head),
            basis.position and basis.position.source,
            merge and (basis.retention_days,),
            basis.comparison is None,
            self._of_rivals(event, basis, found, basis.comparison or _NOTHING_COMPARED),
            merge and merge.comparison and self._of_rivals(event, basis, found, merge.comparison),
        )

    def _of_rivals(
        self, event: Event, basis: Basis, found: RecordState, compared: Comparison
    ) -> Hashable:
        """How the write stands to each version that it meets."""
        agent_id, scope, key, position = event.agent_id, event.scope, event.key, basis.position
        own = agent_id, event.session_id, event.project_id, event.user_id, event.branch
        opened, seen, fetched = event.at - self._window, basis.seen or 0, basis.fetched or 0
        head, agreeing, differing = found.version, found.agreeing, found.differing
        agrees, replaces, unseen = compared.agrees_with, compared.replaces, compared.unseen
        met = set()
        for n in {head, *agreeing, *differing, *replaces, *unseen}:
            author = self._author(event, scope, key, n)
            ids, at, place = author.ids, author.at, author.position
            met.add((
                n == head or (n in agreeing) + 2 * (n in differing) + 2,
                n in agrees, n in replaces, n in unseen, n > seen, n > fetched, at >= opened,
                ids[0] == agent_id and 1 + (ids == own),
                ids[0] in _NO_AGENT and (ids[0], n == 1),
                place and position and (order_of(place, position), place.source is Source.NODE),
            ))  # fmt: skip
        return (
            frozenset(met), compared.revives, compared.disputes, compared.numeric,
            compared.counts, compared.same_step, compared.rebased,
        )  # fmt: skip


def _against(number: int | None, head: int) -> int | None:
    """Whether a version that a writer names is none, 0, the head, or before or after it."""
    return number and 1 + (number >= head) + (number > head)
