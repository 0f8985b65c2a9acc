"""A notice is in every prompt that holds the disputed text, for as long as it stands."""

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import MessagesState
from langgraph.prebuilt import create_react_agent

from agentambit import acting_as
from agentambit_langchain import AmbitStore, collect_notices
from tests.adapters.langchain.support import (
    GO,
    PATH,
    RECALL,
    THESIS,
    Scripted,
    agent,
    as_if_in_another_process,
    graph_of,
    recall,
    save,
    saves,
    thread,
)


def disagree(store, *views):
    for name, view in zip(("warren", "qin"), views or ("Bullish", "Neutral"), strict=True):
        with acting_as(agent_id=name):
            store.put(*THESIS, {"view": view})


def told(model):
    """How many notices each of its prompts held."""
    return [sum(m.text.count("DISPUTED") for m in prompt) for prompt in model.prompts]


@pytest.mark.parametrize("between_turns", [lambda: None, as_if_in_another_process])
def test_a_notice_is_repeated_through_a_thread_until_it_is_settled(store, file_ws, between_turns):
    disagree(store)
    tony = agent("tony", RECALL, RECALL, store=store, checkpointer=InMemorySaver())
    for settle in (False, False, True):
        if settle:
            file_ws.agent("boss").resolve(PATH, {"view": "Neutral"})
        between_turns()
        history = tony.invoke(GO, thread("t"))["messages"]
    assert told(tony.model) == [0, 1, 1, 1, 0]
    assert "DISPUTED" not in str(history)


def test_a_dispute_that_opens_after_the_read_is_told(store):
    agent("warren", saves("Bullish"), store=store).invoke(GO)
    tony = agent("tony", RECALL, store=store, checkpointer=InMemorySaver())
    tony.invoke(GO, thread("t"))
    agent("qin", saves("Neutral"), store=store).invoke(GO)
    tony.invoke(GO, thread("t"))
    assert told(tony.model) == [0, 0, 1]


def test_a_writers_own_notice_ends_with_the_dispute(store, file_ws):
    def settle() -> str:
        """Ask the boss."""
        return str(file_ws.agent("boss").resolve(PATH, {"view": "Neutral"}).version)

    agent("warren", saves("Bullish"), store=store).invoke(GO)
    qin = agent("qin", saves("Neutral"), ("settle", {}), tools=[save, settle], store=store)
    qin.invoke(GO)
    assert told(qin.model) == [0, 1, 0]


def test_a_notice_follows_the_text_through_the_state_and_goes_nowhere_else(store):
    def load(state):
        return {"messages": [f"The view: {get_store().get(*THESIS).value['view']}"]}

    disagree(store)
    tony, bystander = agent("tony"), Scripted()
    steps = {"load": load}, {"tony": tony, "other": lambda _: bystander.invoke("Hello") and None}
    graph_of(*steps, state=MessagesState, store=store).invoke(GO)
    assert (told(tony.model), told(bystander)) == ([1], [0])


class Streaming(GenericFakeChatModel):
    prompts: list = []

    def _generate(self, messages, *rest, **options):
        self.prompts.append(messages)
        return super()._generate(messages, *rest, **options)


@pytest.mark.filterwarnings("ignore:.*v3")
@pytest.mark.parametrize("how", ["invoke", "stream", "batch", "ainvoke", "astream", "chain", "v3"])
async def test_a_plain_node_that_calls_a_model_needs_no_wiring(store, how):
    model = Streaming(messages=iter([AIMessage("Noted.")]))
    chain = ChatPromptTemplate([("system", "Be brief."), ("user", "{text}")]) | model

    async def node(state):
        text = f"{len((await get_store().aget(*THESIS)).value['view'])} letters"
        match how:
            case "invoke":
                model.invoke(text)
            case "stream":
                list(model.stream(input=text))
            case "batch":
                model.batch([text])
            case "ainvoke":
                await model.ainvoke(text)
            case "astream":
                assert [chunk async for chunk in model.astream(text)]
            case "chain":
                assert [chunk async for chunk in chain.astream({"text": text})]
            case "v3":
                await (await model.astream_events(text, version="v3"))

    disagree(store)
    await graph_of({"node": node}, store=store).ainvoke({})
    assert told(model) == [1]
    assert model.prompts[0][-1].content.startswith("7 letters\n\nDISPUTED")


def test_a_notice_that_a_node_has_put_in_its_prompt_is_not_added_again(store):
    model = Scripted()

    def node(state):
        with collect_notices() as notices:
            get_store().get(*THESIS)
        model.invoke("\n".join(notices))

    disagree(store)
    graph_of({"node": node}, store=store).invoke({})
    assert told(model) == [1]


async def test_a_prebuilt_agent_is_told_and_its_refusal_is_a_tool_error(store, file_ws):
    file_ws.declare("market", policy="shared")
    disagree(store)
    file_ws.declare("market", on_contention="block")
    model = Scripted(turns=[saves("Bearish"), RECALL])
    answer = await create_react_agent(model, [save, recall], store=store).ainvoke(GO)
    refusal = answer["messages"][2]
    assert refusal.status == "error" and "REFUSED" in refusal.text
    assert told(model)[-1] == 1 and answer["messages"][-1].text == "done"


@pytest.mark.parametrize("saver", [InMemorySaver, lambda shared=InMemorySaver(): shared])  # noqa: B008
def test_tenants_with_one_thread_id_hear_nothing_of_each_others_disputes(file_ws, saver):
    alpha, beta = (AmbitStore(file_ws, project_id=name) for name in ("alpha", "beta"))
    disagree(alpha, "A secret", "go")
    tonys = [
        agent("tony", *turns, store=store, checkpointer=saver())
        for store, turns in ((alpha, [RECALL]), (beta, []))
    ]
    for tony in tonys:
        tony.invoke(GO, thread("1"))
    assert ["A secret" in tony.model.last_prompt for tony in tonys] == [True, False]


def test_an_outage_keeps_the_notice_and_does_not_fail_the_model_call(store, file_ws):
    model = Scripted()

    def node(state):
        get_store().get(*THESIS)
        file_ws.close()
        model.invoke("Well?")

    disagree(store)
    graph_of({"node": node}, store=store).invoke({})
    assert told(model) == [1]


def test_many_notices_are_cut_short_and_counted(store):
    for name in ("warren", "qin"):
        with acting_as(agent_id=name):
            for number in range(60):
                store.put(("n",), str(number), {"view": name})
    model = Scripted()
    node = {"node": lambda _: store.search(("n",), limit=60) and model.invoke("Well?") and None}
    graph_of(node, store=store).invoke({})
    assert f"({60 - told(model)[0]} more notices are not shown)" in model.last_prompt


def test_a_prompt_that_holds_only_the_replaced_text_is_told_both(store):
    tony = Scripted()
    steps = (
        {"warren": agent("warren", saves("Bullish"))},
        {"qin": agent("qin", RECALL, saves("Neutral"))},
        {"tony": lambda _: tony.invoke("Warren is Bullish.") and None},
    )
    graph_of(*steps, state=MessagesState, store=store).invoke(GO)
    assert "NOTE:" in tony.last_prompt and "Neutral" in tony.last_prompt


@pytest.mark.parametrize("project", ["alpha", "beta"])
def test_a_lead_hears_of_what_its_helper_read_only_in_its_own_project(file_ws, project):
    theirs = AmbitStore(workspace=file_ws, project_id=project)
    disagree(theirs)

    @tool
    def look() -> str:
        """Read the thesis."""
        return theirs.get(*THESIS).value["view"]

    helper = agent("helper", ("look", {}), tools=[look])

    @tool
    def ask() -> str:
        """Ask the helper."""
        helper.invoke(GO)
        return "Neutral"

    own = AmbitStore(workspace=file_ws, project_id="alpha")
    (lead := agent("lead", ("ask", {}), tools=[ask], store=own)).invoke(GO)
    assert told(helper.model) == [0, 1]
    assert told(lead.model) == [0, int(project == "alpha")]
