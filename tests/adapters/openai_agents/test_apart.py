"""No notice passes between agents of two projects, and agents that code chains are heard."""

import pytest
from agents import OpenAIResponsesCompactionSession, Runner, handoff
from agents.extensions.handoff_filters import remove_all_tools
from pydantic import BaseModel

from agentambit_openai_agents import AmbitHooks, AmbitSession, memory_tools
from tests.adapters.openai_agents.scripted import agent, as_tool, call, gets, sets

BULLISH, NEUTRAL = "BTC looks bullish", "BTC looks neutral"
THESIS = "openai-agents-memory/thesis"


class Verdict(BaseModel):
    feedback: str


@pytest.fixture
def ask(file_ws):
    session = AmbitSession("chat", file_ws)
    return lambda member, said: Runner.run(member, said, session=session, hooks=AmbitHooks())


@pytest.mark.parametrize("project", ["alpha", "beta"])
@pytest.mark.parametrize("by_handoff", [False, True])
async def test_a_helper_hears_of_what_its_lead_read_only_in_its_own_project(
    file_ws, project, by_handoff
):
    tools = memory_tools(file_ws, "alpha")
    for name, view in [("warren", BULLISH), ("qin", NEUTRAL)]:
        await Runner.run(agent(name, sets("thesis", view), tools=tools), "go")
    helper = agent("helper", tools=memory_tools(file_ws, project))
    if by_handoff:
        steps = gets("thesis"), call("transfer_to_helper")
        passing = handoff(helper, input_filter=remove_all_tools)
        lead = agent("lead", *steps, tools=tools, handoffs=[passing])
    else:
        steps = gets("thesis"), call("helper", input=NEUTRAL)
        lead = agent("lead", *steps, tools=[*tools, as_tool(helper)])
    await Runner.run(lead, f"Is it so that {NEUTRAL}?")
    assert ("DISPUTED" in helper.model.instructions) is (project == "alpha")


async def test_a_flow_that_code_chains_on_one_session_is_heard(ask, file_ws):
    steps = {"warren": sets("thesis", BULLISH), "qin": sets("thesis", NEUTRAL)}
    for name, step in steps.items():
        await ask(agent(name, step), "Your view?")
    await ask(tony := agent("tony", gets("thesis")), "Decide.")
    [result] = tony.model.results[-1:]
    assert 'NOTE: "qin" replaced what "warren" wrote' in result and BULLISH in result
    assert "after seeing it" not in result and file_ws.violations() == []


@pytest.mark.parametrize("is_fed_back", [False, True])
async def test_an_agent_that_is_asked_again_has_a_new_turn_unless_it_is_fed_an_answer(
    ask, file_ws, is_fed_back
):
    writer = agent("writer", "A draft.", sets("thesis", BULLISH))
    verdict = Verdict(feedback="It needs more conviction.")
    judge = agent("judge", sets("thesis", NEUTRAL), verdict.model_dump_json(), output_type=Verdict)
    await ask(writer, "Write.")
    feedback = (await ask(judge, "Judge it.")).final_output.feedback
    await ask(writer, f"Feedback: {feedback}" if is_fed_back else "I have changed my mind.")
    assert bool(file_ws.agent("tony").read(THESIS).notice) is is_fed_back
    assert file_ws.violations() == []


async def test_a_session_inside_one_of_the_sdks_still_names_the_runs_project(file_ws):
    inner = AmbitSession("chat", file_ws, "alpha")
    session = OpenAIResponsesCompactionSession(
        "chat", inner, should_trigger_compaction=lambda _: False
    )
    await Runner.run(agent("warren", sets("thesis", BULLISH)), "go", session=session)
    assert file_ws.agent("tony", project_id="alpha").get(THESIS) == BULLISH
