"""Contradictions under different keys."""

import asyncio

import pytest
from agent_framework import FileMemoryProvider, WorkflowBuilder

from agentambit_agent_framework import AmbitContextProvider, AmbitFileStore, memory_tools
from tests.adapters.agent_framework.scripted import Model, agent, call, run, sets

VIEWS = {"warren": "The launch is on Monday.", "qin": "The launch is on Friday."}


def about_the_launch(earlier, new):
    return "launch" in earlier and "launch" in new


@pytest.mark.parametrize("by_a_client", [False, True])
async def test_a_contradiction_under_two_keys_reaches_the_third_model(file_ws, by_a_client):
    judge = Model("1: contradicts") if by_a_client else about_the_launch
    memory = AmbitContextProvider(file_ws, judge=judge)
    warren, qin = (
        agent(name, sets(name, view), tools=memory_tools()) for name, view in VIEWS.items()
    )
    tony = agent("tony", providers=[memory])
    await run(WorkflowBuilder(start_executor=warren).add_chain([warren, qin, tony]).build())
    told = tony.client.prompt.partition("DISPUTED")[2]
    assert "Monday" in told or "Friday" in told
    assert [violation.reason for violation in file_ws.violations()] == ["meaning"]


async def test_a_client_that_judges_for_the_tools_is_called_on_the_apps_loop(file_ws):
    loop = asyncio.get_running_loop()
    judge = Model(lambda: "1: contradicts" if asyncio.get_running_loop() is loop else "1: other")
    tools = memory_tools(file_ws, judge=judge)
    for name, view in VIEWS.items():
        await run(agent(name, sets(name, view), tools=tools))
    assert [violation.reason for violation in file_ws.violations()] == ["meaning"]


async def test_a_model_that_reads_one_file_hears_of_the_other_and_not_of_the_index(file_ws):
    files = FileMemoryProvider(AmbitFileStore(file_ws, judge=about_the_launch), scope="team")
    for name, view in VIEWS.items():
        write = call("file_memory_write", file_name=f"{name}.md", content=view, description=view)
        await run(agent(name, write, providers=[files]))
    tony = agent("tony", call("file_memory_read", file_name="warren.md"), providers=[files])
    await run(tony)
    assert "Friday" in tony.client.prompt.partition("DISPUTED")[2].partition("What about")[0]
    assert [violation.reason for violation in file_ws.violations()] == ["meaning"]
