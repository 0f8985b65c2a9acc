"""Each adapter in shadow, beside itself enforcing over the same kind of store."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from agentambit import Workspace, acting_as
from benchmarks.harness import Bench, Row, Work, race, value

_KEYS = 50
_FLOORS = {"AmbitBackend read": 0.6}
"""In shadow deepagents reads the file, and Ambit reads it again. Enforcing skips the first."""
_Calls = dict[str, Work]


def _beside_enforcing(
    bench: Bench, name: str, make: Callable[[Workspace, bool], _Calls], calls: int = 20
) -> Iterator[Row]:
    for store in ("file", "sqlite"):
        with acting_as(agent_id="warren", project_id="alpha"):
            ours, theirs = (make(bench.workspace(store), shadow) for shadow in (True, False))
            for call in ours:
                took = race({"ours": ours[call], "theirs": theirs[call]}, bench.scaled(20), calls)
                floor = _FLOORS.get(work := f"{name} {call}", 0.85)
                yield Row(f"Shadow: {work}, {store}", "Enforcing", *took.values(), floor, 1)


def shadow_store(bench: Bench) -> Iterator[Row]:
    from langgraph.store.memory import InMemoryStore

    from agentambit_langchain import AmbitStore

    def make(ws: Workspace, shadow: bool) -> _Calls:
        """The store is in memory, so that its own time hides none of Ambit's."""
        store, notes = AmbitStore(ws, InMemoryStore(), shadow=shadow), ("notes",)
        for number in range(_KEYS):
            store.put(notes, f"k{number}", value(number))
        fresh = count()
        return {
            "get": lambda n: store.get(notes, f"k{n % _KEYS}"),
            "search": lambda _: store.search(notes, limit=10),
            "put": lambda n: store.put(notes, f"k{n % _KEYS}", value(n)),
            "put of a new key": lambda n: store.put(notes, f"new{next(fresh)}", value(n)),
        }

    return _beside_enforcing(bench, "AmbitStore", make)


def shadow_threads(bench: Bench) -> Iterator[Row]:
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    from agentambit_langchain import guard

    def make(ws: Workspace, shadow: bool) -> _Calls:
        built = StateGraph(MessagesState).add_node("tony", lambda state: None)
        graph = guard(built.add_edge(START, "tony").compile(InMemorySaver()), ws, shadow=shadow)

        def run(thread: int) -> object:
            return graph.invoke({"messages": []}, {"configurable": {"thread_id": str(thread)}})

        return {"run": lambda n: run(n % 5), "run of a new thread": run}

    return _beside_enforcing(bench, "AmbitCheckpointer", make, 5)


def shadow_files(bench: Bench) -> Iterator[Row]:
    from deepagents.backends import FilesystemBackend

    from agentambit_langchain import AmbitBackend

    def make(ws: Workspace, shadow: bool) -> _Calls:
        backend = AmbitBackend(FilesystemBackend(bench.folder()), ws, shadow=shadow)
        for number in range(_KEYS):
            backend.write(f"/{number}.md", str(value(number)))
        return {
            "read": lambda n: backend.read(f"/{n % _KEYS}.md"),
            "write": lambda n: backend.write(f"/{n % _KEYS}.md", str(value(n))),
        }

    return _beside_enforcing(bench, "AmbitBackend", make)


def shadow_autogen(bench: Bench) -> Iterator[Row]:
    from autogen_core.memory import ListMemory, MemoryContent

    from agentambit_autogen import AmbitMemory

    loop = asyncio.new_event_loop()
    bench.callback(loop.close)

    def make(ws: Workspace, shadow: bool) -> _Calls:
        memory = AmbitMemory(workspace=ws, wraps=ListMemory(), shadow=shadow)

        def add(number: int) -> None:
            content = MemoryContent(content=str(value(number)), mime_type="text/plain")
            loop.run_until_complete(memory.add(content))

        for number in range(_KEYS):
            add(-1 - number)
        return {"query": lambda _: loop.run_until_complete(memory.query("")), "add": add}

    return _beside_enforcing(bench, "AutoGen", make, 5)


def shadow_crewai(bench: Bench) -> Iterator[Row]:
    import numpy as np
    from crewai.memory.storage.lancedb_storage import LanceDBStorage
    from crewai.memory.types import MemoryRecord

    from agentambit_crewai import AmbitStorage

    def vector(number: int) -> Any:
        return np.random.default_rng(number).normal(size=256).tolist()

    def record(number: int) -> MemoryRecord:
        return MemoryRecord(content=str(value(number)), scope="/crew", embedding=vector(number))

    def make(ws: Workspace, shadow: bool) -> _Calls:
        storage = AmbitStorage(ws, wraps=LanceDBStorage(bench.folder()), shadow=shadow)
        for number in range(_KEYS):
            storage.save([record(number)])
        return {
            "search": lambda n: storage.search(vector(n), "/crew", limit=10),
            "save": lambda n: storage.save([record(_KEYS + n)]),
        }

    return _beside_enforcing(bench, "CrewAI", make, 2)


def shadow_adk(bench: Bench) -> Iterator[Row]:
    from agentambit_adk import AmbitPlugin
    from tests.adapters.adk.scripted import Desk, stores

    logging.getLogger("google_adk").setLevel(logging.ERROR)  # scripted models count no tokens
    loop = asyncio.new_event_loop()
    bench.callback(loop.close)

    def make(ws: Workspace, shadow: bool) -> _Calls:
        desk = Desk(AmbitPlugin(ws, shadow=shadow))

        def run(number: int) -> object:
            pia = stores("pia", "user:view", str(number), instruction="{user:view?}")
            return loop.run_until_complete(desk.run(pia, str(number)))

        return {"run that reads and writes": run}

    return _beside_enforcing(bench, "ADK", make, 3)
