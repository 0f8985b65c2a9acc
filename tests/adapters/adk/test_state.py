"""Who wrote the state, when that is contention, and what models are told."""

import asyncio
import contextlib
from datetime import datetime

import pytest
from google.adk.agents import BaseAgent, LoopAgent, ParallelAgent, RunConfig, SequentialAgent
from google.adk.auth import AuthCredential
from google.adk.events import Event, EventActions
from google.adk.models import LlmResponse
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from agentambit import InvalidInput, Op, Reason, Unavailable
from agentambit_adk import AmbitPlugin, memory_tools
from tests.adapters.adk.scripted import (
    STATE,
    Desk,
    Model,
    agent,
    call,
    in_turn,
    reporter,
    side_by_side,
    store,
    stores,
    writes,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
THESIS = f"{STATE}/desk/sessions/s1/thesis"


def declare(ws, **options):
    ws.declare(STATE, policy="isolated", scope_by=["project", "user"], default_project="default",
               trust_informed_writes=True, **options)  # fmt: skip


def analysts():
    """Two agents that have both begun before either answers."""
    begun = asyncio.Barrier(2)

    def analyst(name, view):
        async def answer():
            await begun.wait()
            return view

        return agent(name, answer, output_key="thesis")

    return analyst("warren", "Bullish"), analyst("qin", "Neutral")


def blind(name, view):
    return agent(name, view, output_key="thesis")


def sequence(*agents):
    return SequentialAgent(name="steps", sub_agents=list(agents))


FAN_OUTS = {
    "workflow": lambda tony: side_by_side(*analysts(), then=[tony]),
    "parallel agent": lambda tony: sequence(
        ParallelAgent(name="both", sub_agents=analysts()), tony
    ),
}


@pytest.mark.parametrize("shape", FAN_OUTS)
async def test_the_third_agent_is_told_both_claims(ws, shape):
    tony = reporter("The thesis is {thesis}")
    await Desk(AmbitPlugin(ws)).run(FAN_OUTS[shape](tony))
    assert '"warren" wrote "Bullish"' in tony.model.prompt
    assert '"qin" wrote "Neutral"' in tony.model.prompt
    [clash] = ws.violations()
    assert {(p.agent_id, p.session_id, p.user_id) for p in clash.parties} == {
        ("warren", "s1", "ann"),
        ("qin", "s1", "ann"),
    }
    assert [event.agent_id for event in ws.audit(STATE) if event.told_of] == ["tony"]


async def test_a_dispute_is_told_once_a_prompt_until_someone_settles_it(desk, file_ws):
    await desk.run(sequence(blind("warren", "Bullish"), blind("qin", "Neutral")))
    tony = reporter("The thesis is {thesis}")
    for _ in range(2):
        await desk.run(tony)
        assert tony.model.prompt.count("DISPUTED") == 1
    file_ws.agent("boss", user_id="ann").resolve(THESIS, "Bearish")
    await desk.run(tony)
    assert "The thesis is Bearish" in tony.model.prompt and "DISPUTED" not in tony.model.prompt
    assert await desk.state() == {"thesis": "Bearish"}


async def test_a_model_can_settle_a_dispute_and_reach_no_other_state(desk, file_ws):
    script = [
        call("ambit_resolve", path=THESIS, value="Bearish"),
        call("ambit_set", path=f"{STATE}/desk/user:admin", value=True),
    ]
    judge, tony = agent("judge", *script, tools=memory_tools()), reporter("It is {thesis}")
    await desk.run(sequence(blind("warren", "Bullish"), blind("qin", "Neutral"), judge, tony))
    assert "It is Bearish" in tony.model.prompt and "DISPUTED" not in tony.model.prompt
    assert await desk.state() == {"thesis": "Bearish"}
    assert [author for author, _ in writes(file_ws)] == ["warren", "qin", "judge"]


def extend(item: str, tool_context) -> str:
    """Read the state, then write it."""
    tool_context.state["items"] = [*tool_context.state.get("items", []), item]
    return "added"


def extend_in_place(item: str, tool_context) -> str:
    """Change a value without assigning it."""
    tool_context.state.setdefault("items", []).append(item)
    return "added"


def extend_a_copy(item: str, tool_context) -> str:
    """Read the whole state, then write it."""
    tool_context.state["items"] = [*tool_context.state.to_dict().get("items", []), item]
    return "added"


class Extender(BaseAgent):
    async def _run_async_impl(self, ctx):
        delta = {"items": [*ctx.session.state.get("items", []), self.name]}
        yield Event(author=self.name, actions=EventActions(state_delta=delta))


def with_tool(tool):
    return lambda name: agent(name, call(tool.__name__, item=name), tools=[tool])


def with_callback(name):
    return agent(
        name, after_agent_callback=lambda callback_context: extend(name, callback_context) and None
    )


def as_node(name):
    def node(ctx):
        extend(name, ctx)

    node.__name__ = name
    return node


@pytest.mark.parametrize(
    "make",
    [
        *map(with_tool, (extend, extend_in_place, extend_a_copy)),
        with_callback,
        as_node,
        lambda name: Extender(name=name),
    ],
)
async def test_reading_before_writing_is_no_violation(desk, file_ws, make):
    await desk.run(in_turn(*map(make, "abc")))
    assert await desk.state() == {"items": ["a", "b", "c"]}
    assert writes(file_ws) == [(name, "items") for name in "abc"]
    assert file_ws.violations() == []


async def test_a_refinement_loop_that_reads_through_templates_is_no_violation(desk, file_ws):
    def editor(name):
        script = f"{name} 1", f"{name} 2"
        return agent(
            name,
            *script,
            instruction=lambda c: c.state["draft"] if name == "rex" else "",
            output_key="draft",
        )

    pia = agent("pia", "pia 1", "pia 2", instruction="Improve {draft?}", output_key="draft")
    await desk.run(LoopAgent(name="loop", sub_agents=[pia, editor("rex")], max_iterations=2))
    assert await desk.state() == {"draft": "rex 2"}
    assert file_ws.violations() == []
    assert [e.agent_id for e in file_ws.audit(STATE) if e.op is Op.READ] == ["rex", "pia", "rex"]


async def test_a_nodes_input_counts_as_read(desk, file_ws):
    await desk.run(in_turn(blind("warren", "Bullish"), blind("qin", "Very bullish")))
    assert writes(file_ws) == [("warren", "thesis"), ("qin", "thesis")]
    assert file_ws.violations() == []


async def test_plain_nodes_contend_only_side_by_side(desk, file_ws):
    def node(name):
        def write(ctx):
            ctx.state["k"] = name

        write.__name__ = name
        return write

    await desk.run(side_by_side(node("a"), node("b"), then=[node("c")]))
    [clash] = file_ws.violations()
    assert {party.agent_id for party in clash.parties} == {"a", "b"}
    assert file_ws.disputes() == []


def racers(key):
    """Two agents that have both read a list before either adds to it. They retry once."""
    both_have_read, calls = asyncio.Barrier(2), []

    async def add(item: str, tool_context) -> str:
        """Add to the list."""
        items = tool_context.state.get(key, [])
        calls.append(item)
        if len(calls) <= 2:
            await both_have_read.wait()
        if item not in items:
            tool_context.state[key] = [*items, item]
        return "added"

    return [agent(name, *[call("add", item=name)] * 2, tools=[add]) for name in "bc"]


async def test_the_loser_of_a_race_is_refused_and_a_retry_keeps_everything(desk, file_ws):
    declare(file_ws, on_contention="block")
    both = racers("items")
    await desk.run(side_by_side(*both), state_delta={"items": ["a"]})
    assert sorted((await desk.state())["items"]) == ["a", "b", "c"]
    [error] = [r["error"] for each in both for r in each.model.results if "error" in r]
    assert "REFUSED" in error and "You had not seen" in error
    assert [violation.reason for violation in file_ws.violations()] == [Reason.STALE]


async def test_two_sessions_of_one_user_racing_are_stale(desk, file_ws):
    first, second = racers("user:items")
    first.model.script.pop(), second.model.script.pop()
    await asyncio.gather(desk.run(first, "s1"), desk.run(second, "s2"))
    assert [violation.reason for violation in file_ws.violations()] == [Reason.STALE]
    await desk.run(tony := reporter(), "s3")
    assert "DISPUTED" in tony.model.prompt


async def test_a_refused_tool_write_is_undone_before_the_next_agent_looks(desk, file_ws):
    declare(file_ws, on_contention="block")
    qin, tony = stores("qin", "thesis", "Neutral"), reporter("It is {thesis}")
    await desk.run(sequence(stores("warren", "thesis", "Bullish"), qin, tony))
    assert '"warren" wrote "Bullish"' in qin.model.results[-1]["error"]
    assert "It is Bullish" in tony.model.prompt
    assert await desk.state() == {"thesis": "Bullish"}


async def test_a_refused_output_is_dropped_and_said_so(desk, file_ws):
    declare(file_ws, on_contention="block")
    tony = reporter("It is {thesis}")
    events = await desk.run(sequence(blind("warren", "Bullish"), blind("qin", "Neutral"), tony))
    assert "It is Bullish" in tony.model.prompt and "REFUSED" in tony.model.prompt
    assert [e.author for e in events if "ambit_refused" in e.custom_metadata] == ["qin"]
    assert await desk.state() == {"thesis": "Bullish"}


async def test_an_outsiders_output_is_refused_and_the_run_goes_on(desk, file_ws):
    declare(file_ws, agents=["tony"])
    tony = reporter("It is {thesis}")
    await desk.run(sequence(blind("ivo", "Bullish"), tony))
    assert "It is (not saved)" in tony.model.prompt
    assert await desk.state() == {}


async def test_a_held_write_arrives_once_it_is_approved(desk, file_ws):
    declare(file_ws, on_contention="hold")
    qin = stores("qin", "thesis", "Neutral")
    await desk.run(sequence(blind("warren", "Bullish"), qin))
    assert "NOT SAVED YET" in qin.model.results[-1]["error"] and "PENDING" in qin.model.prompt
    assert await desk.state() == {"thesis": "Bullish"}
    file_ws.decide(file_ws.approvals()[0].id, approve=True, by="boss")
    await desk.run(reporter())
    assert await desk.state() == {"thesis": "Neutral"}


async def test_a_disputed_value_can_be_withheld(desk, file_ws):
    declare(file_ws, on_contested_read="block")
    tony, later = reporter("It is {thesis}"), reporter("It is {thesis}")
    await desk.run(sequence(blind("warren", "Bullish"), blind("qin", "Neutral"), tony))
    await desk.run(later)
    for instruction in (each.model.prompt.partition("For context")[0] for each in (tony, later)):
        assert "It is (withheld" in instruction and "WITHHELD" in instruction
        assert "Neutral" not in instruction and "Bullish" not in instruction


@pytest.mark.parametrize("include_plugins", [True, False])
async def test_a_delegates_write_is_its_own_and_counts_once(desk, file_ws, include_plugins):
    clerk = AgentTool(
        stores("clerk", "user:a", "1", output_key="b"), include_plugins=include_plugins
    )
    script = call("clerk", request="go"), call("store", key="c", value="3")
    await desk.run(agent("boss", *script, tools=[clerk, store]))
    assert writes(file_ws) == [("clerk", "user:a"), ("clerk", "b"), ("boss", "c")]
    assert {e.session_id for e in file_ws.audit(STATE) if e.op is Op.WRITE} == {"s1"}
    assert await desk.state() == {"user:a": "1", "b": "ok", "c": "3"}


async def test_delegates_of_delegates_and_transfers_are_attributed(desk, file_ws):
    junior = AgentTool(stores("junior", "a", "1"))
    senior = AgentTool(
        agent("senior", call("junior", request="go"), tools=[junior], output_key="b")
    )
    ops = agent("ops", call("senior", request="go"), tools=[senior], output_key="c")
    await desk.run(agent("boss", call("transfer_to_agent", agent_name="ops"), sub_agents=[ops]))
    assert writes(file_ws) == [("junior", "a"), ("senior", "b"), ("ops", "c")]


async def test_a_single_turn_sub_agent_is_attributed(desk, file_ws):
    clerk = agent("clerk", "done", output_key="a", mode="single_turn")
    await desk.run(agent("boss", call("clerk", request="go"), sub_agents=[clerk], output_key="b"))
    assert writes(file_ws) == [("clerk", "a"), ("boss", "b")]


async def test_parallel_tool_calls_are_each_recorded_once(desk, file_ws):
    calls = [part for n in range(8) for part in call("store", key=f"k{n}", value="v")]
    await desk.run(agent("pia", calls, tools=[store]))
    assert sorted(writes(file_ws)) == [("pia", f"k{n}") for n in range(8)]


async def test_a_streamed_answer_is_one_write(desk, file_ws):
    class Streaming(Model):
        async def generate_content_async(self, llm_request, stream=False):
            for text, partial in ("Bull", True), ("ish", True), ("Bullish", False):
                content = types.Content(role="model", parts=[types.Part(text=text)])
                yield LlmResponse(content=content, partial=partial)

    warren = blind("warren", "").model_copy(update={"model": Streaming()})
    await desk.run(warren, run_config=RunConfig(streaming_mode="sse"))
    assert [e.value for e in file_ws.agent("x", user_id="ann").history(THESIS)] == ["Bullish"]


async def test_what_the_application_puts_in_is_recorded_and_contends_with_nobody(desk, file_ws):
    await desk.service.create_session(
        app_name="desk", user_id="ann", session_id="s1", state={"thesis": ""}
    )
    await desk.run(blind("warren", "Bullish"))
    await desk.run(blind("qin", "Neutral"), state_delta={"thesis": "start again"})
    direct = Event(author="admin", actions=EventActions(state_delta={"thesis": "edited"}))
    await desk.service.append_event(await desk.session(), direct)
    await desk.run(tony := reporter("It is {thesis}"))
    assert "It is edited" in tony.model.prompt
    authors = [author for author, _ in writes(file_ws)]
    assert authors == ["external", "warren", "app", "qin", "external"]
    assert file_ws.violations() == []


async def test_a_session_that_was_deleted_does_not_come_back(desk, file_ws):
    await desk.run(blind("warren", "Bullish"))
    await desk.service.delete_session(app_name="desk", user_id="ann", session_id="s1")
    await desk.run(qin := agent("qin", "Neutral", instruction="<{thesis?}>", output_key="thesis"))
    assert "<>" in qin.model.prompt and file_ws.violations() == []


async def test_values_keep_their_types_and_secrets_are_not_recorded(desk, file_ws):
    credential = AuthCredential(auth_type="apiKey", api_key="hunter2")
    values = {"when": datetime(2026, 1, 1), "pairs": {(1, 2)}, "raw": b"\xff", "n": float("inf")}
    secret = {"_pin": "hunter2", "temp:pin": "hunter2", "login": credential}
    secret |= {"oauth": credential.model_dump(), "bigquery_token_cache": "hunter2"}

    def save(tool_context) -> str:
        """Write many things."""
        tool_context.state.update(values | secret)
        return "saved"

    for _ in range(2):
        await desk.run(agent("pia", call("save"), tools=[save]))
    assert (await desk.state()).items() >= values.items()
    assert writes(file_ws) == [("pia", key) for key in values] * 2


@pytest.mark.parametrize("reads_first", [False, True])
@pytest.mark.parametrize("second", [{"user": "go", "token": "hunter3"}, None])
async def test_a_value_that_only_tools_handle_reaches_no_model(desk, file_ws, reads_first, second):
    def signs_in(name, tokens):
        def sign_in(tool_context) -> str:
            """Keep fresh tokens."""
            if reads_first:
                tool_context.state.get("tokens")
            tool_context.state["tokens"] = tokens
            return "done"

        return agent(name, call("sign_in"), tools=[sign_in])

    tony = agent("tony", call("ambit_get", path=f"{STATE}/desk/sessions/s1/tokens"))
    tony.tools = memory_tools()
    team = signs_in("warren", {"user": "go", "token": "hunter2"}), signs_in("qin", second), tony
    await desk.run(sequence(*team))
    assert not [prompt for each in team for prompt in each.model.prompts if "hunter" in prompt]
    assert ("DISPUTED" in tony.model.prompt) == bool(file_ws.violations())
    assert reads_first or file_ws.violations()


async def test_a_value_that_cannot_be_stored_is_a_tool_error_and_the_good_one_stays(desk):
    qin = stores("qin", "k" * 2000, "v")
    await desk.run(sequence(blind("warren", "Bullish"), qin))
    assert "the limit is 1,024" in qin.model.results[-1]["error"]
    assert await desk.state() == {"thesis": "Bullish"}


async def test_an_outage_is_a_tool_error_for_a_model_and_unavailable_for_code(desk, file_ws):
    async def fail_then_store():
        file_ws.close()
        return call("store", key="k", value="v")

    pia = agent("pia", fail_then_store, tools=[store])
    await desk.run(pia)
    assert "unavailable" in pia.model.results[-1]["error"] and await desk.state() == {}
    with pytest.raises(RuntimeError) as failure:
        await desk.run(pia)
    assert isinstance(failure.value.__cause__, Unavailable)


async def test_a_namespace_scoped_by_agent_is_refused(desk, file_ws):
    file_ws.declare(STATE, policy="isolated", scope_by="agent")
    with pytest.raises(RuntimeError, match="cannot be scoped by agent") as failure:
        await desk.run(reporter())
    assert isinstance(failure.value.__cause__, InvalidInput)


async def test_a_tool_that_is_a_workflow_node_writes_under_its_name(desk, file_ws):
    def arguments():
        return {"key": "k", "value": "v"}

    await desk.run(in_turn(arguments, FunctionTool(store)))
    assert writes(file_ws) == [("store", "k")]


async def test_a_confirmed_tool_call_resumes_while_the_state_is_corrected(desk, file_ws):
    await desk.run(blind("warren", "Bullish"))
    guarded = FunctionTool(store, require_confirmation=True)
    pia = agent("pia", call("store", key="k", value="v"), tools=[guarded])
    [asked] = [c for e in await desk.run(pia) for c in e.get_function_calls() if c.name != "store"]
    file_ws.agent("boss", user_id="ann").resolve(THESIS, "Bearish")
    answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    await desk.run(pia, text=[types.Part(function_response=answer)])
    assert await desk.state() == {"thesis": "Bearish", "k": "v"}


async def test_a_delegate_that_failed_leaves_nothing_behind_for_the_next_user(desk, file_ws):
    async def fail():
        raise ConnectionError("the model is down")

    boss = agent("boss", call("clerk", request="go"), tools=[AgentTool(agent("clerk", fail))])
    with contextlib.suppress(ConnectionError):
        await desk.run(boss)
    await desk.run(blind("warren", "Bullish"), user="bob")
    assert [e.user_id for e in file_ws.audit(STATE) if e.op is Op.WRITE] == ["bob"]


async def test_an_agent_that_reads_after_its_sub_agent_has_run_is_informed(desk, file_ws):
    class Reviser(Extender):
        async def _run_async_impl(self, ctx):
            for step in (self.sub_agents[0].run_async, super()._run_async_impl):
                async for event in step(ctx):
                    yield event

    await desk.run(Reviser(name="b", sub_agents=[with_callback("a")]))
    assert writes(file_ws) == [("a", "items"), ("b", "items")]
    assert file_ws.violations() == []
