"""Identity, order and notices in real runs."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from agents import (
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    trace,
)
from agents.run_config import ModelInputData
from agents.testing import function_call

from agentambit import Blocked, InvalidInput, acting_as
from agentambit_openai_agents import AmbitHooks, AmbitSession, knowledge_tools, memory_tools
from tests.adapters.openai_agents.scripted import Script, agent, as_tool, call, gets, hand_in, sets
from tests.adapters.scenarios.team import in_another_process
from tests.support import schema_rules

BULLISH, NEUTRAL = "BTC looks bullish", "BTC looks neutral"
THESIS = "openai-agents-memory/thesis"


@pytest.fixture(autouse=True)
def nearest(file_ws, monkeypatch):
    monkeypatch.setenv("AMBIT_WORKSPACE", file_ws.location)


def wired(chat="chat"):
    return {"session": AmbitSession(chat), "hooks": AmbitHooks()}


async def streamed(member, message, **options):
    result = Runner.run_streamed(member, message, **options)
    async for _ in result.stream_events():
        pass
    return result


async def in_sync(member, message, **options):
    return await asyncio.to_thread(Runner.run_sync, member, message, **options)


each_way = pytest.mark.parametrize("run", [Runner.run, streamed, in_sync])


def parties(workspace):
    return [sorted(party.agent_id for party in each.parties) for each in workspace.violations()]


def rival(workspace):
    """A step in which qin, elsewhere, overwrites the thesis while the model is thinking."""

    def step():
        workspace.agent("qin").set(THESIS, NEUTRAL)
        return call("ambit_list", path="")

    return step


def hears_both(member):
    told = member.model.instructions
    return all(text in told for text in ("DISPUTED", "warren", BULLISH, "qin", NEUTRAL))


@each_way
async def test_a_dispute_that_opens_later_is_told_until_it_is_settled_and_never_saved(run, file_ws):
    warren = agent("warren", sets("thesis", BULLISH), rival(file_ws), instructions="Be brief.")
    await run(warren, "go", **wired())
    assert hears_both(warren) and warren.model.instructions.startswith("Be brief.\n\n")
    assert NEUTRAL not in str(await AmbitSession("chat").get_items())
    tony = agent("tony", tools=[])
    await run(tony, "And now?", **wired())
    assert hears_both(tony)
    file_ws.agent("boss").resolve(THESIS, BULLISH)
    await run(tony, "And now?", **wired())
    assert tony.model.instructions == ""


def next_turn():
    tony = agent("tony", tools=[])
    Runner.run_sync(tony, "And now?", **wired())
    return hears_both(tony)


async def test_the_next_turn_is_told_in_another_process(file_ws):
    await Runner.run(agent("warren", sets("thesis", BULLISH)), "go", **wired())
    file_ws.agent("qin").set(THESIS, NEUTRAL)
    assert in_another_process(next_turn)


@each_way
@pytest.mark.parametrize(
    "options", [{}, {"run_config": RunConfig()}, {"on_stream": lambda event: None}], ids=" ".join
)
async def test_agents_as_tools_inherit_and_are_told_at_any_depth(run, options, file_ws):
    tony = agent("tony", tools=[])
    team = agent("warren", sets("thesis", BULLISH)), agent("qin", sets("thesis", NEUTRAL)), tony
    steps = [call("warren", input="go"), call("qin", input="go")], call("tony", input=NEUTRAL)
    lead = agent("lead", *steps, tools=[as_tool(each, **options) for each in team])
    boss = agent("boss", call("lead", input="go"), tools=[as_tool(lead, **options)])
    file_ws.declare(
        "openai-agents-memory", policy="isolated", scope_by="project", contention_window_sec=0.001
    )
    await run(boss, "go", session=AmbitSession("chat", project_id="alpha"), hooks=AmbitHooks())
    assert parties(file_ws) == [["qin", "warren"]] and hears_both(tony)
    assert {(each.project_id, each.session_id) for each in file_ws.audit() if each.key} == {
        ("alpha", "chat")
    }


@pytest.mark.parametrize("together", [True, False])
async def test_one_agents_calls_clash_only_side_by_side(together, file_ws):
    calls = [sets("thesis", BULLISH), sets("thesis", NEUTRAL)]
    await Runner.run(agent("pia", *([calls] if together else calls)), "go", **wired())
    assert parties(file_ws) == [["pia", "pia"]] * together


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("together", [True, False])
async def test_one_agents_runs_clash_only_side_by_side(together, nested, file_ws):
    async def twice() -> str:
        copies = [agent("pia", sets("thesis", view)) for view in (BULLISH, NEUTRAL)]
        runs = [Runner.run(each, "go", **({} if nested else wired())) for each in copies]
        return str(await asyncio.gather(*runs) if together else [await each for each in runs])

    if nested:
        await Runner.run(
            agent("boss", call("twice"), tools=[function_tool(twice)]), "go", **wired()
        )
    else:
        await twice()
    assert parties(file_ws) == [["pia", "pia"]] * together


async def test_a_chat_that_is_traced_as_a_whole_still_has_turns(file_ws):
    qin = agent("qin", sets("drink", "coffee"))
    host = agent("host", sets("drink", "tea"), "ok", call("transfer_to_qin"), handoffs=[qin])
    with trace("chat"):
        for message in ("Tea, please.", "No, coffee."):
            await Runner.run(host, message, **wired())
    assert "version 2" in qin.model.results[-1] and file_ws.violations() == []


async def test_a_traced_pipeline_with_no_session_tells_an_agent_with_no_tools():
    tony = agent("tony", tools=[])
    with trace("desk"):
        for name, view in ("warren", BULLISH), ("qin", NEUTRAL):
            await Runner.run(agent(name, sets("thesis", view)), "go", hooks=AmbitHooks())
        await Runner.run(tony, f"Report: {NEUTRAL}", hooks=AmbitHooks())
    assert hears_both(tony)


async def test_tenants_that_share_a_trace_and_a_session_id_hear_nothing_of_each_other():
    with trace("batch"):
        for project, view in ("alpha", BULLISH), ("alpha", NEUTRAL), ("beta", "flat"):
            pia = agent(view, sets("thesis", view), tools=memory_tools(project_id=project))
            await Runner.run(pia, "go", session=SQLiteSession("chat"))
    assert "BTC" not in pia.model.prompt


async def test_a_refused_read_brings_no_notice(file_ws):
    file_ws.declare("vault", policy="shared")
    for name, view in ("warren", BULLISH), ("qin", NEUTRAL):
        file_ws.agent(name).set("vault/thesis", view)
    pia = agent("pia", gets("vault/thesis"))
    await Runner.run(pia, "go", **wired())
    assert "closed" in pia.model.prompt and "BTC" not in pia.model.prompt


def opposed(earlier, new):
    return {"bullish", "neutral"} <= {*f"{earlier} {new}".split()}


@pytest.mark.parametrize("by_model", [False, True])
async def test_a_contradiction_under_two_keys_reaches_the_third_model(by_model, file_ws):
    judge = Script("1. contradicts") if by_model else opposed
    for name, view in ("warren", BULLISH), ("qin", NEUTRAL):
        member = agent(name, sets(f"by-{name}", view))
        await Runner.run(member, "go", session=AmbitSession(name), hooks=AmbitHooks(judge=judge))
    tony = agent("tony", gets("by-warren"))
    await Runner.run(tony, "go", session=AmbitSession("tony"), hooks=AmbitHooks(judge=judge))
    assert NEUTRAL in tony.model.prompt and "qin" in tony.model.prompt
    assert [each.reason for each in file_ws.violations()] == ["meaning"]


async def test_a_model_that_judges_for_the_tools_is_called_on_the_apps_loop(file_ws):
    loop = asyncio.get_running_loop()
    judge = Script(lambda: "1. contradicts" if asyncio.get_running_loop() is loop else "1. other")
    tools = memory_tools(file_ws, judge=judge)
    for name, view in ("warren", BULLISH), ("qin", NEUTRAL):
        await Runner.run(agent(name, sets(f"by-{name}", view), tools=tools), "go")
    assert [each.reason for each in file_ws.violations()] == ["meaning"]


@pytest.mark.parametrize("by_the_environment", [False, True])
async def test_hooks_in_shadow_lend_their_ids_and_leave_the_tools_their_notices(
    file_ws, monkeypatch, by_the_environment
):
    monkeypatch.setenv("AMBIT_SHADOW", "1" if by_the_environment else "0")
    hooks = AmbitHooks(file_ws, "alpha", shadow=None if by_the_environment else True)
    for name, view in ("warren", BULLISH), ("qin", NEUTRAL):
        await Runner.run(agent(name, sets("thesis", view)), "go", hooks=hooks)
    helper = agent("helper", tools=[])
    steps = gets("thesis"), call("helper", input=NEUTRAL)
    lead = agent("lead", *steps, tools=[*memory_tools(), as_tool(helper)])
    await Runner.run(lead, "go", hooks=hooks)
    assert "DISPUTED" in helper.model.instructions and BULLISH in helper.model.instructions
    assert {party.project_id for party in file_ws.violations()[0].parties} == {"alpha"}


@pytest.mark.parametrize("shadow", [False, True])
async def test_hooks_in_shadow_add_nothing_for_a_run_with_no_other_part(file_ws, shadow):
    hooks, tony = AmbitHooks(file_ws, shadow=shadow), agent("tony", tools=[])
    with trace("desk"):
        for name, view in ("warren", BULLISH), ("qin", NEUTRAL):
            await Runner.run(agent(name, sets("thesis", view)), "go", hooks=hooks)
        await Runner.run(tony, NEUTRAL, hooks=hooks)
    assert (tony.model.instructions == "") == shadow


async def test_hooks_in_shadow_need_no_workspace_and_leave_a_saved_run_as_it_is(tmp_path):
    hooks = AmbitHooks(tmp_path / "missing", "alpha", shadow=True)
    result = await Runner.run(agent("pia", call("hand_in"), tools=[hand_in]), "go", hooks=hooks)
    assert "ambit_place" not in result.to_state().to_json()
    assert not (tmp_path / "missing").exists()


class Own(AmbitHooks):
    async def on_llm_start(self, context, agent, system_prompt, input_items):
        self.last = system_prompt

    async def on_agent_start(self, context, agent): ...


class Several(RunHooks):
    def __init__(self, **ids):
        self.other = AmbitHooks(**ids)

    on_llm_start = Own.on_llm_start

    async def on_agent_start(self, context, agent):
        await self.other.on_agent_start(context, agent)


@pytest.mark.parametrize("kind", [Own, Several])
async def test_the_apps_hooks_and_input_filter_stay(kind, file_ws):
    def shorten(data):
        return ModelInputData(data.model_data.input[:1], "Filtered.")

    def overtaken():
        file_ws.agent("qin", project_id="alpha").set(THESIS, NEUTRAL)
        return call("ambit_list", path="")

    warren, hooks = agent("warren", sets("thesis", BULLISH), overtaken), kind(project_id="alpha")
    await Runner.run(warren, "go", hooks=hooks, run_config={"call_model_input_filter": shorten})
    assert hears_both(warren) and hooks.last == warren.model.instructions
    assert hooks.last.startswith("Filtered.") and len(warren.model.last_call.input) == 1


async def test_a_session_that_hears_of_its_project_too_late_reaches_no_model():
    pia = agent("pia")
    with pytest.raises(InvalidInput, match="give AmbitSession"):
        await Runner.run(pia, "go", session=AmbitSession("chat"), hooks=Several(project_id="alpha"))
    assert pia.model.calls == ()


def desk(nested, *steps):
    qin = agent("qin", *steps, tools=[*memory_tools(), hand_in])
    return agent("boss", tools=[as_tool(qin)]) if nested else qin


def resume(saved, nested, run=Runner.run, project="alpha"):
    async def finish():
        root = desk(nested, sets("thesis", NEUTRAL))
        state = await RunState.from_json(root, json.loads(saved))
        state.approve(*state.get_interruptions())
        await run(root, state, hooks=AmbitHooks(project_id=project))

    asyncio.run(finish())


def paused(nested):
    root = desk(nested, gets("thesis"), call("hand_in"))
    if nested:
        root.model.script.append(call("qin", input="go"))
    hooks = AmbitHooks(project_id="alpha")
    asyncio.run(Runner.run(agent("warren", sets("thesis", BULLISH)), "go", hooks=hooks))
    return json.dumps(asyncio.run(Runner.run(root, "go", hooks=hooks)).to_state().to_json())


@pytest.mark.parametrize(
    ("nested", "run", "overtaken"),
    [(False, streamed, False), (True, Runner.run, False), (False, Runner.run, True)],
)
def test_what_was_seen_travels_with_a_saved_state(nested, run, overtaken, file_ws):
    saved = paused(nested)
    if overtaken:
        file_ws.agent("pia", project_id="alpha").resolve(THESIS, "BTC is flat")
    in_another_process(resume, saved, nested, run)
    assert file_ws.agent("tony", project_id="alpha").get(THESIS) == NEUTRAL
    assert [each.reason for each in file_ws.violations()] == ["stale"] * overtaken


@pytest.mark.parametrize("run", [Runner.run, streamed])
def test_another_project_cannot_resume_a_run(run, file_ws):
    with pytest.raises(Blocked):
        resume(paused(False), False, run, "beta")
    assert [each.type for each in file_ws.violations()] == ["bleed"]


@pytest.mark.parametrize("arguments", ["{", "[]", '{"path": 1, "extra": 2}'])
async def test_bad_arguments_are_an_error_for_the_model(arguments):
    pia = agent("pia", function_call("ambit_get", arguments, call_id="1"))
    await Runner.run(pia, "go", **wired())
    assert pia.model.results[0].startswith("ERROR")


def test_the_schemas_are_strict():
    for tool in (*memory_tools(), *knowledge_tools()):
        assert tool.strict_json_schema
        assert list(schema_rules.strict(tool.name, tool.params_json_schema, "openai")) == []


async def test_a_run_that_uses_nothing_of_ambits_creates_no_workspace(monkeypatch):
    monkeypatch.delenv("AMBIT_WORKSPACE")
    await Runner.run(agent("pia", tools=[]), "go", hooks=AmbitHooks())
    assert list(Path.cwd().iterdir()) == []


def test_the_manuals_code_runs(file_ws):
    page = (Path(__file__).parents[3] / "docs" / "openai_agents.md").read_text()
    [diff] = re.findall(r"(?ms)^```diff\n(.*?)^```", page)
    program = "\n".join(line[2:] for line in diff.splitlines() if not line.startswith("-"))
    program += "\n" + "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page))
    with acting_as(user_id="ann"):
        exec(program, {"model": agent("pia", sets("thesis", BULLISH)).model})
    assert file_ws.agent("tony", project_id="alpha", user_id="ann").get(THESIS) == BULLISH
