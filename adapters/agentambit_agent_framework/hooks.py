"""Wrapping the framework's agents and workflows.

It tells a store or a tool nothing of who is calling, and has no hook for a workflow's state.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from functools import cache, partial
from typing import Any

from agent_framework import (
    Agent,
    BaseAgent,
    Executor,
    RawAgent,
    ResponseStream,
    Workflow,
    WorkflowAgent,
    normalize_messages,
)

from agentambit import acting_as
from agentambit.adapting import acting, collect_notices
from agentambit_agent_framework.agents import RUN, AgentRun, unhooked
from agentambit_agent_framework.internals import DELETED, FRAMEWORK, Runner, State
from agentambit_agent_framework.parts import folders_of, parts_in
from agentambit_agent_framework.places import at, here
from agentambit_agent_framework.shared_state import READ
from agentambit_agent_framework.workflows import WorkflowRun


@cache
def install() -> None:
    wrap = FRAMEWORK.wrap
    for owner in (Agent, Workflow, WorkflowAgent):
        wrap(owner, "run", _keeping_ids)
    wrap(RawAgent, "_prepare_run_context", _before_an_agent)
    wrap(BaseAgent, "_run_after_providers", _after_an_agent)
    wrap(Workflow, "_run_workflow_with_tracing", _workflow)
    wrap(Runner, "_run_iteration", _superstep)
    wrap(Executor, "execute", _executor)
    wrap(State, "get", partial(_state_use, lambda state, key: READ))
    for name in ("set", "delete"):
        wrap(State, name, partial(_state_use, lambda state, key: state._pending.get(key, DELETED)))


def _keeping_ids(run: Any, runner: object, /, *args: Any, **kwargs: Any) -> Any:
    """A run starts when it is awaited, which may be after its `acting_as` block has ended."""
    ids, result = acting(), run(runner, *args, **kwargs)
    runs: list[AgentRun] | None = [] if isinstance(runner, WorkflowAgent) else unhooked.get()
    if runs is None and not any(ids):
        return result

    @contextmanager
    def entered() -> Iterator[None]:
        token = unhooked.set(runs)
        try:
            with acting_as(**ids._asdict()):
                yield
        finally:
            unhooked.reset(token)

    async def awaited() -> Any:
        with entered():
            return await result

    is_stream = isinstance(result, ResponseStream)
    return result.with_pull_context_manager(entered) if is_stream else awaited()


async def _before_an_agent(prepare: Any, agent: Any, /, **given: Any) -> Any:
    tools = given["tools"] or (given["options"] or {}).get("tools")
    run = AgentRun(agent, given["session"], parts_in(tools if isinstance(tools, list) else [tools]))
    await run.start(normalize_messages(given["messages"]))
    with at(run.place), collect_notices() as run.told:
        prepared = await prepare(agent, **given)
    prepared["session_context"].metadata[RUN] = run
    run.folders = folders_of(agent, prepared["session_context"])
    if ours := run.middleware():  # last, so that no history middleware sees a notice
        options = prepared["client_kwargs"]
        theirs = options.get("middleware") or []
        options["middleware"] = [*(theirs if isinstance(theirs, list | tuple) else [theirs]), *ours]
    return prepared


async def _after_an_agent(after: Any, agent: Any, /, **given: Any) -> None:
    if (run := given["context"].metadata.get(RUN)) is None:
        await after(agent, **given)
        return
    with at(run.place):
        await after(agent, **given)
    run.end(getattr(given["context"].response, "text", None))


async def _workflow(stream: Any, workflow: Workflow, /, **given: Any) -> AsyncIterator[Any]:
    run = WorkflowRun(workflow)
    with at(run.place):
        await run.start(given["is_continuation"])
    async with aclosing(stream(workflow, **given)) as events:
        while True:
            with at(run.place):  # not across the yield, where the application's code runs
                event = await anext(events, None)
            if event is None:
                return
            yield event


def _running(state: object) -> WorkflowRun | None:
    place = here()
    run = place.workflows[-1] if place and place.workflows else None
    return run if run and run.runner.state is state else None


async def _superstep(step: Any, runner: Any, /) -> None:
    run = _running(runner.state)
    await (run.superstep(partial(step, runner)) if run else step(runner))


async def _executor(
    execute: Any, executor: Executor, /, message: Any, source_executor_ids: Any, state: Any,
    *args: Any, **kwargs: Any,
) -> None:  # fmt: skip
    run = _running(state)
    with at(run.place_of(executor) if run else here()):
        await execute(executor, message, source_executor_ids, state, *args, **kwargs)


def _state_use(value_of: Any, use: Any, state: Any, /, key: str, *args: Any, **kwargs: Any) -> Any:
    result, place = use(state, key, *args, **kwargs), here()
    # The framework does its own bookkeeping outside any executor.
    if place and place.executor and (run := _running(state)):
        run.note(place.executor, key, value_of(state, key))
    return result
