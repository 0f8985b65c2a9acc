"""Timing contenders in turns, so that a busy machine slows them alike."""

from __future__ import annotations

import gc
import json
import random
import sqlite3
import statistics
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from agentambit import Workspace
from tests.support.postgres import Cluster

STORES = ("file", "sqlite", "postgres")
KEYS = 1000
Work = Callable[[int], object]


def value(number: int) -> dict[str, Any]:
    """About 200 bytes, and different each time."""
    return {"view": "Bullish: momentum confirmed, and volume is rising. " * 3, "revision": number}


class Row(NamedTuple):
    """`ours` and `theirs` are seconds. Their ratio is above 1 where Ambit is faster."""

    work: str
    beside: str
    ours: float
    theirs: float
    floor: float | None = None
    goal: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def verdict(self) -> str:
        if self.floor is None:
            return ""
        if self.ratio < self.floor:
            return "BELOW FLOOR"
        return "goal" if self.goal and self.ratio >= self.goal else "floor"


def race(contenders: Mapping[str, Work], rounds: int = 20, calls: int = 100) -> dict[str, float]:
    """Each contender's mean seconds per call. Every call gets a number that is new to it."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    order, chance = list(contenders), random.Random(0)
    gc.collect()  # the collector stays on, but nobody is charged for the setup's garbage
    for turn in range(rounds + 1):
        chance.shuffle(order)
        numbers = [turn * calls * KEYS + n * KEYS + chance.randrange(KEYS) for n in range(calls)]
        for name in order:
            work = contenders[name]
            for number in numbers:
                started = perf_counter()
                work(number)
                if turn:  # the first round only warms up
                    times[name].append(perf_counter() - started)
    return {name: statistics.fmean(each) for name, each in times.items()}


class Bench(ExitStack):
    """Makes workspaces and peers' stores in a folder, and closes them afterwards."""

    def __init__(self, folder: str, scale: float) -> None:
        super().__init__()
        self._root = Path(tempfile.mkdtemp(dir=folder))
        self._numbers = count()
        self._cluster: Cluster | None = None
        self.scale = scale

    def scaled(self, size: int) -> int:
        return max(10, int(size * self.scale))

    def folder(self) -> Path:
        (folder := self._root / str(next(self._numbers))).mkdir()
        return folder

    def dsn(self) -> str:
        self._cluster = self._cluster or self.enter_context(Cluster(durable=True))
        return str(self._cluster.new_schema())

    def workspace(self, store: str, syncs: bool = True) -> Workspace:
        """With every default: policy, history, audited reads and, if it `syncs`, power safety."""
        dsn, folder = self.dsn() if store == "postgres" else None, self.folder()
        if not syncs:
            storage = {"backend": store, "durability": "process"} | ({"dsn": dsn} if dsn else {})
            (folder / "ambit.yaml").write_text(json.dumps({"storage": storage}))
        ws = self.enter_context(Workspace.init(folder, store, dsn=dsn))
        ws.declare("n", policy="shared")
        ws.declare("own", policy="isolated", scope_by="user")
        return ws


def langgraph_sqlite(file: Path, tuned: bool = False) -> Any:
    from langgraph.store.sqlite import SqliteStore

    connection = sqlite3.connect(file, check_same_thread=False, isolation_level=None, timeout=60)
    if tuned:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    store = SqliteStore(connection)
    store.setup()
    return store
