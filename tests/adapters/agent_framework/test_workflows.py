import asyncio
from dataclasses import dataclass

import pytest
from agent_framework import (
    Executor,
    FileCheckpointStorage,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowExecutor,
    executor,
    handler,
    response_handler,
)

from agentambit import Blocked, acting_as
from agentambit_agent_framework import (
    AmbitCheckpointStorage,
    AmbitContextProvider,
    memory_tools,
)
from tests.adapters.agent_framework.scripted import agent, run, sets, text_of
from tests.adapters.scenarios.team import in_another_process


@dataclass
class View:
    text: str


def node(name, change=None):
    """It sets "btc" to `change`, or to what that makes of the value."""

    @executor(id=name)
    async def step(message: str | list[str], ctx: WorkflowContext[str]) -> None:
        if change is not None:
            ctx.set_state("btc", change(ctx.get_state("btc")) if callable(change) else change)
        await ctx.send_message("Decide")

    return step


def fan(one, other, *rest, first=None, **options):
    start, sides, join = (
        node("start", first),
        [node("warren", one), node("qin", other)],
        node("join"),
    )
    builder = WorkflowBuilder(name="desk", start_executor=start, **options)
    builder.add_fan_out_edges(start, sides).add_fan_in_edges(sides, join)
    return (builder.add_chain([join, *rest]) if rest else builder).build()


def hears_both(member):
    prompt = member.client.prompt
    return all(word in prompt for word in ("DISPUTED", "warren", "bullish", "qin", "neutral"))


@pytest.mark.parametrize("kind", [str, View, lambda text: {"view": (text, float("nan"))}])
@pytest.mark.parametrize("part", ["storage", "provider", "tools"])
async def test_one_key_set_twice_in_a_superstep_is_contention(file_ws, stream, part, kind):
    tony = agent(
        "tony",
        providers=[AmbitContextProvider(file_ws)] if part == "provider" else [],
        tools=memory_tools(file_ws) if part == "tools" else None,
    )
    storage = AmbitCheckpointStorage(workspace=file_ws) if part == "storage" else None
    await run(
        fan(kind("bullish"), kind("neutral"), tony, checkpoint_storage=storage), stream=stream
    )
    [violation] = file_ws.violations()
    assert {party.agent_id for party in violation.parties} == {"warren", "qin"}
    assert hears_both(tony)


async def test_an_agent_that_an_executor_calls_is_told_too(file_ws):
    tony = agent("tony", providers=[AmbitContextProvider(file_ws, "alpha")])

    @executor
    async def decide(message: str, ctx: WorkflowContext) -> None:
        await tony.run(message)

    await run(fan("bullish", "neutral", decide))
    assert hears_both(tony)
    assert {party.project_id for party in file_ws.violations()[0].parties} == {"alpha"}


@pytest.mark.parametrize(
    ("first", "one", "other"),
    [
        ("unknown", "bullish", "bullish"),
        (0, lambda n: n + 1, lambda n: n + 1),
        ({}, lambda views: views | {"a": 1}, lambda views: views | {"b": 2}),
        ([], lambda views: [*views, "a"], lambda views: [*views, "b"]),
        ("draft", "second draft", None),
    ],
    ids=["equal", "counter", "fields", "list", "pipeline"],
)
async def test_what_loses_nothing_raises_nothing(file_ws, first, one, other):
    tony, storage = agent("tony"), AmbitCheckpointStorage(workspace=file_ws)
    workflow = fan(one, other, tony, node_after(), first=first, checkpoint_storage=storage)
    for _ in range(2):
        await run(workflow)
    assert file_ws.violations() == []
    assert {each.text for each in tony.client.seen[-1]} == {"Decide", "ok"}


@pytest.mark.parametrize(("first", "change"), [(0, lambda n, _: n + 1), ([], lambda a, b: [*a, b])])
async def test_an_update_that_is_lost_in_a_superstep_is_contention(file_ws, first, change):
    both_have_read = asyncio.Barrier(2)

    def slow(name):
        @executor(id=name)
        async def update(message: str, ctx: WorkflowContext) -> None:
            before = ctx.get_state("btc")
            await both_have_read.wait()
            ctx.state.set("btc", change(before, name))

        return update

    start, storage = node("start", first), AmbitCheckpointStorage(workspace=file_ws)
    builder = WorkflowBuilder(start_executor=start, checkpoint_storage=storage)
    await run(builder.add_fan_out_edges(start, [slow("warren"), slow("qin")]).build())
    assert [violation.reason for violation in file_ws.violations()] == ["stale"]


def node_after():
    @executor
    async def polish(message: object, ctx: WorkflowContext) -> None:
        ctx.set_state("btc", "final")

    return polish


async def test_a_later_step_that_sets_the_key_ends_the_dispute(file_ws):
    tony = agent("tony", tools=memory_tools(file_ws))
    await run(fan("bullish", "neutral", node("judge", lambda _: "sell"), tony))
    assert "DISPUTED" not in tony.client.prompt
    assert (len(file_ws.violations()), file_ws.disputes()) == (1, [])


async def test_under_block_the_superstep_fails(file_ws):
    file_ws.declare("agent-framework-state", policy="shared", on_contention="block")
    tony = agent("tony", tools=memory_tools(file_ws))
    with pytest.raises(Blocked):
        await run(fan("bullish", "neutral", tony))
    assert tony.client.seen == []


async def test_a_workflow_with_no_ambit_part_is_left_alone(tmp_path):
    await run(fan("bullish", "neutral", tony := agent("tony")))
    assert tony.client.prompt == "Decide"
    assert list((tmp_path / "cwd").iterdir()) == []


async def test_a_sub_workflow_is_governed_by_its_parent(file_ws):
    inner = WorkflowExecutor(fan("bullish", "neutral", tony := agent("tony")), "inner")
    storage = AmbitCheckpointStorage(workspace=file_ws, project_id="alpha")
    await run(WorkflowBuilder(start_executor=inner, checkpoint_storage=storage).build())
    assert hears_both(tony)
    assert {party.project_id for party in file_ws.violations()[0].parties} == {"alpha"}


def resume(workspace, folder, checkpoint_id):
    storage = AmbitCheckpointStorage(FileCheckpointStorage(folder), workspace)
    workflow = fan("bullish", "neutral", tony := agent("tony"), checkpoint_storage=storage)
    asyncio.run(workflow.run(checkpoint_id=checkpoint_id))
    return hears_both(tony)


async def test_a_run_that_resumes_in_another_process_hears_of_the_dispute(file_ws, tmp_path):
    storage = AmbitCheckpointStorage(FileCheckpointStorage(tmp_path / "saved"), file_ws)
    await run(fan("bullish", "neutral", agent("tony"), checkpoint_storage=storage))
    saved = await storage.list_checkpoints(workflow_name="desk")
    [stopped] = [each.checkpoint_id for each in saved if each.iteration_count == 2]
    assert in_another_process(resume, file_ws.location, tmp_path / "saved", stopped)
    assert len(file_ws.violations()) == 1


async def test_a_workflow_starts_afresh_for_another_scope(file_ws):
    storage, tony = AmbitCheckpointStorage(workspace=file_ws), agent("tony")
    workflow = WorkflowBuilder(name="desk", start_executor=tony, checkpoint_storage=storage).build()
    for user in ("ann", "ann", "bob"):
        with acting_as(user_id=user):
            await run(workflow, f"I am {user}")
    assert [text_of(seen).count("I am") for seen in tony.client.seen] == [1, 2, 1]


class Ask(Executor):
    @handler
    async def ask(self, message: object, ctx: WorkflowContext[str]) -> None:
        await ctx.request_info("What next?", object, request_id="next")

    @response_handler
    async def go_on(self, request: str, response: object, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message("Go on")


def pausing(workspace, **options):
    tools = memory_tools(workspace)
    warren, qin = (agent(name, sets("drink", name), tools=tools) for name in ("warren", "qin"))
    builder = WorkflowBuilder(start_executor=warren, **options)
    return builder.add_chain([warren, Ask("ask"), qin]).build()


@pytest.mark.parametrize(("response", "alarms"), [([Message("user", ["Coffee"])], 0), (True, 1)])
async def test_only_a_reply_in_messages_is_a_persons_turn(file_ws, response, alarms):
    await run(workflow := pausing(file_ws))
    await workflow.run(responses={"next": response})
    assert len(file_ws.violations()) == alarms


async def test_another_scope_cannot_continue_a_run(file_ws, tmp_path):
    stock = FileCheckpointStorage(tmp_path / "saved")
    with acting_as(user_id="ann"):
        await run(workflow := pausing(file_ws, checkpoint_storage=stock))
    stopped = workflow.get_last_checkpoint_id()
    with acting_as(user_id="bob"):
        with pytest.raises(Blocked):
            await workflow.run(responses={"next": True})
        with pytest.raises(Blocked):
            await pausing(file_ws, checkpoint_storage=stock).run(checkpoint_id=stopped)
    with acting_as(user_id="ann"):
        await workflow.run(responses={"next": True})
    assert file_ws.agent("tony", user_id="ann").get("agent-framework-memory/drink") == "qin"


async def test_a_workflow_used_as_an_agent_passes_its_memory_to_its_models(file_ws, stream):
    memory, tony = AmbitContextProvider(file_ws, "alpha"), agent("tony")
    await memory.set("btc", "looks bullish")
    desk = WorkflowBuilder(start_executor=tony).build().as_agent(context_providers=[memory])
    for _ in range(2):
        await run(desk, stream=stream)
    assert tony.client.prompt.count("looks bullish") == 1


async def test_a_workflow_keeps_nothing_of_an_agent_call_that_failed(file_ws, stream):
    memory, tony = AmbitContextProvider(file_ws, "alpha"), agent("tony", lambda: 1 / 0)
    await memory.set("btc", "looks bullish")
    workflow = WorkflowBuilder(start_executor=tony).build()
    with pytest.raises(ZeroDivisionError):
        await run(workflow.as_agent(context_providers=[memory]), stream=stream)
    await run(workflow)
    assert "looks bullish" not in tony.client.prompt
