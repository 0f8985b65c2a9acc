"""The parts of a value, and where two values differ. All of it takes linear time.

A value's parts are an object's fields, at any depth, and the lines of a text. Anything else is one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import compress, count, zip_longest
from operator import ne
from typing import Any, NamedTuple

from agentambit.model.matching import LONG_TEXT, changed_windows
from agentambit.model.names import digest
from agentambit.model.values import Json, decode, equal, quote

ABSENT: Any = object()
"""Stands for a part that a value does not have."""
_PLAIN_NAME = re.compile(r"[\w-]{1,60}")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?")
_MOST_SCANS = 8
_MOMENTS = timedelta(seconds=10)
_ZONES = timedelta(hours=14, minutes=1)


class Difference(NamedTuple):
    """One part in which an old and a new value differ."""

    fields: tuple[str, ...]
    old: Any
    new: Any
    line: int | None = None
    """Its number in the new text, if the part is a line."""
    after: tuple[str, str] = "", ""
    """The line before it in the old text, and in the new."""
    moved: bool = False
    """Both lines are in both texts, at other places."""

    @property
    def place(self) -> str:
        """Such as `limits.max_position` or `content, line 41`. Empty for the whole value."""
        names = (name if _PLAIN_NAME.fullmatch(name) else quote(name, 60) for name in self.fields)
        return ", ".join(filter(None, [".".join(names), f"line {self.line}" if self.line else ""]))

    @property
    def drops(self) -> bool:
        """Whether the new value lacks something that the old one said, and does not only add."""
        old = self.old.strip() if self.line and self.old is not ABSENT else self.old
        if self.moved or old is ABSENT or old in (None, "", [], {}):
            return False
        return not _still_says(self.new, self.old)

    @property
    def is_numeric(self) -> bool:
        return type(self.old) in (int, float) and type(self.new) in (int, float)

    def fingerprint(self, part: Any) -> str:
        """Names the old or the new `part`, wherever in its text a line has moved to."""
        return digest(self.fields, None if part is ABSENT else part)


def decoded(value: Json) -> Any:
    """A value as Python objects, or `ABSENT` for a delete's."""
    return decode(value) if value else ABSENT


def differences(old: Any, new: Any, fields: tuple[str, ...] = ()) -> Iterator[Difference]:
    """Lazily, each part in which two decoded values differ."""
    if equal(old, new):
        return
    if type(old) is dict and type(new) is dict:
        for name in old | new:
            yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), (*fields, name))
    elif type(old) is str and type(new) is str and ("\n" in old or "\n" in new):
        if len(old) < LONG_TEXT:
            yield from _line_differences(old.split("\n"), new.split("\n"), fields)
        else:
            yield from _long_text_differences(old + "\n", new + "\n", fields)
    else:
        yield Difference(fields, old, new)


def _long_text_differences(old: str, new: str, fields: tuple[str, ...]) -> Iterator[Difference]:
    """Looks only at the windows that changed, each with the line before it."""
    old_lines: list[str] = []
    new_lines: list[str] = []
    numbers, number, counted = [0], 1, 0
    for start, end, new_start, new_end in changed_windows(old, new):
        before = start - (old.rfind("\n", 0, start - 1) + 1) if start else 0
        before = before if new_start > counted else 0  # it is not in the last window
        number += new.count("\n", counted, new_start - before)
        lines = new[new_start - before : new_end].split("\n")[:-1]
        old_lines += old[start - before : end].split("\n")[:-1]
        new_lines += lines
        numbers += range(number, number + len(lines))
        number, counted = number + len(lines), new_end
    for each in _line_differences(old_lines, new_lines, fields):
        at = each.line or 1  # a removed line is numbered from the one before it
        yield each._replace(line=numbers[at - 1] + 1 if each.new is ABSENT else numbers[at])


def _line_differences(
    old: list[str], new: list[str], fields: tuple[str, ...]
) -> Iterator[Difference]:
    at_old = at_new = start = _equal_lines(old, new)
    if end := _equal_lines(old[start:][::-1], new[start:][::-1]):
        old, new = old[:-end], new[:-end]
    in_old, in_new = Counter(old[start:]), Counter(new[start:])
    removed, added = in_old - in_new, in_new - in_old
    while at_old < len(old) or at_new < len(new):
        if at_old < len(old) and at_new < len(new) and old[at_old] == new[at_new]:
            at_old, at_new = at_old + 1, at_new + 1
            continue
        gone, come = _take(old, at_old, removed), _take(new, at_new, added)
        if moved := not (gone or come):
            gone, come = old[at_old : at_old + 1], new[at_new : at_new + 1]
        for offset, (was, now) in enumerate(zip_longest(gone, come, fillvalue=ABSENT)):
            at = at_new + min(offset, len(come))
            after = _before(old, at_old + min(offset, len(gone))), _before(new, at)
            yield Difference(fields, was, now, at + 1, after, moved)
        at_old, at_new = at_old + len(gone), at_new + len(come)
    # Lines that only moved have used up the texts before some of these were met.
    for was, now in zip_longest(removed.elements(), added.elements(), fillvalue=ABSENT):
        yield Difference(fields, was, now, len(new))


def _equal_lines(old: list[str], new: list[str]) -> int:
    """How many lines both start with."""
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def _before(lines: list[str], at: int) -> str:
    return lines[at - 1] if at else ""


def _take(lines: list[str], start: int, surplus: Counter[str]) -> list[str]:
    """The lines from `start` on that the other text lacks."""
    end = start
    while end < len(lines) and surplus[lines[end]] > 0:
        surplus[lines[end]] -= 1
        end += 1
    return lines[start:end]


def _still_says(new: Any, old: Any) -> bool:
    """Whether `new` is `old` or, for a list, `old` with more items."""
    if type(old) is list and type(new) is list:
        remaining = iter(new)
        return all(any(equal(item, each) for each in remaining) for item in old)
    return equal(old, new)


class Parts:
    """Answers many questions about which parts one decoded value has."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._lines: dict[tuple[str, ...], Counter[str]] = {}
        self._scanned: dict[tuple[tuple[str, ...], str], int] = {}

    def at(self, fields: tuple[str, ...]) -> Any:
        value = self.value
        for name in fields:
            value = value.get(name, ABSENT) if type(value) is dict else ABSENT
        return value

    def count(self, where: Difference, part: Any) -> int:
        """How often it has this part at the place of a difference. A field counts once."""
        if where.line is None:
            return int(_still_says(self.at(where.fields), part))
        if where.fields not in self._lines:
            if type(text := self.at(where.fields)) is not str or type(part) is not str:
                return 0
            if (known := self._scanned.get((where.fields, part))) is not None:
                return known
            if len(self._scanned) < _MOST_SCANS:  # quicker than counting all
                first = text.find(line := f"\n{part}\n")
                if first < 0 or text.find(line, first + 1) < 0:
                    ends = text.startswith(line[1:]), text.endswith(line[:-1]), text == part
                    return self._scanned.setdefault((where.fields, part), (first >= 0) + sum(ends))
            self._lines[where.fields] = Counter(text.split("\n"))
        return self._lines[where.fields][part]


def is_one_part(value: Any) -> bool:
    while type(value) is dict and len(value) == 1:
        (value,) = value.values()
    return "\n" not in value.strip() if type(value) is str else type(value) is not dict


def share_a_part(old: Any, new: Any) -> bool:
    """Whether `new` keeps anything that `old` said."""
    if type(old) is dict and type(new) is dict:
        return any(share_a_part(old[name], new[name]) for name in old.keys() & new.keys())
    if type(old) is str and type(new) is str:
        if (first := old[: old.find("\n") + 1]).strip() and new.startswith(first):
            return True
        return not set(filter(str.strip, old.split("\n"))).isdisjoint(new.split("\n"))
    return old not in (None, [], {}) and _still_says(new, old)


def is_stamp(where: Difference, part: Any, written_at: datetime) -> bool:
    """Whether a field only holds the time of its own write, as a `modified_at` does."""
    if not where.fields or where.line is not None:
        return False
    if type(part) in (int, float):
        moment, margin = written_at.timestamp(), _MOMENTS.total_seconds()
        return any(moment - margin <= part // scale <= moment + margin for scale in (1, 1000))
    if type(part) is not str or not (found := _TIME.fullmatch(part)):
        return False
    try:
        time = datetime.fromisoformat(part)
    except ValueError:
        return False
    # Nobody types fractions of a second, so a clock wrote those, in a zone that it did not name.
    margin_of_zone = _ZONES if found[1] and not found[2] else _MOMENTS
    return abs(time.replace(tzinfo=time.tzinfo or UTC) - written_at) <= margin_of_zone
