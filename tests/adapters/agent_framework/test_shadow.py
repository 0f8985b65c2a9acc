"""A workflow whose checkpoint storage is in shadow runs as it does on the bare one."""

import pytest
from agent_framework import InMemoryCheckpointStorage

from agentambit import Blocked, acting_as
from agentambit_agent_framework import AmbitCheckpointStorage, memory_tools
from tests.adapters.agent_framework.scripted import agent, run, sets
from tests.adapters.agent_framework.test_workflows import fan

DESK = {"workflow_name": "desk"}


@pytest.mark.parametrize("has_a_workspace", [True, False])
async def test_contention_is_only_recorded(file_ws, tmp_path, has_a_workspace):
    file_ws.declare("agent-framework-state", policy="shared", on_contention="block")
    stock, tony = InMemoryCheckpointStorage(), agent("tony")
    workspace = file_ws if has_a_workspace else tmp_path / "missing"
    storage = AmbitCheckpointStorage(stock, workspace, shadow=True)
    await run(fan("bullish", "neutral", tony, checkpoint_storage=storage))
    assert tony.client.prompt == "Decide"
    assert "_ambit_run" not in (await stock.get_latest(**DESK)).state
    assert [each.type for each in file_ws.violations()] == ["contention"] * has_a_workspace
    assert all(each.shadow for each in file_ws.audit("agent-framework-state"))
    assert not (tmp_path / "missing").exists()


async def test_a_bleed_is_only_recorded_and_what_one_project_used_is_adopted(file_ws):
    stock = InMemoryCheckpointStorage()
    storage = AmbitCheckpointStorage(stock, file_ws, shadow=True)
    with acting_as(project_id="alpha"):
        await run(fan("same", "same", checkpoint_storage=storage))
    *own, shared = await stock.list_checkpoint_ids(**DESK)
    with acting_as(project_id="beta"):
        assert await storage.load(shared) == await stock.load(shared)
    assert [each.type for each in file_ws.violations()] == ["bleed"]

    adoption = await storage.adopt(observed=True)
    assert (adoption.adopted, adoption.skipped) == (sorted(own), [shared])
    enforcing = AmbitCheckpointStorage(stock, file_ws)
    with acting_as(project_id="alpha"):
        assert await enforcing.list_checkpoint_ids(**DESK) == own
    with acting_as(project_id="beta"), pytest.raises(Blocked):
        await enforcing.load(own[0])


async def test_a_part_that_enforces_still_takes_the_storages_ids(file_ws, caplog):
    storage = AmbitCheckpointStorage(InMemoryCheckpointStorage(), file_ws, "alpha", shadow=True)
    tony = agent("tony", sets("btc", "bullish"), tools=memory_tools())
    await run(fan("same", "same", tony, checkpoint_storage=storage))
    assert file_ws.agent("pia", project_id="alpha").get("agent-framework-memory/btc") == "bullish"
    assert "does not govern" not in caplog.text
