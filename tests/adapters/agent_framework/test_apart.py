"""What an app keeps apart is not joined by a notice, and agents that it chains are heard."""

import pytest
from agent_framework import AgentSession, FileAccessProvider, FileMemoryProvider

from agentambit import InvalidInput, acting_as
from agentambit_agent_framework import (
    AmbitContextProvider,
    AmbitFileStore,
    AmbitHistoryProvider,
    memory_tools,
)
from tests.adapters.agent_framework.scripted import agent, call, gets, run, sets

BULLISH, NEUTRAL = "BTC looks bullish", "BTC looks neutral"


def about_the_launch(earlier, new):
    return "launch" in earlier and "launch" in new


def file_access(store, user):
    unasked = {"disable_readonly_tool_approval": True, "disable_write_tool_approval": True}
    return FileAccessProvider(store, scope=user, **unasked)


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize(
    ("tools", "provider"),
    [
        ("file_memory", lambda store, user: FileMemoryProvider(store)),
        ("file_memory", lambda store, user: FileMemoryProvider(store, scope=user)),
        ("file_access", file_access),
    ],
    ids=["sessions", "users", "access"],
)
async def test_no_folder_is_quoted_to_another(file_ws, tools, provider, is_declared):
    if is_declared:
        file_ws.declare("agent-framework-files", policy="shared")
    store = AmbitFileStore(file_ws, judge=about_the_launch)
    for user, day in [("ann", "Monday"), ("bob", "Friday")]:
        write = call(f"{tools}_write", file_name="plan.md", content=f"The launch is on {day}.")
        read = call(f"{tools}_read", file_name="plan.md")
        helper = agent("helper", write, read, providers=[provider(store, user)])
        await run(helper, session=AgentSession(session_id=user))
    assert "Friday" in helper.client.results[-1] and "Monday" not in helper.client.prompt
    assert file_ws.contradictions() == []


async def test_a_call_that_names_no_project_does_not_get_the_one_that_a_run_lent(file_ws):
    history, chat = AmbitHistoryProvider(), AgentSession(session_id="chat")
    providers = [AmbitContextProvider(file_ws, "alpha"), history]
    await run(agent("tony", providers=providers), "secret", session=chat)
    with pytest.raises(InvalidInput, match=r"acting_as\(project_id"):
        await history.get_messages("chat")
    with pytest.raises(InvalidInput, match=r"acting_as\(project_id"):
        await run(agent("tony", providers=[history]), session=AgentSession(session_id="chat"))
    with acting_as(project_id="alpha"):
        assert (await history.get_messages("chat"))[0].text == "secret"


async def test_a_lead_is_not_told_of_a_project_that_only_its_helpers_tools_name(file_ws):
    for name, view in [("warren", BULLISH), ("qin", NEUTRAL)]:
        await run(agent(name, sets("btc", view), tools=memory_tools(file_ws, "beta")))
    history = AmbitHistoryProvider(file_ws, "alpha")
    tools = memory_tools(file_ws, "beta")
    helper = agent("helper", gets("btc"), NEUTRAL, providers=[history], tools=tools)
    lead = agent("lead", call("helper", task="go"), providers=[history], tools=[helper.as_tool()])
    await run(lead)
    assert BULLISH in helper.client.prompt
    assert NEUTRAL in lead.client.prompt and BULLISH not in lead.client.prompt


async def test_agents_that_code_chains_on_one_session_are_heard(file_ws):
    tools, session = memory_tools(file_ws), AgentSession()
    steps = {"warren": sets("btc", BULLISH), "qin": sets("btc", NEUTRAL), "tony": gets("btc")}
    team = [agent(name, step, tools=tools) for name, step in steps.items()]
    for member in team:
        await run(member, session=session)
    assert 'NOTE: "qin" replaced what "warren" wrote' in team[2].client.prompt
    team[0].client.replies = [sets("btc", "BTC looks bearish")]
    await run(team[0], "I have changed my mind.", session=session)
    assert file_ws.agent("tony").read("agent-framework-memory/btc").notice is None
    assert file_ws.violations() == []


@pytest.mark.parametrize("scope", ["desk", "bob"])
@pytest.mark.parametrize("meeting", ["as a lead", "on one session id"])
async def test_an_agent_is_told_only_of_its_own_folder(file_ws, scope, meeting):
    store = AmbitFileStore(file_ws)
    desk, own = FileMemoryProvider(store, scope="desk"), FileMemoryProvider(store, scope=scope)
    for name, view in [("warren", BULLISH), ("qin", NEUTRAL)]:
        write = call("file_memory_write", file_name="btc.md", content=view)
        await run(agent(name, write, providers=[desk]))
    first = agent("tony", call("file_memory_read", file_name="btc.md"), NEUTRAL, providers=[desk])
    if meeting == "as a lead":
        second = agent("lead", call("tony", task="go"), providers=[own], tools=[first.as_tool()])
    else:
        await run(first, session=AgentSession(session_id="chat"))
        second = agent("tony", providers=[own])
    await run(second, session=AgentSession(session_id="chat"))
    assert BULLISH in first.client.prompt
    assert (BULLISH in second.client.prompt) is (scope == "desk")
