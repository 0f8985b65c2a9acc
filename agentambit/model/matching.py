"""Which lines of an old text became which of a new one. Merging, `blame` and `diff` share it.

Repeated lines often leave several equally good answers. This gives the one that git gives, by
Myers' search from both ends, so that merges agree. That search looks only a bounded way ahead: past
that, the lines that each text has once are matched first. So no input takes quadratic time.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, islice
from typing import NamedTuple

Lines = Sequence[Hashable]
_Run = tuple[int, int, int]
"""Where equal lines start in the old and the new, and how many there are."""
_Block = tuple[int, int]
"""Changed lines of one text: how many kept lines come before them, and how many they are."""
_FAR, _NEAR, _NEAREST = 64, 24, 6
"""How many changed lines a search passes from each end: at first, then in a short or long text."""
_MANY_LINES = 5000
_MOST_SLIDES = 8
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
    runs = _matches(old, new, Hunk(start, len(old) - end, start, len(new) - end))
    removed, added, kept, at, new_at = [], [], start, start, start
    for i, j, length in (*runs, (len(old) - end, len(new) - end, end)):
        if i > at:
            removed.append((kept, i - at))
        if j > new_at:
            added.append((kept, j - new_at))
        kept, at, new_at = kept + length, i + length, j + length
    removed = _slid(removed, old, kept, added)
    return _hunks(dict(removed), dict(_slid(added, new, kept, removed)))


def changed_text(old: str, new: str) -> list[Hunk]:
    """As `changed_lines`, but in characters. Each of `old` and `new` is empty or ends a line."""
    hunks: list[Hunk] = []
    windows = list(changed_windows(old, new))
    for number, window in enumerate(windows, 1):
        # Changes may be placed among the equal lines around a window, short of its neighbours.
        first = old.find("\n", hunks[-1].end) + 1 if hunks else 0
        last = windows[number].start - 1 if number < len(windows) else len(old)
        start, end, new_start, new_end = _widened(old, window, first, last)
        lines, new_lines = old[start:end].split("\n")[:-1], new[new_start:new_end].split("\n")[:-1]
        found = changed_lines(lines, new_lines)
        places = _offsets(lines, [at for hunk in found for at in hunk[:2]], start)
        new_places = _offsets(new_lines, [at for hunk in found for at in hunk[2:]], new_start)
        hunks += [Hunk(*islice(places, 2), *islice(new_places, 2)) for _ in found]
        if found and (hunk := hunks[-1]).end == end and _is_one_sided(hunk):  # it may slide on
            equal = equal_run(old, hunk.start, new, hunk.new_start, max(0, last - end))
            by = max(0, old.rfind("\n", end, end + equal) + 1 - end)
            hunks[-1] = Hunk(*(at + by for at in hunk))
    return hunks


def _widened(old: str, window: Hunk, first: int, last: int) -> Hunk:
    """A window with some of the whole lines around it, from `first` to `last` at most."""
    start, end, new_start, new_end = window
    before = max(0, start - max(first, old.rfind("\n", 0, max(0, start - LONG_TEXT)) + 1))
    after = max(0, old.rfind("\n", end, min(last, end + LONG_TEXT)) + 1 - end)
    return Hunk(start - before, end + after, new_start - before, new_end + after)


def _is_one_sided(hunk: Hunk) -> bool:
    return hunk.start == hunk.end or hunk.new_start == hunk.new_end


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


def _matches(old: Lines, new: Lines, within: Hunk, ahead: int | None = None) -> list[_Run]:
    """The runs of lines that are kept, in order. With `ahead`, they need not be the longest."""
    start, end, new_start, new_end = within
    if start == end or new_start == new_end or {*old[start:end]}.isdisjoint(new[new_start:new_end]):
        return []
    places, new_places = _shared(old, start, end, new), _shared(new, new_start, new_end, old)
    old, new = [old[n] for n in places], [new[n] for n in new_places]
    if (runs := _common(old, new, ahead)) is None:
        runs = list(_around_anchors(old, new))
    return [each for run in sorted(runs) for each in _in_place(run, places, new_places)]


def _around_anchors(old: Lines, new: Lines) -> Iterator[_Run]:
    ahead = _NEAR if len(old) + len(new) < _MANY_LINES else _NEAREST
    at = new_at = 0
    for i, j in (*_anchors(old, new), (len(old), len(new))):
        between = _matches(old[at:i], new[new_at:j], Hunk(0, i - at, 0, j - new_at), ahead)
        yield from ((at + x, new_at + y, length) for x, y, length in between)
        if i < len(old):
            yield i, j, 1
        at, new_at = i + 1, j + 1


def _shared(lines: Lines, start: int, end: int, other: Lines) -> list[int]:
    """The places from `start` to `end` of the lines that the `other` text has anywhere."""
    return [*compress(range(start, end), map({*other}.__contains__, lines[start:end]))]


def _in_place(run: _Run, places: list[int], new_places: list[int]) -> Iterator[_Run]:
    """A run of shared lines as runs of the texts, which break where another line intervenes."""
    i, j, length = run
    if places[i + length - 1] - places[i] == new_places[j + length - 1] - new_places[j] < length:
        yield places[i], new_places[j], length
    else:
        yield from _in_place((i, j, half := length // 2), places, new_places)
        yield from _in_place((i + half, j + half, length - half), places, new_places)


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


def _common(old: Lines, new: Lines, ahead: int | None) -> list[_Run] | None:
    """The runs that match, in any order. Without `ahead`, None if the best are too hard to find."""
    runs: list[_Run] = []
    stretches = [Hunk(0, len(old), 0, len(new))]
    while stretches:
        start, end, new_start, new_end = stretches.pop()
        most = min(end - start, new_end - new_start)
        head = equal_run(old, start, new, new_start, most)
        tail = _equal_run_back(old, end, new, new_end, most - head)
        runs += (start, new_start, head), (end - tail, new_end - tail, tail)
        if head + tail < most:
            start, end = start + head, end - tail
            new_start, new_end = new_start + head, new_end - tail
            i, j, is_best = _cut(old, new, Hunk(start, end, new_start, new_end), ahead or _FAR)
            if not (is_best or ahead):
                return None
            stretches += Hunk(start, i, new_start, j), Hunk(i, end, j, new_end)
    return [run for run in runs if run[2]]


def _cut(old: Lines, new: Lines, within: Hunk, ahead: int) -> tuple[int, int, bool]:
    """Where the searches from both ends meet or, failing that, the furthest that either gets."""
    start, end, new_start, new_end = within
    # For each diagonal, highest first, how far along `old` a path has come.
    down, up = {start - new_start: start}, {end - new_end: end}
    for _ in range(ahead):
        paths, down = down, {}
        for diagonal in _next_diagonals(paths, within):
            i = max(paths.get(diagonal - 1, -2) + 1, paths.get(diagonal + 1, -1))
            if (j := i - diagonal) < new_end and i < end and old[i] == new[j]:
                i += equal_run(old, i, new, j, min(end - i, new_end - j))
            if diagonal in up and up[diagonal] <= i:
                return i, i - diagonal, True
            down[diagonal] = i
        paths, up = up, {}
        for diagonal in _next_diagonals(paths, within):
            i = min(paths.get(diagonal - 1, end), paths.get(diagonal + 1, end + 1) - 1)
            if (j := i - diagonal) > new_start and i > start and old[i - 1] == new[j - 1]:
                i -= _equal_run_back(old, i, new, j, min(i - start, j - new_start))
            if diagonal in down and i <= down[diagonal]:
                return i, i - diagonal, True
            up[diagonal] = i
    reached = [
        (abs(2 * i - diagonal - origin), i, i - diagonal)
        for paths, origin in ((down, start + new_start), (up, end + new_end))
        for diagonal, i in paths.items()
        if start <= i <= end and new_start <= i - diagonal <= new_end
    ]
    _, i, j = max(reached, default=(0, end, new_start))
    return i, j, False


def _next_diagonals(paths: dict[int, int], within: Hunk) -> range:
    """Those that one more changed line leads to, highest first."""
    highest, lowest = next(iter(paths)), next(reversed(paths))
    highest += 1 if highest < within.end - within.new_start else -1
    return range(highest, max(lowest - 1, within.start - within.new_end) - 1, -2)


def _slid(blocks: list[_Block], lines: Lines, kept: int, others: list[_Block]) -> list[_Block]:
    """Among repeated lines, one block has several places. Give it the same one every time.

    It joins any block that it can reach. Then it goes to the lowest place that faces one of the
    other text's blocks or, if there is none, as far down as it can.
    """
    slid: list[_Block] = []
    waiting, faced, passed = blocks[::-1], [place for place, _ in others], 0
    while waiting:
        place, size = waiting.pop()
        for _ in range(_MOST_SLIDES):
            size_before = size
            while True:
                at, room = passed + place, place - (slid[-1][0] if slid else 0)
                highest = place = place - _equal_run_back(lines, at, lines, at + size, room)
                if not slid or slid[-1][0] < place:
                    break
                passed, size = passed - slid[-1][1], size + slid.pop()[1]
            while True:
                at, room = passed + place, (waiting[-1][0] if waiting else kept) - place
                place += equal_run(lines, at, lines, at + size, room)
                if not waiting or waiting[-1][0] > place:
                    break
                size, highest = size + waiting.pop()[1], place
            if size == size_before:
                break
        if (below := bisect_right(faced, place)) and faced[below - 1] >= highest:
            place = faced[below - 1]
        slid.append((place, size))
        passed += size
    return slid


def _hunks(removed: dict[int, int], added: dict[int, int]) -> list[Hunk]:
    """Pairs the two texts' blocks, whose sizes are given by their places."""
    hunks, end, new_end, kept = [], 0, 0, 0
    for place in sorted(removed.keys() | added.keys()):
        start, new_start, kept = end + place - kept, new_end + place - kept, place
        end, new_end = start + removed.get(place, 0), new_start + added.get(place, 0)
        hunks.append(Hunk(start, end, new_start, new_end))
    return hunks
