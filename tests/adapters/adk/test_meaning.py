"""Contradictions between the events that a memory service is given."""

import asyncio

import pytest
from google.adk.memory import InMemoryMemoryService
from google.adk.models import LlmResponse
from google.adk.tools import load_memory, preload_memory
from google.genai import types

from agentambit import acting_as
from agentambit_adk import AmbitPlugin
from tests.adapters.adk.scripted import Desk, Model, agent, call, in_turn, side_by_side
from tests.support.judges import Scripted, as_chat_model, conflict, tells_both

FRIDAY, MONDAY = "The launch is Friday.", "The launch is Monday."
MEMORIES = "adk-state-memories"


class Anonymous(InMemoryMemoryService):
    """Returns memories without their ids."""

    async def search_memory(self, **query):
        found = await super().search_memory(**query)
        found.memories = [each.model_copy(update={"id": None}) for each in found.memories]
        return found


class Remembering(Desk):
    def __init__(self, ws, judge=None, service=InMemoryMemoryService):
        self.memory = service()
        super().__init__(AmbitPlugin(ws, judge=judge), memory_service=self.memory)

    async def talk(self, root, session, user="ann", text="go"):
        await self.run(root, session, user, text)
        await self.memory.add_session_to_memory(await self.session(session, user))

    async def told(self, query, user="ann"):
        await self.run(tony := agent("tony", tools=[preload_memory]), f"{query}?", user, query)
        return tony.model.prompt

    async def disagree(self):
        await self.talk(agent("warren", FRIDAY), "s1")
        await self.talk(agent("qin", MONDAY), "s2")


@pytest.mark.parametrize("service", [InMemoryMemoryService, Anonymous])
async def test_the_third_model_hears_both_sides_when_the_search_finds_one(service, file_ws):
    await (desk := Remembering(file_ws, conflict, service)).disagree()
    assert tells_both(await desk.told("Friday"), warren=FRIDAY, qin=MONDAY)
    tony = agent("tony", call("load_memory", query="Monday"), tools=[load_memory])
    await desk.run(tony, "s3")
    assert tells_both(tony.model.prompt, warren=FRIDAY, qin=MONDAY)
    assert [(each.reason, each.agent_id) for each in file_ws.violations()] == [("meaning", "qin")]


async def test_a_model_judges_on_the_apps_own_loop(file_ws):
    loops = []

    class Judge(Model):
        async def generate_content_async(self, llm_request, stream=False):
            loops.append(asyncio.get_running_loop())
            answer = as_chat_model(llm_request.contents[0].parts[0].text)
            yield LlmResponse(content=types.Content(parts=[types.Part(text=answer)]))

    await (desk := Remembering(file_ws, Judge())).disagree()
    assert "DISPUTED" in await desk.told("Friday")
    assert loops == [asyncio.get_running_loop()]


async def test_paraphrases_questions_and_small_talk_raise_nothing(file_ws):
    desk = Remembering(file_ws, judge := Scripted())
    await desk.talk(agent("warren", "The stake is big."), "s1", text="Hello there!")
    await desk.talk(agent("qin", "The stake is large. The stake is small?"), "s2", text="Thanks!")
    await desk.talk(
        agent("ivo", "I'm doing well. You're welcome!"), "s3", text="The stake is small, right?"
    )
    assert " wrote " not in await desk.told("stake")
    assert judge.calls == [[("The stake is big.", "The stake is large.")]]


async def test_a_persons_words_are_no_agents(file_ws):
    desk = Remembering(file_ws, conflict)
    await desk.talk(agent("warren"), "s1", text=FRIDAY)
    await desk.talk(agent("qin", MONDAY), "s2")
    assert tells_both(await desk.told("Monday"), app=FRIDAY, qin=MONDAY)
    assert file_ws.violations() == []


@pytest.mark.parametrize(("wiring", "violations"), [(in_turn, 0), (side_by_side, 1)])
async def test_an_agent_has_seen_what_it_heard_on_its_branch(wiring, violations, file_ws):
    desk = Remembering(file_ws, conflict)
    await desk.talk(wiring(agent("warren", FRIDAY), agent("qin", MONDAY)), "s1")
    assert tells_both(await desk.told("Friday"), warren=FRIDAY, qin=MONDAY)
    assert len(file_ws.violations()) == violations


async def test_an_agent_has_seen_what_was_preloaded(file_ws):
    desk = Remembering(file_ws, conflict)
    await desk.talk(agent("warren", FRIDAY), "s1")
    await desk.talk(agent("qin", MONDAY, tools=[preload_memory]), "s2", text="launch?")
    assert "NOTE: a newer memory" in await desk.told("Friday")
    assert file_ws.violations() == []


@pytest.mark.parametrize("apart", ["users", "projects", "apps"])
async def test_what_adk_keeps_apart_never_meets(apart, file_ws):
    desk = Remembering(file_ws, judge := Scripted())
    with acting_as(project_id="alpha", user_id="everyone"):
        await desk.talk(agent("warren", FRIDAY), "s1")
    user = "bob" if apart == "users" else "ann"
    with acting_as(project_id="beta" if apart == "projects" else "alpha", user_id="everyone"):
        await desk.run(agent("qin", MONDAY), "s2", user)
        session = await desk.session("s2", user)
        session.app_name = "other" if apart == "apps" else session.app_name
        await desk.memory.add_session_to_memory(session)
        assert " wrote " not in await desk.told("launch", user)
    assert judge.calls == []


async def test_a_deleted_memory_ends_its_contradiction_for_good(file_ws):
    await (desk := Remembering(file_ws, judge := Scripted())).disagree()
    session = await desk.session("s2")
    [said] = [event for event in session.events if event.author == "qin"]
    await desk.memory.delete_memory(app_name="desk", user_id="ann", memory_id=said.id)
    await desk.memory.add_session_to_memory(session)
    assert MONDAY not in await desk.told("launch")
    assert len(judge.calls) == 1


async def test_a_rewind_ends_it_too(file_ws):
    await (desk := Remembering(file_ws, conflict)).disagree()
    first = (await desk.session("s2")).events[0].invocation_id
    runner = desk.runner(agent("qin"))
    await runner.rewind_async(user_id="ann", session_id="s2", rewind_before_invocation_id=first)
    await desk.memory.add_session_to_memory(await desk.session("s2"))
    assert MONDAY not in await desk.told("launch")


@pytest.mark.parametrize("action", ["block", "hold"])
async def test_a_refused_event_does_not_reach_the_service(action, file_ws):
    file_ws.declare(MEMORIES, policy="shared", on_contention=action)
    await (desk := Remembering(file_ws, conflict)).disagree()
    await desk.talk(agent("qin", "The launch room is booked."), "s2")
    prompt = await desk.told("launch")
    assert (FRIDAY in prompt, "booked" in prompt, MONDAY in prompt) == (True, True, False)
    assert len(file_ws.violations()) == 1


async def test_with_no_judge_none_of_the_text_is_kept(file_ws):
    await Remembering(file_ws).disagree()
    assert MEMORIES not in file_ws.config.namespaces
