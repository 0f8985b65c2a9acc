"""Which lines of an old text became which of a new one. Merging, `blame` and `diff` share it.

A few changes are found exactly, by Myers' algorithm. With more, the lines that each text has once
are matched first, and the search between them looks only a bounded way ahead. So no input takes
longer than sorting its lines.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

Lines = Sequence[Hashable]
_Run = tuple[int, int, int]
"""Where equal lines start in the old and the new, and how many there are."""
_FAR, _NEAR = 48, 6
"""How many changed lines a search looks ahead, in a short stretch and in a long one."""
_LONG = 5000


class Hunk(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


def split_lines(text: str) -> list[str]:
    """The lines of a `text`, with their ends. Only a line feed ends one."""
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + [last] * bool(last)


def changed_lines(old: Lines, new: Lines) -> list[Hunk]:
    """Where `old` and `new` differ, in order. Between two hunks, their lines are equal."""
    start = equal_run(old, 0, new, 0)
    end = _equal_run_back(old, len(old), new, len(new), min(len(old), len(new)) - start)
    runs = _matches(old[start : len(old) - end], new[start : len(new) - end])
    hunks, at, new_at = [], start, start
    for i, j, length in (*runs, (len(old) - end - start, len(new) - end - start, 0)):
        if (at, new_at) != (start + i, start + j):
            hunks.append(Hunk(at, start + i, new_at, start + j))
        at, new_at = start + i + length, start + j + length
    return _slid(hunks, old, new)


def changed_text(old: str, new: str) -> list[Hunk]:
    """As `changed_lines`, but in characters. Each of `old` and `new` is empty or ends a line.

    Only what lies between the first and the last change is split into lines.
    """
    start = old.rfind("\n", 0, equal_run(old, 0, new, 0)) + 1
    tail = _equal_run_back(old, len(old), new, len(new), min(len(old), len(new)) - start)
    tail = len(old) - (old.find("\n", len(old) - tail) + 1 or len(old))
    lines, new_lines = (text[start : len(text) - tail].split("\n")[:-1] for text in (old, new))
    found = changed_lines(lines, new_lines)
    places = _offsets(lines, [at for hunk in found for at in hunk[:2]], start)
    hunks, shift = [], 0
    for hunk in found:
        first, last = next(places), next(places)
        added = new_lines[hunk.new_start : hunk.new_end]
        size = sum(map(len, added)) + len(added)
        hunks.append(Hunk(first, last, first + shift, first + shift + size))
        shift += size - (last - first)
    if hunks and _is_one_sided(final := hunks[-1]):  # it may slide on, into the lines left out
        equal = equal_run(old, final.start, new, final.new_start)
        reached = old.rfind("\n", final.start, final.start + equal) + 1
        hunks[-1] = _moved(final, max(0, reached - final.start))
    return hunks


def _offsets(lines: list[str], numbers: list[int], offset: int) -> Iterator[int]:
    at = 0
    for number in numbers:
        offset += sum(map(len, lines[at:number])) + number - at
        at = number
        yield offset


def equal_run(old: Lines, at: int, new: Lines, new_at: int, most: int | None = None) -> int:
    """How many items are equal from `at` in `old` and `new_at` in `new`, up to `most`."""
    if most is None:
        most = min(len(old) - at, len(new) - new_at)
    done, step = 0, 1
    while step := min(step, most - done, 1 << 15):
        if old[at + done : at + done + step] == new[new_at + done : new_at + done + step]:
            done, step = done + step, step * 2
        else:
            most, step = done + step - 1, step // 2
    return done


def _equal_run_back(old: Lines, end: int, new: Lines, new_end: int, most: int) -> int:
    done, step = 0, 1
    while step := min(step, most - done, 1 << 15):
        if old[end - done - step : end - done] == new[new_end - done - step : new_end - done]:
            done, step = done + step, step * 2
        else:
            most, step = done + step - 1, step // 2
    return done


def _matches(old: Lines, new: Lines) -> list[_Run]:
    if not old or not new:
        return []
    runs, reached = _search(old, 0, new, 0, _FAR)
    if reached == (len(old), len(new)):
        return runs
    runs, at, new_at = [], 0, 0
    ahead = _FAR if len(old) + len(new) < _LONG else _NEAR
    for i, j in (*_anchors(old, new), (len(old), len(new))):
        if i > at and j > new_at:
            between = _common(old[at:i], new[new_at:j], ahead)
            runs += [(at + x, new_at + y, 1) for x, y in between]
        runs.append((i, j, 1))
        at, new_at = i + 1, j + 1
    return runs[:-1]


def _anchors(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """The most lines that each side has once, and that both have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    place = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old.get(line)}
    pairs = [(i, place[line]) for i, line in enumerate(old) if line in place]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        lengths.append(length := bisect_left(ends, j))
        ends[length : length + 1] = (j,)
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _common(old: Lines, new: Lines, ahead: int) -> Iterator[tuple[int, int]]:
    """The places of lines that match, by one search after another among the lines in both."""
    shared = set(old).intersection(new)
    places, new_places = ([n for n, e in enumerate(side) if e in shared] for side in (old, new))
    old, new = [old[n] for n in places], [new[n] for n in new_places]
    at = new_at = 0
    while at < len(old) and new_at < len(new):
        runs, (at, new_at) = _search(old, at, new, new_at, ahead)
        for i, j, length in runs:
            yield from zip(places[i : i + length], new_places[j : j + length], strict=True)


def _search(
    old: Lines, at: int, new: Lines, new_at: int, ahead: int
) -> tuple[list[_Run], tuple[int, int]]:
    """The path that gets furthest with `ahead` changed lines: its equal runs, and where it ends."""
    size, new_size = len(old), len(new)
    # For each diagonal, how far along `old` a path has come, and its runs as a linked list.
    paths: dict[int, tuple[int, tuple[_Run, object] | None]] = {}
    starts: dict[int, tuple[int, tuple[_Run, object] | None]] = {at - new_at: (at, None)}
    for _ in range(ahead + 1):
        paths, starts = starts, {}
        for diagonal, (i, runs) in paths.items():
            j = i - diagonal
            if i < size and j < new_size and old[i] == new[j]:
                length = equal_run(old, i, new, j)
                i, j, runs = i + length, j + length, ((i, j, length), runs)
                paths[diagonal] = i, runs
            if i == size and j == new_size:
                return _unlinked(runs), (i, j)
            if j < new_size and starts.get(diagonal - 1, (-1,))[0] < i:
                starts[diagonal - 1] = i, runs
            if i < size and starts.get(diagonal + 1, (-1,))[0] <= i:
                starts[diagonal + 1] = i + 1, runs
    diagonal, (i, runs) = max(paths.items(), key=lambda path: 2 * path[1][0] - path[0])
    return _unlinked(runs), (i, i - diagonal)


def _unlinked(link: object) -> list[_Run]:
    runs = []
    while isinstance(link, tuple):
        run, link = link
        runs.append(run)
    return runs[::-1]


def _slid(hunks: list[Hunk], old: Lines, new: Lines) -> list[Hunk]:
    """Among repeated lines, one change has several places. Give it the same one every time.

    That is next to another hunk if it can get there, and otherwise as far down as it goes.
    """
    slid: list[Hunk] = []
    for number, hunk in enumerate(hunks, 1):
        if slid and slid[-1].end == hunk.start:
            hunk = _joined(slid.pop(), hunk)
        if _is_one_sided(hunk):
            below = (hunks[number].start if number < len(hunks) else len(old)) - hunk.end
            down = equal_run(old, hunk.start, new, hunk.new_start, below)
            if slid and (down < below or number == len(hunks)):
                above = hunk.start - slid[-1].end
                if _equal_run_back(old, hunk.end, new, hunk.new_end, above) == above:
                    slid.append(_joined(slid.pop(), _moved(hunk, -above)))
                    continue
            hunk = _moved(hunk, down)
        slid.append(hunk)
    return slid


def _is_one_sided(hunk: Hunk) -> bool:
    return hunk.start == hunk.end or hunk.new_start == hunk.new_end


def _moved(hunk: Hunk, by: int) -> Hunk:
    return Hunk(*(at + by for at in hunk))


def _joined(first: Hunk, second: Hunk) -> Hunk:
    return Hunk(first.start, second.end, first.new_start, second.new_end)
