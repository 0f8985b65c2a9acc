"""Combining two edits of one text, line by line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import NamedTuple

from agentambit.model.additions import both_added
from agentambit.model.matching import Hunk, changed_text, split_lines

Settle = Callable[[str, str, str], str]
"""Picks between two changes of a line, given it and both. A removed line is the empty string."""
_MOST_TRIES = 8
"""Per line, when working out which of a hunk's new lines took the place of which old one."""


class _Changes(NamedTuple):
    """What one side did to a stretch of lines, by their numbers in it."""

    replaced: dict[int, str]
    added_before: dict[int, list[str]]


class _Moves:
    """Lets an edit of a line follow that line to where the other side has moved it."""

    def __init__(self, *texts: str) -> None:
        self._texts = texts
        self._edited: dict[str, str] = {}

    @cached_property
    def _counts(self) -> list[Counter[str]]:
        return [Counter(split_lines(text)) for text in self._texts]

    def follow(self, line: str, first: str, second: str) -> bool:
        """Take on two sides' changes of a `line`, if one only moved it."""
        if (first and second) or not line.strip():
            return False
        if [each[line] for each in self._counts] != [1, not first, not second]:
            return False
        self._edited[line] = first or second
        return True

    def applied(self, text: str) -> str:
        edited = self._edited
        return "".join([edited.get(line, line) for line in split_lines(text)]) if edited else text


def merge_text(base: str, earlier: str, later: str, settle: Settle) -> str:
    """Apply to `base` what both `earlier` and `later` changed. `settle` decides each clash."""
    texts = _with_one_line_end(base, earlier, later)
    # A last line without an end is compared as if it had one, so adding after it is no change.
    unended = [bool(text) and not text.endswith("\n") for text in texts]
    end = _line_end(next((text for text in texts if "\n" in text), ""))
    base, earlier, later = (t + end if bare else t for t, bare in zip(texts, unended, strict=True))
    pieces, at, moves = [], 0, _Moves(base, earlier, later)
    for start, stop, sides in _stretches(changed_text(base, earlier), changed_text(base, later)):
        pieces.append(base[at:start])
        if all(sides):
            pieces += _combined(base, start, stop, (earlier, later), sides, settle, moves)
        else:
            text, (hunk,) = (earlier, sides[0]) if sides[0] else (later, sides[1])
            pieces.append(text[hunk.new_start : hunk.new_end])
        at = stop
    merged = moves.applied("".join([*pieces, base[at:]]))
    if unended[1 if base and unended[2] == unended[0] else 2]:
        own_return = end == "\n" and any(text.endswith("\r") for text in texts)
        return merged.removesuffix("\n" if own_return else _line_end(merged))
    return merged


def _with_one_line_end(base: str, earlier: str, later: str) -> Sequence[str]:
    """The texts with `earlier`'s line ends, unless one mixes them. Models retype CRLF as LF."""
    texts = base, earlier, later
    returns = [text.count("\r\n") if "\r" in text else 0 for text in texts]
    if "\n" not in earlier or any(
        count and count != text.count("\n") for text, count in zip(texts, returns, strict=True)
    ):
        return texts
    old, new = ("\n", "\r\n") if returns[1] else ("\r\n", "\n")
    return [
        text if bool(count) == bool(returns[1]) else text.replace(old, new)
        for text, count in zip(texts, returns, strict=True)
    ]


def _line_end(text: str) -> str:
    """How the last line that has an end ends."""
    return "\r\n" if text.endswith("\r\n", 0, text.rfind("\n") + 1) else "\n"


def _stretches(*sides: list[Hunk]) -> Iterator[tuple[int, int, tuple[list[Hunk], list[Hunk]]]]:
    """Each stretch of the base in which hunks overlap or touch, with each side's hunks there."""
    start = stop = -1
    found: tuple[list[Hunk], list[Hunk]] = [], []
    for hunk, side in sorted((hunk, n) for n, hunks in enumerate(sides) for hunk in hunks):
        if hunk.start > stop:
            if stop >= 0:
                yield start, stop, found
            start, found = hunk.start, ([], [])
        stop = max(stop, hunk.end)
        found[side].append(hunk)
    if stop >= 0:
        yield start, stop, found


def _combined(
    base: str,
    start: int,
    stop: int,
    texts: Sequence[str],
    sides: Sequence[list[Hunk]],
    settle: Settle,
    moves: _Moves,
) -> Iterator[str]:
    """The lines of a stretch that both sides changed."""
    lines = split_lines(base[start:stop])
    edits = [list(_edits(base, start, *side)) for side in zip(texts, sides, strict=True)]
    certain = {
        pair
        for side in edits
        for _, old, new in side
        if len(old) == len(new)
        for pair in zip(old, new, strict=True)
    }
    earlier, later = (_by_line(side, certain) for side in edits)
    adds = [any(side.added_before.values()) for side in (earlier, later)]
    for number, line in enumerate([*lines, ""]):
        added = [side.added_before.get(number, []) for side in (earlier, later)]
        yield from both_added(added[0], added[1])
        first, second = earlier.replaced.get(number, line), later.replaced.get(number, line)
        if first in (line, second):
            yield second
        elif second == line:
            yield first
        # Lines that were added beside an edited one could not follow it.
        elif adds[not first] or not moves.follow(line, first, second):
            yield settle(line, first, second)


_Edit = tuple[int, list[str], list[str]]


def _edits(base: str, at: int, text: str, hunks: list[Hunk]) -> Iterator[_Edit]:
    """For each hunk, how many lines after `at` it starts, and its old and its new lines."""
    number = 0
    for hunk in hunks:
        number, at = number + base.count("\n", at, hunk.start), hunk.start
        old, new = base[hunk.start : hunk.end], text[hunk.new_start : hunk.new_end]
        yield number, split_lines(old), split_lines(new)


def _by_line(edits: list[_Edit], certain: Container[tuple[str, str]]) -> _Changes:
    changes = _Changes({}, {})
    for first, old, new in edits:
        changes.replaced.update(dict.fromkeys(range(first, first + len(old)), ""))
        taken = 0
        for i, j in _pairs(old, new, certain):
            changes.added_before[first + i], changes.replaced[first + i] = new[taken:j], new[j]
            taken = j + 1
        changes.added_before[first + len(old)] = new[taken:]
    return changes


def _pairs(
    old: list[str], new: list[str], certain: Container[tuple[str, str]]
) -> list[tuple[int, int]]:
    """Which new line took the place of which old one: as many as can be, and the most alike."""
    count, spare = min(len(old), len(new)), abs(len(old) - len(new))
    if not spare or count * spare > _MOST_TRIES * (len(old) + len(new)):
        return [(n, n) for n in range(count)]

    def pair(n: int, skipped: int) -> tuple[int, int]:
        return (n, n + skipped) if len(old) < len(new) else (n + skipped, n)

    # best[n][s] is the score of pairing n lines, with up to s of the longer side's passed over.
    best = [[0.0] * (spare + 1)]
    for n in range(count):
        row = [0.0]
        for skipped in range(spare + 1):
            i, j = pair(n, skipped)
            score = 1 if (old[i], new[j]) in certain else _likeness(old[i], new[j])
            row.append(max(row[-1], best[-1][skipped] + score))
        best.append(row[1:])
    pairs, skipped = [], spare
    for n in reversed(range(count)):
        while skipped and best[n + 1][skipped - 1] == best[n + 1][skipped]:
            skipped -= 1
        pairs.append(pair(n, skipped))
    return pairs[::-1]


def _likeness(old: str, new: str) -> float:
    """The share of two lines that is the same at their starts and their ends."""
    ends = [old[:80], new[:80]], [old[-80:].rstrip()[::-1], new[-80:].rstrip()[::-1]]
    return sum(len(commonprefix(each)) for each in ends) / 160  # noqa: RUF071  (not paths)
