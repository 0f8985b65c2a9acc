"""Settling a dispute part by part: each field or run of lines is taken from one of the claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from agentambit.model import Record, Version
from agentambit.model.matching import changed_lines
from agentambit.model.merge import is_binary
from agentambit.model.names import digest
from agentambit.model.parts import ABSENT, Difference, is_stamp
from agentambit.model.values import NOTHING, Json, decode, encode, equal

MOST_PARTS = 50
_Lines = list[str]


class Part(NamedTuple):
    id: str
    """Names its fields and its options, so it does not depend on the order of the claims."""
    place: str
    options: list[tuple[Version, Json]]
    """What each side says there. It is `NOTHING` for one that lacks the part."""


class _TooMany(Exception):
    pass


def parts_of(record: Record) -> list[Part]:
    """The parts in dispute. There are none if that is no finer a choice than a whole claim."""
    found: list[Part] = []

    def note(part: Part) -> int:
        if len(found) == MOST_PARTS:
            raise _TooMany
        found.append(part)
        return 0

    try:
        _Combiner(record, note).value()
    except _TooMany:
        return []
    return found if len(found) > 1 or record.left_open else []


def combined(record: Record, picks: Mapping[str, int]) -> Any:
    """The stored value with each part from one side. `picks` maps parts' ids to sides' indexes."""
    return _Combiner(record, lambda part: picks[part.id]).value()


class _Combiner:
    """Goes through the sides' values and, last, the stored one, which stays where they agree."""

    def __init__(self, record: Record, pick: Callable[[Part], int]) -> None:
        self._sides, self._head, self._pick = record.sides, record.head, pick
        self._met: Counter[str] = Counter()

    def value(self) -> Any:
        return self._value((), [decode(each.value) for each in (*self._sides, self._head)])

    def _value(self, fields: tuple[str, ...], values: Sequence[Any]) -> Any:
        *said, stored = values
        where = Difference(fields, None, None)
        sides = zip(said, self._sides, strict=True)
        if _agree(said) or all(is_stamp(where, part, side.written_at) for part, side in sides):
            return stored
        if all(type(each) is dict and not is_binary(each) for each in values):
            names = dict.fromkeys(name for each in reversed(values) for name in each)
            parts = {
                name: self._value((*fields, name), [each.get(name, ABSENT) for each in values])
                for name in names
            }
            return {name: part for name, part in parts.items() if part is not ABSENT}
        if all(type(each) is str for each in values) and any("\n" in each for each in values):
            return "\n".join(self._lines(fields, [each.split("\n") for each in values]))
        return said[self._ask(where, said)]

    def _lines(self, fields: tuple[str, ...], texts: Sequence[_Lines]) -> Iterator[str]:
        number = 1
        for *said, stored in _aligned(texts):
            if _agree(said):
                yield from stored
            else:
                options = ["\n".join(each) if each else ABSENT for each in said]
                yield from said[self._ask(Difference(fields, None, None, number), options)]
            number += len(stored)

    def _ask(self, where: Difference, said: Sequence[Any]) -> int:
        options = [NOTHING if each is ABSENT else encode(each) for each in said]
        name = digest(where.fields, sorted(set(map(bytes, options))))
        self._met[name] += 1
        sides = list(zip(self._sides, options, strict=True))
        return self._pick(Part(f"{name}-{self._met[name]}", where.place, sides))


def _agree(parts: Sequence[Any]) -> bool:
    return all(each is parts[0] or equal(each, parts[0]) for each in parts[1:])


def _aligned(texts: Sequence[_Lines]) -> Iterator[list[_Lines]]:
    """Cut the texts into stretches that correspond: those that all share, and those between."""
    *others, stored = texts
    hunks = sorted(
        (hunk, index) for index, text in enumerate(others) for hunk in changed_lines(stored, text)
    )
    ahead = [0] * len(texts)  # how many more lines than the stored text each has had
    starts, end = list(ahead), 0

    def cut(at: int) -> list[_Lines]:
        ends = [at + each for each in ahead]
        stretch = [text[a:b] for text, a, b in zip(texts, starts, ends, strict=True)]
        starts[:] = ends
        return stretch

    for number, (hunk, index) in enumerate(hunks):
        if not number or hunk.start > end:
            yield from _line_by_line(cut(end))
            yield cut(hunk.start)
        ahead[index], end = hunk.new_end - hunk.end, max(end, hunk.end)
    yield from _line_by_line(cut(end))
    yield cut(len(stored))


def _line_by_line(stretch: list[_Lines]) -> list[list[_Lines]]:
    """Lines that were changed one for one, as in a list or a table, are a part each."""
    if len(set(map(len, stretch))) > 1:
        return [stretch]
    return [[[line] for line in row] for row in zip(*stretch, strict=True)]
