"""What an app keeps apart is not joined by a notice, and agents that it chains are heard."""

import asyncio
from types import SimpleNamespace

import pytest

from agentambit import InvalidInput, acting_as
from agentambit.documents import Documents
from agentambit_pydantic_ai import AmbitCapability, AmbitMemoryStore
from tests.adapters.pydantic_ai.scripted import adds, agent, call, reads, replaces

BULLISH, NEUTRAL = "BTC looks bullish", "BTC looks neutral"


def about_the_launch(earlier, new):
    return "launch" in earlier and "launch" in new


async def dispute(store):
    for name, step in [
        ("warren", adds(BULLISH, "thesis")),
        ("qin", replaces(BULLISH, NEUTRAL, "thesis")),
    ]:
        await agent(name, store, step).run("go")


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("option", ["namespace", "agent_name"])
async def test_no_notebook_is_quoted_to_another(file_ws, option, is_declared):
    if is_declared:
        file_ws.declare("pydantic-ai", policy="shared")
    store = AmbitMemoryStore(file_ws, judge=about_the_launch)
    for name, day in [("ann", "Monday"), ("bob", "Friday")]:
        steps = adds(f"The launch is on {day}."), reads()
        await (helper := agent(name, store, *steps, memory={option: name})).run("go")
    assert "Friday" in helper.model.prompt and "Monday" not in helper.model.prompt
    assert file_ws.contradictions() == []


async def test_notebooks_that_were_filled_from_outside_stay_apart_too(file_ws):
    store = AmbitMemoryStore(file_ws, judge=about_the_launch)
    await store.list_paths(limit=1)
    files = Documents(file_ws.agent("importer"), "pydantic-ai")
    files.write("ann/main/MEMORY.md", "The launch is on Monday.")
    files.write("bob/main/MEMORY.md", "The launch is on Friday.")
    assert file_ws.contradictions() == []


@pytest.mark.parametrize("project", ["alpha", "beta"])
async def test_a_lead_hears_of_what_its_helper_read_only_in_its_own_project(file_ws, project):
    theirs = AmbitMemoryStore(file_ws, project)
    await dispute(theirs)
    helper = agent("helper", theirs, reads("thesis"), NEUTRAL)

    async def ask() -> str:
        return (await helper.run("go")).output

    lead = agent("lead", AmbitMemoryStore(file_ws, "alpha"), call("ask"), tools=[ask])
    await lead.run("go")
    assert BULLISH in helper.model.prompt
    assert (BULLISH in lead.model.prompt) is (project == "alpha")


async def test_a_helpers_id_function_cannot_fail_its_lead(file_ws):
    capability = AmbitCapability(file_ws, user_id=lambda ctx: ctx.deps.user)
    helper = agent("helper", AmbitMemoryStore(), adds(BULLISH), ambit=capability)

    async def ask() -> str:
        return (await helper.run("go", deps=SimpleNamespace(user="ann"))).output

    assert (await agent("lead", None, call("ask"), "done", tools=[ask]).run("go")).output == "done"


async def test_tenants_with_one_conversation_id_hear_nothing_of_each_other(file_ws):
    await dispute(AmbitMemoryStore(file_ws, "alpha"))
    for project in ("alpha", "beta"):
        tony = agent("tony", AmbitMemoryStore(file_ws, project), reads("thesis"))
        await tony.run("go", conversation_id="chat-1")
        assert (BULLISH in tony.model.prompt) is (project == "alpha")


async def test_tenants_at_once_on_one_store_and_then_a_run_that_names_none(store, file_ws):
    def serving(project, *steps):
        return agent("tony", store, *steps, ambit=AmbitCapability(file_ws, project))

    team = {name: serving(name, adds(f"secret of {name}"), reads()) for name in ("alpha", "beta")}
    await asyncio.gather(*(each.run("go") for each in team.values()))
    for name, each in team.items():
        assert each.model.prompt.count("secret of") == each.model.prompt.count(f"secret of {name}")
    await (unnamed := serving(None, adds("whose?"))).run("go")
    assert unnamed.model.failed and "acting_as" in unnamed.model.prompt
    with pytest.raises(InvalidInput, match="acting_as"):
        await store.list_paths(limit=9)
    with acting_as(project_id="default"):
        assert await store.list_paths(limit=9) == []


async def test_an_agent_that_is_handed_the_history_and_a_prompt_is_heard(store, file_ws):
    team = [
        agent("warren", store, adds(BULLISH, "thesis")),
        agent("qin", store, replaces(BULLISH, NEUTRAL, "thesis")),
        agent("tony", store, reads("thesis")),
    ]
    history = None
    for member in team:
        history = (await member.run("Your view?", message_history=history)).all_messages()
    assert 'NOTE: "qin" replaced what "warren" wrote' in team[2].model.prompt
    assert file_ws.violations() == []


@pytest.mark.parametrize("is_fed_back", [False, True])
async def test_an_agent_that_is_asked_again_has_a_new_turn_unless_it_is_fed_an_answer(
    store, file_ws, is_fed_back
):
    writer = agent("writer", store, "A draft.", replaces(NEUTRAL, BULLISH, "thesis"))
    critic = agent("critic", store, adds(NEUTRAL, "thesis"), "It needs more conviction.")
    first = await writer.run("Write.")
    second = await critic.run("Judge it.", message_history=first.all_messages())
    said = f"Feedback: {second.output}" if is_fed_back else "I have changed my mind."
    await writer.run(said, message_history=second.all_messages())
    notice = file_ws.agent("tony").read("pydantic-ai/main/thesis.md").notice
    assert bool(notice) is is_fed_back and file_ws.violations() == []


async def test_a_lead_is_not_told_of_a_notebook_that_only_its_helper_has(store):
    await dispute(store)
    helper = agent("helper", store, reads("thesis"), NEUTRAL)

    async def ask() -> str:
        return (await helper.run("go")).output

    lead = agent("lead", store, call("ask"), tools=[ask], memory={"agent_name": "lead"})
    await lead.run("go")
    assert BULLISH in helper.model.prompt and BULLISH not in lead.model.prompt


async def test_notebooks_under_one_conversation_id_hear_nothing_of_each_other(store):
    await dispute(store)
    for namespace in ("", "bob"):
        tony = agent("tony", store, reads("thesis"), memory={"namespace": namespace})
        await tony.run("go", conversation_id="chat-2")
        assert (BULLISH in tony.model.prompt) is (namespace == "")
