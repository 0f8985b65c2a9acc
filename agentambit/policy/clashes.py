"""A write rebased on the stored value: what it comes to, where it clashes, and with whom."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from agentambit.model import Comparison, Record, Version
from agentambit.model.disputes import is_open
from agentambit.model.merge import Clash, merge
from agentambit.model.parts import ABSENT, Parts, is_stamp
from agentambit.model.requests import Write
from agentambit.model.values import equal
from agentambit.policy.bases import Bases
from agentambit.policy.edits import Dropped, Edit, Paraphrases, Past, rewords, same_writer

_MOST_TRACED = 16
"""Clashes that are traced to their authors. Any further ones are put with the last of those."""


class Rebase:
    """The merge of one write with the `head`, from its `base`."""

    def __init__(
        self,
        bases: Bases,
        head: Version,
        base: Any,
        write: Write,
        attempt: Version,
        paraphrases: Paraphrases,
    ) -> None:
        self._paraphrases = paraphrases
        self.bases, self._head, self._base = bases, head, base
        self._since = (write.fetched if bases.is_in_place else write.seen) or 0
        self._attempt, self._sent_at = attempt, attempt.spooled_at or attempt.written_at
        self._stored = bases.parts_of(head)
        self.clashes: list[tuple[Clash, Version]] = []
        """Each with the version that made the stored side of it."""
        self._authors: list[int | None] = []
        self.value = merge(base, self._stored.value, bases.sent, self._note)
        self.combined = not equal(self.value, bases.sent)

    def _note(self, clash: Clash) -> bool:
        traced = len(self.clashes) < _MOST_TRACED
        author = self._author(clash) if traced else self.clashes[-1][1]
        where, written_at = clash.difference, author.spooled_at or author.written_at
        stamps = (
            is_stamp(where, clash.earlier, written_at),
            is_stamp(where, clash.later, self._sent_at),
        )
        agree = all(stamps) or rewords(where, self._paraphrases)
        self._authors.append(None if agree else author.version)
        if not agree:
            self.clashes.append((clash, author))
        return all(stamps) and written_at > self._sent_at

    def _author(self, clash: Clash) -> Version:
        """The first version since the base that has the stored side of a clash."""
        where, stored = clash.difference, self._stored

        def has_it(number: int) -> bool:
            if (version := self.bases.version(number)) is None:
                return False
            parts = self.bases.parts_of(version)
            if not clash.is_line:
                return equal(parts.at(clash.fields), clash.earlier)
            if clash.earlier is ABSENT:
                return parts.count(where, clash.base) <= stored.count(where, clash.base)
            return parts.count(where, clash.earlier) >= stored.count(where, clash.earlier)

        number = self._since
        while True:  # the writer may itself have had it once, before a teammate put it back
            between = range(number + 1, self._head.version)
            number = between.start + bisect_left(between, True, key=has_it)
            found = self.bases.version(number) or self._head
            if found is self._head or not same_writer(found, self._attempt):
                return found

    def as_claimed_by(self, version: int) -> Any:
        """The merged value, but with that version's side of its clashes."""
        authors = iter(self._authors)
        return merge(
            self._base, self._stored.value, self.bases.sent, lambda _: next(authors) == version
        )


class RebasedEdit(Edit):
    """Compares a merged value with the record. The merge knows best what its writer had missed."""

    def __init__(
        self,
        rebase: Rebase,
        record: Record,
        write: Write,
        attempt: Version,
        past: Past,
        paraphrases: Paraphrases,
    ) -> None:
        super().__init__(record, write, attempt, past, paraphrases)
        self._rebase = rebase
        self._parts = rebase.bases.parts  # shared, so that each version is decoded once
        self._parts[attempt.version] = Parts(rebase.value)

    @cached_property
    def dropped(self) -> list[Dropped]:
        clashing = {c.difference.fingerprint(c.earlier) for c, _ in self._rebase.clashes}
        from_copy = not self._rebase.bases.is_in_place
        return [
            each._replace(seen=each.seen or from_copy)
            for each in super().dropped
            if not (clashing and each.difference.fingerprint(each.difference.old) in clashing)
        ]

    def comparison(self) -> Comparison:
        found = super().comparison()
        rivals = {author.version for _, author in self._rebase.clashes}
        return replace(
            found,
            replaces=tuple(sorted(rivals.union(found.replaces))),
            unseen=tuple(sorted(rivals.union(found.unseen))),
            numeric=found.numeric and not rivals,
            counts=found.counts and not rivals,
            rebased=True,
        )

    def _revives(self) -> bool:
        return False  # that would be a clash

    def _is_same_step(self) -> bool:
        return False  # likewise

    def _changes_disputed_part(self) -> bool:
        """Only a dispute that its writer had not seen counts."""
        new, seen = self._of(self._attempt), self._write.seen or 0
        sides = zip(self._record.sides, self._open, strict=False)
        return not all(
            is_open(d, new) for side, found in sides if side.version > seen for d in found
        )

    def unsettled(self, conceded: Sequence[Version]) -> list[Version]:
        """A writer concedes only by sending its rival's part, and not by being merged with it."""
        sent, sides = Parts(self._rebase.bases.sent), self._record.sides
        given_up = [
            side
            for side, found in zip(sides, self._open, strict=False)
            if side in conceded and all(is_open(each, sent) for each in found)
        ]
        return super().unsettled(given_up) if self.changes or given_up else list(sides)
