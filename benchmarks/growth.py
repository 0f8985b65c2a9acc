"""The same work in a large workspace and a small one. It may cost at most 1.5 times as much."""

from __future__ import annotations

import gc
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agentambit import Agent, Kind, Workspace
from agentambit.model.requests import Write
from benchmarks.harness import STORES, Bench, Row, Work, race, value

_ALLOWED = 1 / 1.5
Setup = Callable[[Workspace, int], dict[str, Work]]


def _commit(ws: Workspace, count: int, staged: Callable[[int], Write], size: int = 500) -> None:
    for first in range(0, count, size):
        ws.commit([staged(number) for number in range(first, min(count, first + size))])


def _operations(targets: Sequence[tuple[Agent, str]]) -> dict[str, Work]:
    """Each call picks from all of the targets, so a large workspace has no small hot set."""
    chance = random.Random(0)

    def on_one(call: Callable[[Agent, str, int], object]) -> Work:
        return lambda n: call(*chance.choice(targets), n)

    return {
        "get": on_one(lambda agent, path, n: agent.get(path)),
        "set": on_one(lambda agent, path, n: agent.set(path, value(n))),
        "append": on_one(lambda agent, path, n: agent.append(path, value(n))),
    }


def _keys(ws: Workspace, size: int) -> dict[str, Work]:
    agent = ws.agent("warren")
    _commit(ws, size, lambda n: agent.stage(f"n/k{n}", value(n)))
    return _operations([(agent, f"n/k{n}") for n in range(size)])


def _versions(ws: Workspace, size: int) -> dict[str, Work]:
    agent, keys = ws.agent("warren"), 5 if size > 10 else 500
    _commit(ws, size * keys, lambda n: agent.stage(f"n/k{n // size}", value(n), Kind.APPEND))
    return _operations([(agent, f"n/k{n}") for n in range(keys)])


def _scopes(ws: Workspace, size: int) -> dict[str, Work]:
    ws.declare("own", on_bleed="log")
    agents = [ws.agent("warren", user_id=f"u{number}") for number in range(size)]
    _commit(ws, size, lambda n: agents[n].stage("own/k", value(n)))
    stranger = ws.agent("warren", user_id="stranger")
    return _operations([(agent, "own/k") for agent in agents]) | {
        "bleed": lambda _: stranger.get("own/k")
    }


def _events(ws: Workspace, size: int) -> dict[str, Work]:
    operations = _keys(ws, 1000)
    for number in range(size):
        operations["get"](number)
    return operations | {"open": lambda _: Workspace.open(ws.location).close()}


def _batches(ws: Workspace, size: int) -> dict[str, Work]:
    """The same 2,000 writes of new keys, in commits of this size."""
    agent = ws.agent("warren")

    def of(kind: Kind) -> Work:
        return lambda n: _commit(
            ws, 2000, lambda at: agent.stage(f"n/{kind}-{n}-{at}", at, kind), size
        )

    return {str(kind): of(kind) for kind in (Kind.SET, Kind.APPEND, Kind.RESOLVE)}


def batches(bench: Bench) -> Iterator[Row]:
    for store in STORES:
        ours, theirs = (_batches(bench.workspace(store), size) for size in (2000, 200))
        for name in ours:
            took = race({"large": ours[name], "small": theirs[name]}, 10, 1)
            work = f"{name}, {store}, one commit of 2,000"
            yield Row(work, "ten of 200", *took.values(), _ALLOWED, _ALLOWED)


def growth(bench: Bench) -> Iterator[Row]:
    for what, setup, small, large in (
        ("keys", _keys, 1000, bench.scaled(100_000)),
        ("versions", _versions, 10, bench.scaled(10_000)),
        ("scopes", _scopes, 10, bench.scaled(10_000)),
        ("audit events", _events, 0, bench.scaled(1_000_000)),
    ):
        for store in STORES:
            with bench.workspace(store) as big, bench.workspace(store) as little:
                before = _resident_mb()
                ours, theirs = setup(big, large), setup(little, small)
                if setup is _events:
                    grown = _resident_mb() - before
                    print(f"({store}: memory grew {grown:.0f} MB over {large:,} reads)")
                for name in ours:
                    took = race(
                        {"large": ours[name], "small": theirs[name]},
                        20,
                        2 if name == "open" else 40,
                    )
                    work = f"{name}, {store}, {large:,} {what}"
                    yield Row(work, f"{small:,} {what}", *took.values(), _ALLOWED, _ALLOWED)


def _resident_mb() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6
