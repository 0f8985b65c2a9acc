"""What merging adds to a write of a large file, and how it grows on the hardest inputs."""

from __future__ import annotations

import random
import statistics
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from benchmarks.harness import STORES, Bench, Row, race

_LINE = "- note {}: momentum confirmed, volume is rising\n"
_LINES_IN_A_MEGABYTE = 20_000
_PAIR = {"policy": "shared", "trust_informed_writes": True}


def _edited(text: str, at: int, line: str) -> str:
    lines = text.splitlines(keepends=True)
    lines[at] = line
    return "".join(lines)


def large_file(bench: Bench) -> Iterator[Row]:
    """Two agents edit opposite ends of a file. The second's write is timed, raced or not."""
    count = bench.scaled(_LINES_IN_A_MEGABYTE)
    text = "".join(map(_LINE.format, range(count)))
    for store in STORES:
        ws = bench.workspace(store)
        first, second = ws.agent("first"), ws.agent("second")
        times: dict[str, list[float]] = {"merged": [], "plain": [], "alone": []}
        for name in times:
            ws.declare(name, merge=name == "merged", **_PAIR)
            (second if name == "alone" else first).set(f"{name}/file", text)
        for turn in range(20):
            for name, taken in times.items():
                path = f"{name}/file"
                read = second.get(path)
                if name != "alone":
                    first.set(path, _edited(first.get(path), turn % count, f"first {turn}\n"))
                read = read if name == "merged" else second.get(path)
                new = _edited(read, -1 - turn % (count // 2), f"second {turn}\n")
                started = perf_counter()
                second.set(path, new)
                taken.append(perf_counter() - started)
        merged, plain, alone = map(statistics.median, times.values())
        work = f"Merge two edits of {len(text) / 1e6:.1f} MB, {store}"
        yield Row(work, "the same edit with no race", merged, plain, floor=0.5)
        yield Row(work, "a write to a file that nobody shares", merged, alone, floor=0.5)


def _shuffled(items: list[Any], seed: int) -> list[Any]:
    return random.Random(seed).sample(items, len(items))


def _inputs(size: int) -> dict[str, tuple[Any, Any, Any]]:
    """A base and two changes of it, each of `size` lines or items."""
    lines, same = [f"{n}\n" for n in range(size)], ["x\n"] * size
    coins = ["x\n", "y\n"] * (size // 2)
    numbers = list(range(size))
    texts = {
        "equal lines": (same, ["a\n", *same[9:], "b\n"], [*same[: size // 2], "c\n", *same]),
        "reversed": (lines, lines[::-1], [*lines, "new\n"]),
        "shuffled": (lines, _shuffled(lines, 1), _shuffled(lines, 2)),
        "two lines shuffled": (coins, _shuffled(coins, 1), _shuffled(coins, 2)),
        "every line clashes": (lines, *([f"{side}{e}" for e in lines] for side in "ab")),
        "long additions": ([], lines, _shuffled(lines, 1)),
        "one huge line": tuple(["x" * 25 * size, side, "x" * 25 * size, "\n"] for side in "abc"),
    }
    return {name: tuple(map("".join, sides)) for name, sides in texts.items()} | {
        "long lists": (numbers, [-1, *numbers, *numbers], [*numbers, *_shuffled(numbers, 1)]),
        "many fields": tuple({str(n): side * (n % 2) for n in numbers} for side in (0, 1, 2)),
    }


def hard_inputs(bench: Bench) -> Iterator[Row]:
    """A whole race on an input, beside four on a quarter of it. Quadratic time would give 0.25."""
    ws = bench.workspace("sqlite")
    ws.declare("merged", merge=True, **_PAIR)
    first, second = ws.agent("first"), ws.agent("second")

    def races(name: str, values: tuple[Any, Any, Any], times: int) -> Callable[[int], None]:
        def work(number: int) -> None:
            for each in range(times):
                first.set(path := f"merged/{name}/{times}/{number}/{each}", values[0])
                second.read(path)
                first.set(path, values[1])
                second.set(path, values[2])

        return work

    size = bench.scaled(_LINES_IN_A_MEGABYTE)
    quarters = _inputs(size // 4)
    for name, values in _inputs(size).items():
        sizes = {"whole": races(name, values, 1), "quarters": races(name, quarters[name], 4)}
        whole, parts = race(sizes, rounds=3, calls=1).values()
        yield Row(f"Merge {size:,}: {name}", "four of a quarter the size", whole, parts, floor=0.5)
