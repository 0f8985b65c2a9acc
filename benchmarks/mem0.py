"""`AmbitMem0` beside the bare mem0 that it wraps, on a local Qdrant.

The model and the embedder are scripted and cost nothing, so each row shows all that wrapping adds.
A wrapper cannot be faster than what it wraps, and so these rows have no floor.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.harness import Bench, Row, race

_ANN = {"user_id": "ann"}


def mem0_calls(bench: Bench) -> Iterator[Row]:
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(bench.folder()))
    from agentambit_mem0 import AmbitMem0
    from tests.adapters.mem0.scripted import embedded, prompts, stock

    natives = {"ours": stock(bench.folder()), "theirs": stock(bench.folder())}
    for native in natives.values():
        bench.callback(native.vector_store.client.close)
    memories = natives | {"ours": AmbitMem0(natives["ours"], bench.workspace("sqlite"))}
    size = bench.scaled(1000)
    said = [{"role": "user", "content": f"Ann had tea on day {n}"} for n in range(size)]
    ids = {
        memory: [each["id"] for each in memory.add(said, **_ANN, infer=False)["results"]]
        for memory in memories.values()
    }
    works: dict[str, Callable[[Any, int], object]] = {
        f"search, 20 of {size:,}": lambda m, n: m.search("tea", filters=_ANN),
        f"get_all, 20 of {size:,}": lambda m, n: m.get_all(filters=_ANN),
        "get": lambda m, n: m.get(ids[m][n % size]),
        "update": lambda m, n: m.update(ids[m][n % size], f"Ann had coffee on day {n}"),
        "add, with extraction": lambda m, n: m.add(f"{{Ann was in Oslo on day {n}}}", **_ANN),
    }
    for name, work in works.items():
        contenders = {who: partial(work, memory) for who, memory in memories.items()}
        took = race(contenders, rounds=10, calls=10)
        yield Row(f"AmbitMem0.{name}", "bare mem0", took["ours"], took["theirs"])
    calls = {(len(prompts(native)), len(embedded(native))) for native in natives.values()}
    assert len(calls) == 1, f"wrapping changed the number of model or embedding calls: {calls}"
