import pytest
from agent_framework import (
    FileCheckpointStorage,
    InMemoryCheckpointStorage,
    WorkflowBuilder,
    WorkflowCheckpoint,
    WorkflowCheckpointException,
)

from agentambit import Blocked, InvalidInput, acting_as
from agentambit_agent_framework import AmbitCheckpointStorage
from tests.adapters.agent_framework.scripted import agent, run

DESK = {"workflow_name": "desk"}


class Hosted:
    """A storage that has nothing but the protocol's methods."""

    def __init__(self):
        self.inner = InMemoryCheckpointStorage()

    def __getattr__(self, name):
        return getattr(self.inner, name)


def checkpoint(name, **state):
    return WorkflowCheckpoint("desk", "graph", name, state=state)


@pytest.fixture
def stock(request, tmp_path):
    kinds = {"file": FileCheckpointStorage(tmp_path / "saved"), "hosted": Hosted(), "none": None}
    return kinds.get(request.param, InMemoryCheckpointStorage())


wrapping = pytest.mark.parametrize("stock", ["file", "memory", "hosted"], indirect=True)
with_or_without = pytest.mark.parametrize("stock", ["none", "file", "hosted"], indirect=True)


@with_or_without
async def test_it_answers_as_a_storage_does(ws, stock):
    storage = AmbitCheckpointStorage(stock, ws)
    assert await storage.get_latest(**DESK) is None
    one, two = checkpoint("z", pair=(1, 2), limit=float("inf")), checkpoint("a")
    for each in (one, two, one, WorkflowCheckpoint("desk/other", "graph")):
        assert await storage.save(each) == each.checkpoint_id
    assert (await storage.load("z"), await storage.get_latest(**DESK)) == (one, two)
    assert sorted(await storage.list_checkpoint_ids(**DESK)) == ["a", "z"]
    assert [await storage.delete("a"), await storage.delete("a")] == [True, False]
    assert await storage.list_checkpoints(**DESK) == [one]
    with pytest.raises(WorkflowCheckpointException):
        await storage.load("a")
    assert ws.violations() == []


@with_or_without
@pytest.mark.parametrize("other", ["beta", "default"])
async def test_no_call_reaches_another_scopes(file_ws, stock, other):
    storage, secret = AmbitCheckpointStorage(stock, file_ws), checkpoint("one", secret=1)
    with acting_as(project_id="alpha"):
        await storage.save(secret)
    with acting_as(project_id=other):
        assert await storage.list_checkpoints(**DESK) == []
        assert await storage.list_checkpoint_ids(**DESK) == []
        assert await storage.get_latest(**DESK) is None
        for spelling in ("one", "./one"):
            with pytest.raises((Blocked, WorkflowCheckpointException)):
                await storage.load(spelling)
        if stock is None:
            assert not await storage.delete("one")
        else:
            for refused in (storage.delete("one"), storage.save(checkpoint("one"))):
                with pytest.raises(Blocked):
                    await refused
    with acting_as(project_id="alpha"):
        assert await storage.load("one") == secret
    assert {violation.type for violation in file_ws.violations()} == {"bleed"}


@wrapping
async def test_older_checkpoints_are_hidden_until_they_are_adopted(file_ws, stock):
    for user in ("ann", "bob"):
        await stock.save(checkpoint(user, user=user))
    storage = AmbitCheckpointStorage(stock, file_ws)
    with acting_as(user_id="ann"):
        assert await storage.get_latest(**DESK) is None
        with pytest.raises(InvalidInput, match="adopt"):
            await storage.load("ann")
    adoption = await storage.adopt(
        by=lambda saved: {"user_id": saved.state["user"]}, workflow_names=["desk"]
    )
    assert adoption.adopted == ["ann", "bob"]
    with acting_as(user_id="ann"):
        assert await storage.list_checkpoint_ids(**DESK) == ["ann"]


@wrapping
async def test_erasure_reaches_the_wrapped_storage(file_ws, stock):
    for user in ("ann", "bob"):
        await AmbitCheckpointStorage(stock, file_ws, user_id=user).save(checkpoint(user))
    after_a_restart = AmbitCheckpointStorage(stock, file_ws)
    is_stock = not isinstance(stock, Hosted)
    erased = file_ws.erase(user_id="ann") if is_stock else await file_ws.aerase(user_id="ann")
    assert (erased.wrapped, erased.unreadable) == (1, [])
    assert await stock.list_checkpoint_ids(**DESK) == ["bob"]
    assert await after_a_restart.apurge() == 0


async def test_an_adopted_run_resumes_for_its_new_owner(file_ws):
    def build(storage):
        return WorkflowBuilder(name="desk", start_executor=tony, checkpoint_storage=storage).build()

    stock, tony = InMemoryCheckpointStorage(), agent("tony")
    await run(older := build(stock), "I like tea")
    storage = AmbitCheckpointStorage(stock, file_ws)
    await storage.adopt(user_id="ann")
    with acting_as(user_id="ann"):
        await (workflow := build(storage)).run(checkpoint_id=older.get_last_checkpoint_id())
        await run(workflow)
    assert "I like tea" in tony.client.prompt
