"""`AmbitMemoryStore` beside the harness's `SqliteMemoryStore`, on the calls that its tools make."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

from pydantic_ai_harness.memory import MemoryOperation, SqliteMemoryStore

from agentambit_pydantic_ai import AmbitMemoryStore
from benchmarks.harness import Bench, Row, race

FILES = 100
MOST = 65_536


def _path(number: int) -> str:
    return f"main/topic-{number % FILES}.md"


async def _write(store: Any, number: int) -> None:
    operation, path = MemoryOperation(str(number), "fingerprint"), _path(number)
    await store.get_operation(operation)
    before = await store.read(path, max_chars=MOST)
    text = "- Momentum is confirmed, and volume is rising.\n" * 20 + f"- topic{number % FILES}x\n"
    version = before and before.version
    await store.write(path, f"{text}- {number}\n", expected_version=version, operation=operation)


async def _read(store: Any, number: int) -> None:
    await store.read(_path(number), max_chars=MOST)


async def _snapshot(store: Any, number: int) -> None:
    await store.read(_path(0), max_chars=MOST)
    await store.list_child_paths("main/", limit=1000)


async def _search(store: Any, number: int) -> None:
    limits = {"limit": 10, "max_files": 1000, "max_chars": 4000, "max_file_chars": MOST}
    await store.search("main/", f"topic{number % FILES}x", **limits)


WORK = {
    "`write_memory`": _write,
    "`read_memory`": _read,
    f"The snapshot, {FILES} files": _snapshot,
    f"`search_memory`, {FILES} files": _search,
}


def memory_store(bench: Bench) -> Iterator[Row]:
    run = bench.enter_context(asyncio.Runner()).get_loop().run_until_complete
    stores: dict[str, Any] = {
        kind: AmbitMemoryStore(bench.workspace(kind)) for kind in ("file", "sqlite")
    }
    stores["stock"] = SqliteMemoryStore(database=bench.folder() / "memory.db")
    for store in stores.values():
        for number in range(FILES):
            run(_write(store, -1 - number))
    for name, work in WORK.items():
        contenders = {k: lambda n, s=s, work=work: run(work(s, n)) for k, s in stores.items()}
        times = race(contenders, rounds=10, calls=bench.scaled(30))
        for kind in ("file", "sqlite"):
            label = f"Pydantic AI: {name}, {kind} store"
            yield Row(label, "`SqliteMemoryStore`", times[kind], times["stock"], 1, 2)
