"""The evidence about disputes, approvals and erasures says what happened."""

import pytest

from agentambit import Status, VersionConflict, Workspace
from agentambit.model import describe
from tests.support.server import serving
from tests.support.stored_bytes import marker

KEY = "desk/thesis"


@pytest.fixture
def desk(tmp_path, clock, monkeypatch):
    with Workspace.init(tmp_path / "ws", clock=clock) as ws:
        ws.declare("desk", policy="shared", contention_window_sec=86_400)
        ws.declare("orders", policy="shared", on_contention="hold")
        monkeypatch.setenv("AMBIT_WORKSPACE", ws.location)
        yield ws


def team(ws):
    return [ws.agent(name, "s1", user_id=f"{name}s") for name in ("warren", "qin", "tony")]


@pytest.mark.parametrize(
    ("writes", "chosen", "readers"),
    [
        ("qB wA", "B", ["tony"]),
        ("qB wC", "B", ["tony"]),
        ("qB wC qD wE", "D", ["tony"]),
        ("wA qB", "B", ["tony"]),
        ("qB wC", "A", []),
        ("wC qB", "B", []),
    ],
)
def test_a_resolve_names_who_read_a_losing_claim(desk, clock, writes, chosen, readers):
    warren, qin, tony = team(desk)
    warren.set(KEY, "A")
    tony.get(KEY)
    desk.operator("bob").history(KEY)
    for writer, value in writes.split():
        clock.advance(hours=2)
        (warren if writer == "w" else qin).set(KEY, value)
    assert [each.agent_id for each in desk.operator().resolve(KEY, chosen).readers] == readers


def test_an_operators_look_is_marked_and_leads_nowhere(desk, ambit):
    team(desk)[0].set(KEY, "A")
    with serving(desk) as served, served.http() as http:
        http.get("/console/history", params={"path": KEY}).raise_for_status()
    assert [each.by_operator for each in desk.audit("desk") if each.op == "read"] == [True]
    assert desk.trace(KEY).writes[0].readers == []
    assert "operator (operator)" in ambit("audit")


def test_a_trace_follows_an_approved_write_from_when_it_was_held(desk, ambit):
    warren, qin, tony = team(desk)
    warren.set_many({"orders/qty": 1, KEY: "A"})
    held = qin.set("orders/qty", 2).approval_id
    qin.get(KEY)
    desk.decide(held, approve=True, by="alice", note="fine")
    tony.get("orders/qty")
    tony.set("desk/report", "2")

    assert [(each.path, each.version) for each in desk.trace(held)] == [
        ("orders/qty", 1),
        ("orders/qty", 2),
        ("desk/report", 1),
    ]
    assert [each.path for each in desk.trace(KEY)] == [KEY]
    own = "--agent", "qin", "--user", "qins"
    assert "note: fine" in ambit("approvals", "show", held, *own)
    assert "[approved]" in ambit("approvals", *own)
    ambit("approvals", "show", held, "--agent", "tony", status=2)


@pytest.mark.parametrize("how", ["choose", "resolve"])
def test_a_chosen_claim_is_erased_with_its_owner(local_ws, search, how):
    local_ws.declare("desk", policy="shared")
    warren, qin, tony = team(local_ws)
    warren.set(KEY, secret := marker("warrens", "value"))
    qin.set(KEY, "B")
    getattr(local_ws.operator(), how)(KEY, 1 if how == "choose" else secret)
    assert tony.set(KEY, "C").violation
    local_ws.erase(user_id="warrens")
    assert not search("warrens")


def test_a_repeated_claim_does_not_fail_a_resolve(desk, ambit):
    warren, qin, _ = team(desk)
    for writer, value in (warren, "A"), (qin, "B"), (warren, "A"), (qin, "B"):
        writer.set(KEY, value)
        writer.set("desk/other", value)
    ambit("resolve", KEY, "--claim", 1, "--operator", "--expected-version", 2)
    assert desk.operator().get(KEY) == "A"
    warren.set("desk/other", "C")
    qin.set("desk/other", "B")
    with pytest.raises(VersionConflict):
        desk.operator().choose("desk/other", 2, expected_version=2)


def test_erasures_and_deletes_are_described_as_what_they_were(desk, ambit):
    warren, qin, tony = team(desk)
    warren.set_many({KEY: "A", "desk/own": "A"})
    clash = qin.delete(KEY).violation
    assert "  deleted by: qin @ 07:45:12" in describe.block(desk.violation(clash.id))
    tony.set(KEY, "C")
    desk.erase(user_id="warrens")

    assert "  written by: warren @ 07:45:12 → (erased)" in describe.block(desk.violation(clash.id))
    assert [each.erased for each in desk.trace(KEY)] == [True, False, False]
    assert [each.erased for each in tony.history(KEY)] == [False, False, True]
    assert "delete" not in ambit("history", KEY, "--agent", "tony").splitlines()[-1]
    assert "was erased" in ambit("history", "desk/own", "--agent", "tony", status=1)
    assert not tony.was_erased("desk/never")


def test_approving_into_a_closed_session_needs_saying_so(desk, ambit):
    desk.declare("scratch", policy="isolated", scope_by="session", on_contention="hold")
    warren, qin, _ = team(desk)
    warren.set("scratch/k", "A")
    held = qin.set("scratch/k", "B").approval_id
    desk.close_session("s1")

    refusal = ambit("approvals", "approve", held, status=3)
    assert "its session has closed" in refusal and "--over scratch/k@0" in refusal
    assert qin.get("scratch/k") is None
    assert desk.decide(held, approve=True, by="a", over={"scratch/k": 0}).status is Status.APPROVED
