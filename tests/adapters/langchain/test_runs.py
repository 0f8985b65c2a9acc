"""Where one run ends and the next begins, what runs side by side, and whose run it is."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import CachePolicy, Command, Send, interrupt

from agentambit import InvalidInput, Workspace, acting_as
from agentambit_langchain import AmbitCheckpointer, AmbitStore, tenants
from agentambit_langchain.caller import current_call
from tests.adapters.langchain.support import (
    GO,
    PATH,
    RECALL,
    THESIS,
    Scripted,
    agent,
    as_if_in_another_process,
    graph_of,
    reasons,
    recall,
    save,
    saves,
    thread,
    writer,
    writers,
)

HISTORY = "placeholder", "{messages}"


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("form", ["graph", "subgraph", "entrypoint"])
@pytest.mark.parametrize("stop", ["interrupt", "crash"])
def test_a_run_keeps_its_place_when_it_resumes_and_ends_with_the_next_message(
    form, stop, durability
):
    calls, saver = [], InMemorySaver()

    def step(state):
        calls.append(current_call())
        if stop == "interrupt":
            interrupt("ok?")
        elif len(calls) % 2:
            raise ConnectionError

    steps = {"first": lambda state: None}, {"step": step}
    graph = {
        "graph": graph_of(*steps, checkpointer=saver),
        "subgraph": graph_of({"sub": graph_of(*steps)}, checkpointer=saver),
        "entrypoint": entrypoint(saver)(lambda state: task(step)(state).result()),
    }[form]
    for given in [{"n": 1}, Command(resume=True) if stop == "interrupt" else None] * 2:
        as_if_in_another_process()
        try:
            graph.invoke(given, thread("t"), durability=durability)
        except ConnectionError:
            assert given is not None
    first, resumed, second, second_resumed = (call.position for call in calls)
    assert first == resumed and second == second_resumed
    assert first.run != second.run and first.conversation == second.conversation == "t"
    assert [call.resumed_since is not None for call in calls] == [False, True, True, True]


def test_a_thread_that_stays_in_one_process_is_not_looked_up_in_the_audit():
    calls = []
    graph = graph_of({"a": lambda _: calls.append(current_call())}, checkpointer=InMemorySaver())
    for _ in range(3):
        graph.invoke({}, thread("t"))
    assert [call.resumed_since for call in calls] == [None] * 3
    assert len({call.position.run for call in calls}) == 3


@pytest.mark.parametrize("pause", ["approval", "next message"])
@pytest.mark.parametrize(("overtaken", "expected"), [(False, []), (True, ["stale"])])
def test_what_a_model_has_seen_goes_with_it_to_another_worker(file_ws, pause, overtaken, expected):
    saver = InMemorySaver()
    approval = [HumanInTheLoopMiddleware({"save": True})] * (pause == "approval")

    def qin(given, *turns):
        as_if_in_another_process()
        with Workspace.open(file_ws.location) as workspace:
            options = {"store": AmbitStore(workspace), "checkpointer": saver}
            agent("qin", *turns, middleware=approval, **options).invoke(given, thread("t"))

    agent("warren", saves("Bullish"), store=AmbitStore(file_ws)).invoke(GO)
    qin(GO, RECALL, *[saves("Neutral")] * len(approval))
    if overtaken:
        agent("warren", RECALL, saves("Bearish"), store=AmbitStore(file_ws)).invoke(GO)
    if approval:
        qin(Command(resume={"decisions": [{"type": "approve"}]}))
    else:
        qin(GO, saves("Neutral"))
    assert (writers(file_ws)[-1], reasons(file_ws)) == ("qin", expected)


def hand_built(model, **compiled):
    """The graph of LangGraph's first tutorial."""
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([save, recall]))
    graph.add_node("chatbot", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "chatbot").add_conditional_edges("chatbot", tools_condition)
    return graph.add_edge("tools", "chatbot").compile(**compiled)


@pytest.fixture(params=["create_agent", "create_react_agent", "hand-built"])
def unnamed(request, store):
    def build(*turns):
        if request.param == "create_agent":
            return agent(None, *turns, store=store)
        model = Scripted(turns=list(turns))
        if request.param == "hand-built":
            return hand_built(model, store=store)
        return create_react_agent(model, [save, recall], store=store)

    return build


@pytest.mark.parametrize(
    ("turns", "expected"),
    [([[saves("a"), saves("b")]], ["window"]), ([saves("a"), saves("b")], [])],
)
def test_tool_calls_contend_only_within_one_turn(unnamed, file_ws, turns, expected):
    unnamed(*turns).invoke(GO)
    assert (len(writers(file_ws)), reasons(file_ws)) == (2, expected)


def test_unnamed_agents_are_told_apart_and_one_that_is_built_again_is_itself(unnamed, file_ws):
    for view in ("Bullish", "Bullish", "Neutral"):
        unnamed(saves(view)).invoke(GO)
    first, again, other = writers(file_ws)
    assert first == again != other and first.startswith("agent-")
    assert reasons(file_ws) == ["window"]


@pytest.mark.parametrize(
    "form", [str, lambda text: ChatPromptTemplate([("system", text), HISTORY])]
)
def test_unnamed_agents_in_one_node_are_told_apart_by_their_prompts(store, file_ws, form):
    model = Scripted(turns=[saves("a"), [], saves("b")])
    bull, bear = (
        create_react_agent(model, [save], prompt=form(each)) for each in ("Buy.", "Sell.")
    )
    graph_of({"desk": lambda _: bull.invoke(GO) and bear.invoke(GO)}, store=store).invoke({})
    assert writers(file_ws)[0] == "desk" != writers(file_ws)[1]
    assert reasons(file_ws) == ["window"]


def test_a_loop_of_ones_own_has_a_turn_for_each_model_call(store, file_ws):
    @tool("save")
    def put(view: str) -> str:
        """Save the thesis."""
        return str(store.put(*THESIS, {"view": view}))

    model = Scripted(turns=[saves("a"), saves("b")])

    def loop(state):
        while calls := model.invoke("go").tool_calls:
            put.invoke(calls[0])

    graph_of({"loop": loop}).invoke({})
    assert (writers(file_ws), reasons(file_ws)) == (["loop"] * 2, [])


def test_one_agent_that_is_sent_two_jobs_is_two_writers(store, file_ws):
    graph = StateGraph(MessagesState)
    graph.add_node("job", lambda view: agent("pia", saves(view)).invoke(GO) and None)
    graph.add_conditional_edges(START, lambda _: [Send("job", view) for view in "ab"])
    graph.compile(store=store).invoke(GO, {"max_concurrency": 1})
    assert (writers(file_ws), reasons(file_ws)) == (["pia"] * 2, ["window"])


def test_children_with_their_own_threads_are_in_their_parents_run(store, file_ws):
    def child(view):
        graph = graph_of({"child": writer(view)}, store=store, checkpointer=InMemorySaver())
        return lambda state: graph.invoke({}, thread(view))

    graph_of({"left": child("a"), "right": child("b")}).invoke({})
    assert reasons(file_ws) == ["window"]


@pytest.mark.parametrize(("together", "expected"), [(False, []), (True, ["window"])])
async def test_tasks_contend_only_if_one_starts_before_the_others_result_is_taken(
    store, file_ws, together, expected
):
    written = threading.Event()

    @task
    def write(key, view):
        store.put(("n",), key, {"view": view})
        written.set()

    @entrypoint()
    def flow(key):
        first = write(key, "a")
        written.wait(5) if together else first.result()
        return write(key, "b").result(), first.result()

    @task
    async def awrite(key, view):
        await store.aput(("n",), key, {"view": view})

    @entrypoint()
    async def aflow(key):
        first = awrite(key, "a")
        if not together:
            await first
        return await awrite(key, "b"), await first

    flow.invoke("sync")
    await aflow.ainvoke("async")
    assert reasons(file_ws) == expected * 2


@pytest.mark.parametrize("constant", [None, "alpha"])
def test_project_and_user_reach_a_thread_that_has_only_the_config(file_ws, constant):
    store = AmbitStore(file_ws, project_id=constant)
    inner = graph_of({"inner": writer("a")})

    def node(state):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(inner.invoke, {}, get_config()).result()

    saver = AmbitCheckpointer(InMemorySaver(), file_ws, constant)
    with acting_as(project_id="acme", user_id="ann"):
        graph_of({"node": node}, store=store, checkpointer=saver).invoke({}, thread("t"))
    assert file_ws.agent("x", project_id="acme", user_id="ann").get(PATH) == {"view": "a"}
    assert {e.project_id for e in file_ws.audit("langgraph-threads") if e.op == "write"} == {"acme"}


@dataclass
class Context:
    client: str


@pytest.mark.parametrize(
    "project_id",
    [
        lambda runtime: runtime.context.client,
        lambda runtime: runtime.config["configurable"]["client"],
        lambda config: config["configurable"]["client"],
    ],
)
def test_an_id_can_be_a_function_of_the_run(file_ws, project_id):
    store = AmbitStore(file_ws, project_id=project_id)
    saver = AmbitCheckpointer(InMemorySaver(), file_ws, project_id)
    for client in ("larch", "maple"):
        pia = agent("pia", RECALL, saves(client), store=store, checkpointer=saver)
        config = {"configurable": {"thread_id": client, "client": client}}
        pia.invoke(GO, config, context=Context(client))
        assert file_ws.agent("x", project_id=client).get(PATH) == {"view": client}
    assert "larch" not in pia.model.last_prompt
    with pytest.raises(InvalidInput, match="this run lacks"):
        graph_of({"node": writer("a")}, store=store).invoke({})
    with pytest.raises(InvalidInput, match="names none"):
        store.get(*THESIS)


def test_a_shared_tool_node_acts_as_whoever_signed_the_call(store, file_ws):
    def calls(name):
        call = {"name": "save", "args": {"view": name}, "id": name}
        return lambda state: {"messages": [AIMessage("", name=name, tool_calls=[call])]}

    tools = ToolNode([save])
    steps = {"a": calls("warren")}, {"act": tools}, {"b": calls("qin")}, {"again": tools}
    graph_of(*steps, state=MessagesState, store=store).invoke(GO)
    assert (writers(file_ws), reasons(file_ws)) == (["warren", "qin"], ["window"])


@pytest.mark.parametrize("project_id", ["alpha", lambda runtime: runtime.context.client])
def test_a_first_call_from_a_thread_that_lost_the_run_is_refused(file_ws, project_id):
    store = AmbitStore(file_ws, project_id=project_id)

    def node(state):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(store.put, *THESIS, {"view": "acme's"}).result()

    graph, around = graph_of({"node": node}, store=store), None if callable(project_id) else "acme"
    with acting_as(project_id=around), pytest.raises(InvalidInput, match="names none"):
        graph.invoke({}, context=Context("acme"))
    assert writers(file_ws) == []


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize(
    ("command", "added", "expected"),
    [
        (Command(resume="Coffee"), [("user", "Coffee")], []),
        (Command(resume={"text": "Make it coffee"}), [("user", "Reply: Make it coffee")], []),
        (Command(resume=True, update={"messages": [("user", "Coffee")]}), [], []),
        (Command(resume="yes"), [], ["window"]),
        (Command(resume="yes"), [("user", "An agent says yes in a human's role")], ["window"]),
    ],
)
def test_a_resume_is_a_persons_turn_if_their_words_become_a_message(
    store, file_ws, command, added, expected, durability
):
    def ask(state):
        interrupt("Well?")
        return {"messages": added}

    steps = (
        {"warren": agent("warren", saves("Tea"))},
        {"ask": ask},
        {"qin": agent("qin", saves("Coffee"))},
        {"approve": lambda _: interrupt("ok?") and None},
        {"pia": agent("pia", saves("Water"))},
    )
    graph = graph_of(*steps, state=MessagesState, store=store, checkpointer=InMemorySaver())
    for given in GO, command:
        as_if_in_another_process()
        graph.invoke(given, thread("t"), durability=durability)
    assert reasons(file_ws) == expected
    as_if_in_another_process()
    graph.invoke(Command(resume=True), thread("t"), durability=durability)
    assert reasons(file_ws) == [*expected, "window"]


def test_a_graph_without_ambit_keeps_its_checkpoints_as_they_are():
    ask = {"ask": lambda _: {"messages": [interrupt("Well?")]}}
    graph = graph_of(ask, state=MessagesState, checkpointer=InMemorySaver())
    for given in GO, Command(resume="Coffee"):
        graph.invoke(given, thread("t"))
    assert "ambit" not in str(list(graph.checkpointer.list(None)))


@pytest.mark.parametrize(("added", "expected"), [([("user", "Coffee")], []), ([], ["window"])])
def test_a_reply_given_through_update_state_is_a_persons_turn(store, file_ws, added, expected):
    steps = {"warren": agent("warren", saves("Tea"))}, {"qin": agent("qin", saves("Coffee"))}
    options = {"store": store, "checkpointer": InMemorySaver(), "interrupt_before": ["qin"]}
    graph = graph_of(*steps, state=MessagesState, **options)
    graph.invoke(GO, thread("t"))
    graph.update_state(thread("t"), {"messages": added})
    graph.invoke(None, thread("t"))
    assert (writers(file_ws), reasons(file_ws)) == (["warren", "qin"], expected)


@pytest.mark.parametrize("constant", [None, "alpha", "acme"])
def test_a_bare_thread_is_refused_once_any_but_the_constant_project_was_named(file_ws, constant):
    store = AmbitStore(file_ws, project_id=constant)
    with acting_as(project_id="acme"), ThreadPoolExecutor(1) as pool:
        error = pool.submit(store.put, *THESIS, {"view": "a"}).exception()
    assert isinstance(error, InvalidInput) == (constant != "acme") == (not writers(file_ws))


@pytest.mark.parametrize("how", ["stream", "astream", "astream_events"])
async def test_a_stream_keeps_the_ids_of_where_it_was_made(file_ws, how):
    pia = agent("pia", saves("a"), store=AmbitStore(file_ws, project_id="alpha"))
    with acting_as(project_id="acme"):
        stream = getattr(pia, how)(GO)
    assert list(stream) if how == "stream" else [each async for each in stream]
    assert [e.project_id for e in file_ws.audit("langgraph") if e.op == "write"] == ["acme"]


@pytest.mark.parametrize("is_async", [False, True])
async def test_cached_nodes_are_kept_apart_by_project(store, is_async):
    calls = []

    def count(state):
        calls.append(state)
        return {"n": len(calls)}

    graph = StateGraph(dict).add_node("count", count, cache_policy=CachePolicy())
    graph = graph.add_edge(START, "count").compile(store=store, cache=InMemoryCache())
    for project, expected in ("alpha", 1), ("beta", 2), ("alpha", 1):
        with acting_as(project_id=project):
            result = await graph.ainvoke({"n": 0}) if is_async else graph.invoke({"n": 0})
        assert result == {"n": expected}


def test_a_cached_node_does_not_bring_an_erased_value_back(file_ws):
    def look(state, *, store):
        item = store.get(("notes",), "diet")
        return {"found": item and item.value}

    store = AmbitStore(file_ws, user_id="ann")
    store.put(("notes",), "diet", {"is": "vegan"})
    graph = StateGraph(dict).add_node(look, cache_policy=CachePolicy()).add_edge(START, "look")
    graph = graph.compile(store=store, cache=InMemoryCache())
    assert graph.invoke({"found": None}) == {"found": {"is": "vegan"}}
    assert file_ws.erase(user_id="ann").unreadable == []
    assert graph.invoke({"found": None}) == {"found": None}


@pytest.mark.parametrize(("around", "warnings"), [(None, 0), ("acme", 1)])
def test_a_plain_checkpointer_that_tenants_share_is_named_once(file_ws, caplog, around, warnings):
    tenants._name_ungoverned.cache_clear()
    pia = agent("pia", store=AmbitStore(file_ws, project_id="alpha"), checkpointer=InMemorySaver())
    for name in "ab":
        with acting_as(project_id=around):
            pia.invoke(GO, thread(name))
    assert caplog.text.count("does not govern InMemorySaver") == warnings
