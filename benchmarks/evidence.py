"""The spill check and the trace, each beside its budget."""

from __future__ import annotations

import random
from collections.abc import Iterator

from benchmarks.harness import Bench, Row, race


def evidence(bench: Bench) -> Iterator[Row]:
    """Each row's second time is the budget that it has to stay within."""
    ws, chance = bench.workspace("sqlite"), random.Random(0)
    ws.declare("own", on_spill="block")
    watched, plain = ws.agent("a", user_id="u"), ws.agent("b", user_id="u")
    names = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(1500)]
    watched.set("own/k", [*names[:900], *(" ".join(names[n : n + 6]) for n in range(900, 1500, 6))])
    watched.get("own/k")
    text = {"text": ("Momentum is confirmed, and the volume keeps on rising. " * 19)[:1000]}
    took = race(
        {"on": lambda _: watched.stage("n/k", text), "off": lambda _: plain.stage("n/k", text)}
    )
    yield Row(
        "Spill check: 1 KB, 1,000 strings", "a budget", took["on"] - took["off"], 100e-6, 1, 1
    )

    events, crowd = bench.scaled(1_000_000), [ws.agent(f"agent-{n}") for n in range(200)]
    for number, agent in enumerate(crowd):
        agent.set(f"n/own-{number}", 1)
    plain.set("n/step-0", "Bullish")
    for step in range(20):
        reader = ws.agent(f"reader-{step}")
        reader.set(f"n/step-{step + 1}", reader.get(f"n/step-{step}"))
        for number in range(events // 20):
            crowd[number % 200].get(f"n/own-{number % 200}")
    took = race({"trace": lambda _: ws.trace("n/step-0")}, 3, 1)
    yield Row(f"Trace, 20 deep in {events:,} events, SQLite", "a budget", took["trace"], 2, 1, 1)
