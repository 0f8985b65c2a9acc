"""Which lines of an old text became which of a new one. Merging, `blame` and `diff` share it.

A few changes are found exactly, by Myers' algorithm. With more, the lines that each text has once
are matched first, and the search between them looks only a bounded way ahead. So no input takes
longer than sorting its lines.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

Lines = Sequence[Hashable]
_Run = tuple[int, int, int]
"""Where equal lines start in the old and the new, and how many there are."""
_FAR, _NEAR = 48, 6
"""How many changed lines a search looks ahead, in a short stretch and in a long one."""
_MANY_LINES = 5000
LONG_TEXT, _SAMPLE = 16_384, 256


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
    """As `changed_lines`, but in characters. Each of `old` and `new` is empty or ends a line."""
    hunks: list[Hunk] = []
    windows = [*changed_windows(old, new), Hunk(len(old), len(old), len(new), len(new))]
    for window, following in pairwise(windows):
        lines = old[window.start : window.end].split("\n")[:-1]
        new_lines = new[window.new_start : window.new_end].split("\n")[:-1]
        found = changed_lines(lines, new_lines)
        places = _offsets(lines, [at for hunk in found for at in hunk[:2]], window.start)
        new_places = _offsets(new_lines, [at for h in found for at in h[2:]], window.new_start)
        hunks += [Hunk(*islice(places, 2), *islice(new_places, 2)) for _ in found]
        if found and _is_one_sided(last := hunks[-1]):  # it may slide on, out of its window
            room = following.start - last.end - (following is not windows[-1])
            equal = equal_run(old, last.start, new, last.new_start, room)
            reached = old.rfind("\n", last.end, last.end + equal) + 1
            hunks[-1] = _moved(last, max(0, reached - last.end))
    return hunks


def changed_windows(old: str, new: str, within: Hunk | None = None) -> Iterator[Hunk]:
    """Stretches of whole lines, outside which `old` and `new` are equal `within` those bounds.

    Finding them splits nothing, so a few edits of a long text cost little more than comparing it.
    """
    start, end, new_start, new_end = within or (0, len(old), 0, len(new))
    equal = equal_run(old, start, new, new_start, min(end - start, new_end - new_start))
    head = max(0, old.rfind("\n", start, start + equal) + 1 - start)
    start, new_start = start + head, new_start + head
    equal = _equal_run_back(old, end, new, new_end, min(end - start, new_end - new_start))
    tail = end - (old.find("\n", end - equal, end) + 1 or end)
    window = Hunk(start, end - tail, new_start, new_end - tail)
    if middle := _middle(old, new, window):
        yield from changed_windows(old, new, window._replace(end=middle[0], new_end=middle[1]))
        yield from changed_windows(old, new, window._replace(start=middle[0], new_start=middle[1]))
    elif window.start < window.end or window.new_start < window.new_end:
        yield window


def _middle(old: str, new: str, window: Hunk) -> tuple[int, int] | None:
    """The start of a line inside a long equal run, at which a window can be cut in two."""
    start, end, new_start, new_end = window
    if end - start < LONG_TEXT:
        return None
    at = old.find("\n", (start + end) // 2, start + (end - start) * 3 // 4)
    new_at = new.find(sample := old[at : at + _SAMPLE], new_start, new_end) if at >= 0 else -1
    if new_at < 0 or new.find(sample, new_at + 1, new_end) >= 0:
        return None
    enough = (end - start) // 8
    after = equal_run(old, at, new, new_at, min(enough, end - at, new_end - new_at))
    before = _equal_run_back(old, at, new, new_at, min(enough - after, new_at - new_start))
    return (at + 1, new_at + 1) if before + after == enough else None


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
    ahead = _FAR if len(old) + len(new) < _MANY_LINES else _NEAR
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
