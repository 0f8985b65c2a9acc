"""Changes to the policy that the traffic invites, each with its evidence and its plan."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from agentambit.client.workspace import Workspace
from agentambit.errors import InvalidInput
from agentambit.model import Filter
from agentambit.model.config import Config, NamespaceKind, OnBleed, OnContention, Rule
from agentambit.model.describe import counted
from agentambit.rollout.authors import Authors
from agentambit.rollout.bookkeeping import noisy_keys
from agentambit.rollout.comparing import Comparer, Progress, operations
from agentambit.rollout.plans import Effect, Plan, Tally, moment
from agentambit.rollout.proposals import File, Setting, in_force, save, with_settings
from agentambit.rollout.traffic import MOST_AGENTS, Traffic

ENOUGH = 50
"""The operations that a namespace needs before anything is proposed for it."""
_ENOUGH_OF_A_KIND, _ENOUGH_NOISE, _ENOUGH_SCOPES = 20, 5, 3
_MOST_KEYS = 20


class Topic(StrEnum):
    """What a suggestion is about."""

    MEMBERS = "members"
    COPIES = "copies"
    """Keys that every scope has a copy of."""
    NOISE = "noise"
    """Bookkeeping keys."""
    PROMOTE = "promote"


class Suggestion(Struct, frozen=True):
    """One change to one namespace."""

    topic: Topic
    namespace: str
    title: str
    settings: tuple[Setting, ...]
    evidence: tuple[str, ...]
    plan: Plan
    """Of this change alone, over the operations in its namespace."""


class Advice(Struct, frozen=True):
    """What `suggest` found."""

    suggestions: tuple[Suggestion, ...]
    operations: int
    too_little: dict[str, int]
    """The namespaces with too little traffic to go by, and how many operations each had."""
    too_old: int = 0
    """How many operations were left out, as they were recorded without their facts."""


class _Idea(NamedTuple):
    topic: Topic
    title: str
    settings: list[Setting]
    evidence: list[str]


def suggest(
    ws: Workspace,
    *,
    since: datetime | str | None = None,
    write: File | None = None,
    progress: Progress | None = None,
) -> Advice:
    """Read the traffic, and propose changes to the policy in force.

    Args:
        ws: The workspace. Behind a server it needs an operator's token.
        since: Go only by operations from this time on. It may be a text such as `7d`.
        write: A file in which to make every change, keeping its comments. A new one starts as a
            copy of the workspace's `ambit.yaml`. By default nothing is written.
        progress: Is told now and then how many events have been read. The audit is read twice.

    Returns:
        The suggestions, and the namespaces that had too little traffic for any.

    Raises:
        InvalidInput: `write` names a file that is not a valid policy for these namespaces.
    """
    config, since = in_force(ws), moment(ws, since)
    seen, too_old = _traffic(ws, config.namespaces, since, progress)
    if too_old:  # or every plan would have unknowns, and nothing could be promoted
        since = min((each.first_at for each in seen.values()), default=since)
    busy = {name: each for name, each in seen.items() if each.operations >= ENOUGH}
    noise = noisy_keys(ws.iter_violations(Filter(frozenset(busy), since=since)) if busy else ())
    ideas = [
        idea
        for name, traffic in busy.items()
        if traffic.rule.kind not in (NamespaceKind.OWNERS, NamespaceKind.ROOM)
        for idea in (
            *_members(name, traffic),
            *_copies(name, traffic),
            *_bookkeeping(name, traffic, noise),
            *_promotions(name, traffic),
        )
    ]
    found = tuple(filter(_is_sound, _planned(ws, config, ideas, since, progress)))
    if write is not None:
        save(ws, Path(write), [setting for each in found for setting in each.settings])
    counts = {name: seen[name].operations if name in seen else 0 for name in config.namespaces}
    too_little = {name: count for name, count in counts.items() if name not in busy}
    return Advice(found, sum(counts.values()), too_little, too_old)


def _traffic(
    ws: Workspace, rules: Mapping[str, Rule], since: datetime | None, progress: Progress | None
) -> tuple[dict[str, Traffic], int]:
    """The traffic of each namespace, and how many operations have no facts to go by."""
    seen: dict[str, Traffic] = {}
    too_old = 0
    for events in operations(ws, since, None, progress):
        for event in events:
            if event.basis is None:
                too_old += 1
            elif (name := event.namespace) in rules:
                if name not in seen:
                    seen[name] = Traffic(rules[name], event.at)
                seen[name].add(event, event.basis)
    return seen, too_old


def _planned(
    ws: Workspace,
    config: Config,
    ideas: list[_Idea],
    since: datetime | None,
    progress: Progress | None,
) -> Iterator[Suggestion]:
    """Plan every idea in one pass over the audit."""
    authors = Authors(ws, since)
    tried: dict[str, list[tuple[_Idea, Tally]]] = defaultdict(list)
    for idea in ideas:
        try:
            rules = with_settings(config, idea.settings).namespaces
        except InvalidInput:  # a name that ambit.yaml cannot hold
            continue
        tried[idea.settings[0].namespace].append((idea, Tally(Comparer(ws, rules, since, authors))))
    for events in operations(ws, since, authors, progress) if tried else ():
        for name in {event.namespace for event in events}:
            for _, tally in tried.get(name, ()):
                tally.add(events)
    for name, some in tried.items():
        for (topic, title, settings, evidence), tally in some:
            plan = tally.plan(f"the policy in force with {' '.join(map(str, settings))}", since)
            yield Suggestion(topic, name, title, tuple(settings), tuple(evidence), plan)


def _is_sound(suggestion: Suggestion) -> bool:
    """A namespace is quiet enough to promote if that is known to stop nothing."""
    doubts = suggestion.plan.count(Effect.REFUSED, Effect.HELD, Effect.UNKNOWN)
    return suggestion.topic is not Topic.PROMOTE or not doubts


def _period(traffic: Traffic) -> str:
    return f"from {traffic.first_at:%Y-%m-%d %H:%M} to {traffic.last_at:%Y-%m-%d %H:%M} UTC"


def _members(name: str, traffic: Traffic) -> Iterator[_Idea]:
    seen, listed = traffic.agents, traffic.rule.agents
    if len(seen) > MOST_AGENTS or (listed and seen.keys() == set(listed)):
        return
    evidence = [f"{agent}: {counted(count, 'operation')}" for agent, count in seen.most_common()]
    evidence += [f"{agent}: none" for agent in listed or () if agent not in seen]
    evidence.append(f"No other agent used it {_period(traffic)}")
    setting = Setting(name, "agents", sorted(seen))
    yield _Idea(Topic.MEMBERS, "Admit only the agents that use it", [setting], evidence)


def _pattern(rule: Rule, key: str) -> str | None:
    """The pattern for one key. None if a wider one has the key, since the first match wins."""
    pattern = glob.escape(key)
    others = tuple(each for each in rule.keys if each.pattern != pattern)
    return None if any(each.matches(key) for each in others) else pattern


def _copies(name: str, traffic: Traffic) -> Iterator[_Idea]:
    settings: list[Setting] = []
    evidence = []
    for key, bleeds in traffic.bleeds.most_common():
        owners, pattern = traffic.owners[key], _pattern(traffic.rule, key)
        lacking = (traffic.askers[key] | traffic.writing_scopes) & ~owners
        is_common = owners.bit_count() >= max(_ENOUGH_SCOPES, 4 * lacking.bit_count())
        # A scope that asked and never made a copy of its own wanted somebody else's.
        if not (pattern and is_common) or traffic.askers[key] & ~owners:
            continue
        if traffic.rule.for_key(key).on_bleed is not OnBleed.LOG and len(settings) < _MOST_KEYS:
            settings.append(Setting(name, "on_bleed", "log", pattern))
            evidence.append(
                f"{key}: {owners.bit_count():,} scopes have their own, and each of its "
                f"{counted(bleeds, 'bleed')} came from a scope that has one too"
            )
    if settings:
        title = "Stop reporting keys that every scope has a copy of"
        yield _Idea(Topic.COPIES, title, settings, evidence)


def _bookkeeping(name: str, traffic: Traffic, noise: set[tuple[str, str]]) -> Iterator[_Idea]:
    settings: list[Setting] = []
    evidence = []
    for key, count in traffic.contended.most_common():
        if (name, key) not in noise or count < _ENOUGH_NOISE or key in traffic.resolved:
            continue
        is_reported = traffic.rule.for_key(key).on_contention is OnContention.EMIT
        if (pattern := _pattern(traffic.rule, key)) and is_reported and len(settings) < _MOST_KEYS:
            settings.append(Setting(name, "on_contention", "log", pattern))
            evidence.append(
                f"{key}: {count:,} reported writes, all of times, counts or ids, and never resolved"
            )
    if settings:
        yield _Idea(Topic.NOISE, "Stop reporting bookkeeping keys", settings, evidence)


def _promotions(name: str, traffic: Traffic) -> Iterator[_Idea]:
    rule, period = traffic.rule, _period(traffic)
    if rule.on_contention is OnContention.EMIT and traffic.writes >= _ENOUGH_OF_A_KIND:
        evidence = f"None of {counted(traffic.writes, 'write')} {period} would have been refused"
        setting = Setting(name, "on_contention", "block")
        yield _Idea(Topic.PROMOTE, "Refuse contention", [setting], [evidence])
    # With a single scope there was no chance of a bleed, so none is no evidence.
    is_tested = len(traffic.scopes) > 1 and traffic.reads >= _ENOUGH_OF_A_KIND
    if rule.on_bleed is OnBleed.EMIT and is_tested:
        evidence = f"None of {counted(traffic.reads, 'read')} {period} would have been refused"
        setting = Setting(name, "on_bleed", "block")
        yield _Idea(Topic.PROMOTE, "Refuse bleeds", [setting], [evidence])
