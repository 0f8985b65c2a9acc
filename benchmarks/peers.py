"""Handles and the command line beside their peers, alone and in crowds."""

from __future__ import annotations

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

from ccs.adapters.claude_code.lifecycle import stop_coordinator
from ccs.adapters.coherent_volume import CoherentVolume

from agentambit import Agent, Workspace
from agentambit_langchain import AmbitStore
from benchmarks.harness import KEYS, STORES, Bench, Row, Work, langgraph_sqlite, race, value

_WRITERS = 4
_THREADS = 8


def _handle(agent: Agent, folder: str = "n") -> tuple[Work, Work]:
    return (
        lambda n: agent.set(f"{folder}/k{n % KEYS}", value(n)),
        lambda n: agent.get(f"{folder}/k{n % KEYS}"),
    )


def _store(store: Any) -> tuple[Work, Work]:
    return (
        lambda n: store.put(("notes",), f"k{n % KEYS}", value(n)),
        lambda n: store.get(("notes",), f"k{n % KEYS}"),
    )


def _coherent_volume(bench: Bench) -> tuple[Work, Work]:
    volume = CoherentVolume(root := bench.folder(), managed=("notes/**",))
    bench.callback(stop_coordinator, root)
    (root / "notes").mkdir()
    return (
        lambda n: volume.write(f"notes/k{n % KEYS}", json.dumps(value(n)).encode()),
        lambda n: volume.read(f"notes/k{n % KEYS}"),
    )


def files(bench: Bench) -> Iterator[Row]:
    pairs = {
        "ours": _handle(bench.workspace("file").agent("warren")),
        "theirs": _coherent_volume(bench),
    }
    for write, _ in pairs.values():
        for number in range(KEYS):
            write(number)
    for at, (verb, floor, goal) in enumerate([("write", 2.5, 5), ("read", 50, 100)]):
        took = race({name: pair[at] for name, pair in pairs.items()}, bench.scaled(10))
        yield Row(f"A handle's {verb}, file", "CoherentVolume", *took.values(), floor, goal)


def adapter(bench: Bench) -> Iterator[Row]:
    """What `AmbitStore` adds to a handle that works in the same scope of the same namespace."""
    for store in STORES:
        ws = bench.workspace(store)
        adapted = _store(AmbitStore(workspace=ws))
        adapted[0](0)  # declares the namespace
        direct = _handle(ws.agent("warren"), "langgraph/other")
        for number in range(KEYS):
            adapted[0](number), direct[0](number)
        for name, ours, theirs in zip(("put", "get"), adapted, direct, strict=True):
            took = race({"ours": ours, "theirs": theirs}, bench.scaled(100), 20)
            added = max(took["ours"] - took["theirs"], 1e-6)
            yield Row(f"AmbitStore.{name} adds, {store}", "a budget", added, 30e-6, 1, 1)


def threads(bench: Bench) -> Iterator[Row]:
    ws, peer = bench.workspace("sqlite"), langgraph_sqlite(bench.folder() / "peer.db", tuned=True)
    agents, each = [ws.agent(f"agent-{number}") for number in range(_THREADS)], 100
    pool = bench.enter_context(ThreadPoolExecutor(_THREADS))

    def together(write: Callable[[int, int], object]) -> Work:
        return lambda n: list(
            pool.map(lambda t: [write(t, n + i) for i in range(each)], range(_THREADS))
        )

    took = race(
        {
            "ours": together(lambda t, n: agents[t].set(f"n/{t}-{n % 125}", value(n))),
            "theirs": together(lambda t, n: peer.put(("notes",), f"{t}-{n % 125}", value(n))),
        },
        rounds=10,
        calls=1,
    )
    ours, theirs = (took[name] / each / _THREADS for name in ("ours", "theirs"))
    yield Row("Write, SQLite, 8 threads", "SqliteStore, tuned", ours, theirs, 0.9, 2)


def _burst(location: str, number: int, start: Any, results: Any) -> None:
    if location.endswith(".db"):
        write = _store(langgraph_sqlite(Path(location)))[0]
    else:
        write = _handle(Workspace.open(location).agent(f"agent-{number}"))[0]
    start.wait()
    began, waits = perf_counter(), []
    while (now := perf_counter()) < began + 1:
        write(len(waits) * _WRITERS + number)  # each process has keys of its own
        waits.append(perf_counter() - now)
    results.put((len(waits), max(waits), perf_counter() - began))


def processes(bench: Bench) -> Iterator[Row]:
    langgraph_sqlite(peer := bench.folder() / "peer.db")
    context = multiprocessing.get_context("fork")
    places = {"ours": bench.workspace("sqlite").location, "theirs": str(peer)}
    per_write: dict[str, list[float]] = {name: [] for name in places}
    longest: dict[str, list[float]] = {name: [] for name in places}
    for _ in range(5):
        for name, place in places.items():
            start, results = context.Barrier(_WRITERS), context.Queue()
            writers = [
                context.Process(target=_burst, args=(place, n, start, results))
                for n in range(_WRITERS)
            ]
            for writer in writers:
                writer.start()
            counts, waits, spans = zip(*(results.get(timeout=120) for _ in writers), strict=True)
            for writer in writers:
                writer.join()
            per_write[name].append(max(spans) / sum(counts))
            longest[name].append(max(waits))
    for what, times, floor, goal in (
        ("per write", per_write, 3, 5),
        ("longest wait", longest, 5, 10),
    ):
        ours, theirs = (statistics.median(times[name]) for name in places)
        yield Row(f"4 writing processes, SQLite: {what}", "SqliteStore", ours, theirs, floor, goal)


def command_line(bench: Bench) -> Iterator[Row]:
    ws = bench.workspace("file")
    ws.agent("warren").set("n/a", "Bullish")
    ambit = [str(Path(sys.executable).with_name("ambit")), "get", "n/a", "--agent", "qin"]
    commands = {"ours": ambit, "theirs": [sys.executable, "-c", "import click, msgspec, yaml"]}
    environment = os.environ | {"AMBIT_WORKSPACE": ws.location}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def running(command: list[str]) -> Work:
        return lambda _: subprocess.run(command, check=True, capture_output=True, env=environment)

    took = race({name: running(command) for name, command in commands.items()}, 20, 1)
    yield Row(
        "`ambit get`, whole process",
        "importing click, msgspec, yaml",
        *took.values(),
        1 / 2,
        1 / 1.4,
    )
