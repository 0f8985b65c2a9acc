"""OpenTelemetry: events on the application's spans, and trace ids in the audit."""

import csv
import json
import subprocess
import sys
from contextlib import suppress

import pytest

from agentambit import Blocked, Workspace
from agentambit.adapting import off_loop
from agentambit.rooms import Room
from agentambit.sdk import Ambit
from tests.support.server import serving_quickly
from tests.test_docs import blocks

SECRET = "the merger with Acme closes on the ninth of March at noon"


def disagree(ws):
    ws.declare("market", policy="shared")
    ws.agent("warren").set("market/btc", "Bullish")
    return ws.agent("qin").set("market/btc", "Neutral").violation


def test_the_manuals_example(ws, tracer):
    ws.declare("market", policy="shared")
    exec(*blocks("docs/exporters.md", "python"), {"ws": ws, "tracer": tracer.tracer})
    about = {"ambit.namespace": "market", "ambit.key": "btc"}
    violation = {
        "ambit.agent_id": "qin",
        "ambit.violation.id": ws.violations()[0].id,
        "ambit.violation.type": "contention",
        "ambit.violation.reason": "window",
        "ambit.violation.action": "emitted",
    }
    notice = {"ambit.agent_id": "tony", "ambit.notice.kinds": ("disputed",), "ambit.version": 2}
    assert tracer.events() == [
        ("ambit.violation", about | violation),
        ("ambit.notice", about | notice),
    ]


def test_each_call_has_its_own_trace_in_the_audit_and_seals_cover_it(ws, tracer):
    ws.declare("market", policy="shared")
    warren, expected = ws.agent("warren"), []
    calls = [
        lambda: warren.set("market/btc", 1),
        lambda: warren.get("market/btc"),
        lambda: warren.keys("market"),
        lambda: warren.delete("market/btc"),
    ]
    for call in calls:
        with tracer.span() as trace_id:
            call()
        warren.get("market/btc")
        expected += [trace_id, None]
    assert [event.trace_id for event in ws.audit("market")] == expected
    ws.seal()
    assert ws.verify()


def test_every_way_of_reading_tells_of_its_notice_and_a_peek_does_not(file_ws, tracer):
    disagree(file_ws)
    tony = file_ws.agent("tony")
    with tracer.span():
        tony.entries("market", peek=True)
        for read in (tony.get, tony.read, tony.history):
            read("market/btc")
        tony.entries("market")
    assert [name for name, _ in tracer.events()] == ["ambit.notice"] * 4


def test_a_contradiction_is_a_violation_and_a_notice_like_any_other(tmp_path, tracer):
    Workspace.init(tmp_path / "judged").close()
    with Workspace.open(tmp_path / "judged", judge=lambda earlier, new: True) as ws:
        ws.declare("notes", policy="shared", compare="meaning")
        ws.agent("warren").set("notes/a", "The launch is on Monday")
        with tracer.span() as trace_id:
            ws.agent("qin").set("notes/b", "The launch is on Friday")
            ws.agent("tony").get("notes/a")
        assert ws.trace(ws.violations()[0].id).trace_id == trace_id
    assert [name for name, _ in tracer.events()] == ["ambit.violation", "ambit.notice"]
    assert "launch" not in repr(tracer.events())


@pytest.mark.parametrize("action", ["emit", "block"])
def test_a_spills_key_is_left_out(ws, tracer, action):
    ws.declare("private", policy="isolated", scope_by="project", on_spill=action)
    ws.declare("market", policy="shared")
    path, warren = f"market/{SECRET} ({action})", ws.agent("warren", project_id="alpha")
    ws.agent("qin").set(path, "first")
    warren.set("private/deal", SECRET)
    warren.get("private/deal")
    with tracer.span():
        with suppress(Blocked):
            warren.set(path, "second")
        ws.agent("tony").read(path)
    assert "spill" in [about.get("ambit.violation.type") for _, about in tracer.events()]
    assert "Acme" not in repr(tracer.events())


async def test_the_trace_follows_a_call_into_threads(file_ws, tracer):
    with tracer.span() as first:
        await off_loop(disagree, file_ws)
    with tracer.span() as second:
        async with Room(file_ws, "site", project_id="alpha"):
            pass
    assert [name for name, _ in tracer.events()] == ["ambit.violation"]
    found = {(event.namespace, event.trace_id) for event in file_ws.audit()}
    assert found == {("market", first), ("rooms", second)}


def test_a_spooled_write_keeps_its_own_trace(tmp_path, tracer):
    qin, tony = Ambit(), Ambit()
    for name, sdk in [("qin", qin), ("tony", tony)]:
        sdk.configure(name, workspace=tmp_path / "later")
    with tracer.span() as spooled:
        assert not qin.set("market/btc", "Neutral")
        qin.request_approval("May I?")
    assert not qin.set("market/gold", "Flat")
    with Workspace.init(tmp_path / "later") as ws:
        ws.declare("market", policy="shared")
        ws.agent("warren").set("market/btc", "Bullish")
        with tracer.span() as replaying:
            tony.get("market/gold")
        assert [e.trace_id for e in ws.audit("market")] == [None, spooled, None, replaying]
        assert (len(ws.violations()), len(ws.approvals()), tracer.events()) == (1, 1, [])


def test_any_http_client_can_name_its_trace(file_ws):
    file_ws.declare("market", policy="shared")
    read = {"do": "read", "caller": {"agent_id": "tony"}, "path": "market/btc"}
    with serving_quickly(file_ws) as served, served.http() as http:
        for trace_id in ("ab" * 16, "0" * 32, "<b>" * 11):
            headers = {"traceparent": f"00-{trace_id}-{'1' * 16}-01"}
            assert http.post("/run", json=read, headers=headers).status_code == 200
    assert [event.trace_id for event in file_ws.audit("market")] == ["ab" * 16, None, None]


def test_the_commands_lead_back_to_the_run(file_ws, tracer, ambit, monkeypatch):
    monkeypatch.chdir(file_ws.location)
    file_ws.declare("notes", policy="isolated", scope_by="project")
    with tracer.span() as wrote:
        file_ws.agent("warren", project_id="alpha").set("notes/plan", "Buy")
    with tracer.span() as bled:
        file_ws.agent("qin", project_id="beta").get("notes/plan")
    shown = ambit("trace", file_ws.violations()[0].id)
    assert f"trace: {bled}" in shown and f"in trace {wrote}" in shown
    assert [line.split()[-1] for line in ambit("audit").splitlines()] == ["TRACE", wrote, bled]
    for rows in (
        json.loads(ambit("audit", "--json")),
        csv.DictReader(ambit("audit", "--csv").splitlines()),
    ):
        assert [row["trace_id"] for row in rows] == [wrote, bled]


def test_without_a_tracer_nothing_is_imported_or_stored():
    program = """if True:
        import pathlib, sys, agentambit.adapting
        with agentambit.Workspace.init(".") as ws:
            ws.declare("market", policy="shared")
            for name in ("warren", "qin"):
                ws.agent(name).set("market/btc", name)
            assert ws.agent("tony").read("market/btc").notice
        assert not [name for name in sys.modules if name.startswith("opentelemetry")]
        files = [each.read_bytes() for each in pathlib.Path().rglob("*") if each.is_file()]
        assert b'"op"' in b"".join(files) and b"trace_id" not in b"".join(files)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
