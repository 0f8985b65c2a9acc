"""Crews and Flows after `install(shadow=True)`, beside the same without Ambit."""

import re

from crewai.flow import Flow, persist, start

from agentambit import acting_as
from agentambit_crewai import adopt, install
from tests.adapters.crewai.conftest import point_crewai_at
from tests.adapters.crewai.scripted import BULLISH, NEUTRAL, Script, writers

GOLD = "GOLD is flat"


def kick_off(client, ask="What about BTC?", **steps):
    script = Script(**steps)
    crew = script.crew(*steps, ask=ask)
    crew.kickoff({"client": client})
    crew._memory.drain_writes()
    return {role: re.sub(r"score=[\d.]+", "", each) for role, each in script.prompts.items()}


def count(client, flow_id):
    @persist()
    class Counter(Flow):
        @start()
        def count(self):
            self.state["runs"] = self.state.get("runs", 0) + 1
            return self.state["runs"]

    return Counter().kickoff({"id": flow_id, "client": client})


def story():
    return [
        kick_off("larch", warren=BULLISH, qin=NEUTRAL),
        kick_off("maple", pia="nothing"),
        kick_off("maple", "What about GOLD?", pia=GOLD),
        [count("larch", "own"), count("larch", "both"), count("maple", "both")],
    ]


def client(inputs):
    return inputs["client"]


def test_from_shadow_through_adoption_to_enforcing(file_ws, tmp_path, monkeypatch):
    expected = story()
    assert BULLISH in expected[1]["pia"] and expected[3] == [1, 1, 2], "CrewAI's own leaks"

    point_crewai_at(tmp_path / "shadowed", monkeypatch)
    install(file_ws, client, shadow=True)
    assert story() == expected
    assert writers(file_ws) == ["warren", "qin", "pia"]
    assert "bleed" in [each.type for each in file_ws.violations()]

    done = adopt(observed=True)
    assert (len(done.adopted), [*done.shared]) == (4, ["flows/both"])
    storage = install(file_ws, client)
    told = kick_off("larch", tony="nothing")["tony"]
    assert BULLISH in told and NEUTRAL in told and "warren" in told
    with acting_as(project_id="maple"):
        assert [each.content for each in storage.list_records()] == [GOLD]
    assert count("larch", "own") == 2


def test_without_a_workspace_a_crew_and_a_flow_go_on(tmp_path):
    install(tmp_path / "missing", client, shadow=True)
    kick_off("larch", warren=BULLISH)
    assert BULLISH in kick_off("maple", pia="nothing")["pia"]
    assert [count("larch", "f"), count("maple", "f")] == [1, 2]
    assert not (tmp_path / "missing").exists()


def test_a_memory_with_a_folder_of_its_own_is_adopted_by_naming_it(file_ws):
    install(file_ws, shadow=True)
    memory = Script().memory("own")
    with acting_as(project_id="larch"):
        memory.remember(BULLISH)
    assert len(adopt(memory, observed=True).adopted) == 1

    install(file_ws)
    for project, expected in ("larch", [BULLISH]), ("maple", []):
        with acting_as(project_id=project):
            assert [each.content for each in Script().memory("own").list_records()] == expected
