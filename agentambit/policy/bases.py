"""What a write was made from: its base, which a merge measures both sides' changes against.

A writer holds a copy of the value: the version that it read, with its own changes since. It may
write from that copy many times without reading again, so each of its versions can give it back.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from agentambit.model import Kind, LastWrite, Record, Version
from agentambit.model.merge import merge
from agentambit.model.names import digest
from agentambit.model.parts import ABSENT, Difference, Parts, decoded, differences, is_stamp
from agentambit.model.patches import patch_between, patched
from agentambit.model.positions import RunOrder, order_of
from agentambit.model.requests import Write
from agentambit.model.values import Json, decode, equal
from agentambit.policy.edits import Past

GONE: Any = object()
"""Stands for a base that the writer never had, or that is no longer stored."""
_MOST_WRITERS = 32


class Approved(NamedTuple):
    """A held write that a person has approved."""

    attempt: Version
    follows: Version | None
    """The write before it to the same key, if they were held together."""


def own_copy(version: Version, value: Any = GONE) -> Any:
    """What a version's writer took the value to be. `value` is the version's, if it is decoded."""
    value = decoded(version.value) if value is GONE else value
    try:
        return patched(value, decode(version.own_copy)) if version.own_copy else value
    except (TypeError, ValueError, AttributeError):  # the history was edited by hand
        return GONE


def with_copy(version: Version, value: Any, copy: Any) -> Version:
    """A `version`, whose decoded value is `value`, able to give back its writer's `copy`."""
    if copy is GONE or copy is value or equal(copy, value):
        return version
    return replace(version, own_copy=Json(msgspec.json.encode(patch_between(value, copy))))


class Bases:
    """Looks up the values that one write to a record may have been made from."""

    def __init__(self, record: Record | None, write: Write, attempt: Version, past: Past) -> None:
        self._record, self._write, self._attempt, self._past = record, write, attempt, past
        self._writer = digest(attempt.ids)[:12]
        self.parts: dict[int, Parts] = {}
        """The versions decoded so far."""

    def version(self, number: int) -> Version | None:
        if self._record and number >= self._record.head.version:
            return self._record.head if number == self._record.head.version else None
        with suppress(KeyError):
            return self._past[number]
        return None

    def parts_of(self, version: Version) -> Parts:
        if version.version not in self.parts:
            self.parts[version.version] = Parts(decoded(version.value))
        return self.parts[version.version]

    def value(self, number: int) -> Any:
        """A version's value: `ABSENT` if the key had none, and `GONE` if that is unknown."""
        if (version := self.version(number) if number else None) is None:
            return ABSENT if number in (0, self._record and self._record.cleared) else GONE
        if version.erased or version.kind is Kind.APPEND:
            return GONE
        return self.parts_of(version).value

    @cached_property
    def sent(self) -> Any:
        return decode(self._write.value)

    @cached_property
    def _last_write(self) -> LastWrite | None:
        """The writer's latest write since it read the key."""
        seen = self._write.seen
        writes = reversed(self._record.last_writes if self._record else ())
        return next((each for each in writes if each.seen == seen and self._follows(each)), None)

    def _follows(self, earlier: LastWrite) -> bool:
        beside = order_of(earlier.position, self._attempt.position) is RunOrder.CONCURRENT
        return earlier.writer == self._writer and not beside

    @cached_property
    def copy(self) -> Any:
        """The value as the writer knew it before this write."""
        if self._write.seen is None:
            return GONE
        if self._last_write is None:
            return self.value(self._write.seen)
        number = self._last_write.version
        value, version = self.value(number), self.version(number)
        return GONE if value is GONE or version is None else own_copy(version, value)

    @cached_property
    def is_in_place(self) -> bool:
        """Whether the value was made from what its tool call read, and not from the writer's copy.

        A tool that reads and then writes may do either. It shows which by keeping any of the
        changes that only its own read had, or by counting on from them.
        """
        write = self._write
        if write.fetched is None:
            return False
        if write.in_place or self.copy is GONE:
            return True
        version = self.version(write.fetched)
        if version is None or (fetched := self.value(write.fetched)) is GONE:
            return True
        sent, copy = Parts(self.sent), Parts(self.copy)
        missed = [
            each
            for each in differences(self.copy, fetched)
            if not is_stamp(each, each.new, version.written_at)
        ]
        counts_on = (each.is_numeric and not sent.count(each, each.old) for each in missed)
        return all(counts_on) or any(_keeps(sent, each, copy) for each in missed)

    @property
    def base(self) -> Any:
        return self.value(self._write.fetched or 0) if self.is_in_place else self.copy

    def copy_afterwards(self) -> Any:
        """The value as the writer knows it once this write has landed."""
        if self._write.seen is None:
            return GONE
        if not self.is_in_place:
            return self.sent
        if self.copy is GONE or self.base is GONE:
            return GONE
        # A list is one part, and the edited one has teammates' items that the writer never saw.
        return merge(self.base, self.copy, self.sent, lambda clash: type(clash.later) is list)

    def last_writes(self, seen: int | None) -> tuple[LastWrite, ...]:
        """The record's, once this write has landed. `seen` is None if its writer has no copy."""
        before, attempt = self._record.last_writes if self._record else (), self._attempt
        if seen is None:
            return before
        # A call beside this one starts from the same copy as this one did.
        shared = self._last_write if attempt.position else None
        kept = [each for each in before if each is shared or not self._follows(each)]
        new = LastWrite(self._writer, attempt.version, seen, attempt.position)
        return (*kept[1 - _MOST_WRITERS :], new)


def _keeps(sent: Parts, change: Difference, copy: Parts) -> bool:
    """Whether the `sent` value has a `change` that its writer's `copy` lacks."""
    if change.line is not None and change.new is ABSENT:
        return sent.count(change, change.old) < copy.count(change, change.old)
    is_blank = change.line is not None and not change.new.strip()
    return not is_blank and sent.count(change, change.new) > copy.count(change, change.new)
