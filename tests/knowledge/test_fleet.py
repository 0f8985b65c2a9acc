"""The example, from remembering through a night to a sent email."""

import importlib
import io
from pathlib import Path

import pytest

from agentambit import Op, Workspace
from agentambit.knowledge import cypher
from agentambit.server.scheduler import run_due
from tests.support.server import serving_quickly

EXAMPLE = Path(__file__).parents[2] / "examples" / "fleet"


@pytest.fixture
def example(monkeypatch):
    for name in ("GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module("main")


@pytest.fixture
def fleet(example, file_ws, capsys):
    def ask(*request, project="home"):
        example.main([*request, "--workspace", file_ws.location, "--project", project])
        return capsys.readouterr().out

    return ask


def test_a_day_and_a_night(fleet, file_ws, clock):
    assert "Model: scripted" in fleet("Remember that my supplier is Acme Logistics in San Jose")
    assert '"city" = "San Jose"' in fleet("What do I know about Acme?")
    assert "To: Acme Logistics" in fleet("Draft an email to Acme about the next delivery")
    assert "No approved email" in fleet("Send approved emails")

    inbox = file_ws.agent("inbox", project_id="home")
    pending = "MATCH (a:Approval {status: 'pending'}) RETURN a;"
    assert len(cypher.query(inbox, "knowledge", pending).rows) == 1

    clock.time = file_ws.now()
    clock.advance(days=1)
    with Workspace.open(file_ws.location, clock) as morning, serving_quickly(morning) as served:
        run_due(morning)
        with served.http() as http:
            briefing = http.get("/briefing").json()
            [approval], [graph] = briefing["approvals"], briefing["graphs"]
            assert (approval["agent_id"], graph["top"][0]) == ("inbox", "Acme Logistics")
            assert "San Jose" in briefing["episodes"][0]["episode"]["text"]
            http.post(f"/approvals/{approval['id']}", json={"action": "approve"})

    assert "Nothing is known" in fleet("What do I know about Acme?", project="work")
    assert "No approved email" in fleet("Send approved emails", project="work")
    assert approval["text"] in fleet("Send approved emails")
    assert "No approved email" in fleet("Send approved emails")
    state_writers = {e.agent_id for e in file_ws.audit("adk-state") if e.op is Op.WRITE}
    assert (state_writers, file_ws.violations()) == ({"inbox", "ops"}, [])


def test_a_conversation_returns_to_the_orchestrator_each_turn(fleet, monkeypatch):
    typed = "Remember that the gate code changed\n\nEmail Bo saying hi\nWhat about the gate?\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    said = fleet()
    assert (
        said.index("[ops] Remembered") < said.index("[inbox] To: Bo") < said.index("code changed")
    )


def test_watching_sends_what_is_approved(fleet, example, file_ws, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    for approve, name in ((True, "Ann"), (False, "Bo")):
        fleet(f"Draft an email to {name}")
        file_ws.decide(file_ws.approvals()[0].id, approve=approve, by="ada")
    monkeypatch.setattr(example, "sleep", interrupt)
    said = fleet("--watch")
    assert ("Sent: To: Ann" in said, "To: Bo" in said) == (True, False)


def test_a_key_chooses_gemini(example, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "unused")
    model, description = example.choose_model()
    assert (type(model).__name__, description) == ("Gemini", f"Gemini ({model.model})")
