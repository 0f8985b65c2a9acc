"""Memories under fresh keys that contradict each other, found by a `judge=`."""

import re

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.store.memory import InMemoryStore
from langmem import (
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)

from agentambit import InvalidInput, acting_as
from agentambit_langchain import AmbitStore, guard, memory_tools
from tests.adapters.langchain.support import GO, Scripted, agent, graph_of, reasons
from tests.adapters.langchain.test_page import run_snippet

LABELS = ("memories",)
VEGAN, STEAK, PARAPHRASE = "Ann is vegan", "Ann eats steak daily", "Ann keeps to a vegan diet"
FINDS_ONE = "search_memory", {"query": "steak", "limit": 1}


def contradicts(earlier, new):
    return ("steak" in earlier) != ("steak" in new)


class Judge(Scripted):
    """Labels the pairs of `ChatJudge`'s prompt."""

    def _generate(self, messages, *rest, **options):
        self.prompts.append(messages)
        pairs = re.findall(r'^(\d+)\. (.*)"new"(.*)', messages[-1].text, re.M)
        labels = (f"{n}: {'contradicts' if contradicts(*pair) else 'same'}" for n, *pair in pairs)
        return ChatResult(generations=[ChatGeneration(message=AIMessage("\n".join(labels)))])


def embed(texts):
    return [[float("steak" in text), float("vegan" in text), 0.1] for text in texts]


@pytest.fixture(params=["bare", "wrapping"])
def store(request, file_ws):
    wraps = None if request.param == "bare" else InMemoryStore(index={"dims": 3, "embed": embed})
    return AmbitStore(file_ws, wraps, judge=Judge())


def with_tools(store, name, *turns):
    tools = [create_manage_memory_tool(LABELS), create_search_memory_tool(LABELS)]
    return agent(name, *turns, tools=tools, store=store)


def saves_by_tool(store, name, text):
    with_tools(store, name, ("manage_memory", {"content": text})).invoke(GO)


def saves_by_manager(store, name, text):
    model = Scripted(turns=[("Memory", {"content": text})])
    manager = create_memory_store_manager(model, namespace=LABELS)

    def reflect(state):
        manager.invoke({"messages": [{"role": "user", "content": text}]})

    with acting_as(agent_id=name):
        graph_of({"reflect": reflect}, store=store).invoke({})


def third(store):
    """What a search for one memory returns, and what its model is told besides."""
    (tony := with_tools(store, "tony", FINDS_ONE)).invoke(GO)
    content = tony.model.prompts[-1][-1].content
    return (content, "") if isinstance(content, str) else [block["text"] for block in content]


def has_both(notice):
    lines = notice.splitlines()
    sides = ('"warren"', VEGAN), ('"qin"', STEAK)
    return all(any(name in line and text in line for line in lines) for name, text in sides)


@pytest.mark.parametrize("saves", [saves_by_tool, saves_by_manager])
def test_the_third_model_hears_both_sides_though_its_search_finds_one(store, file_ws, saves):
    saves(store, "warren", VEGAN)
    saves(store, "qin", STEAK)
    found, notice = third(store)
    assert STEAK in found and VEGAN not in found and has_both(notice)
    # The manager shows its model the earlier memory, so the second writer had seen it.
    assert reasons(file_ws) == (["meaning"] if saves is saves_by_tool else [])
    with acting_as(project_id="beta"):
        assert third(store) == ("[]", "")


@pytest.mark.parametrize("saves", [saves_by_tool, saves_by_manager])
def test_a_paraphrase_raises_nothing(store, file_ws, saves):
    saves(store, "warren", VEGAN)
    saves(store, "qin", PARAPHRASE)
    assert third(store)[1] == "" and file_ws.violations() == []


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_chat_model_judges_outside_the_agents_run(file_ws, is_async):
    class Traced(BaseCallbackHandler):
        calls = 0

        def on_chat_model_start(self, *arguments, **options):
            self.calls += 1

    store, traced = AmbitStore(file_ws, judge=(judge := Judge())), Traced()
    saves_by_tool(store, "warren", VEGAN)
    turns = [("manage_memory", {"content": text}) for text in (STEAK, "Ann likes steak rare")]
    qin, how = with_tools(store, "qin", *turns), {"stream_mode": "messages"}
    if is_async:
        chunks = [each async for each in qin.astream(GO, {"callbacks": [traced]}, **how)]
    else:
        chunks = list(qin.stream(GO, {"callbacks": [traced]}, **how))
    assert len(judge.prompts) == 2 and traced.calls == len(qin.model.prompts)
    assert not any("contradicts" in message.text for message, _ in chunks)
    assert "DISPUTED" not in judge.last_prompt and has_both(qin.model.last_prompt)


def test_a_guarded_graph_and_its_models_notes_have_the_judge(file_ws):
    def run(name, turn):
        made = agent(name, turn, tools=memory_tools(), store=InMemoryStore())
        guard(made, file_ws, judge=contradicts).invoke(GO)
        return made.model.last_prompt

    for name, text in (("warren", VEGAN), ("qin", STEAK)):
        run(name, ("ambit_set", {"path": name, "value": text}))
    assert has_both(run("tony", ("ambit_get", {"path": "qin"})))


def test_files_that_contradict_each_other_are_told_in_a_deep_agents_prompt(file_ws):
    pytest.importorskip("deepagents", "0.7.32")
    from agentambit_langchain import AmbitBackend
    from tests.adapters.langchain.deep import plant, run, writes

    backend = AmbitBackend(workspace=file_ws, judge=Judge())
    plant(backend, "Ann ordered steak twice\n", "pia", "/large_tool_results/call")
    run(backend, "warren", writes(f"{VEGAN}\n"))
    run(backend, "qin", writes(f"{STEAK}\n", "/diet.md"))
    assert has_both(run(backend, "tony", memory=["/AGENTS.md"]).last_prompt)
    assert reasons(file_ws) == ["meaning"]


def test_the_page(file_ws, monkeypatch):
    monkeypatch.setenv("AMBIT_WORKSPACE", file_ws.location)
    store = run_snippet("judge=", small_model=Judge())["store"]
    saves_by_tool(store, "warren", VEGAN)
    saves_by_tool(store, "qin", STEAK)
    assert has_both(third(store)[1])


def test_what_is_no_judge_is_refused(file_ws):
    with pytest.raises(InvalidInput, match="judge"):
        AmbitStore(file_ws, judge="openai:gpt")
