"""The adapters beside each framework's own storage."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from agentambit import acting_as
from benchmarks.harness import Bench, Row, Work, race, value

_DIMENSIONS = 1536


def chat(bench: Bench) -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"):
        from langchain_community.chat_message_histories import SQLChatMessageHistory
    from langchain_core.messages import AIMessage, HumanMessage

    from agentambit_langchain import AmbitChatMessageHistory

    ws, url = bench.workspace("sqlite"), f"sqlite:///{bench.folder()}/peer.db"
    ours, theirs = (
        AmbitChatMessageHistory("s", workspace=ws),
        SQLChatMessageHistory("s", connection=url),
    )
    for history in (ours, theirs):
        history.add_messages([(HumanMessage, AIMessage)[n % 2](str(value(n))) for n in range(1000)])
    # A new object each time, as a web app makes one per request.
    load = race(
        {
            "ours": lambda _: AmbitChatMessageHistory("s", workspace=ws).messages,
            "theirs": lambda _: theirs.messages,
        },
        calls=2,
    )
    append = race(
        {
            "ours": lambda n: ours.add_message(HumanMessage(str(value(n)))),
            "theirs": lambda n: theirs.add_message(HumanMessage(str(value(n)))),
        },
        calls=10,
    )
    yield Row("Chat of 1,000, SQLite: append", "SQLChatMessageHistory", *append.values(), 3, 5)
    yield Row("Chat of 1,000, SQLite: load", "SQLChatMessageHistory", *load.values(), 1.5, 2)


def crew(bench: Bench) -> Iterator[Row]:
    import numpy as np
    from crewai.memory.storage.lancedb_storage import LanceDBStorage
    from crewai.memory.types import MemoryRecord

    from agentambit_crewai import AmbitStorage

    size = bench.scaled(10_000)
    vectors = np.random.default_rng(0).normal(size=(size + 500, _DIMENSIONS)).astype("float32")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def record(number: int) -> MemoryRecord:
        embedding = vectors[number].tolist()
        return MemoryRecord(content=str(value(number)), scope="/crew", embedding=embedding)

    backends = {
        "file": AmbitStorage(bench.workspace("file")),
        "sqlite": AmbitStorage(bench.workspace("sqlite")),
        "peer": LanceDBStorage(str(bench.folder()), vector_dim=_DIMENSIONS),
    }
    in_bulk = dict.fromkeys(backends, 0.0)
    for first in range(0, size, 500):
        records = [record(number) for number in range(first, min(size, first + 500))]
        for name, backend in backends.items():
            started = perf_counter()
            with acting_as(agent_id="qin"):
                backend.save(records)
            in_bulk[name] += (perf_counter() - started) / size
    for name in ("file", "sqlite"):
        work = f"CrewAI, {size:,} vectors, {name}: each of 500 saved at once"
        yield Row(work, "its LanceDB backend", in_bulk[name], in_bulk["peer"], 0.5, 1)
    spare = [record(number) for number in range(size, size + 500)]

    def searching(backend: Any) -> Work:
        return lambda n: backend.search(spare[n % 500].embedding, "/crew", limit=10)

    def saving(backend: Any) -> Work:
        unsaved = iter(spare[:250])
        return lambda _: backend.save([next(unsaved)])

    def saving_as_agent(backend: Any) -> Work:
        """Each of its memories is compared with all of its teammate's."""
        unsaved = iter(spare[250:])
        return acting_as(agent_id="warren")(lambda _: backend.save([next(unsaved)]))

    for what, make, floor, goal in (
        ("search", searching, 5, 15),
        ("save", saving, 2, 4),
        ("save by an agent", saving_as_agent, 2, 4),
    ):
        took = race({name: make(backend) for name, backend in backends.items()}, 10, 10)
        for name in ("file", "sqlite"):
            work = f"CrewAI, {size:,} vectors, {name}: {what}"
            yield Row(work, "its LanceDB backend", took[name], took["peer"], floor, goal)
