"""A knowledge graph's episodes are compared, and the rest of it is not."""

import pytest

from agentambit import Workspace
from agentambit.knowledge import KNOWLEDGE_TOOLS, Knowledge
from agentambit.server.mcp_server import toolbox
from tests.support.judges import tells_both

FRIDAY, MONDAY = "The launch is Friday.", "The launch is Monday."
TOOLS = {tool.name: tool for tool in KNOWLEDGE_TOOLS}


def test_recall_tells_of_both_sides_once(team):
    warren, qin, tony = (Knowledge(agent, "notes") for agent in team)
    warren.remember(FRIDAY, about=["Acme"])
    assert qin.remember(MONDAY, about=["Acme"]).violation.reason == "meaning"
    assert [episode.text for episode in tony.recall("Friday").episodes] == [FRIDAY]
    assert tells_both(str(tony.recall("Friday")), warren=FRIDAY, qin=MONDAY)
    assert str(tony.recall("launch")).count("DISPUTED") == 1


def test_entities_and_relations_are_not_compared(team, judge):
    for agent, name, plan in zip(team, ("Acme", "Birch"), (FRIDAY, MONDAY), strict=False):
        Knowledge(agent, "notes").store_entity(name, "company", plan=plan)
        Knowledge(agent, "notes").relate_entities(name, "plans", plan)
    assert judge.calls == []


@pytest.mark.parametrize("has_judge", [True, False])
def test_the_graph_that_mcp_declares_is_compared_if_there_is_a_judge(has_judge, tmp_path, judge):
    with Workspace.init(tmp_path, judge=judge if has_judge else None) as ws:

        def use(agent, tool, **arguments):
            return TOOLS[tool].call(lambda: toolbox(ws, ws.agent(agent), None), arguments).text

        use("warren", "remember", text=FRIDAY)
        assert ("DISPUTED" in use("qin", "remember", text=MONDAY)) == has_judge
        assert (MONDAY in use("tony", "recall", query="Friday")) == has_judge
