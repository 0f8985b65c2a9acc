"""Each of the console's views, on a million events, 10,000 disputes and 10,000 scopes.

Set AMBIT_BENCH_KEEP to a folder, and the workspaces are built there once and used again.
"""

from __future__ import annotations

import os
import statistics
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from time import perf_counter
from typing import Any

from agentambit import Event, Op, Outcome, Workspace
from agentambit.engine import Engine
from agentambit.knowledge import Knowledge
from agentambit.model import Basis
from agentambit.model.names import new_id
from agentambit.stores import Batch
from benchmarks.harness import Bench, Row, value
from tests.support.server import serving_quickly

LIMIT_SEC = 0.3
START = datetime(2026, 6, 1, tzinfo=UTC)
END = START + timedelta(days=10)
VIEWS = {
    "Status": "console/status",
    "Disputes": "console/disputes",
    "Disputes, searched": "console/disputes?search=user u7",
    "Approvals": "console/approvals",
    "Violations": "console/violations?limit=50",
    "Violations, filtered": "console/violations?limit=50&agent=qin&since=30d",
    "Trace of a key": "console/trace?target=own/plan&scope=project=/user=u7",
    "Trace of a violation": "console/trace?target={violation}",
    "Namespaces": "console/namespaces?period=30d",
    "Scopes": "console/scopes?namespace=own&limit=50",
    "Scopes, searched": "console/scopes?namespace=own&search=user u7",
    "Keys": "console/keys?namespace=own&scope=project=/user=u7",
    "History": "console/history?path=own/plan&scope=project=/user=u7",
    "Blame": "console/blame?path=own/plan&scope=project=/user=u7",
    "Audit": "console/audit?limit=50",
    "Audit of one user": "console/audit?limit=50&user=u7",
    "Audit, three wide filters": "console/audit?limit=50&agent=tony&op=read&since=7d",
    "Graphs": "console/graphs?limit=50",
    "Graphs, searched": "console/graphs?limit=50&search=user u7",
    "Graph's counts": "graph/stats?namespace=own&scope=project=/user=u7",
    "Graph": "graph/neighbourhood?namespace=own&scope=project=/user=u7&limit=30",
    "Graph, searched": "graph/neighbourhood?namespace=own&scope=project=/user=u7&q=ac",
    "Entity": "graph/entity?namespace=own&scope=project=/user=u7&name=Acme",
    "Briefing's knowledge": "console/briefing",
    "GET /briefing/overview": "briefing/overview",
    "GET /briefing": "briefing",
    "Under block, once replayed": "console/plan?name=own",
}


def views(bench: Bench) -> Iterator[Row]:
    for store in ("sqlite", "file"):
        with (
            Workspace.open(_built(bench, store), clock=lambda: END) as ws,
            serving_quickly(ws) as served,
            served.http() as http,
        ):

            def get(route: str) -> Any:
                return http.get(f"/{route}").raise_for_status().json()

            while not get("console/status")["caught_up"]:
                pass
            violation = get("console/violations")["items"][0]["id"]
            for name, route in VIEWS.items():
                while not get(url := route.format(violation=violation)).get("caught_up", True):
                    pass
                times = []
                for _ in range(5):
                    started = perf_counter()
                    get(url)
                    times.append(perf_counter() - started)
                yield Row(f"{name} ({store})", "the limit", statistics.median(times), LIMIT_SEC, 1)


def _built(bench: Bench, store: str) -> Path:
    kept = os.environ.get("AMBIT_BENCH_KEEP")
    folder = Path(kept, f"console-{store}-{bench.scale:g}") if kept else bench.folder()
    if not (folder / "built").exists():
        with Workspace.init(folder, store, clock=lambda: START) as ws:
            _fill(ws, bench.scaled(10_000), bench.scaled(1_000_000))
        (folder / "built").touch()
    return folder


def _fill(ws: Workspace, users: int, events: int) -> None:
    ws.declare("own", policy="isolated", scope_by="user")
    for first in range(0, users, 100):
        for at, agent in enumerate(("warren", "qin")):
            some = range(first, min(users, first + 100))
            handles = (ws.agent(agent, user_id=f"u{number}") for number in some)
            ws.commit([handle.stage("own/plan", value(at)) for handle in handles])
    for number in range(10):
        graph = Knowledge(ws.agent("ops", user_id=f"u{number}"), "own")
        graph.relate_entities("Acme", "ships", f"Part {number}")
        graph.remember(f"Order {number} is late.", about=["Acme"])
        graph.request_approval(f"Chase order {number}?")

    # Reads go straight into the audit, since making a million takes too long.
    assert isinstance(ws.runner, Engine)
    for first in range(0, events, 5000):
        batch = Batch(events=[_read(n, users, events) for n in range(events)[first : first + 5000]])
        ws.runner.context.transact([], lambda _, batch=batch: (batch, None))  # type: ignore[misc]


def _read(number: int, users: int, events: int) -> Event:
    at, user = START + (END - START) * number / events, f"u{number % users}"
    agent, session = ("tony", "ines")[number % 5 == 0], f"run-{number % (5 * users)}"
    return Event(
        new_id(), at, Op.READ, Outcome.OK, "own", "plan", agent, session, None, user,
        scope=f"project=/user={user}", version=2, told=True, basis=Basis(),
    )  # fmt: skip
