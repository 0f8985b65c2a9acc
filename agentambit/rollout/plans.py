"""A plan: what another policy would have done with the traffic that the audit records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct, field

from agentambit.client.workspace import Workspace
from agentambit.errors import InvalidInput
from agentambit.model import Event, Outcome
from agentambit.model.config import Rule
from agentambit.policy import reading
from agentambit.query import parse_time
from agentambit.rollout.authors import Authors
from agentambit.rollout.comparing import UNKNOWN, Change, Comparer, Progress, operations
from agentambit.rollout.proposals import File, Settings, in_force, proposed

_MOST_NAMES, _MOST_COUNTED, _MOST_EXAMPLES = 20, 5000, 3


class Effect(StrEnum):
    """What a change means for an operation."""

    REFUSED = "refused"
    HELD = "held"
    REPORTED = "reported"
    """It would go ahead, with a violation."""
    QUIET = "quiet"
    """It was refused, held or reported, and would not be."""
    OTHER = "other"
    """Nobody is told either way, as when a read would miss a value that has expired."""
    UNKNOWN = "unknown"


_LOUD: dict[object, Effect] = {
    Outcome.BLOCKED: Effect.REFUSED,
    Outcome.CONFLICT: Effect.REFUSED,
    Outcome.HELD: Effect.HELD,
    Outcome.EMITTED: Effect.REPORTED,
    Outcome.OBSERVED: Effect.REPORTED,
    UNKNOWN: Effect.UNKNOWN,
}


def effect_of(change: Change) -> Effect:
    """Say what a `change` means for its operation."""
    return _LOUD.get(change.would_be) or (Effect.QUIET if change.was in _LOUD else Effect.OTHER)


class Group(Struct):
    """The changes that have one effect in one namespace.

    `keys`, `agents` and `reasons` count them by the 20 commonest of each, most first.
    """

    effect: Effect
    namespace: str
    count: int = 0
    keys: dict[str, int] = field(default_factory=dict)
    agents: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    examples: list[Change] = field(default_factory=list)


class Plan(Struct, frozen=True):
    """How recorded outcomes compare with those that a proposed policy would have given."""

    policy: str
    """Which policy was tried, in words."""
    since: datetime | None
    operations: int
    """How many were judged."""
    groups: tuple[Group, ...]
    """In the order of `Effect`, and then the largest first."""
    notes: tuple[str, ...] = ()
    """What else to know before putting the policy in force."""
    unjudged: tuple[str, ...] = ()
    """The namespaces in which every operation's outcome is unknown."""

    def count(self, *effects: Effect) -> int:
        """Count the changes that have any of these `effects`, or all changes."""
        return sum(each.count for each in self.groups if each.effect in (effects or Effect))

    @property
    def stops_anything(self) -> bool:
        """Whether any operation would newly be refused or held."""
        return self.count(Effect.REFUSED, Effect.HELD) > 0


class Tally:
    """Adds up the changes that a `Comparer` finds, in bounded memory."""

    def __init__(self, comparer: Comparer) -> None:
        self._changes, self._operations = comparer.changes, 0
        self._groups: dict[tuple[Effect, str], Group] = {}
        self._judged: set[str] = set()

    def add(self, events: Sequence[Event]) -> Sequence[Change]:
        """Count one operation, and return its changes."""
        self._operations += len(events)
        found = self._changes(events)
        if not found or all(each.would_be != UNKNOWN for each in found):
            for event in events:
                self._judged.add(event.namespace)
        for change in found:
            place = effect_of(change), change.namespace
            group = self._groups.get(place) or self._groups.setdefault(place, Group(*place))
            group.count += 1
            if len(group.examples) < _MOST_EXAMPLES and change.key not in group.keys:
                group.examples.append(change)
            _count(group.keys, change.key)
            _count(group.agents, change.agent_id)
            _count(group.reasons, change.reason)
        return found

    def plan(self, policy: str, since: datetime | None, notes: Sequence[str] = ()) -> Plan:
        groups = sorted(
            self._groups.values(), key=lambda each: (list(Effect).index(each.effect), -each.count)
        )
        for group in groups:
            group.keys, group.agents, group.reasons = (
                dict(Counter(each).most_common(_MOST_NAMES))
                for each in (group.keys, group.agents, group.reasons)
            )
        unknown = {each.namespace for each in groups if each.effect is Effect.UNKNOWN}
        unjudged = tuple(sorted(unknown - self._judged))
        return Plan(policy, since, self._operations, tuple(groups), tuple(notes), unjudged)


def _count(counts: dict[str, int], name: str | None) -> None:
    if name in counts:
        counts[name] += 1
    elif name is not None:
        if len(counts) >= _MOST_COUNTED:  # the rarest make room, so their counts are lower bounds
            for rare in sorted(counts, key=counts.__getitem__)[: _MOST_COUNTED // 2]:
                del counts[rare]
        counts[name] = 1


def moment(ws: Workspace, since: datetime | str | None) -> datetime | None:
    if not isinstance(since, datetime | str | None):
        raise InvalidInput(f"`since` is a datetime or a text such as '7d', not {since!r:.40}")
    return parse_time(since, ws.now()) if isinstance(since, str) else since


def plan(
    ws: Workspace,
    file: File | None = None,
    *,
    settings: Settings = (),
    since: datetime | str | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Replay the audit under a proposed policy, and sum up what would have gone otherwise.

    Each operation is judged against history as it happened. Nothing is changed.

    Args:
        ws: The workspace. Behind a server it needs an operator's token.
        file: The proposed `ambit.yaml`. By default it is the policy in force if there are
            `settings`, and else the workspace's own file.
        settings: Options to set on that policy, as `{"market.on_contention": "block"}` or
            `["market.on_contention=block"]`. `market/last_*.on_contention` is for some keys.
        since: Judge only operations from this time on. It may be a text such as `7d`.
        progress: Is told now and then how many events have been read.

    Returns:
        The plan.

    Raises:
        InvalidInput: The file or a setting is not valid.
    """
    made: list[Plan] = []
    for _ in changes(ws, file, settings=settings, since=since, progress=progress, done=made.append):
        pass
    return made[0]


def changes(
    ws: Workspace,
    file: File | None = None,
    *,
    settings: Settings = (),
    since: datetime | str | None = None,
    progress: Progress | None = None,
    done: Callable[[Plan], object] | None = None,
) -> Iterator[Change]:
    """Stream every change that `plan` counts, oldest first.

    Args:
        ws: The workspace.
        file: As for `plan`.
        settings: As for `plan`.
        since: As for `plan`.
        progress: As for `plan`.
        done: Is given the plan after the last change, which spares reading the audit twice.

    Returns:
        An iterator of the changes.

    Raises:
        InvalidInput: The file or a setting is not valid. This is raised before any iteration.
    """
    (config, name), start = proposed(ws, file, settings), moment(ws, since)
    authors = Authors(ws, start)
    comparer = Comparer(ws, config.namespaces, start, authors)

    def stream() -> Iterator[Change]:
        tally = Tally(comparer)
        compare = tally.add if done else comparer.changes
        for events in operations(ws, start, authors, progress):
            yield from compare(events)
        if done:
            done(tally.plan(name, start, list(_notes(ws, config.namespaces))))

    return stream()


def _notes(ws: Workspace, rules: Mapping[str, Rule]) -> Iterator[str]:
    for name, old in in_force(ws).namespaces.items():
        if (new := rules.get(name)) is None:
            yield f"{name} would be removed. An adapter would declare its own namespace again."
        elif new.dimensions != old.dimensions:
            if ws.scopes(name):
                yield f"{name} holds entries, so Ambit will refuse to divide it differently."
        elif reading.searches_can_bleed(new) and not reading.searches_can_bleed(old):
            yield f"Under `on_bleed: log`, searches in {name} left no record of their bleeds."
