"""An `App` whose plugin is in shadow, beside the same `App` without it."""

import pytest
from google.adk.agents import ParallelAgent, SequentialAgent
from google.adk.events import Event, EventActions
from google.adk.memory import InMemoryMemoryService
from google.adk.tools import load_memory
from google.adk.tools.agent_tool import AgentTool

from agentambit import acting_as
from agentambit.rollout import changes
from agentambit_adk import AmbitPlugin
from tests.adapters.adk.scripted import (
    STATE,
    Desk,
    agent,
    call,
    reporter,
    stores,
    told,
    write,
    writes,
)


def odd_values(tool_context) -> str:
    """Store what Ambit cannot."""
    tool_context.state.update({"raw": b"\xff", "nan": float("nan"), "k" * 5000: 1, "\ud800": {1}})
    return "stored"


async def story(desk):
    """Returns each prompt, and all that the services hold."""
    views = [agent(n, v, output_key="thesis") for n, v in (("warren", "up"), ("qin", "down"))]
    helper = stores("helper", "user:name", "Ann")
    lead = agent("lead", call("helper", request="go"), tools=[AgentTool(helper)])
    odd, tony = agent("odd", call("odd_values"), tools=[odd_values]), reporter("<{thesis}>")
    team = [ParallelAgent(name="views", sub_agents=views), lead, odd, tony]
    with acting_as(project_id="alpha"):
        await desk.run(SequentialAgent(name="team", sub_agents=team), "s1")
        await desk.services["memory_service"].add_session_to_memory(await desk.session("s1"))
    pia = agent(
        "pia", call("load_memory", query="up"), tools=[load_memory], instruction="<{user:name}>"
    )
    with acting_as(project_id="beta"):
        await desk.run(pia, "s2")
    sessions = [await desk.session(name) for name in ("s1", "s2")]
    events = [event for session in sessions for event in session.events]
    return (
        [each.model.prompts[0] for each in (lead, tony, pia)],
        [len(each["result"].memories) for each in pia.model.results],
        repr([(type(session.state), session.state) for session in sessions]),
        repr([(e.author, e.custom_metadata, e.actions.state_delta) for e in events]),
    )


@pytest.mark.parametrize("has_workspace", [True, False])
async def test_prompts_state_and_events_are_adks_own(file_ws, tmp_path, has_workspace):
    plugin = AmbitPlugin(file_ws if has_workspace else tmp_path / "missing", shadow=True)
    expected = await story(Desk(memory_service=InMemoryMemoryService()))
    assert await story(Desk(plugin, memory_service=InMemoryMemoryService())) == expected
    assert "<Ann>" in expected[0][2] and expected[1] == [1], "the leaks are still there"
    if has_workspace:
        found = [(each.type, each.key.rpartition("/")[2]) for each in file_ws.violations()]
        assert found == [("contention", "thesis"), ("bleed", "user:name")]
        planned = changes(file_ws, settings={f"{STATE}.on_contention": "block"})
        assert [(each.was, each.would_be) for each in planned] == [("emitted", "blocked")]


async def test_a_key_that_ambit_cannot_store_leaves_the_rest_of_a_run_on_record(file_ws):
    desk = Desk(AmbitPlugin(file_ws, shadow=True))
    await desk.create(state={"k" * 5000: 1})
    await write(desk, "alpha", "s1", "plan", "buy")
    assert writes(file_ws) == [("pia", "plan")]


async def test_adopting_what_was_observed_and_switching_loses_nothing(file_ws):
    bare = Desk()
    await write(bare, None, "old", "user:diet", "vegan")
    desk = Desk(plugin := AmbitPlugin(file_ws, shadow=True), service=bare.service)
    await write(desk, "alpha", "old", "plan", "buy")
    await write(desk, "beta", "bobs", "user:diet", "fish", user="bob")
    for project in "alpha", "beta":
        await write(desk, project, "both", "plan", project, user="cy")

    done = await plugin.adopt(desk.runner(reporter()), observed=True)
    assert {"ann/sessions/old", "ann/user:diet", "bob/sessions/bobs"} <= {*done.adopted}
    assert [*done.shared] == done.skipped == ["cy/sessions/both"]

    desk = Desk(AmbitPlugin(file_ws), service=bare.service)
    assert await told(desk, "alpha", "old", "plan") == "buy"
    assert await told(desk, "alpha", "new", "user:diet") == "vegan"
    assert await told(desk, "beta", "bobs", "user:diet", user="bob") == "fish"
    assert await told(desk, "beta", "other", "user:diet") == ""


MOTTO = "app:motto"


async def created_with(desk, session, user):
    await desk.create(session, {MOTTO: "Be kind"}, user)


async def appended(desk, session, user):
    event = Event(author="system", actions=EventActions(state_delta={MOTTO: "Be kind"}))
    await desk.service.append_event(await desk.create(session, user=user), event)


async def by_an_agent(desk, session, user):
    await desk.run(stores("pia", MOTTO, "Be kind"), session, user)


async def with_a_message(desk, session, user):
    await desk.run(reporter(), session, user, state_delta={MOTTO: "Be kind"})


async def mottos(desk, session):
    """What alpha and beta find, each in a session of its own user."""
    return [await told(desk, each, session, MOTTO, user=each) for each in ("alpha", "beta")]


def by_user(session):
    return {"project_id": session.user_id}


@pytest.fixture
def plugin(file_ws):
    return AmbitPlugin(file_ws, shadow=True)


def enforcing(file_ws, desk):
    return Desk(AmbitPlugin(file_ws), service=desk.service)


@pytest.mark.parametrize("how", [{"observed": True}, {"by": by_user}], ids=["observed", "by"])
@pytest.mark.parametrize("in_shadow", [False, True])
@pytest.mark.parametrize("store", [created_with, appended, by_an_agent, with_a_message])
async def test_app_state_goes_to_whoever_stored_it(file_ws, plugin, store, in_shadow, how):
    desk, is_the_apps = Desk(plugin), store in (created_with, appended)
    with acting_as(project_id=None if is_the_apps else "alpha"):
        await store(desk if in_shadow else Desk(service=desk.service), "s1", "alpha")
    assert await mottos(desk, "s1") == ["Be kind"] * 2

    planned = await plugin.adopt(desk.runner(reporter()), dry_run=True, **how)
    assert await plugin.adopt(desk.runner(reporter()), **how) == planned
    assert MOTTO in planned.adopted and planned.skipped == []
    for session in "s1", "new":
        found = await mottos(enforcing(file_ws, desk), session)
        assert found == ["Be kind", "Be kind" if is_the_apps else ""]


@pytest.mark.parametrize("adopts_again", [False, True])
@pytest.mark.parametrize("store", [created_with, appended, by_an_agent, with_a_message])
async def test_app_state_that_a_project_stored_after_adopting_stays_its_own(
    file_ws, plugin, store, adopts_again
):
    await mottos(desk := Desk(plugin), "s1")
    await plugin.adopt(desk.runner(reporter()), observed=True)
    with acting_as(project_id="beta"):
        await store(desk, "brief", "beta")
    await desk.delete("brief", "beta")
    if adopts_again:
        await told(desk, "alpha", "s2", MOTTO, user="alpha")
        await plugin.adopt(desk.runner(reporter()), observed=True)
    assert await mottos(enforcing(file_ws, desk), "s1") == ["", "Be kind"]


async def test_an_agent_tools_copy_of_the_state_is_no_seed(file_ws, plugin):
    await created_with(desk := Desk(plugin), "s1", "alpha")
    lead = agent("lead", call("helper", request="go"), tools=[AgentTool(agent("helper"))])
    with acting_as(project_id="alpha"):
        await desk.run(lead, "s1", "alpha")
    await plugin.adopt(desk.runner(reporter()), observed=True)
    assert await mottos(enforcing(file_ws, desk), "s1") == ["Be kind"] * 2


async def test_app_state_from_a_session_that_nobody_ran_again_waits_for_it(file_ws, plugin):
    await by_an_agent(bare := Desk(), "old", "beta")
    await mottos(desk := Desk(plugin, service=bare.service), "s1")
    runner = desk.runner(reporter())
    done = await plugin.adopt(runner, observed=True)
    assert done.shared == {MOTTO: ["project=alpha", "project=beta"]}
    await told(desk, "alpha", "s2", MOTTO, user="alpha")
    assert (await plugin.adopt(runner, observed=True)).skipped == [MOTTO]
    assert await mottos(enforcing(file_ws, desk), "s1") == ["", ""]

    assert MOTTO in (await plugin.adopt(runner, by=by_user)).adopted
    assert await mottos(enforcing(file_ws, desk), "s1") == ["", "Be kind"]


@pytest.mark.parametrize("writers", [["beta"], ["alpha", "beta"]], ids="-".join)
async def test_user_state_that_a_project_stored_after_adopting_stays_its_own(
    file_ws, plugin, writers
):
    desk = Desk(plugin)
    for project in "alpha", "beta":
        await told(desk, project, project, "user:diet")
    await plugin.adopt(desk.runner(reporter()), observed=True)
    for project in writers:
        await write(desk, project, project, "user:diet", f"{project}'s")
    desk = enforcing(file_ws, desk)
    assert [await told(desk, p, p, "user:diet") for p in ("alpha", "beta")] == ["", "beta's"]
