"""Sessions, state and memories from before Ambit."""

import pytest
from google.adk.memory import InMemoryMemoryService

from agentambit import InvalidInput, acting_as
from agentambit_adk import AmbitPlugin
from tests.adapters.adk.scripted import Desk, agent, reporter, stores, told
from tests.adapters.adk.test_services import SECRET, keep_session, recalled

OLD = {"k": "own", "user:name": "Ann", "app:motto": "Buy low"}


@pytest.fixture
async def stock():
    desk = Desk(memory_service=InMemoryMemoryService())
    await desk.run(agent("pia", after_agent_callback=keep_session), text=SECRET, state_delta=OLD)
    return desk


def governing(stock, plugin):
    return Desk(plugin, service=stock.service, **stock.services)


async def shared(desk, project):
    found = [await told(desk, project, f"new-{project}", key) for key in ("user:name", "app:motto")]
    return [*found, SECRET in await recalled(desk, project)]


async def test_a_constant_project_inherits_it_all_and_no_other(stock, file_ws):
    desk = governing(stock, AmbitPlugin(file_ws, "alpha"))
    assert await told(desk, None, "s1", "k") == "own"
    assert await shared(desk, None) == ["Ann", "Buy low", True]
    assert await shared(desk, "beta") == ["", "", False]
    assert await shared(governing(stock, AmbitPlugin(file_ws, "oak")), "oak") == ["", "", False]


async def test_otherwise_it_is_hidden_until_it_is_adopted(stock, file_ws, caplog):
    desk = governing(stock, plugin := AmbitPlugin(file_ws))
    assert await shared(desk, "alpha") == ["", "", False]
    assert caplog.text.count('"user:name" was stored before Ambit') == 1
    with pytest.raises(RuntimeError, match="adopt") as failure:
        await told(desk, "alpha", "s1", "k")
    assert isinstance(failure.value.__cause__, InvalidInput)

    runner = desk.runner(reporter())
    planned = await plugin.adopt(runner, "alpha", dry_run=True)
    assert await shared(desk, "alpha") == ["", "", False] and file_ws.violations() == []
    assert await plugin.adopt(runner, "alpha") == planned
    assert planned == (["ann/memory", "ann/sessions/s1", "ann/user:name", "app:motto"], [])
    assert await told(desk, "alpha", "s1", "k") == "own"
    assert await shared(desk, "alpha") == ["Ann", "Buy low", True]
    assert await shared(desk, "beta") == ["", "", False]


async def test_a_write_that_would_replace_it_is_refused(stock, file_ws):
    desk = governing(stock, AmbitPlugin(file_ws))
    with acting_as(project_id="alpha"):
        with pytest.raises(RuntimeError, match="adopt"):
            await desk.run(reporter(), "s2", state_delta={"user:name": "Bo"})
        await desk.run(pia := stores("pia", "user:name", "Bo"), "s3")
    assert "adopt" in pia.model.results[0]["error"]
    assert (await desk.state())["user:name"] == "Ann"


async def test_a_function_assigns_each_session_and_what_two_projects_share_waits(stock, file_ws):
    await stock.run(agent("pia"), "s2", state_delta={"tenant": "beta"})
    await stock.run(agent("pia"), "s3", "bob", state_delta={"tenant": "beta", "user:name": "Bob"})
    desk = governing(stock, plugin := AmbitPlugin(file_ws))
    runner = desk.runner(reporter())
    done = await plugin.adopt(runner, by=lambda s: {"project_id": s.state.get("tenant", "alpha")})
    assert done.skipped == ["ann/memory", "ann/user:name"]
    assert await told(desk, "alpha", "s1", "k") == "own"
    assert await told(desk, "beta", "s3", "user:name", user="bob") == "Bob"
    assert await shared(desk, "alpha") == ["", "Buy low", False]
    assert await shared(desk, "beta") == ["", "", False]

    await plugin.adopt(runner, "alpha", "ann")
    assert await shared(desk, "alpha") == ["Ann", "Buy low", True]


async def test_adopting_one_user_leaves_the_apps_state(stock, file_ws):
    desk = governing(stock, plugin := AmbitPlugin(file_ws))
    await plugin.adopt(runner := desk.runner(reporter()), "alpha", "ann")
    assert await shared(desk, "alpha") == ["Ann", "", True]
    await plugin.adopt(runner, "alpha")
    assert await shared(desk, "alpha") == ["Ann", "Buy low", True]


async def test_of_two_constant_projects_only_the_first_inherits(stock, file_ws):
    await stock.run(agent("pia"), "s2")
    assert await told(governing(stock, AmbitPlugin(file_ws, "alpha")), None, "s1", "k") == "own"
    oak = governing(stock, AmbitPlugin(file_ws, "oak"))
    with pytest.raises(RuntimeError, match="was stored before Ambit"):
        await told(oak, None, "s2", "k")


async def test_a_session_without_the_label_is_left_unassigned(stock, file_ws):
    runner = governing(stock, plugin := AmbitPlugin(file_ws)).runner(reporter())
    done = await plugin.adopt(runner, by=lambda s: {"project_id": s.state.get("tenant")})
    assert done.adopted == []
