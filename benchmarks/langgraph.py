"""`AmbitStore` beside the LangGraph stores that it replaces, through the same calls."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

from langgraph.store.base import BaseStore, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore

from agentambit import Workspace
from agentambit_langchain import AmbitStore
from benchmarks.harness import KEYS, Bench, Row, Work, langgraph_sqlite, race, value

NOTES = ("notes",)
LOCAL = ("file", "sqlite")
Target = tuple[float | None, float | None]
Stores = Mapping[str, BaseStore]


def put(store: BaseStore) -> Work:
    return lambda n: store.put(NOTES, f"k{n % KEYS}", value(n))


def get(store: BaseStore) -> Work:
    return lambda n: store.get(NOTES, f"k{n % KEYS}")


def search(store: BaseStore) -> Work:
    return lambda _: store.search(NOTES, limit=10)


def _filled(store: BaseStore, size: int = KEYS) -> BaseStore:
    for first in range(0, size, 100):
        store.batch([PutOp(NOTES, f"k{n}", value(n)) for n in range(first, first + 100)])
    return store


def _sqlite(bench: Bench, tuned: bool = False) -> Any:
    return langgraph_sqlite(bench.folder() / "peer.db", tuned)


def _beside_sqlite(bench: Bench, size: int = KEYS) -> dict[str, Any]:
    stores = {name: AmbitStore(bench.workspace(name)) for name in LOCAL} | {"peer": _sqlite(bench)}
    return {name: _filled(store, size) for name, store in stores.items()}


def _rows(
    work: str,
    stores: Stores,
    call: Callable[[BaseStore], Work],
    targets: Mapping[str, Target],
    rounds: int = 20,
    calls: int = 100,
) -> Iterator[Row]:
    """Race the stores. Each that `targets` names gets a row, beside the one called `peer`."""
    took = race({name: call(store) for name, store in stores.items()}, rounds, calls)
    peer = type(stores["peer"]).__name__
    for name, target in targets.items():
        yield Row(f"{work}, {name}", peer, took[name], took["peer"], *target)


def everyday(bench: Bench) -> Iterator[Row]:
    stores = _beside_sqlite(bench)
    yield from _rows("put", stores, put, {"file": (1.2, 2), "sqlite": (2.5, 4)})
    yield from _rows("get", stores, get, dict.fromkeys(LOCAL, (1.2, 2)), calls=500)

    def in_turn(store: BaseStore) -> Work:
        steps = get(store), put(store), search(store)
        return lambda n: [step(n) for step in steps]

    untargeted: dict[str, Target] = dict.fromkeys(LOCAL, (None, None))
    yield from _rows("get, put and search in turn", stores, in_turn, untargeted, 10)
    for name in LOCAL:
        ws = stores[name].binding.workspace
        for rival in (1, 2):
            changes = {f"langgraph/notes/k{n}": value(n + rival) for n in range(KEYS)}
            ws.agent(f"agent-{rival}").set_many(changes)
    yield from _rows("get, disputed", stores, get, dict.fromkeys(LOCAL, (1, 2)), calls=500)


def first_read(bench: Bench) -> Iterator[Row]:
    stores = _beside_sqlite(bench, 2100)
    for name in LOCAL:
        (ws := stores[name].binding.workspace).close()
        stores[name] = AmbitStore(bench.enter_context(Workspace.open(ws.location)))

    def unread(store: BaseStore) -> Work:
        numbers = count()
        return lambda _: store.get(NOTES, f"k{next(numbers)}")

    yield from _rows("get, first read", stores, unread, {"file": (0.5, 1), "sqlite": (0.8, 1.5)})


def large_value(bench: Bench) -> Iterator[Row]:
    chance = random.Random(0)
    records = [
        {"id": n, "text": f"Første linje {n}\n“second”\n", "score": chance.gauss(0, 1e-4)}
        for n in range(11_500)
    ]

    def put_large(store: BaseStore) -> Work:
        return lambda n: store.put(NOTES, f"k{n % 5}", {"records": records, "revision": n})

    targets: dict[str, Target] = {"file": (0.7, 1), "sqlite": (0.8, 2)}
    yield from _rows("put, 1 MB of records", _beside_sqlite(bench, 0), put_large, targets, 10, 3)


def large_search(bench: Bench) -> Iterator[Row]:
    stores, targets = _beside_sqlite(bench, 10_000), dict.fromkeys(LOCAL, (10, 25))
    yield from _rows("search, 10 of 10,000", stores, search, targets, calls=20)


def postgres(bench: Bench) -> Iterator[Row]:
    peer = bench.enter_context(PostgresStore.from_conn_string(bench.dsn()))
    peer.setup()
    stores = {"postgres": _filled(AmbitStore(bench.workspace("postgres"))), "peer": _filled(peer)}
    yield from _rows("put", stores, put, {"postgres": (0.75, 1.3)})
    yield from _rows("get", stores, get, {"postgres": (1.5, 2.5)})
    yield from _rows("search, 10 of 1,000", stores, search, {"postgres": (None, None)}, calls=20)


def wrapping(bench: Bench) -> Iterator[Row]:
    stores = {name: AmbitStore(bench.workspace(name), _sqlite(bench)) for name in LOCAL}
    filled = {name: _filled(store) for name, store in (stores | {"peer": _sqlite(bench)}).items()}
    for call, target, calls in (
        (put, (0.55, 0.8), 30),
        (get, (0.35, 0.5), 500),
        (search, (0.4, 0.7), 30),
    ):
        work = f"{call.__name__}, wrapping SqliteStore"
        yield from _rows(work, filled, call, dict.fromkeys(LOCAL, target), calls=calls)


def quicker_peers(bench: Bench) -> Iterator[Row]:
    ours = _filled(AmbitStore(bench.workspace("sqlite")))
    for peer, how in (_sqlite(bench, tuned=True), " in WAL mode"), (InMemoryStore(), ""):
        stores = {"sqlite": ours, "peer": _filled(peer)}
        for call in (put,) if how else (put, get):
            for row in _rows(call.__name__, stores, call, {"sqlite": (None, None)}, 10):
                yield row._replace(beside=row.beside + how)
