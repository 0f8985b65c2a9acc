"""Contradictions between memories that have no keys."""

import asyncio

import pytest
from autogen_core.memory import ListMemory, MemoryQueryResult
from autogen_ext.models.replay import ReplayChatCompletionClient

from agentambit import acting_as
from agentambit_autogen import AmbitMemory, attach, knowledge_tools
from tests.adapters.autogen.scripted import Model, agent, call, team, text
from tests.support.judges import as_chat_model, conflict, tells_both

FRIDAY, MONDAY = "The launch is Friday.", "The launch is Monday."


class Oldest(ListMemory):
    """A search that only ever finds the first memory."""

    async def query(self, query="", cancellation_token=None, limit=None):
        return MemoryQueryResult(results=self.content[:1])


class Client(Model):
    """A judge that works only on the loop where it was made, as a pooled connection does."""

    def __init__(self):
        super().__init__()
        self.loop = asyncio.get_running_loop()

    async def create(self, messages, **options):
        assert asyncio.get_running_loop() is self.loop
        await asyncio.sleep(0)
        self.script = [as_chat_model(messages[0].content)]
        return await super().create(messages)


def notes(name, memory, fact):
    async def note() -> str:
        """Remember it."""
        await memory.add(text(fact, topic="launch"))
        return "noted"

    return agent(name, call("note"), tools=[note])


async def told(memory, first, second):
    await team(notes("warren", memory, first), notes("qin", memory, second)).run(task="go")
    await (tony := agent("tony", memory=[memory])).run(task="When?")
    return tony.model.prompt


@pytest.mark.parametrize("wraps", [None, Oldest])
async def test_the_third_model_hears_both_sides_when_it_is_shown_one(wraps, file_ws):
    client = Client()
    memory = AmbitMemory(workspace=file_ws, wraps=wraps and wraps(), limit=1, judge=client)
    assert tells_both(await told(memory, FRIDAY, MONDAY), warren=FRIDAY, qin=MONDAY)
    assert [each.reason for each in file_ws.violations()] == ["meaning"]
    assert [len(messages) for messages in client.seen] == [1]


async def test_a_paraphrase_raises_nothing(file_ws):
    memory = AmbitMemory(workspace=file_ws, judge=conflict)
    assert " wrote " not in await told(memory, "The stake is big.", "The stake is large.")
    assert file_ws.violations() == []


async def test_users_never_meet(file_ws):
    memory = AmbitMemory(workspace=file_ws, judge=(client := Client()))
    for user, fact in ("ann", FRIDAY), ("bob", MONDAY):
        with acting_as(agent_id=f"for-{user}", user_id=user):
            await memory.add(text(fact))
    assert (client.seen, file_ws.violations()) == ([], [])


async def test_attach_gives_its_judge_to_the_teams_memories(file_ws):
    memory = AmbitMemory(workspace=file_ws)
    await memory.add(text(FRIDAY))
    tony = agent("tony", memory=[memory])
    desk = await attach(team(notes("qin", memory, MONDAY), tony), file_ws, judge=Client())
    await desk.run(task="go")
    assert tells_both(tony.model.prompt, app=FRIDAY, qin=MONDAY)


async def test_a_dumped_memory_keeps_its_model_client(file_ws):
    judge = ReplayChatCompletionClient(["1: contradicts"])
    dumped = AmbitMemory(workspace=file_ws.location, judge=judge).dump_component()
    prompt = await told(AmbitMemory.load_component(dumped), FRIDAY, MONDAY)
    assert tells_both(prompt, warren=FRIDAY, qin=MONDAY)


async def test_the_graphs_recall_tells_of_an_episode_that_it_did_not_find(file_ws):
    tools = knowledge_tools(file_ws, judge=Client())
    for name, fact in ("warren", FRIDAY), ("qin", MONDAY):
        await agent(name, call("remember", text=fact), tools=tools).run(task="go")
    tony = agent("tony", call("recall", query="Friday"), tools=tools, reflect_on_tool_use=True)
    await tony.run(task="When?")
    assert tells_both(tony.model.prompt, warren=FRIDAY, qin=MONDAY)
