import asyncio

import pytest
from agent_framework import (
    AgentSession,
    BaseAgent,
    Content,
    InMemoryHistoryProvider,
    Message,
    SessionContext,
    tool,
)

from agentambit import Blocked, InvalidInput, acting_as
from agentambit_agent_framework import (
    AmbitContextProvider,
    AmbitHistoryProvider,
    memory_tools,
)
from tests.adapters.agent_framework.scripted import agent, call, gets, run, sets, text_of
from tests.adapters.scenarios.team import in_another_process


def dispute(workspace, key="btc"):
    workspace.declare("agent-framework-memory", policy="shared")
    for name, view in [("warren", "looks bullish"), ("qin", "looks neutral")]:
        workspace.agent(name).set(f"agent-framework-memory/{key}", view)


def chat():
    return AgentSession(session_id="chat")


@pytest.mark.parametrize("each_call", [False, True])
@pytest.mark.parametrize("kind", [InMemoryHistoryProvider, AmbitHistoryProvider])
async def test_every_model_call_is_told_and_no_history_keeps_it(file_ws, stream, kind, each_call):
    dispute(file_ws)
    history, session = kind(store_context_messages=True), chat()
    tony = agent(
        "tony",
        sets("gold", "flat"),
        providers=[AmbitContextProvider(file_ws), history],
        tools=memory_tools(),
        require_per_service_call_history_persistence=each_call,
    )
    for _ in range(2):
        await run(tony, session=session, stream=stream)
    assert [text_of(seen).count("DISPUTED") for seen in tony.client.seen] == [1, 1, 1]
    saved = await history.get_messages("chat", state=session.state[history.source_id])
    assert len(saved) == 6 and "looks" not in text_of(saved)


async def test_a_service_that_keeps_the_conversation_is_told_in_the_instructions(file_ws, stream):
    dispute(file_ws)
    memory = AmbitContextProvider(file_ws)
    tony = agent("tony", gets("gold"), providers=[memory], tools=memory.tools(), instructions="Hi")
    await run(tony, stream=stream, options={"store": True})
    told = [(each[:3], each.count("DISPUTED")) for each in tony.client.instructions]
    assert told == [("Hi\n", 1)] * 2 and "looks" not in tony.client.prompt


async def test_with_only_the_tools_a_notice_stands_until_it_is_settled(file_ws):
    tools, session = memory_tools(file_ws), chat()
    await run(agent("warren", sets("btc", "looks bullish"), tools=tools))
    await run(tony := agent("tony", gets("btc"), tools=tools), session=session)
    await run(agent("qin", sets("btc", "looks neutral"), tools=tools))
    await run(tony, session=session)
    assert '"qin" wrote "looks neutral"' in tony.client.prompt
    file_ws.agent("ann").resolve("agent-framework-memory/btc", "looks bullish")
    await run(tony, session=session)
    assert "DISPUTED" not in tony.client.prompt


def next_turn(workspace):
    tony = agent("tony", providers=[AmbitHistoryProvider(workspace)])
    asyncio.run(run(tony, session=chat()))
    return tony.client.prompt


async def test_a_conversation_that_goes_on_in_another_process_hears_of_a_later_dispute(file_ws):
    tools = memory_tools(file_ws)
    await run(agent("warren", sets("btc", "looks bullish"), tools=tools))
    tony = agent("tony", gets("btc"), tools=tools, providers=[AmbitHistoryProvider()])
    await run(tony, session=chat())
    await run(agent("qin", sets("btc", "looks neutral"), tools=tools))
    assert '"qin" wrote "looks neutral"' in in_another_process(next_turn, file_ws.location)


async def test_tool_calls_of_one_reply_contend_and_those_of_two_do_not(file_ws, stream):
    tools = memory_tools(file_ws)
    await run(agent("pia", sets("a", "one"), sets("a", "two"), tools=tools), stream=stream)
    assert file_ws.violations() == []
    await run(agent("pia", [sets("b", "one"), sets("b", "two")], tools=tools), stream=stream)
    assert [violation.key for violation in file_ws.violations()] == ["b"]


@pytest.mark.parametrize(("overlap", "alarms"), [(False, 0), (True, 1)])
async def test_a_person_speaks_only_between_runs_that_do_not_overlap(file_ws, overlap, alarms):
    tools, session = memory_tools(file_ws), chat()
    runs = [run(agent(n, sets("btc", n), tools=tools), session=session) for n in ("warren", "qin")]
    await asyncio.gather(*runs) if overlap else [await each for each in runs]
    assert len(file_ws.violations()) == alarms


async def test_an_approval_continues_its_run(file_ws):
    memory, session = AmbitContextProvider(file_ws), chat()

    @tool(approval_mode="always_require")
    async def save() -> None:
        await memory.set("btc", "looks neutral")

    warren = agent("warren", sets("btc", "looks bullish"), tools=memory_tools()).as_tool()
    qin = agent("qin", call("warren", task="Go"), call("save"), tools=[warren, save])
    qin.context_providers.append(AmbitHistoryProvider(file_ws))
    [request] = (await run(qin, session=session)).user_input_requests
    await run(qin, Message("user", [request.to_function_approval_response(True)]), session=session)
    assert [violation.type for violation in file_ws.violations()] == ["contention"]


@pytest.mark.parametrize("propagate", [False, True])
async def test_agents_used_as_tools_act_as_themselves_in_the_callers_scope(file_ws, propagate):
    analysts = [agent(n, sets("btc", f"{n}'s view"), tools=memory_tools()) for n in ("ada", "bo")]
    boss = agent(
        "boss",
        [call("ada", task="Go"), call("bo", task="Go")],
        tools=[each.as_tool(propagate_session=propagate) for each in analysts],
        providers=[AmbitContextProvider(file_ws, "alpha", "ann")],
    )
    await run(boss, session=chat())
    [violation] = file_ws.violations()
    parties = {(each.agent_id, each.project_id, each.user_id) for each in violation.parties}
    assert parties == {("ada", "alpha", "ann"), ("bo", "alpha", "ann")}
    assert "ada's view" in boss.client.prompt and "bo's view" in boss.client.prompt


async def test_a_run_keeps_the_ids_of_the_block_that_it_was_made_in(file_ws, stream):
    warren = agent("warren", sets("btc", "up"), providers=[AmbitHistoryProvider(file_ws)])
    with acting_as(project_id="alpha"):
        started = warren.run("Go", stream=stream, tools=memory_tools())
    await (started.get_final_response() if stream else started)
    assert {event.project_id for event in file_ws.audit() if event.op == "write"} == {"alpha"}


async def test_an_id_function_is_given_the_session(file_ws):
    memory = AmbitContextProvider(file_ws, user_id=lambda session: session.state["user"])
    warren, session = (
        agent("warren", sets("a", "b"), providers=[memory], tools=memory.tools()),
        chat(),
    )
    with pytest.raises(InvalidInput, match="user"):
        await run(warren, session=session)
    session.state["user"] = "ann"
    await run(warren, session=session)
    assert [event.user_id for event in file_ws.audit() if event.op == "write"] == ["ann"]


async def test_a_session_that_holds_its_messages_is_refused_to_another_scope(file_ws):
    tony, session = agent("tony", tools=memory_tools(file_ws)), chat()
    with acting_as(user_id="ann"):
        await run(tony, "My secret", session=session)
    with acting_as(user_id="bob"), pytest.raises(Blocked):
        await run(tony, session=AgentSession.from_dict(session.to_dict()))
    assert len(tony.client.seen) == 1


async def test_with_ambits_history_one_session_is_a_conversation_for_each_scope(ws):
    tony = agent("tony", gets("x"), providers=[AmbitHistoryProvider(ws)], tools=memory_tools())
    session = chat()
    for user in ("ann", "bob", "ann"):
        with acting_as(user_id=user):
            await run(tony, f"I am {user}", session=session)
        assert tony.client.prompt.count("I am") == tony.client.prompt.count(f"I am {user}")
    assert tony.client.prompt.count("I am ann") == 2


async def test_history_drops_the_repeats_that_the_stock_provider_drops(file_ws):
    ours, stock, state = AmbitHistoryProvider(file_ws), InMemoryHistoryProvider(), {}
    for batch in ["a", "a", "aab", "b", "bc", "aabcd", "de", "xyz", "z", "aabcdexyzzq"]:
        messages = [Message("user" if each in "az" else "assistant", [each]) for each in batch]
        await ours.save_messages("chat", messages)
        await stock.save_messages("chat", messages, state=state)
        assert text_of(await ours.get_messages("chat")) == text_of(state["messages"])


async def test_outside_a_run_a_part_that_has_served_two_scopes_guesses_neither(file_ws):
    history = AmbitHistoryProvider()
    for project, user in [("alpha", "ann"), ("beta", "ann"), ("beta", "bob")]:
        providers = [AmbitContextProvider(file_ws, project, user), history]
        await run(agent("tony", providers=providers), f"{user} of {project}", session=chat())
    with acting_as(user_id="ann"):
        with pytest.raises(InvalidInput, match="project_id"):
            await history.get_messages("chat")
        with acting_as(project_id="alpha"):
            assert (await history.get_messages("chat"))[0].text == "ann of alpha"


async def test_any_other_kind_of_agent_is_shown_the_memory_once_and_does_not_save_it(file_ws):
    dispute(file_ws)
    history = AmbitHistoryProvider(store_context_messages=True)
    providers = [history, AmbitContextProvider(file_ws)]
    custom = BaseAgent(name="tony", context_providers=providers)
    context = SessionContext(session_id="chat", input_messages=[Message("user", ["Hello"])])
    given = {"agent": custom, "session": chat(), "context": context, "state": {}}
    for provider in providers:
        await provider.before_run(**given)
    await history.after_run(**given)
    assert "DISPUTED" in text_of(context.get_messages())
    assert text_of(await history.get_messages("chat")) == "Hello"


async def test_a_failed_run_does_not_make_the_next_turn_look_concurrent(file_ws):
    tools, session = memory_tools(file_ws), chat()
    warren = agent("warren", sets("drink", "tea"), lambda: 1 / 0, tools=tools)
    with pytest.raises(ZeroDivisionError):
        await run(warren, session=session)
    await run(agent("qin", sets("drink", "coffee"), tools=tools), session=session)
    assert file_ws.violations() == []


async def test_a_caller_is_not_told_the_notices_of_a_sub_agent_in_another_project(file_ws):
    tools = memory_tools(file_ws, "beta")
    await run(agent("warren", sets("btc", "looks bullish"), tools=tools))
    qin = agent("qin", sets("btc", "looks neutral"), tools=tools)
    own = memory_tools(file_ws, "alpha")
    boss = agent("boss", call("qin", task="Go"), tools=[qin.as_tool(), *own])
    await run(boss, 'What about "btc"?')
    assert "DISPUTED" in qin.client.prompt and "looks" not in boss.client.prompt


async def test_history_gives_back_every_kind_of_content(file_ws):
    history, image = AmbitHistoryProvider(file_ws), Content.from_data(b"\x00", "image/png")
    said = [
        Message("user", ["é", image], author_name="ann", message_id="1"),
        Message("assistant", [call("weigh", limit=float("inf"), sides=("a", "b"))]),
    ]
    await history.save_messages("a/b", said)
    first, second = await history.get_messages("a/b")
    assert first.to_dict() == said[0].to_dict()
    assert second.contents[0].arguments == {"limit": float("inf"), "sides": ["a", "b"]}
