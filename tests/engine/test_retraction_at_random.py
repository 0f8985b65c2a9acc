"""Whatever the history, a retraction leaves nothing of its agent unmarked, and can be undone."""

import os
import random
from contextlib import suppress

import pytest

from agentambit import Blocked, Workspace

SEEDS = int(os.environ.get("AMBIT_TEST_SEEDS", "8"))
ONCE_FAILED = (19, 32, 38)
POLICY = """
storage: {backend: sqlite, durability: process}
namespaces:
  plain: {policy: shared}
  docs: {policy: shared, merge: true, trust_informed_writes: true}
  logs: {policy: shared}
"""


def act(ws, agents, copies, chance, step):
    """Every line and item names the agent that wrote it."""
    agent, namespace = chance.choice(agents), chance.choice(["plain", "docs", "docs", "logs"])
    path, own, roll = f"{namespace}/k", f"{agent.agent_id} {step}", chance.random()
    if roll < 0.1:
        agent.delete(path)
    elif namespace == "logs":
        agent.append(path, own)
    elif roll < 0.15 and (entry := ws.operator().read(path)) and entry.dispute:
        ws.operator().choose(path, chance.choice(entry.dispute.claims).version)
    elif namespace == "plain":
        agent.read(path) if roll < 0.4 else agent.set(path, own)
    else:
        if roll < 0.7 or agent not in copies:
            copies[agent] = (agent.get(path) or "").splitlines()
        lines, at = copies[agent], chance.randrange(len(copies[agent]) + 1)
        lines[at : at + (chance.random() < 0.3)] = [own]
        agent.set(path, "".join(f"{line}\n" for line in lines))


def shown(ws):
    reader = ws.operator()
    entries = filter(None, map(reader.read, ("plain/k", "docs/k")))
    values = {e.path: (e.value, bool(e.dispute)) for e in entries}
    return values, [each.value for each in reader.items("logs/k")]


def lines_deleted(ws):
    """Lines that a delete removed. If scout put one back, it goes with scout's write."""
    versions = ws.operator().history("docs/k")
    last = max((each.version for each in versions if each.value is None), default=0)
    earlier = (each.value or "" for each in versions if each.version < last)
    return {line for text in earlier for line in text.splitlines()}


@pytest.mark.parametrize("seed", sorted({*range(SEEDS), *ONCE_FAILED}))
def test_a_random_history(tmp_path, clock, seed):
    (tmp_path / "ambit.yaml").write_text(POLICY)
    with Workspace.open(tmp_path, clock) as ws:
        chance, copies = random.Random(seed), {}
        agents = [ws.agent(name) for name in ("warren", "qin", "scout")]
        for step in range(24):
            clock.advance(seconds=1)
            with suppress(Blocked):
                act(ws, agents, copies, chance, step)
        before, revived = shown(ws), lines_deleted(ws)

        planned = ws.retract(agent_id="scout", reason="why", dry_run=True)
        done = ws.retract(agent_id="scout", reason="why")

        assert (done.entries, done.suspects) == (planned.entries, planned.suspects)
        values, items = shown(ws)
        assert "scout" not in repr((values.get("plain/k"), items))
        if "scout" in repr(values):
            assert ws.operator().read("docs/k").suspicions
        sound = [line for line in before[0].get("docs/k", [""])[0].splitlines() if line[0] != "s"]
        assert set(sound) - revived <= set(values.get("docs/k", [""])[0].splitlines())
        assert not ws.retract(agent_id="scout", reason="why")
        if done.id:
            ws.undo_retraction(done.id)
        assert shown(ws) == before
        assert not ws.check().problems
