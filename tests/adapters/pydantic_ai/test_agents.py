"""Agents that share the harness's memory."""

import asyncio
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, Instrumentation
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai_harness import Memory

from agentambit import InvalidInput, acting_as
from agentambit_pydantic_ai import AmbitCapability, AmbitMemoryStore, knowledge_tools, memory_tools
from tests.adapters.pydantic_ai.scripted import Scripted, adds, agent, call, reads, replaces
from tests.adapters.scenarios.team import in_another_process

BULLISH, NEUTRAL = "BTC looks bullish", "BTC looks neutral"
with_and_without = pytest.mark.parametrize("ambit", [True, False], ids=["capability", "alone"])


async def ran(*arguments, **options):
    member = agent(*arguments, **options)
    await member.run("go")
    return member.model


async def text(store, file="MEMORY.md"):
    return (await store.read(f"main/{file}", max_chars=99_999)).content


def sides(workspace):
    return [[party.agent_id for party in each.parties] for each in workspace.violations()]


def writers(workspace):
    events = (e for e in workspace.audit() if e.op == "write" and "operations" not in e.namespace)
    return {(e.namespace, e.agent_id, e.project_id, e.user_id) for e in events}


def hears_both(prompt):
    return "DISPUTED" in prompt and all(
        f'"{name}" wrote' in prompt and view in prompt
        for name, view in [("warren", BULLISH), ("qin", NEUTRAL)]
    )


async def dispute(store, file="MEMORY.md", **options):
    """Warren writes while qin's model is thinking. Returns qin's model."""
    outside = copy_context()

    def warren():
        run = ran("warren", store, adds(BULLISH, file), **options)
        return asyncio.create_task(run, context=outside)

    return await ran("qin", store, warren, replaces(BULLISH, NEUTRAL, file), **options)


@with_and_without
async def test_replacing_a_line_that_the_model_never_saw_is_contention(store, file_ws, ambit):
    qin = await dispute(store, ambit=ambit)
    assert sides(file_ws) == [["warren", "qin"]]
    assert "DISPUTED" in qin.prompt and not qin.failed
    assert hears_both((await ran("tony", store, ambit=ambit)).prompt)
    assert await text(store) == f"{NEUTRAL}\n"


@with_and_without
async def test_replacing_a_line_of_the_snapshot_leaves_a_remark(store, file_ws, ambit):
    await ran("warren", store, adds(BULLISH), ambit=ambit)
    await ran("qin", store, replaces(BULLISH, NEUTRAL), ambit=ambit)
    tony = (await ran("tony", store, ambit=ambit)).prompt
    assert 'NOTE: "qin" replaced what "warren" wrote' in tony and BULLISH in tony
    assert file_ws.violations() == []


@pytest.mark.parametrize(("old", "alarms"), [(BULLISH, 1), ("GOLD is flat", 0)])
async def test_a_line_that_the_snapshot_left_out_was_not_seen(store, file_ws, old, alarms):
    await ran("warren", store, adds(f"{BULLISH}\nOIL is up\nGOLD is flat"))
    await ran("qin", store, replaces(old, NEUTRAL), memory={"max_lines": 2})
    assert len(file_ws.violations()) == alarms


async def test_an_edit_that_failed_has_shown_the_model_nothing(store, file_ws):
    await ran("warren", store, adds(BULLISH, "btc"))
    await ran("qin", store, replaces("wrong", "x", "btc"), replaces(BULLISH, NEUTRAL, "btc"))
    assert sides(file_ws) == [["warren", "qin"]]


async def test_deleting_a_file_that_the_model_never_saw_is_contention(store, file_ws):
    await ran("warren", store, adds(BULLISH, "btc"), adds("GOLD is flat", "gold"))
    deletes = [call("delete_memory", file=file) for file in ("gold", "btc")]
    await ran("qin", store, reads("gold"), *deletes)
    assert [each.key for each in file_ws.violations()] == ["main/btc.md"]


@with_and_without
async def test_edits_of_different_lines_all_survive(store, file_ws, ambit):
    names = "warren", "qin", "tony", "pia"
    await ran("boss", store, adds("\n".join(f"{name}: to do" for name in names)))
    started = asyncio.Barrier(len(names))

    def edits(name):
        return started.wait, replaces(f"{name}: to do", f"{name}: done"), adds(f"by {name}")

    await asyncio.gather(*(ran(name, store, *edits(name), ambit=ambit) for name in names))
    lines = (await text(store)).splitlines()
    assert lines[:4] == [f"{name}: done" for name in names]
    assert sorted(lines[4:]) == sorted(f"by {name}" for name in names)
    assert file_ws.violations() == []


async def test_a_teammates_new_line_can_be_removed_and_that_is_contention(store, file_ws):
    await ran("boss", store, adds("Views"))
    await dispute(store)
    assert (await text(store), sides(file_ws)) == (f"Views\n{NEUTRAL}\n", [["warren", "qin"]])


async def test_parallel_tool_calls_contend_only_over_the_same_thing(store, file_ws):
    both = [call("ambit_set", path="btc", value=view) for view in (BULLISH, NEUTRAL)]
    await ran("warren", store, [adds(n) for n in "abcdef"], both, tools=memory_tools())
    assert sorted((await text(store)).split()) == [*"abcdef"]
    assert [each.key for each in file_ws.violations()] == ["btc"]


@pytest.mark.parametrize("supervised", [True, False], ids=["supervisor", "workers"])
async def test_agents_that_one_turns_tools_run_are_side_by_side(file_ws, supervised):
    done, store = asyncio.Event(), AmbitMemoryStore(file_ws)
    scripts = {
        "warren": [adds(BULLISH, "btc"), done.set],
        "qin": [done.wait, reads("btc"), replaces(BULLISH, NEUTRAL, "btc")],
    }

    async def ask(name: str) -> str:
        await ran(name, store, *scripts[name], ambit=not supervised)
        return "done"

    await ran("boss", None, [call("ask", name=n) for n in scripts], tools=[ask], ambit=supervised)
    assert sides(file_ws) == [["warren", "qin"]]


async def test_runs_that_share_only_a_conversation_id_are_no_revision(store, file_ws):
    for name, step in [("warren", adds(BULLISH, "a")), ("qin", replaces(BULLISH, NEUTRAL, "a"))]:
        await agent(name, store, step).run("go", conversation_id=str(file_ws.location))
    assert sides(file_ws) == [["warren", "qin"]]


# Notices


async def streamed(member, **options):
    async with member.run_stream("go", **options) as result:
        await result.get_output()
    return result


async def iterated(member, **options):
    async with member.iter("go", **options) as run:
        async for _ in run:
            pass
    return run.result


async def plainly(member, **options):
    return await member.run("go", **options)


@pytest.mark.parametrize("run", [plainly, streamed, iterated])
async def test_every_call_is_told_until_it_is_settled_and_the_history_never(store, file_ws, run):
    await dispute(store, "btc")
    tony = agent("tony", store, reads("btc"), adds("OIL is up"))
    history = (await run(tony)).all_messages()
    history = (await run(tony, message_history=history)).all_messages()
    assert list(map(hears_both, tony.model.prompts)) == [False, True, True, True]
    assert tony.model.prompt.count("DISPUTED") == 1
    assert b"DISPUTED" not in ModelMessagesTypeAdapter.dump_json(history)
    file_ws.agent("boss").resolve("pydantic-ai/main/btc.md", NEUTRAL)
    await run(tony, message_history=history)
    assert "DISPUTED" not in tony.model.prompt
    await store.write("main/after.md", "The run is over", expected_version=None)
    assert ("pydantic-ai", "app", "default", "default") in writers(file_ws)


async def test_a_model_that_holds_an_old_snapshot_hears_what_replaced_its_line(store):
    await ran("warren", store, adds(f"# The desk's views\n{BULLISH}"))
    tony = agent("tony", store, call("search_memory", query="none"))
    history = (await tony.run("go")).all_messages()[:-1]
    await ran("qin", store, replaces(BULLISH, NEUTRAL))
    await tony.run(message_history=history)
    assert "NOTE:" in tony.model.prompt and NEUTRAL in tony.model.prompt


async def test_a_supervisor_that_is_handed_disputed_text_is_told(store):
    await dispute(store, "btc")

    async def ask() -> str:
        return (await agent("tony", store, reads("btc"), NEUTRAL).run("go")).output

    assert hears_both((await ran("boss", None, call("ask"), tools=[ask])).prompt)


@with_and_without
async def test_a_withheld_notebook_is_named_and_not_shown(store, file_ws, ambit):
    await dispute(store)
    file_ws.declare("pydantic-ai", on_contested_read="block")
    tony = await ran("tony", store, ambit=ambit)
    assert "MEMORY.md" in tony.prompt and "BTC" not in tony.prompt


async def test_without_the_capability_a_conversation_is_told_once(store):
    await dispute(store)
    tony = agent("tony", store, reads(), ambit=False)
    await tony.run("again", message_history=(await tony.run("go")).all_messages())
    assert tony.model.prompt.count("DISPUTED") == 1


@pytest.mark.parametrize("given", ["a function", "a model", "to the store"])
async def test_a_contradiction_in_two_files_reaches_the_third_model(file_ws, given):
    def judge(earlier, new):
        return {earlier, new} == {BULLISH, NEUTRAL}

    judge = Scripted("1: contradicts") if given == "a model" else judge
    store = AmbitMemoryStore(file_ws, judge=judge if given == "to the store" else None)
    ambit = AmbitCapability(judge=None if given == "to the store" else judge)
    await ran("warren", store, adds(BULLISH, "momentum"), ambit=ambit)
    qin = await ran("qin", store, adds(NEUTRAL, "volume"), ambit=ambit)
    assert [each.reason for each in file_ws.violations()] == ["meaning"]
    assert BULLISH in qin.prompt
    assert hears_both((await ran("tony", store, reads("volume"), ambit=ambit)).prompt)


async def test_a_model_that_judges_for_the_tools_is_called_on_the_apps_loop(file_ws):
    loop = asyncio.get_running_loop()
    judge = Scripted(lambda: "1: contradicts" if asyncio.get_running_loop() is loop else "1: other")
    tools = memory_tools(file_ws, judge=judge)
    for name, view in ("warren", BULLISH), ("qin", NEUTRAL):
        await agent(name, None, call("ambit_set", path=name, value=view), tools=tools).run("go")
    assert [each.reason for each in file_ws.violations()] == ["meaning"]


@pytest.mark.parametrize("by_the_environment", [False, True])
async def test_a_capability_in_shadow_leaves_the_store_its_notices(
    store, file_ws, monkeypatch, by_the_environment
):
    await ran("warren", store, adds(BULLISH, "thesis"))
    await ran("qin", store, replaces(BULLISH, NEUTRAL, "thesis"))
    monkeypatch.setenv("AMBIT_SHADOW", "1" if by_the_environment else "0")
    ambit = AmbitCapability(shadow=None if by_the_environment else True)
    tony = await ran("tony", store, reads("thesis"), ambit=ambit)
    assert BULLISH in tony.prompt and tony.prompt.count("DISPUTED") == 1
    assert [each.type for each in file_ws.violations()] == ["contention"]


def pause() -> str:
    return "approved"


def pausing(workspace, *script):
    tools = [Tool(pause, requires_approval=True), *memory_tools()]
    outputs = [str, DeferredToolRequests]
    return agent("tony", AmbitMemoryStore(workspace), *script, tools=tools, output_type=outputs)


def resume(workspace, messages, approved, *script):
    tony = pausing(workspace, *script)
    tony.run_sync(
        message_history=ModelMessagesTypeAdapter.validate_json(messages),
        deferred_tool_results=DeferredToolResults(approvals={approved: True}),
    )
    return tony.model.prompts


async def test_a_run_resumed_in_another_process_knows_what_it_had_seen(store, file_ws):
    sets = [call("ambit_set", path="oil", value=view) for view in ("OIL is up", "OIL is down")]
    await ran("warren", store, adds("GOLD is flat", "gold"), sets[0], tools=memory_tools())
    await dispute(store, "btc")
    script = reads("gold"), reads("btc"), call("ambit_get", path="oil"), call("pause")
    paused = await pausing(file_ws, *script).run("go")
    await ran("pia", store, sets[1], tools=memory_tools())
    before = len(file_ws.violations())
    state = paused.all_messages_json(), paused.output.approvals[0].tool_call_id
    edit = replaces("GOLD is flat", "GOLD is up", "gold")
    prompts = in_another_process(resume, file_ws.location, *state, edit)
    assert all(hears_both(each) and "OIL is down" in each for each in prompts)
    assert len(file_ws.violations()) == before
    assert 'NOTE: "tony" replaced' in (await ran("pia", store, reads("gold"))).prompt


# Whose call it is


@dataclass
class Deps:
    user: str


async def test_the_store_the_tools_and_inner_agents_take_from_the_capability(file_ws):
    capability = AmbitCapability(file_ws, "alpha", lambda ctx: ctx.deps.user)
    store, tools = AmbitMemoryStore(), [*memory_tools(), *knowledge_tools()]

    async def ask(ctx: RunContext[Deps]) -> str:
        return (await agent("qin", store, adds("OIL is up"), ambit=False).run("go")).output

    for user in ("ann", "bob"):
        steps = adds(f"secret of {user}"), call("ambit_set", path="n", value=user), call("ask")
        steps += (call("remember", text=user),)
        warren = agent("warren", store, *steps, ambit=capability, tools=[ask, *tools])
        await warren.run("go", deps=Deps(user))
        assert warren.model.prompt.count("secret of") == 1 and not warren.model.failed
    places = [("pydantic-ai", "qin")]
    places += [(each, "warren") for each in ("pydantic-ai", "pydantic-ai-notes", "knowledge")]
    assert writers(file_ws) == {(*p, "alpha", user) for p in places for user in ("ann", "bob")}
    assert list(Path.cwd().iterdir()) == []


async def test_a_call_without_the_capability_is_not_guessed_to_be_the_last_tenants(file_ws):
    store = AmbitMemoryStore()
    await ran("warren", store, adds(BULLISH), ambit=AmbitCapability(file_ws, "alpha"))
    with pytest.raises(InvalidInput, match="acting_as"):
        await text(store)
    with acting_as(project_id="alpha"):
        assert await text(store) == f"{BULLISH}\n"


async def test_the_tools_take_from_a_store_whose_memory_has_a_prefix(file_ws):
    memory = Memory(AmbitMemoryStore(file_ws, "alpha")).prefix_tools("team")
    steps = call("team_write_memory", content="x"), call("ambit_set", path="n", value="x")
    await ran("warren", None, *steps, ambit=memory, tools=memory_tools())
    assert writers(file_ws) == {
        (namespace, "warren", "alpha", "default")
        for namespace in ("pydantic-ai", "pydantic-ai-notes")
    }


async def test_the_tools_alone_know_their_agent_and_its_context(file_ws):
    tools = memory_tools(file_ws, user_id=lambda ctx: ctx.deps.user)
    warren = agent("warren", None, call("ambit_set", path="n", value="x"), ambit=False, tools=tools)
    await warren.run("go", deps=Deps("ann"))
    assert writers(file_ws) == {("pydantic-ai-notes", "warren", "default", "ann")}


async def test_the_capability_alone_opens_nothing():
    assert (await ran("warren", None)).prompt == "go"
    assert list(Path.cwd().iterdir()) == []


async def test_without_the_capability_a_read_after_the_answer_costs_no_model_call(store):
    await dispute(store, "btc")

    class Late(AbstractCapability):
        async def after_run(self, ctx, *, result):
            await text(store, "btc.md")
            return result

    tony = agent("tony", store, ambit=Late())

    @tony.output_validator
    async def check(output: str) -> str:
        return await text(store, "btc.md")

    assert (await tony.run("go")).output == f"{NEUTRAL}\n"
    assert len(tony.model.prompts) == 1


async def test_an_instrumented_run_has_its_violation_and_notices_on_its_spans(
    store, file_ws, tracer
):
    await ran("warren", store, adds(BULLISH, "btc"))
    qin = agent("qin", store, replaces(BULLISH, NEUTRAL, "btc"))
    settings = InstrumentationSettings(tracer_provider=tracer.provider)
    await qin.run("go", capabilities=[Instrumentation(settings=settings)])
    spans = [span for span in tracer.exporter.get_finished_spans() if span.events]
    assert [name for name, _ in tracer.events()] == ["ambit.violation", "ambit.notice"]
    assert spans[0].name == "memory.write"
    traces = {event.trace_id for event in file_ws.audit() if event.agent_id == "qin"}
    assert traces == {f"{spans[0].context.trace_id:032x}"}
