"""`AmbitBackend` beside deepagents' `StoreBackend` on LangGraph's `SqliteStore`."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

from deepagents.backends import StoreBackend

from agentambit import acting_as
from agentambit_langchain import AmbitBackend
from benchmarks.harness import Bench, Row, Work, langgraph_sqlite, race

_FILES, _FOLDERS = 200, 10
_TEXT = "".join(f"- Rule {n}: review every change before it is merged.\n" for n in range(60))


def _path(number: int) -> str:
    return f"/team-{number % _FOLDERS}/notes-{number % _FILES}.md"


def _work(backend: Any) -> dict[str, Work]:
    """Each kind of call, on 200 files of 3 kB."""
    revisions = [count() for _ in range(_FILES)]
    for number in range(_FILES):
        backend.write(_path(number), f"Revision 0.\n{_TEXT}")

    def edit(number: int) -> object:
        at = next(revisions[number % _FILES])
        return backend.edit(_path(number), f"Revision {at}.", f"Revision {at + 1}.")

    calls: dict[str, Work] = {
        "read": lambda n: backend.read(_path(n)),
        "edit": edit,
        "write": lambda n: backend.write(_path(n), f"Draft {n}.\n{_TEXT}"),
        "ls": lambda n: backend.ls(f"/team-{n % _FOLDERS}"),
        "glob": lambda n: backend.glob("**/notes-1?.md"),
        "grep": lambda n: backend.grep("Rule 59"),
    }
    return {name: _checked(call) for name, call in calls.items()}


def _checked(call: Any) -> Work:
    def work(number: int) -> None:
        if error := call(number).error:
            raise RuntimeError(error)

    return work


def backend(bench: Bench) -> Iterator[Row]:
    for store in ("file", "sqlite"):
        peer = langgraph_sqlite(bench.folder() / "peer.db")
        theirs = _work(StoreBackend(store=peer, namespace=lambda runtime: ("files",)))
        with acting_as(agent_id="warren"):
            ours = _work(AmbitBackend(workspace=bench.workspace(store)))
            for name in ours:
                calls = 100 if name == "read" else 20
                took = race({"ours": ours[name], "theirs": theirs[name]}, bench.scaled(20), calls)
                beside = "StoreBackend on SqliteStore"
                yield Row(f"AmbitBackend.{name}, {store}", beside, *took.values(), 1, 2)
