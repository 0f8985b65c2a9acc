"""Each framework's own memory, with no `judge=`: the local models find the contradictions."""

import asyncio

import pytest
from transformers import pipeline

from agentambit.meaning.local import EMBEDDER
from tests.support.judges import tells_both

FRIDAY, MONDAY = "The launch is on Friday.", "The launch is on Monday."
PARAPHRASE = "The launch takes place on Friday."
OTHERS = "The standup is at nine every weekday.", "Maria runs the Lisbon office."


async def langmem(ws, second):
    tools = pytest.importorskip("langmem")
    from agentambit_langchain import AmbitStore
    from tests.adapters.langchain.support import GO, agent

    store, labels = AmbitStore(ws), ("memories",)
    both = [tools.create_manage_memory_tool(labels), tools.create_search_memory_tool(labels)]
    for name, text in ("ivo", OTHERS[0]), ("warren", FRIDAY), ("qin", second):
        agent(name, ("manage_memory", {"content": text}), tools=both, store=store).invoke(GO)
    search = "search_memory", {"query": "launch Friday", "limit": 1}
    (tony := agent("tony", search, tools=both, store=store)).invoke(GO)
    return tony.model.last_prompt


def crewai_prompt(ws, second):
    from crewai.memory.unified_memory import Memory

    from agentambit_crewai import AmbitStorage
    from tests.adapters.crewai.scripted import Script, use

    features = pipeline("feature-extraction", EMBEDDER)

    def embed(texts):
        means = (features(text, return_tensors=True)[0].mean(0) for text in texts)
        return [(each / each.norm()).tolist() for each in means]

    said = {"ivo": OTHERS[0], "warren": FRIDAY, "qin": second}
    script = Script(**{role: [use("save_to_memory", contents=[t])] for role, t in said.items()})
    memory = Memory(llm=script.llm, embedder=embed, storage=AmbitStorage(ws))
    ask = "When is the launch?"
    script.crew(*said, "tony", ask=ask, memory=memory, parallel=list(said)).kickoff()
    return script.prompts["tony"]


async def crewai(ws, second):
    pytest.importorskip("crewai")
    return await asyncio.to_thread(crewai_prompt, ws, second)


async def autogen(ws, second):
    adapter = pytest.importorskip("agentambit_autogen")
    from tests.adapters.autogen.scripted import agent, text

    for name, said in ("ivo", OTHERS[0]), ("warren", FRIDAY), ("qin", second):
        await adapter.AmbitMemory(workspace=ws, agent_id=name).add(text(said))
    tony = agent("tony", memory=[adapter.AmbitMemory(workspace=ws, limit=1)])
    await tony.run(task="When is the launch?")
    return tony.model.prompt


async def adk(ws, second):
    pytest.importorskip("google.adk")
    from tests.adapters.adk.scripted import agent
    from tests.adapters.adk.test_meaning import Remembering

    desk = Remembering(ws)
    for name, asked, said in [
        ("ivo", "Good morning! How are you today?", f"I am doing well, thanks. {OTHERS[0]}"),
        ("pia", "Hi, I am not doing so well.", f"Sorry to hear that. {OTHERS[1]}"),
        ("warren", "Is the launch on Sunday?", FRIDAY),
        ("qin", "Thanks a lot. What about the launch?", second),
    ]:
        await desk.talk(agent(name, said), name, text=asked)
    return await desk.told("Friday")


@pytest.fixture(params=[langmem, crewai, autogen, adk])
def third_prompt(request, file_ws, tmp_path, monkeypatch):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    return lambda second: request.param(file_ws, second)


async def test_the_third_model_hears_both_sides(third_prompt, file_ws):
    assert tells_both(await third_prompt(MONDAY), warren=FRIDAY, qin=MONDAY)
    assert len(file_ws.contradictions()) == 1


async def test_a_paraphrase_raises_nothing(third_prompt, file_ws):
    prompt = await third_prompt(PARAPHRASE)
    assert "Friday" in prompt
    assert " wrote " not in prompt
    assert (file_ws.violations(), list(file_ws.contradictions())) == ([], [])
