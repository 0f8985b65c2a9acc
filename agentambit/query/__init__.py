"""Filter the audit or the violations, and count the matches by any fields."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agentambit.client.entry import Entry, current_entry
from agentambit.client.workspace import Workspace
from agentambit.errors import InvalidInput, suggestion
from agentambit.model import Event, Filter, Op, Role, Violation, ViolationType
from agentambit.model.config import Sharing
from agentambit.model.requests import Disputes

_AGO = re.compile(r"(?!\d{8}$)(\d+(?:\.\d+)?) ?([smhdw]?)")  # eight digits are a date
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "": 86_400, "w": 604_800}
_LONGEST_SEC = 1000 * 365 * 86_400


def parse_time(text: str, now: datetime) -> datetime:
    """Parse a relative or an absolute time.

    Args:
        text: `7` (days), `7d`, `24h` or `30m` ago, or an ISO date or time, by default in UTC.
        now: The time that a relative one counts back from.

    Returns:
        The time, with a time zone.

    Raises:
        InvalidInput: The text has none of those forms.
    """
    if ago := _AGO.fullmatch(text.strip()):
        return now - timedelta(seconds=min(float(ago[1]) * _SECONDS[ago[2]], _LONGEST_SEC))
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{text!r:.40} is not a time: use 7 (days), 7d, 24h, 30m or a date like 2026-06-26"
        ) from None


class Query(Struct, frozen=True):
    """A search of the audit's events, the violations or the open disputes.

    Args:
        matching: The namespaces, ids, operations and period. A violation matches the ids of any of
            its parties.
        violations: Search violations instead of events.
        policy: Only shared, or only isolated, namespaces.
        types: Only violations of these types.

    Raises:
        InvalidInput: The period ends before it starts, `types` is given for events, or violations
            are filtered by an operation other than read and write.
    """

    matching: Filter = Filter()
    violations: bool = False
    policy: Sharing | None = None
    types: frozenset[ViolationType] | None = None

    def __post_init__(self) -> None:
        since, until, ops = self.matching.since, self.matching.until, self.matching.ops
        if since and until and since > until:
            raise InvalidInput("the period ends before it starts: swap `since` and `until`")
        if self.types and not self.violations:
            raise InvalidInput(
                "only violations have a type: query violations, or leave the type out"
            )
        if self.violations and ops and not ops <= {Op.READ, Op.WRITE}:
            raise InvalidInput("a violation's operation is read or write")

    def run(self, ws: Workspace) -> Iterator[Event] | Iterator[Violation]:
        """Stream the matches, oldest first.

        Args:
            ws: The workspace to search.

        Returns:
            An iterator of events, or of violations if `violations` is set.

        Raises:
            InvalidInput: A namespace is neither declared nor in the audit. This is raised by the
                call, before any iteration.
        """
        matching = self.narrowed(ws)
        if self.violations:
            return filter(self.admits, ws.iter_violations(self.matching))
        return ws.events(matching=matching)

    def narrowed(self, ws: Workspace) -> Filter:
        """Make the filter that events and disputes must pass, with `policy` as its namespaces.

        Args:
            ws: The workspace, which supplies each namespace's policy.

        Returns:
            The filter.

        Raises:
            InvalidInput: A namespace is neither declared nor in the audit.
        """
        for namespace in self.matching.namespaces or ():
            ws.known(namespace)
        if self.policy is None:
            return self.matching
        rules = ws.config.namespaces
        named = self.matching.namespaces or rules.keys()
        governed = frozenset(n for n in named if n in rules and rules[n].policy is self.policy)
        return replace(self.matching, namespaces=governed)

    def disputes(self, ws: Workspace) -> list[Entry]:
        """List the open disputes that match. The ids are those of any one claim.

        Args:
            ws: The workspace to search.

        Returns:
            The entries, least recently written first.

        Raises:
            InvalidInput: A namespace is not declared.
        """
        matching = self.narrowed(ws)
        named = [None] if matching.namespaces is None else matching.namespaces
        records = (record for name in named for record in ws.runner.run(Disputes(name)))
        found = [each for each in records if matching.admits_claims(each.address, each.claims)]
        return sorted(map(current_entry, found), key=attrgetter("written_at"))

    def admits(self, violation: Violation) -> bool:
        """Test one violation against this query.

        Args:
            violation: The violation to test.

        Returns:
            Whether it passes every filter.
        """
        return (
            self.matching.admits_violation(violation)
            and self.policy in (None, violation.policy)
            and (self.types is None or violation.type in self.types)
            and (self.matching.ops is None or _op_of(violation) in self.matching.ops)
        )


def _op_of(violation: Violation) -> Op:
    return Op.READ if violation.actor.role is Role.READER else Op.WRITE


Field = Callable[[Any], object]
_PLACE_AND_TIME: dict[str, Field] = {
    "namespace": attrgetter("namespace"),
    "key": attrgetter("key"),
    "day": lambda item: item.at.date().isoformat(),
    "hour": lambda item: f"{item.at.isoformat()[:13]}:00",
}


def fields(ws: Workspace, query: Query) -> dict[str, Field]:
    """List the fields that a query's matches can be counted by.

    Args:
        ws: The workspace, which supplies each namespace's policy.
        query: The query whose matches will be counted.

    Returns:
        Each field's name, with the function that reads it from a match. A violation has the ids of
        the party that acted.
    """
    actor = "actor." if query.violations else ""
    ids = {by: attrgetter(f"{actor}{by}_id") for by in ("agent", "project", "session", "user")}
    own: dict[str, Field]
    if query.violations:
        own = {name: attrgetter(name) for name in ("type", "reason", "action", "policy")}
        own |= {"op": _op_of, "outcome": own["action"]}
    else:
        policies = {name: rule.policy for name, rule in ws.config.namespaces.items()}
        own = {name: attrgetter(name) for name in ("op", "outcome")}
        own["policy"] = lambda event: policies.get(event.namespace)
    return {**ids, **_PLACE_AND_TIME, **own, "operation": own["op"]}


def count_by(
    names: Sequence[str], known: dict[str, Field], matches: Iterable[object]
) -> list[dict[str, object]]:
    """Count matches, grouped by some fields.

    Args:
        names: The fields to group by.
        known: The available fields, from `fields`.
        matches: The events or violations to count.

    Returns:
        Rows such as `{"agent": "warren", "count": 12}`, the largest count first.

    Raises:
        InvalidInput: A name is not in `known`.
    """
    for name in names:
        if name not in known:
            raise InvalidInput(
                f"cannot group by {name!r:.40}{suggestion(name, known)}; "
                f"choose from {', '.join(known)}"
            )
    getters = [known[name] for name in names]
    counts = Counter(tuple([get(match) for get in getters]) for match in matches)
    ranked = sorted(counts.items(), key=lambda group: (-group[1], tuple(map(str, group[0]))))
    return [{**dict(zip(names, group, strict=True)), "count": count} for group, count in ranked]
