"""Who has read text that a proposed `on_spill` guards, at a time when nothing watched for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Self

from agentambit.client.workspace import Workspace
from agentambit.model import Address, Event, Filter, Op, Outcome
from agentambit.model.config import Rule
from agentambit.rollout.authors import Unknown

_MOST_READERS = 100_000


class UnguardedReads:
    """The audit cannot say whether these readers went on to copy what they were given."""

    def __init__(self, guarding: Mapping[str, Rule]) -> None:
        self._rules = guarding
        self._read: dict[int, tuple[Address, ...]] = {}
        """By a hash of the reader's ids: one key for each scope and option."""

    @classmethod
    def under(cls, ws: Workspace, rules: Mapping[str, Rule], since: datetime | None) -> Self | None:
        """Start with the reads before `since`. None if no rule has `on_spill`."""
        guarding = {
            name: rule
            for name, rule in rules.items()
            if rule.on_spill or any(each.on_spill for each in rule.keys)
        }
        if not guarding:
            return None
        reads = cls(guarding)
        for event in ws.events(matching=Filter(frozenset(guarding), until=since)) if since else ():
            reads._note(event)
        return reads

    def meet(self, events: Sequence[Event]) -> Sequence[Address]:
        """Note what an operation was given. Returns what its writers may have copied from."""
        sources: list[Address] = []
        for event in events:
            if event.op in (Op.WRITE, Op.DELETE) and not _is_approved(event):
                if len(self._read) >= _MOST_READERS:
                    raise Unknown("too many sessions read text that `on_spill` did not guard")
                sources += self._read.get(_reader(event), ())
        for event in events:
            if event.namespace in self._rules:
                self._note(event)
        return sources

    def _note(self, event: Event) -> None:
        was_read = event.op is Op.READ and event.outcome is Outcome.OK
        if not (was_read or event.first_version) or (event.basis and event.basis.guarded):
            return
        rule, reader = self._rules[event.namespace], _reader(event)
        read = self._read.get(reader, ())
        for key in [event.key] if event.key else event.versions or ():
            place, option = (event.namespace, event.scope), rule.for_key(key).on_spill
            known = (rule.for_key(each.key).on_spill for each in read if each[:2] == place)
            if option and option not in known and len(self._read) < _MOST_READERS:
                read = self._read[reader] = (*read, Address(*place, key))


def _is_approved(event: Event) -> bool:
    return bool(event.basis and event.basis.approval) and event.outcome is not Outcome.HELD


def _reader(event: Event) -> int:
    """Leaves out the project and user, which each namespace may fill in differently."""
    return hash((event.agent_id, event.session_id, event.branch))
