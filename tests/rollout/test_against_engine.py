"""A plan says what the engine does: each operation is also run on a fork with the other policy."""

import contextlib
import os
import random
import sqlite3
from collections import defaultdict
from datetime import timedelta

import pytest
from msgspec.structs import replace

from agentambit import Blocked, InvalidInput, Kind, VersionConflict, ViolationType, Workspace
from agentambit.model import Position, Source
from agentambit.model import requests as ask
from agentambit.rollout import changes, comparing
from agentambit.rollout.proposals import edited, settings_of

SEEDS = int(os.environ.get("AMBIT_TEST_SEEDS", "8"))
OPTIONS = {
    "agents": [["warren", "qin", "app"], ["warren", "qin", "app", "tony"], ["qin", "tony", "app"]],
    "contention_window_sec": [0, 100, 300],
    "on_contention": ["emit", "emit", "block", "log", "hold"],
    "on_bleed": ["emit", "block", "log", "observe"],
    "on_contested_read": ["notify", "block"],
    "on_spill": [None, None, "emit", "block"],
    "trust_informed_writes": [True, False],
    "require_read": [True, False, False],
    "merge": [True, False],
    "retention_days": [None, None, 0.003],
    "default_project": ["p", "p", "p", "other"],
}
KEY_OPTIONS = ["on_contention", "on_bleed", "on_contested_read", "contention_window_sec"]
VALUES = [
    "a", "Zanzibar", 1, 2, "x\ny", "x\ny\nz", "w\ny\nz", "x\ny\nw",
    {"a": 1, "b": "x"}, {"a": 2, "b": "x"}, {"a": 1, "b": "y"},
]  # fmt: skip


def random_settings(chance, names):
    return {f"n.{name}": chance.choice(OPTIONS[name]) for name in names}


def random_policy(chance):
    isolated = {"n.policy": "isolated", "n.scope_by": ["project", "user"], "n.default_user": "u"}
    return {"board.policy": "shared", **isolated, **random_settings(chance, OPTIONS)}


def random_change(chance):
    name = chance.choice(KEY_OPTIONS)
    some_keys = {f"n/y*.{name}": chance.choice(OPTIONS[name])} if chance.random() < 0.4 else {}
    return random_settings(chance, chance.sample(list(OPTIONS), 5)) | some_keys


def act(ws, handles, chance, step, newest):
    """Perform one random operation. `newest` has the version that each path was last given."""
    agent, value = chance.choice(handles), chance.choice(VALUES)
    path, roll = f"n/{chance.choice('xxy')}", chance.random()
    if chance.random() < 0.3:
        steps, chat = ((str(step // 3), str(step)),), "chat" if step % 48 < 24 else None
        agent = agent.at(Position(str(step // 12), chat, steps, chance.choice(list(Source))))
    if roll < 0.33:
        read = chance.choice([agent.read] * 4 + [agent.items, agent.history])
        read(path, own_scope_only=chance.random() < 0.2, per_user=chance.random() < 0.3)
    elif roll < 0.4:
        agent.entries("n", peek=chance.random() < 0.3)
    elif roll < 0.43:
        agent.report(chance.choice([ViolationType.BLEED, ViolationType.CONTENTION]), path)
    elif roll < 0.48:
        agent.set("board/note", value)
    elif roll < 0.56:
        other = chance.choice(["n/x", "n/y", "board/note"])
        agent.commit([agent.stage(path, value), agent.stage(other, chance.choice(VALUES))])
    elif roll < 0.59:
        for approval in ws.approvals()[-1:]:
            ws.decide(approval.id, approve=True, by="ops")
    elif roll < 0.6:
        ws.retract(agent_id="warren", since=ws.now() - timedelta(seconds=300), reason="poisoned")
    elif roll < 0.72:  # an edit in place, as a file tool makes it
        fetched = max(0, newest.get(path, 0) - (chance.random() < 0.2))
        write = agent.stage(path, value, fetched=fetched, made_from=chance.choice([fetched, None]))
        [receipt] = agent.commit([replace(write, quotes=chance.random() < 0.5)])
        newest[path] = receipt.version or 0
    else:
        kind = chance.choice([Kind.SET] * 12 + list(Kind))
        expected = chance.randrange(6) if chance.random() < 0.1 else None
        write = agent.stage(path, value, kind, expected, 200 if chance.random() < 0.2 else None)
        spooled_at = ws.now() - timedelta(seconds=100) if chance.random() < 0.05 else None
        [receipt] = agent.commit([replace(write, spooled_at=spooled_at)])
        newest[path] = receipt.version or 0


def run_traffic(ws, clock, chance, steps):
    handles = [ws.agent(name) for name in ("warren", "warren", "qin", "qin", "tony")]
    handles += [ws.agent("qin", project_id="other"), ws.agent("qin", user_id="other")]
    handles += [ws.agent("warren", branch="b"), ws.agent("app", deliberate=True)]
    handles += [ws.application("s", "main"), ws.operator(), ws.agent("warren", project_id="p")]
    newest = {}
    for step in range(steps):
        clock.at(step * 40)
        with contextlib.suppress(Blocked, VersionConflict):
            act(ws, handles, chance, step, newest)


class Forking:
    """A runner that first gives each operation to a copy of the workspace with another policy."""

    def __init__(self, ws, folder, policy, clock):
        self.ws, self.engine, self.clock, self.folder = ws, ws.runner, clock, folder
        self.location, self.forked = ws.location, {}
        (folder / ".ambit").mkdir(parents=True)
        (folder / "ambit.yaml").write_bytes(policy)
        [self.database] = (folder.parent / "ws").rglob("*.db")

    def run(self, request):
        if isinstance(request, ask.Read | ask.Commit | ask.Listing | ask.Report | ask.Decide):
            cursor = self.ws.audit_end()
            with (
                contextlib.closing(sqlite3.connect(self.database)) as source,
                contextlib.closing(sqlite3.connect(self.folder / ".ambit/ambit.db")) as copy,
            ):
                copy.execute("PRAGMA synchronous=OFF")
                source.backup(copy)
            with Workspace.open(self.folder, self.clock) as fork:
                with contextlib.suppress(InvalidInput):
                    fork.runner.run(request)
                self.forked[self.clock()] = list(fork.events(cursor))
        return self.engine.run(request)

    def close(self):
        self.engine.close()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_planned_outcome_is_what_the_engine_gives(tmp_path, clock, seed, monkeypatch):
    chance = random.Random(seed)
    storage = b"storage: {backend: sqlite, durability: process, db_path: .ambit/ambit.db}\n"
    policy = edited(storage, settings_of(random_policy(chance)))
    proposed = edited(policy, settings_of(random_change(chance)))
    (tmp_path / "ws").mkdir()
    (tmp_path / "ws/ambit.yaml").write_bytes(policy)
    with Workspace.open(tmp_path / "ws", clock) as ws:
        ws.runner = forking = Forking(ws, tmp_path / "fork", proposed, clock)
        run_traffic(ws, clock, chance, 90)
        ws.runner = forking.engine
        assert_nothing_changes(ws, monkeypatch)
        planned, recorded, checked = defaultdict(list), defaultdict(list), 0
        for change in changes(ws, tmp_path / "fork/ambit.yaml"):
            planned[change.at].append(change)
        for event in ws.events():
            recorded[event.at] += [event] if event.basis else []

    for at, forked in forking.forked.items():
        found = [(change.key, change.would_be) for change in planned[at]]
        if not recorded[at] or any(would_be == "unknown" for _, would_be in found):
            continue
        checked += 1
        [first, *_], live = recorded[at], [each for each in forked if each.basis]
        if not live:  # the call failed
            assert {would_be for _, would_be in found} == {"blocked"}
        elif first.key is None and "blocked" not in (first.outcome, live[0].outcome):
            assert dict(found) == differing_keys(first, live[0]), first
        else:
            pairs = zip(recorded[at], live, strict=True)
            assert found == [(b.key, b.outcome) for a, b in pairs if a.outcome != b.outcome], first
    assert checked > 10


def differing_keys(listing, live):
    """The keys that the fork's listing treated otherwise, with how."""
    was, now = (
        dict.fromkeys([*(each.versions or ()), *each.basis.disputed], "ok")
        | dict.fromkeys(each.basis.withheld, "blocked")
        for each in (listing, live)
    )
    assert now.keys() <= was.keys()
    return {key: now.get(key, "miss") for key in was if was[key] != now.get(key)}


def assert_nothing_changes(ws, monkeypatch):
    """Also when every decision is made again, and none is taken to stand because its rule does."""
    assert list(changes(ws)) == []
    with monkeypatch.context() as patch:
        patch.setattr(comparing.Comparer, "_stands", lambda self, event: False)
        patch.setattr(comparing, "_keep", lambda cached, key, value: value)
        replayed = [*changes(ws), *changes(ws, since="30m")]
    assert [each for each in replayed if "one key several times" not in str(each.reason)] == []


def test_planning_the_policy_in_force_changes_nothing(ws, clock, monkeypatch):
    chance = random.Random(1)
    options = random_policy(chance) | {"n.on_contention": "emit", "n.merge": True}
    ws.declare("board", policy="shared")
    ws.declare("n", **{name[2:]: value for name, value in options.items() if name[:2] == "n."})
    run_traffic(ws, clock, chance, 250)
    assert_nothing_changes(ws, monkeypatch)
    assert {"ok", "miss", "emitted", "conflict"} <= {event.outcome for event in ws.events()}
    assert "Zanzibar" not in repr(ws.audit())


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_shortcuts_give_what_a_full_replay_gives(tmp_path, clock, seed, monkeypatch):
    chance = random.Random(seed)
    storage = b"storage: {backend: sqlite, durability: process}\n"
    options = random_policy(chance) | {"n.on_contention": "emit", "n.retention_days": None}
    (tmp_path / "ambit.yaml").write_bytes(edited(storage, settings_of(options)))
    with Workspace.open(tmp_path, clock) as ws:
        run_traffic(ws, clock, chance, 1500)
        proposals = [random_change(chance) for _ in range(4)]
        quick = [change for each in proposals for change in changes(ws, settings=each)]
        monkeypatch.setattr(comparing, "_keep", lambda cached, key, value: value)
        assert quick == [change for each in proposals for change in changes(ws, settings=each)]
    assert quick
