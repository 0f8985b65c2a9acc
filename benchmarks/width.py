"""Other inputs and other interfaces, beside `SqliteStore` doing the plain equivalent."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

from agentambit import Workspace
from agentambit.sdk import ambit
from agentambit.tools import MEMORY_TOOLS, Toolbox
from benchmarks.harness import Bench, Row, Work, langgraph_sqlite, race, value

_chance = random.Random(0)
_VALUES = {
    "multi-line, non-ASCII text": {"text": "Første linje — 第二行\n\t“third” 🙂\n" * 30},
    "500 floats": {"vector": [_chance.gauss(0, 1e-4) for _ in range(500)]},
    "1 MB of text": {"text": "lorem ipsum dolor sit amet\n" * 37_000},
}
_FEW = 20


def _pair(work: str, ours: tuple[Work, Work], peer: Any, sample: Any, calls: int) -> Iterator[Row]:
    theirs = (
        lambda n: peer.put(("notes",), f"k{n % _FEW}", sample | {"revision": n}),
        lambda n: peer.get(("notes",), f"k{n % _FEW}"),
    )
    for number in range(_FEW):
        ours[0](number), theirs[0](number)
    for verb, name, mine, other in zip(
        ("Write", "Read"), ("put", "get"), ours, theirs, strict=True
    ):
        took = race({"ours": mine, "theirs": other}, 10, calls)
        yield Row(f"{verb} {work}", f"SqliteStore.{name}", *took.values())


def _through(client: Any, sample: dict[str, Any], namespace: str = "n") -> tuple[Work, Work]:
    return (
        lambda n: client.set(f"{namespace}/k{n % _FEW}", sample | {"revision": n}),
        lambda n: client.get(f"{namespace}/k{n % _FEW}"),
    )


def _through_tools(ws: Workspace) -> tuple[Work, Work]:
    (get, put), box = (
        MEMORY_TOOLS[:2],
        Toolbox(ws.agent("warren"), None, lambda: ws.config.namespaces),
    )
    return (
        lambda n: put.call(lambda: box, {"path": f"n/k{n % _FEW}", "value": value(n)}),
        lambda n: get.call(lambda: box, {"path": f"n/k{n % _FEW}"}),
    )


def width(bench: Bench) -> Iterator[Row]:
    peer = langgraph_sqlite(bench.folder() / "peer.db")
    bench.callback(ambit.close)
    for store in ("file", "sqlite"):
        for name, sample in _VALUES.items():
            handle = _through(bench.workspace(store).agent("warren"), sample)
            yield from _pair(f"{name}, {store}", handle, peer, sample, 2 if "MB" in name else 30)
        ambit.configure("warren", workspace=bench.workspace(store).location)
        for name, ours in (
            ("through the SDK", _through(ambit, value(0))),
            ("through a model's tool", _through_tools(bench.workspace(store))),
        ):
            yield from _pair(f"{name}, {store}", ours, peer, value(0), 30)
