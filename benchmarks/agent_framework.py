"""The Agent Framework's adapter beside the framework's stores on disk. It has none on SQLite."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

from benchmarks.harness import Bench, Row, race, value

Work = Callable[[Any, int], Awaitable[object]]
_SIZE = 100
_STORES = "file", "sqlite"
_UNSYNCED = "`durability: process`"
"""The framework's stores never sync to the disk, so these rows are like for like."""


def _rows(ours: Any, theirs: Any, fill: Work, works: dict[str, Work]) -> Iterator[Row]:
    with asyncio.Runner() as runner:

        def timed(work: Work, store: Any, number: int) -> None:
            runner.get_loop().run_until_complete(work(store, number))

        for number in range(_SIZE):
            timed(fill, ours, number)
            timed(fill, theirs, number)
        for name, work in works.items():
            both = {"ours": partial(timed, work, ours), "theirs": partial(timed, work, theirs)}
            times = race(both, rounds=8, calls=10)
            yield Row(name, type(theirs).__name__, times["ours"], times["theirs"], 1, 2)


def framework_files(bench: Bench) -> Iterator[Row]:
    warnings.filterwarnings("ignore", ".*is experimental")
    from agent_framework import FileSystemAgentFileStore

    from agentambit_agent_framework import AmbitFileStore

    def write(store: Any, number: int) -> Any:
        return store.write(f"team/{number % _SIZE}.md", str(value(number)))

    works: dict[str, Work] = {
        "Read a file": lambda store, n: store.read(f"team/{n % _SIZE}.md"),
        "Write a file": write,
        "List 100 files": lambda store, _: store.list_children("team"),
        "Search 100 files": lambda store, _: store.search("team", r"revision\D+7\b"),
    }
    ours = AmbitFileStore(bench.workspace("file"))
    yield from _rows(ours, FileSystemAgentFileStore(bench.folder()), write, works)
    for store in _STORES:
        ours = AmbitFileStore(bench.workspace(store, syncs=False))
        alike: dict[str, Work] = {f"Write a file ({store}, {_UNSYNCED})": write}
        yield from _rows(ours, FileSystemAgentFileStore(bench.folder()), write, alike)


def framework_history(bench: Bench) -> Iterator[Row]:
    warnings.filterwarnings("ignore", ".*is experimental")
    from agent_framework import FileHistoryProvider, Message

    from agentambit_agent_framework import AmbitHistoryProvider

    def save(history: Any, number: int) -> Any:
        turn = [Message(role, [str(value(number))]) for role in ("user", "assistant")]
        return history.save_messages("chat", turn)

    async def take_a_turn(history: Any, number: int) -> None:
        await history.get_messages("chat")
        await save(history, number)

    works: dict[str, Work] = {
        "Load 200 messages": lambda history, _: history.get_messages("chat"),
        "Load 200 messages or more, and save a turn": take_a_turn,
    }
    ours = AmbitHistoryProvider(bench.workspace("file"))
    yield from _rows(ours, FileHistoryProvider(bench.folder()), save, works)


def framework_checkpoints(bench: Bench) -> Iterator[Row]:
    from agent_framework import FileCheckpointStorage, Message, WorkflowCheckpoint

    from agentambit_agent_framework import AmbitCheckpointStorage

    state = {"messages": [Message("user", [str(value(number))]) for number in range(10)]}
    later = count(_SIZE)

    def save(storage: Any, number: int) -> Any:
        return storage.save(WorkflowCheckpoint("desk", "graph", str(number), state=state))

    works: dict[str, Work] = {
        "Load a checkpoint": lambda storage, n: storage.load(str(n % _SIZE)),
        "The latest of 100 checkpoints": lambda storage, _: storage.get_latest(
            workflow_name="desk"
        ),
        "Save a checkpoint": lambda storage, _: save(storage, next(later)),
    }
    ours = AmbitCheckpointStorage(workspace=bench.workspace("file"))
    yield from _rows(ours, FileCheckpointStorage(bench.folder()), save, works)
    for store in _STORES:
        ours = AmbitCheckpointStorage(workspace=bench.workspace(store, syncs=False))
        alike = {f"Save a checkpoint ({store}, {_UNSYNCED})": works["Save a checkpoint"]}
        yield from _rows(ours, FileCheckpointStorage(bench.folder()), save, alike)
