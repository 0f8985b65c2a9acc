"""`ambit plan` over a million events. It may take twice as long as printing them, and 300 MB."""

from __future__ import annotations

import os
import random
import subprocess
import sys
from collections.abc import Iterator

from agentambit import Workspace
from benchmarks.harness import Bench, Row

_MOST_MEGABYTES = 300
_PLANS = {
    "the policy in force": [],
    "block": ["--set", "n.on_contention=block", "--set", "own.on_bleed=block"],
    "block, as JSON": ["--set", "n.on_contention=block", "--set", "own.on_bleed=block", "--json"],
    "a shorter window": ["--set", "n.contention_window_sec=1"],
}


def fill(ws: Workspace, events: int) -> None:
    """Four agents share some keys and keep others for 200 users. A third of it is writes."""
    chance, names = random.Random(0), ("warren", "qin", "tony", "pia")
    agents = [ws.agent(name, user_id=f"u{user}") for name in names for user in range(200)]
    for number in range(events):
        agent = chance.choice(agents)
        path = f"n/k{chance.randrange(5000)}" if number % 2 else f"own/k{chance.randrange(20)}"
        if chance.random() < 1 / 3:
            agent.set(path, number)
        else:
            agent.read(path)


def measure(location: str, *arguments: str) -> tuple[float, float]:
    """The CPU seconds and the most megabytes that a command takes."""
    command = [sys.executable, "-m", "agentambit", *arguments, "--workspace", location]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def plan(bench: Bench) -> Iterator[Row]:
    events = bench.scaled(1_000_000)
    for store in ("file", "sqlite"):
        folder = bench.folder()
        (folder / "ambit.yaml").write_text(f"storage: {{backend: {store}, durability: process}}\n")
        filling = [sys.executable, "-m", __name__, str(folder), str(events)]
        subprocess.run(filling, check=True)  # here its memory would count towards each command's
        for name, arguments in _PLANS.items():
            printing = measure(str(folder), "audit", "--json")[0]
            took, megabytes = measure(str(folder), "plan", *arguments)
            if megabytes > _MOST_MEGABYTES:
                raise RuntimeError(f"planning {name} took {megabytes:.0f} MB")
            work = f"Plan {name}: {events:,} events, {megabytes:.0f} MB, {store}"
            yield Row(work, "`ambit audit --json`", took, printing, floor=0.5, goal=1)


if __name__ == "__main__":
    with Workspace.open(sys.argv[1]) as workspace:
        workspace.declare("n", policy="shared")
        workspace.declare("own", policy="isolated", scope_by="user")
        fill(workspace, int(sys.argv[2]))
