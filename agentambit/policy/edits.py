"""What a write changes in a value, part by part, and whose work each of those parts was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

from agentambit.model import Comparison, Identity, Kind, Record, Version
from agentambit.model.disputes import are_stamps, is_open, open_differences, real_differences
from agentambit.model.parts import (
    ABSENT,
    Difference,
    Parts,
    decoded,
    differences,
    is_one_part,
    is_stamp,
    share_a_part,
)
from agentambit.model.positions import RunOrder, order_of
from agentambit.model.requests import Write

Past = Mapping[int, Version]
"""Earlier versions of a record, by number."""
Paraphrases = frozenset[tuple[str, str]]
"""Old and new texts that a judge has found to say the same."""
_MOST_REWORDED = 8
_MOST_VERSIONS = 20
_MOST_BYTES = 4 * 1024 * 1024


def same_writer(earlier: Version, later: Version) -> bool:
    """One agent in one session and branch. Its calls that run side by side are two writers."""
    return earlier.ids == later.ids and (
        later.position is None
        or order_of(earlier.position, later.position) is not RunOrder.CONCURRENT
    )


def only_quotes(write: Write) -> bool:
    """Whether it is an edit in place by a writer that has seen just the parts which it names."""
    return write.quotes and not write.seen


def may_remark(write: Write) -> bool:
    """Whether its writer has seen the value or, in a chained run, need not have."""
    return write.seen is not None or only_quotes(write) or _is_chained(write)


def _is_chained(write: Write) -> bool:
    return write.position is not None and write.position.follows is not None


def versions_needed(stored: Record | None, write: Write) -> list[range]:
    """The earlier versions that judging a write takes. For most there are none."""
    is_blind = write.seen is write.fetched is None and not _is_chained(write)
    if stored is None or write.kind is Kind.APPEND or is_blind:
        return []
    head, needed = stored.head, []
    if stored.mixed_from:
        most = max(2, min(_MOST_VERSIONS, _MOST_BYTES // (len(head.value) + 1)))
        needed.append(range(max(stored.mixed_from, head.version - most), head.version))
    for number in {write.seen, write.fetched}:
        if number and number < head.version and not any(number in each for each in needed):
            needed.append(range(number, number + 1))
    return needed


def replaced_texts(record: Record, write: Write, by: Identity) -> list[tuple[str, str]]:
    """The sentences of other writers that a write replaces, each with what takes its place."""
    if write.kind is not Kind.SET or record.head.kind is Kind.APPEND:
        return []
    attempt = Version(*by.ids, version=0, written_at=record.created_at, position=write.position)
    others = [c for c in record.claims if record.mixed_from or not same_writer(c, attempt)]
    found = (
        (each.old, each.new)
        for claim in reversed(others)
        if claim.value != write.value
        for each in islice(differences(decoded(claim.value), decoded(write.value)), 100)
        if is_sentence(each.old) and is_sentence(each.new) and not each.moved
    )
    return list(dict.fromkeys(islice(found, _MOST_REWORDED)))


def rewords(each: Difference, paraphrases: Paraphrases) -> bool:
    return type(each.old) is type(each.new) is str and (each.old, each.new) in paraphrases


def is_sentence(part: Any) -> bool:
    return type(part) is str and len(part) <= 1000 and " " in part.strip()


class Dropped(NamedTuple):
    """A part that a write changes or removes."""

    difference: Difference
    author: Version | None
    """The version that wrote it, or None if that is too long ago to tell."""
    seen: bool


class Edit:
    """Compares a write with the record that it is for. Nothing here depends on the rule."""

    def __init__(
        self,
        record: Record,
        write: Write,
        attempt: Version,
        past: Past,
        paraphrases: Paraphrases = frozenset(),
    ) -> None:
        self._paraphrases = paraphrases
        self._record, self._write, self._attempt, self._past = record, write, attempt, past
        self._parts: dict[int, Parts] = {}

    def reusing(self, decoded_versions: Mapping[int, Parts]) -> Self:
        """This edit, given versions that are decoded already."""
        self._parts |= decoded_versions
        return self

    def _of(self, version: Version) -> Parts:
        if version.version not in self._parts:
            self._parts[version.version] = Parts(decoded(version.value))
        return self._parts[version.version]

    @cached_property
    def _new(self) -> Any:
        return self._of(self._attempt).value

    @cached_property
    def changes(self) -> list[Difference]:
        """Every part in which the write differs from the stored value."""
        head = self._record.head
        return (
            []
            if head.value == self._attempt.value
            else [*differences(self._of(head).value, self._new)]
        )

    @cached_property
    def dropped(self) -> list[Dropped]:
        head, seen = self._record.head, self._write.seen
        base, found = self._past.get(seen or 0), []
        if only_quotes(self._write) or (self._write.quotes_lines and not self._record.disputed):
            seen = self._write.fetched
        for each in (
            change for change in self.changes if change.drops and not self._rewords(change)
        ):
            count = self._of(head).count(each, each.old)
            author = self._author(each, count)
            if not is_stamp(each, each.old, (author or head).written_at):
                had = base is not None and self._of(base).count(each, each.old) >= count
                found.append(Dropped(each, author, had or (author or head).version <= (seen or 0)))
        return found

    def _author(self, where: Difference, count: int) -> Version | None:
        """The earliest version since which the value has had a part without a break."""
        author, oldest = self._record.head, self._record.mixed_from
        while oldest and author.version > oldest:
            if (before := self._past.get(author.version - 1)) is None:
                return None
            if self._of(before).count(where, where.old) < count:
                break
            author = before
        return author

    def comparison(self) -> Comparison:
        record, write, attempt = self._record, self._write, self._attempt
        agrees = tuple([claim.version for claim in record.claims if self._agrees(claim)])
        if (
            write.kind is Kind.APPEND
            or write.seen is write.fetched is None
            or not record.head.value
        ):
            return Comparison(agrees)
        known = [each for each in self.dropped if each.author]
        changes = [each.difference for each in self.dropped]
        numeric = bool(changes) and all(each.is_numeric for each in changes)
        return Comparison(
            agrees,
            replaces=tuple(sorted({each.author.version for each in known if each.author})),
            unseen=tuple(sorted({e.author.version for e in known if e.author and not e.seen})),
            revives=self._revives(),
            disputes=record.disputed and (not attempt.value or self._changes_disputed_part()),
            numeric=numeric,
            counts=numeric and all(abs(each.new - each.old) == 1 for each in changes),
            same_step=record.head.version in agrees and self._is_same_step(),
        )

    def _agrees(self, claim: Version) -> bool:
        if claim.value == self._attempt.value:
            return True
        is_stored = claim.value == self._record.head.value
        found = self.changes if is_stored else differences(decoded(claim.value), self._new)
        return all(are_stamps(e, claim, self._attempt) or self._rewords(e) for e in found)

    def _rewords(self, each: Difference) -> bool:
        return rewords(each, self._paraphrases)

    def _revives(self) -> bool:
        """Whether it puts back what has been taken out since its writer looked."""
        head, seen = self._record.head, self._write.seen
        if not seen or seen >= head.version or not self.changes:
            return False
        if (base := self._past.get(seen)) is None:
            return self._write.fetched != head.version
        added = (e for e in self.changes if e.old is ABSENT or (e.line is None and not e.drops))
        return any(
            each.new not in (ABSENT, "")
            and self._of(base).count(each, each.new) > self._of(head).count(each, each.new)
            for each in added
        )

    def _is_same_step(self) -> bool:
        base = self._past.get(self._attempt.built_on or 0)
        if base is None or self._record.head.built_on != base.version:
            return False
        found = real_differences(base, self._of(base).value, self._attempt, self._new)
        return any(each.is_numeric for each in found)

    @cached_property
    def _open(self) -> list[list[Difference]]:
        return open_differences(self._record)

    def _changes_disputed_part(self) -> bool:
        new = self._of(self._attempt)
        return not self.changes or not all(is_open(d, new) for found in self._open for d in found)

    def unsettled(self, conceded: Sequence[Version]) -> list[Version]:
        """The sides of a dispute that still differ once this write, which is no side, has landed.

        `conceded` are the writer's own claims, if it now says what its rivals say.
        """
        if self._attempt.kind is not Kind.SET or is_one_part(self._new):
            return []
        *others, last = self._record.sides
        new = self._of(self._attempt)
        standing = [
            side
            for side, found in zip(others, self._open, strict=True)
            if side not in conceded and any(is_open(each, new) for each in found)
        ]
        return [*standing, last] if standing else []

    @property
    def mixed_from(self) -> int:
        """The landed record's `mixed_from`."""
        record, head = self._record, self._record.head
        since = record.mixed_from or (0 if same_writer(head, self._attempt) else head.version)
        if not since or self._attempt.kind is not Kind.SET or not head.value:
            return 0
        return since if not self.changes or share_a_part(self._of(head).value, self._new) else 0
