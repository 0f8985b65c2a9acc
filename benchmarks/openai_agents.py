"""`AmbitSession` beside the SDK's `SQLiteSession` on a file, with every default."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from agents import SQLiteSession

from agentambit.adapting import stacks
from agentambit_openai_agents import AmbitSession
from benchmarks.harness import Bench, Row, race, value

Work = Callable[[Any, int], Awaitable[object]]


def _turn(number: int) -> list[Any]:
    text = f"{value(number)['view']} {number}"
    return [{"role": "user", "content": text}, {"role": "assistant", "content": text}]


async def _whole_turn(session: Any, number: int) -> None:
    """What the runner does to a session for one message."""
    await session.get_items(20)
    for item in _turn(number):
        await session.add_items([item])


async def _first_read(session: Any, _: int) -> None:
    stacks._tails_of.cache_clear()
    await session.get_items()


_ROWS: dict[str, Work] = {
    "First read of 200 items, cold cache": _first_read,
    "Read 200 items again": lambda session, _: session.get_items(),
    "Read the last 20 again": lambda session, _: session.get_items(20),
    "Add two items": lambda session, number: session.add_items(_turn(number)),
    "A turn: read 20, add one, add one": _whole_turn,
    "Pop an item": lambda session, _: session.pop_item(),
}


def session(bench: Bench) -> Iterator[Row]:
    run = bench.enter_context(asyncio.Runner()).get_loop().run_until_complete
    stock = SQLiteSession("chat", bench.folder() / "chats.db")
    bench.callback(stock.close)
    ours = {store: AmbitSession("chat", bench.workspace(store)) for store in ("file", "sqlite")}
    sessions = {"stock": stock, **ours}
    for each in sessions.values():
        for number in range(100):
            run(each.add_items(_turn(number)))
    for name, work in _ROWS.items():
        contenders = {
            label: lambda number, work=work, each=each: run(work(each, number))
            for label, each in sessions.items()
        }
        times = race(contenders, rounds=10, calls=bench.scaled(30))
        for store in ours:
            work_done = f"OpenAI Agents: {name.lower()} ({store})"
            yield Row(work_done, "`SQLiteSession`", times[store], times["stock"], 1, 2)
