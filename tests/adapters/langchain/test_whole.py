"""The example, and the adapter as a server's client with only an agent's token."""

import runpy
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from agentambit_langchain import AmbitChatMessageHistory, AmbitStore, guard
from tests.adapters.langchain.support import (
    GO,
    RECALL,
    THESIS,
    agent,
    graph_of,
    saves,
    thread,
    writer,
)
from tests.support.server import serving_quickly

EXAMPLE = Path(__file__).parents[3] / "examples" / "langgraph_team.py"


def test_the_example_shows_both_failures_and_both_cures(capsys, caplog):
    caplog.set_level("WARNING", "agentambit")  # so that the example's level is undone
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    told, operator = capsys.readouterr().out.split("WHAT THE OPERATOR SEES")
    prompts = told.split("tony's model is given:")[1:]
    assert [("Bullish" in each) + ("Neutral" in each) for each in prompts] == [1, 1, 2, 0]
    assert "[contention]" in operator and "[bleed]" in operator
    assert list(Path.cwd().iterdir()) == []


@pytest.fixture
def client(file_ws):
    with serving_quickly(file_ws) as served:
        yield lambda name, project="alpha": served.open(served.token(name, project_id=project))


def test_agents_with_their_own_tokens_are_told_and_kept_apart(client):
    for name in ("warren", "qin"):
        agent(name, saves(f"{name}'s view"), store=AmbitStore(client(name))).invoke(GO)
    for project, claims in (("alpha", 2), ("beta", 0)):
        tony = agent("tony", RECALL, store=AmbitStore(client("tony", project)))
        tony.invoke(GO)
        assert tony.model.last_prompt.count(" (version ") == claims
    qin = agent("qin", saves("x"), store=AmbitStore(client("warren")))
    qin.invoke(GO)
    assert "cannot act for" in qin.model.last_prompt


def test_a_guarded_pipeline_and_a_history_run_on_an_agents_token(client, file_ws):
    inner, saver = InMemoryStore(), InMemorySaver()
    stock = graph_of({"draft": writer("a")}, {"edit": writer("b")}, store=inner, checkpointer=saver)
    graph = guard(stock, client("bot"))
    graph.invoke({}, thread("t"))
    assert [item.value for item in graph.store.search(())] == [inner.get(*THESIS).value]
    assert AmbitStore(client("bot", "beta"), inner).search(()) == []
    history = AmbitChatMessageHistory("s", workspace=client("bot"))
    history.add_user_message("hi")
    assert len(history.messages) == 1
    assert {event.agent_id for event in file_ws.audit() if event.op == "write"} == {"bot"}
    assert file_ws.violations() == []
