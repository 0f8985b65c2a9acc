"""The audit alone, which holds no value, is enough to make each decision again."""

import contextlib
import random
from collections import Counter
from itertools import groupby

import pytest
from msgspec.structs import replace

from agentambit import Blocked, Kind, Op, Outcome, VersionConflict, Workspace
from agentambit.model import Address, Comparison, Position, Record, Source, Version, View
from agentambit.model.requests import Caller, Read, Write
from agentambit.model.values import NOTHING, encode
from agentambit.policy import Proposal, decide_commit, decide_read, membership

VALUES = [
    "a",
    "the Zanzibar ledger",
    1,
    2,
    {"a": 1, "b": "x"},
    {"a": 2, "b": "x"},
    "x\ny",
    "x\ny\nz",
]
STAND_IN = encode("?")


class Replay:
    """Rebuilds the policy's arguments from events. Every value is the same stand-in."""

    def __init__(self, events, rules):
        self.rules = rules
        self.landed = {
            (e.namespace, e.scope, e.key, e.version): e
            for e in events
            if e.op in (Op.WRITE, Op.DELETE) and e.outcome in ("ok", "emitted", "logged")
        }

    def who(self, event):
        ids = {name: getattr(event, name) for name in Caller.__struct_fields__[:5]}
        ids |= {f"{by}_id": None for by in event.basis.defaulted}
        flags = {
            name: getattr(event.basis, name) for name in ("operator", "deliberate", "application")
        }
        caller = Caller(**ids, **flags)
        return caller, membership(event.namespace, self.rules[event.namespace], caller)

    def version(self, address, number, value=NOTHING):
        wrote = self.landed[*address, number]
        ids = [getattr(wrote, name) for name in Caller.__struct_fields__[:5]]
        details = {name: getattr(wrote.basis, name) for name in ("kind", "spooled_at", "position")}
        return Version(*ids, version=number, written_at=wrote.at, value=value, **details)

    def record(self, event, scope, state):
        if state is None:
            return None
        address = Address(event.namespace, state.scope or scope, event.key)
        head = self.version(address, state.version, NOTHING if state.deleted else STAND_IN)
        claims = [self.version(address, number) for number in state.agreeing]
        claims += [self.version(address, number, STAND_IN) for number in state.differing]
        claims.sort(key=lambda claim: claim.version)
        names = "expires_at", "retired", "left_open", "restated_from"
        details = {name: getattr(state, name) for name in names}
        return Record(address, head, head.written_at, tuple(claims), **details)

    def read(self, event):
        (caller, who), basis = self.who(event), event.basis
        options = basis.seen, basis.view, basis.after, basis.own_scope_only, basis.per_user
        stored, holder = (self.record(event, who.scope, s) for s in (basis.found, basis.holder))
        request = Read(caller, "", *options, upto=basis.upto)
        decision = decide_read(who, event.key, request, stored, event.at, holder)
        nothing_new = decision.outcome is Outcome.OK and decision.after >= stored.head.version
        outcome = Outcome.MISS if nothing_new and basis.view is not View.VALUE else decision.outcome
        return [(outcome, decision.finding and decision.finding.reason)]

    def commit(self, events):
        proposals, stored = [], {}
        for event in events:
            (caller, who), basis = self.who(event), event.basis
            write = Write(
                caller, "", NOTHING if basis.kind is Kind.DELETE else STAND_IN, basis.kind,
                basis.seen, basis.expected_version, basis.ttl_sec, basis.keep_ttl,
                spooled_at=basis.spooled_at, copied_from=basis.copied_from,
                position=basis.position, fetched=basis.fetched,
                made_from=basis.made_from, quotes=basis.quotes,
            )  # fmt: skip
            address = Address(event.namespace, who.scope, event.key)
            compared = basis.comparison or Comparison()
            rebased = (basis.merge and basis.merge.comparison) or compared
            numbers = {*compared.replaces, *rebased.replaces}
            past = {number: self.version(address, number) for number in numbers}
            proposals.append(Proposal(write, who, address, past, compared, basis.merge))
            stored[address] = self.record(event, who.scope, basis.found)
        decided = decide_commit(proposals, stored, events[0].at, self.rules).writes
        return [
            (each.outcome, each.findings[0].reason if each.findings else None) for each in decided
        ]


def random_traffic(ws, clock, chance, namespace, merge=False):
    def maybe(odds=0.3):
        return chance.random() < odds

    ws.declare(
        namespace,
        policy="isolated",
        scope_by=["project", "user"],
        default_project="p",
        default_user="u",
        agents=["warren", "qin", "app"],
        contention_window_sec=chance.choice([0, 300]),
        on_contention=chance.choice(["emit", "emit", "block", "log", "hold"]),
        on_bleed=chance.choice(["emit", "block", "log", "observe"]),
        on_contested_read=chance.choice(["notify", "block"]),
        trust_informed_writes=maybe(),
        require_read=maybe(),
        merge=merge,
    )
    handles = [ws.agent(name) for name in ("warren", "warren", "qin", "qin", "outsider")]
    handles += [ws.agent("qin", project_id="other"), ws.agent("qin", user_id="other")]
    handles += [
        ws.agent("app", deliberate=True),
        ws.application("s", "main"),
        ws.operator(),
        ws.agent("warren", branch="b"),
    ]
    began = ws.now()
    for step in range(150):
        clock.at(step * 70)
        agent, value = chance.choice(handles), chance.choice(VALUES)
        if maybe(0.5):
            steps = ((str(step // 3), str(step)),)
            agent = agent.at(
                Position(
                    str(step // 12),
                    "chat" if step % 48 < 24 else None,
                    steps,
                    chance.choice(list(Source)),
                )
            )
        path = f"{namespace}/{chance.choice('xy')}"
        with contextlib.suppress(Blocked, VersionConflict):
            if maybe(0.4):
                read = chance.choice([agent.read, agent.read, agent.items, agent.history])
                read(path, own_scope_only=maybe(), per_user=maybe())
            elif maybe(0.1):
                agent.set_many({f"{namespace}/x": value, f"{namespace}/y": "a"})
            elif maybe(0.1):
                for approval in ws.approvals():
                    ws.decide(approval.id, approve=True, by="ops")
                ws.sweep()
            else:
                kind = chance.choice([Kind.SET] * 6 + list(Kind))
                expected, ttl = (
                    chance.randrange(6) if maybe(0.2) else None,
                    200 if maybe() else None,
                )
                write = agent.stage(path, value, kind, expected, ttl)
                agent.commit([replace(write, spooled_at=began) if maybe(0.1) else write])


@pytest.mark.parametrize(("first_seed", "merge"), [(0, False), (6, False), (12, True)])
def test_each_decision_can_be_made_again_from_its_event(ws, clock, first_seed, merge):
    for seed in range(first_seed, first_seed + 6):
        random_traffic(ws, clock, random.Random(seed), f"n{seed}", merge)
    events = [e for e in ws.audit() if e.op in (Op.READ, Op.WRITE, Op.DELETE)]
    replay, met = Replay(events, ws.config.namespaces), Counter()
    reasons = {violation.id: violation.reason for violation in ws.violations()}
    for _, group in groupby(events, lambda event: event.basis.commit or event.id):
        group = list(group)
        again = replay.read(group[0]) if group[0].op is Op.READ else replay.commit(group)
        for event, (outcome, reason) in zip(group, again, strict=True):
            assert outcome == event.outcome, event
            assert event.violation is None or reason == reasons[event.violation], event
            met.update([outcome, reason])
    assert {"ok", "miss", "conflict", "blocked", "stale", "out_of_scope"} <= met.keys()
    assert "Zanzibar" not in repr(events)


def test_writes_that_look_alike_under_one_rule_differ_under_another(tmp_path):
    ws = Workspace.init(tmp_path)
    rule = ws.declare("market", policy="shared", contention_window_sec=0)
    for key, expected in [("plain", None), ("swapped", 1)]:
        ws.agent("warren").set(f"market/{key}", "bullish")
        ws.agent("qin").set(f"market/{key}", "neutral", expected)
    events = ws.audit()
    replay = Replay(events, {"market": replace(rule, contention_window_sec=300)})
    assert {event.outcome for event in events} == {"ok"}
    assert [replay.commit([e]) for e in events[1::2]] == [[("emitted", "window")], [("ok", None)]]


def test_a_merged_write_can_be_judged_again_with_merging_on_or_off(tmp_path):
    ws = Workspace.init(tmp_path)
    options = {"policy": "shared", "trust_informed_writes": True}
    rule = ws.declare("n", merge=True, keys={"whole": {"merge": False}}, **options)
    warren, qin = ws.agent("warren"), ws.agent("qin")
    for key, text in {"clean": "x\nqin", "clash": "qin\ny", "whole": "x\nqin"}.items():
        warren.set(path := f"n/{key}", "x\ny")
        qin.read(path)
        warren.set(path, "warren\ny")
        qin.set(path, text)
    events = ws.audit()
    clean, clash, whole = (e for e in events if (e.agent_id, e.op) == ("qin", Op.WRITE))

    def outcomes(**changes):
        replay = Replay(events, {"n": replace(rule, **changes)})
        return [replay.commit([each])[0] for each in (clean, clash)]

    assert outcomes(on_contention="block") == [("ok", None), ("blocked", "stale")]
    assert outcomes(merge=False) == [("emitted", "stale")] * 2
    assert whole.basis.merge is None


def test_a_spill_can_be_judged_again(tmp_path):
    ws = Workspace.init(tmp_path)
    charts = ws.declare("charts", policy="isolated", on_spill="emit")
    board = ws.declare("board", policy="shared")
    nurse = ws.agent("nurse")
    nurse.set("charts/u1", "Amyloidosis")
    nurse.set("board/today", nurse.get("charts/u1"))
    replay = Replay(ws.audit(), {"charts": replace(charts, on_spill="block"), "board": board})
    assert replay.commit(ws.audit()[-1:]) == [("blocked", "copied")]
