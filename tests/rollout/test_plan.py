"""`ambit plan`: what is proposed, what is listed, and what stays unknown."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from agentambit import Blocked, InvalidInput, Workspace
from agentambit.documents import Documents
from agentambit.model.requests import DropEvents
from agentambit.rollout import Effect, changes, plan, suggest
from agentambit.rollout.authors import Authors

BLOCK = {"market.on_contention": "block"}


def disagree(ws, key="btc"):
    if "market" not in ws.config.namespaces:
        ws.declare("market", policy="shared")
    ws.agent("warren").set(f"market/{key}", "Bullish")
    with suppress(Blocked):
        ws.agent("qin").set(f"market/{key}", "Neutral")


def planned(ws, *settings, **options):
    found = changes(ws, settings=settings, **options)
    return [(each.agent_id, each.key, each.was, each.would_be) for each in found]


def test_a_plan_groups_its_changes_and_changes_nothing(ws):
    disagree(ws)
    disagree(ws, "last_seen")
    ws.agent("tony").entries("market")
    before, counts = (ws.audit(), ws.config), []
    settings = {"market/last_*.on_contention": "log", "market.on_contested_read": "block"}
    found = plan(ws, settings=BLOCK | settings, progress=counts.append)
    assert [(each.effect, each.keys, each.agents) for each in found.groups] == [
        (Effect.REFUSED, {"btc": 2, "last_seen": 1}, {"tony": 2, "qin": 1}),
        (Effect.QUIET, {"last_seen": 1}, {"qin": 1}),
    ]
    assert (found.operations, counts, found.stops_anything) == (5, [5], True)
    assert (ws.audit(), ws.config) == before


def test_an_author_comes_from_the_store_if_its_event_is_pruned(ws, clock):
    ws.declare("market", policy="shared", contention_window_sec=10)
    ws.agent("warren").set("market/btc", "Bullish")
    ws.runner.run(DropEvents(ws.audit_end()))
    clock.advance(seconds=60)
    ws.agent("qin").set("market/btc", "Neutral")
    assert planned(ws, "market.contention_window_sec=61") == [("qin", "btc", "ok", "emitted")]
    assert planned(ws, "market.contention_window_sec=59") == []
    assert len(ws.audit()) == 1
    ws.erase("market/btc")
    assert planned(ws, "market.contention_window_sec=61") == [("qin", "btc", "ok", "unknown")]
    assert planned(ws) == []


def test_an_author_comes_from_before_since_if_the_store_has_lost_it(tmp_path, clock):
    ws = Workspace.init(tmp_path, clock=clock)
    ws.declare("market", policy="shared", keep_versions=1)
    ws.agent("warren").set("market/btc", "Bullish")
    clock.advance(seconds=60)
    ws.agent("qin").set("market/btc", "Neutral")
    ws.sweep()
    assert planned(ws, "market.on_contention=hold", since="30s") == [
        ("qin", "btc", "emitted", "held")
    ]


def test_forgotten_authors_are_found_again(file_ws):
    for key in "abcd":
        disagree(file_ws, key)
    authors, events = Authors(file_ws, generation=2), file_ws.audit()
    for event in events:
        authors.note(event)
    assert len(authors._young) + len(authors._old) <= 4
    assert [authors.of(e, "", e.key, e.version).ids[0] for e in events] == ["warren", "qin"] * 4


def test_the_policy_in_force_is_compared_with_what_happened(file_ws):
    disagree(file_ws, "before")
    file_ws.declare("market", on_contention="block")
    disagree(file_ws, "after")
    assert planned(file_ws) == [("qin", "before", "emitted", "blocked")]
    assert planned(file_ws, "market.on_contention=") == [("qin", "after", "blocked", "emitted")]


@pytest.mark.parametrize(
    ("then", "setting", "expected"),
    [
        ("emit", "on_contention=block", [("emitted", "blocked")]),
        ("emit", "on_contention=hold", [("emitted", "held")]),
        ("emit", "on_contention=log", [("emitted", "logged")]),
        ("emit", "compare=value", [("emitted", "ok")]),
        ("emit", "contention_window_sec=1", []),
        ("block", "on_contention=emit", [("blocked", "emitted")]),
        ("block", "compare=value", [("blocked", "ok")]),
        ("block", "contention_window_sec=1", []),
    ],
)
def test_a_contradiction(tmp_path, then, setting, expected):
    ws = Workspace.init(tmp_path, judge=lambda earlier, new: True)
    ws.declare("notes", policy="shared", compare="meaning", on_contention=then)
    ws.agent("warren").set("notes/a", "The launch is on Monday.")
    with suppress(Blocked):
        ws.agent("qin").set("notes/b", "The launch is on Friday.")
    assert planned(ws) == []
    assert planned(ws, f"notes.{setting}") == [("qin", "b", *each) for each in expected]


@pytest.mark.parametrize(
    ("setting", "unknown"),
    [
        ("notes.compare=meaning", ["warren", "warren", "qin"]),
        ("notes.merge=true", ["qin"]),
        ("notes.on_spill=block", ["qin"]),
        ("notes.scope_by=agent", ["warren", "qin", "warren", "qin"]),
        ("notes.default_project=other", ["warren", "qin", "warren", "qin"]),
        ("added.policy=shared", []),
    ],
)
def test_what_was_not_recorded_is_unknown(file_ws, setting, unknown):
    file_ws.declare("notes", policy="isolated", scope_by="project", default_project="p")
    file_ws.declare("board", policy="shared")
    warren, qin = file_ws.agent("warren"), file_ws.agent("qin")
    warren.set("notes/a", "x\ny")
    qin.read("notes/a")
    warren.set("notes/a", "warren\ny")
    qin.set("notes/a", "x\nqin")
    qin.set("board/b", "x")
    warren.set("board/c", "x")
    found = [(each[0], each[3]) for each in planned(file_ws, setting)]
    assert found == [(agent, "unknown") for agent in unknown]


def test_a_deliberate_write_and_a_resolve_after_repeated_claims_stand(file_ws):
    file_ws.declare("market", policy="shared", contention_window_sec=0)
    warren, qin = file_ws.agent("warren"), file_ws.agent("qin")
    for key, expected in [("plain", None), ("swapped", 1)]:
        warren.set(f"market/{key}", "Bullish")
        qin.set(f"market/{key}", "Neutral", expected)
    assert planned(file_ws, "market.contention_window_sec=300") == [
        ("qin", "plain", "ok", "emitted")
    ]
    file_ws.declare("market", contention_window_sec=300)
    for _ in range(2):
        disagree(file_ws)
    file_ws.operator().choose("market/btc", 3, expected_version=2)
    assert "operator" not in {each[0] for each in planned(file_ws, "market.require_read=true")}


def test_merged_writes_and_edits_in_place(file_ws):
    warren, qin = (Documents(file_ws.agent(name)) for name in ("warren", "qin"))
    for key, text in {"clean": "x\nqin", "clash": "qin\ny"}.items():
        warren.write(key, "x\ny")
        qin.read(key)
        warren.write(key, "warren\ny")
        qin.write(key, text)
    warren.write("edited", "x\ny")
    qin.edit("edited", "y", "qin")
    assert planned(file_ws, "docs.on_contention=block") == [("qin", "clash", "emitted", "blocked")]
    assert planned(file_ws, "docs.merge=false", "docs.trust_informed_writes=false") == [
        ("qin", "clean", "ok", "emitted")
    ]


def test_a_retraction_is_no_operation_that_a_policy_decides(file_ws):
    disagree(file_ws)
    file_ws.undo_retraction(file_ws.retract(agent_id="qin", reason="poisoned").id)
    found = plan(file_ws, settings=["market.agents=warren,qin", "market.require_read=true"])
    assert (found.operations, found.count()) == (2, 0)


def test_a_spill_is_known_where_it_was_watched_for(file_ws):
    file_ws.declare("charts", policy="isolated", on_spill="emit")
    file_ws.declare("board", policy="shared")
    nurse = file_ws.agent("nurse")
    nurse.set("charts/u1", "Amyloidosis")
    nurse.set("board/today", nurse.get("charts/u1"))
    nurse.set("board/lunch", "Soup")
    assert planned(file_ws, "charts.on_spill=block") == [("nurse", "today", "emitted", "blocked")]
    assert planned(file_ws, "charts.on_spill=") == [("nurse", "today", "emitted", "ok")]


def test_events_of_the_release_are_unknown(tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures/format-1"
    shutil.copytree(fixture / "file", tmp_path / ".ambit")
    shutil.copy(fixture / "policy.yaml", tmp_path / "ambit.yaml")
    with Workspace.open(tmp_path) as ws:
        found, advice = plan(ws), suggest(ws)
    assert found.count() == found.count(Effect.UNKNOWN) == found.operations > 0
    assert (advice.suggestions, advice.operations, advice.too_old) == ((), 0, found.operations)


def test_a_removed_namespace_and_a_missing_id_are_refusals(file_ws, tmp_path):
    disagree(file_ws)
    (empty := tmp_path / "empty.yaml").write_text("namespaces: {}")
    assert plan(file_ws, empty).count(Effect.REFUSED) == 2
    found = plan(file_ws, settings=["market.policy=isolated", "market.scope_by=[user]"])
    assert found.count(Effect.REFUSED) == 2
    assert "holds entries" in found.notes[0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("market", "sets no option"),
        ("on_contention=block", "sets no option"),
        ("markte.on_contention=block", "not declared.*market"),
        ("market.on_contension=block", "on_contention"),
        ("market.on_contention=refuse", "choose from"),
        ("market/k*.agents=qin", "unknown option"),
        ("market.on_bleed=block", "^`market` is shared"),
    ],
)
def test_a_bad_setting(file_ws, setting, message):
    file_ws.declare("market", policy="shared")
    with pytest.raises(InvalidInput, match=message):
        changes(file_ws, settings=[setting])


def test_the_command_gates_an_edit_that_is_in_force_already(file_ws, ambit, monkeypatch):
    monkeypatch.setenv("AMBIT_WORKSPACE", file_ws.location)
    disagree(file_ws)
    assert "Nothing would change" in ambit("plan", "--check")
    assert "Would go quiet in market: 1" in ambit(
        "plan", "--check", "--set", "market.keys.b*.on_contention=log"
    )
    file_ws.declare("market", on_contention="block")
    shown = ambit("plan", "--check", status=3)
    assert "qin write btc: emitted -> blocked" in shown and "history as it happened" in shown
    [change] = json.loads(ambit("plan", "--json", "--since", "7d"))
    assert change | {"at": None} == {
        "namespace": "market", "key": "btc", "agent_id": "qin", "op": "write", "at": None,
        "was": "emitted", "would_be": "blocked", "reason": "window",
    }  # fmt: skip
    ambit("plan", "--json", "--check", status=3)
    assert "no file" in ambit("plan", "missing.yaml", status=2)


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_the_gate_does_not_pass_on_no_evidence(file_ws, ambit, monkeypatch, form):
    def check(*more, status):
        return ambit("plan", "--check", *form, *more, status=status)

    monkeypatch.setenv("AMBIT_WORKSPACE", file_ws.location)
    assert "no operation" in check(status=1)
    disagree(file_ws)
    meaning = "--set", "market.compare=meaning"
    assert "in market is unknown" in check(*meaning, status=1)
    ambit("plan", *form, *meaning)

    file_ws.declare("board", policy="shared")
    file_ws.agent("warren").set("board/lunch", "Soup")
    assert plan(file_ws, settings=meaning[1:]).unjudged == ("market",)
    assert "in market is unknown" in check(*meaning, status=1)
    check(*meaning, "--set", "board.agents=qin", status=3)

    file_ws.agent("tony").get("market/eth")
    check(*meaning, status=0)
