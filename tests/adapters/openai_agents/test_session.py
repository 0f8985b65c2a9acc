"""`AmbitSession` answers as `SQLiteSession` does, for its own project and user."""

import asyncio
import random

import pytest
from agents import RunConfig, Runner, Session, SessionSettings, SQLiteSession

from agentambit import InvalidInput, Workspace, acting_as
from agentambit.adapting import stacks
from agentambit_openai_agents import AmbitHooks, AmbitSession
from tests.adapters.openai_agents.scripted import agent, call, sets
from tests.adapters.scenarios.team import in_another_process


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


async def test_random_histories_answer_as_sqlite_does(ws):
    ours, theirs, chance = AmbitSession("chat", ws), SQLiteSession("chat"), random.Random(7)
    assert isinstance(ours, Session)
    for step in range(250):
        method, *arguments = chance.choices(
            [
                [
                    "add_items",
                    said(*(f"{step}.{n}" for n in range(chance.choice([0, 1, 1, 2, 3])))),
                ],
                ["add_items", said(*(f"{step}.{n}" for n in range(20)))],
                ["pop_item"],
                ["get_items", chance.choice([None, -1, 0, 1, 2, 5, 30, 10**6])],
                ["clear_session"],
            ],
            [10, 0.5, 16, 10, 0.7],
        )[0]
        if chance.random() < 0.05:  # as if another process went on
            stacks._tails_of.cache_clear()
        answers = [await getattr(each, method)(*arguments) for each in (ours, theirs)]
        assert answers[0] == answers[1], (step, method)
    assert ws.violations() == []


async def test_whatever_sqlite_keeps_comes_back_the_same(file_ws):
    odd = ["\ud800 \x00", float("inf"), {1: (2, 3)}, 2**80, {"back_to": 1, "keep": 1}]
    items = [{"role": "user", "content": each} for each in odd] + said(*["x" * 2**23] * 2)
    ours, theirs = AmbitSession("a/../b" * 300, file_ws), SQLiteSession("chat")
    for each in (ours, theirs):
        await each.add_items(items)
    assert await ours.get_items() == await theirs.get_items()


@pytest.mark.parametrize("bad", [object(), "x" * 2**24], ids=["no JSON", "too large"])
async def test_a_bad_item_is_refused_with_all_that_came_with_it(file_ws, bad):
    session = AmbitSession("chat", file_ws)
    await session.add_items(said("kept"))
    with pytest.raises(InvalidInput):
        await session.add_items(said(*"abcdefghijklmnopqrstuvwxyz", bad))
    assert await session.get_items() == said("kept")


@pytest.mark.parametrize("ids", [("",), (7,), ("chat", None, 7)])
def test_a_bad_id_is_refused_at_once(ids):
    with pytest.raises(InvalidInput):
        AmbitSession(*ids)


async def test_a_read_costs_what_it_asks_for_however_much_was_added_or_popped(file_ws):
    session = AmbitSession("chat", file_ws)
    for number in range(300):
        await session.add_items(said(number))
    assert [await session.pop_item() for _ in range(150)] == said(*range(299, 149, -1))
    stacks._tails_of.cache_clear()
    assert await session.get_items(3) == said(147, 148, 149)
    reads = [each for each in file_ws.audit() if each.op == "read" and each.first_version]
    assert max(each.version - each.first_version for each in reads) < 10
    assert len(reads) < 150 * 3


async def test_racing_calls_lose_nothing_and_pop_no_item_twice(ws):
    sessions = [AmbitSession("chat", ws) for _ in range(6)]
    batches = [said(*(f"{n}.{i}" for i in range(20))) for n in range(6)]
    await asyncio.gather(*map(AmbitSession.add_items, sessions, batches))
    items = await sessions[0].get_items()
    assert sorted((items[at : at + 20] for at in range(0, 120, 20)), key=str) == batches
    popped = await asyncio.gather(*(each.pop_item() for each in sessions * 3))
    assert sorted(popped, key=str) == sorted(items[-18:], key=str)
    assert await sessions[0].get_items() == items[:-18]


async def test_what_expired_does_not_come_back(tmp_path, clock):
    with Workspace.init(tmp_path / "timed", clock=clock) as ws:
        ws.declare("openai-agents-sessions", policy="shared", retention_days=1)
        session = AmbitSession("chat", ws)
        await session.add_items(said("old"))
        clock.advance(days=2)
        await session.add_items(said("new"))
        for text in "abcd":
            await session.add_items(said(text))
        assert [await session.pop_item() for _ in range(6)] == [*said(*"dcba", "new"), None]


async def test_a_reader_gets_a_copy_of_its_own(file_ws):
    session = AmbitSession("chat", file_ws)
    await session.add_items(said("kept"))
    for _ in range(3):
        [item] = await session.get_items()
        assert item.pop("content") == "kept"


async def test_limits_reach_the_model(file_ws):
    session, pia = AmbitSession("chat", file_ws, session_settings={"limit": 2}), agent("pia")
    await session.add_items(said(*"abcd"))
    await Runner.run(pia, "e", session=session)
    assert pia.model.last_call.input == said(*"cde")
    config = RunConfig(session_settings=SessionSettings(limit=3))
    await Runner.run(pia, "f", session=session, run_config=config)
    assert pia.model.last_call.input[0] == said("d")[0]


async def test_items_name_the_agent_that_added_them(file_ws):
    warren = agent("warren", call("transfer_to_qin"), handoffs=[agent("qin")])
    session = AmbitSession("chat", file_ws)
    await Runner.run(warren, "go", session=session)
    await session.add_items(said("thanks"))
    authors = [each.agent_id for each in file_ws.audit() if each.op == "write"]
    assert (authors[0], *authors[-2:]) == ("warren", "qin", "app")


async def test_the_hooks_ids_reach_the_session_and_are_never_guessed_afterwards(file_ws):
    session, pia = AmbitSession("chat", file_ws), agent("pia")
    await Runner.run(pia, "secret", session=session, hooks=AmbitHooks(project_id="alpha"))
    assert len(await session.get_items()) == 2
    await Runner.run(pia, "hello", session=session, hooks=AmbitHooks(project_id="beta"))
    assert "secret" not in pia.model.prompt
    with pytest.raises(InvalidInput, match="acting_as"):
        await session.get_items()
    with acting_as(project_id="alpha"):
        assert (await session.get_items())[0] == said("secret")[0]


async def test_an_id_can_come_from_the_runs_context(file_ws):
    session = AmbitSession("chat", file_ws, user_id=lambda run: run.context["user"])
    for user in ("ann", "bob"):
        pia = agent("pia", sets("name", user))
        await Runner.run(pia, f"I am {user}", session=session, context={"user": user})
    assert "ann" not in pia.model.prompt
    assert {each.user_id for each in file_ws.audit() if each.op == "write"} == {"ann", "bob"}


def erase_ann(location):
    with Workspace.open(location) as workspace:
        workspace.erase(user_id="ann")


async def test_erasing_one_user_leaves_the_rest_of_a_shared_conversation_in_use(file_ws):
    file_ws.declare("openai-agents-sessions", policy="shared", kind="state")
    session = AmbitSession("chat", file_ws)
    for number, name in enumerate(["bob", "ann", "ann", "ann", "bob", "bob", "bob", "ann"]):
        with acting_as(user_id=name):
            await session.add_items(said(number))
    with acting_as(user_id="bob"):
        assert await session.get_items(1) == said(7)
        in_another_process(erase_ann, file_ws.location)
        assert await session.get_items(1) == said(6)
        assert await session.get_items() == await session.get_items(4) == said(0, 4, 5, 6)
        assert await session.pop_item() == said(6)[0]
