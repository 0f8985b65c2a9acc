"""Following runs through the SDK.

Its hooks cannot: they do not reach an agent that is used as a tool, are not told of the session,
cannot change the instructions, and leave nothing in a saved `RunState`. So five of its functions
are wrapped. They change no prompt in a run that uses nothing of Ambit's.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec
from agents import Agent, RunContextWrapper, RunState
from agents import run as runner
from agents.run_internal import run_loop

from agentambit.adapting import Internals, in_shadow, off_loop
from agentambit_openai_agents import notices
from agentambit_openai_agents.hooks import AmbitHooks
from agentambit_openai_agents.places import Place
from agentambit_openai_agents.runs import Run, running
from agentambit_openai_agents.session import AmbitSession
from agentambit_openai_agents.tools import ours_among

INTERNALS = Internals("openai-agents", "0.30.0", "0.30.0")
_PLACE = "ambit_place"
"""An attribute of the run's context, which a `RunState` copies, and a field of its JSON."""


def follow_runs() -> None:
    """Wrap the SDK's functions."""
    INTERNALS.require(runner, "AgentRunner")
    INTERNALS.require(RunState, "_context")
    INTERNALS.wrap(runner.AgentRunner, "run", _run)
    INTERNALS.wrap(runner.AgentRunner, "run_streamed", _run_streamed)
    INTERNALS.wrap(run_loop, "_run_llm_start_hooks", _before_model)
    INTERNALS.wrap(RunState, "to_json", _to_json)
    INTERNALS.wrap(RunState, "from_json", _from_json)


def _begin(agent: Agent[Any], input: object, options: dict[str, Any]) -> Run:
    session, hooks, context = (options.get(name) for name in ("session", "hooks", "context"))
    paused = input._context if isinstance(input, RunState) else None
    if context is None and paused:
        context = paused
    if not isinstance(context, RunContextWrapper):
        context = RunContextWrapper(context)
    config = options.get("run_config")
    group = config.get("group_id") if isinstance(config, dict) else config and config.group_id
    conversation = options.get("conversation_id") or group
    with suppress(ValueError):  # a session that OpenAI keeps has no id until it is used
        conversation = getattr(session, "session_id", conversation)
    while not isinstance(session, AmbitSession | None):  # the SDK's encrypting and compacting ones
        session = vars(session).get("underlying_session") if hasattr(session, "__dict__") else None
    settings = session.ambit_settings if session else None
    said = input[-1:] if isinstance(input, list) else None if paused else input
    run = Run(agent.name, said, context, settings, conversation, getattr(paused, _PLACE, None))
    if isinstance(hooks, AmbitHooks):
        run.adopt(hooks.ambit_settings, hooks.ambit_shadow)
    return run


async def _run(stock: Any, self: object, starting_agent: Any, input: object, **options: Any) -> Any:
    run = _begin(starting_agent, input, options)
    if run.resumed:
        await off_loop(run.identify)
    token, result = running.set(run), None
    try:
        return (result := await stock(self, starting_agent, input, **options))
    finally:
        run.end(result and result.final_output)
        running.reset(token)


def _run_streamed(stock: Any, self: object, starting_agent: Any, input: Any, **options: Any) -> Any:
    run = _begin(starting_agent, input, options)
    if run.resumed:
        run.identify()
    token = running.set(run)
    try:
        result = stock(self, starting_agent, input, **options)
    finally:
        running.reset(token)
    result.run_loop_task.add_done_callback(lambda _: run.end(result.final_output))
    return result


async def _before_model(stock: Any, hooks: Any, agent: Any, context: Any, prompt: Any) -> None:
    """It follows the app's input filter. No session or server keeps the instructions."""
    if run := running.get():
        place = await run.next_turn(agent.name)
        own = {(t.binding, t.namespaces): t for t in ours_among(agent.tools)}
        run.tools.update(own.items())
        if run.tools or run.session or not (run.in_shadow or in_shadow()):
            setattr(context, _PLACE, place)
        if run.tools or run.binding or (run.has_hooks and not run.in_shadow):
            given = prompt.instructions or ""
            call, tools = run.call(place), own.values()
            if due := await off_loop(notices.due, run, call, tools, given, prompt.input):
                told = "\n".join(["About the shared memory:", *due])
                prompt.instructions = f"{given}\n\n{told}".lstrip("\n")
    await stock(hooks, agent, context, prompt)


def _to_json(stock: Any, self: RunState[Any, Any], **options: Any) -> Any:
    saved = stock(self, **options)
    if place := getattr(self._context, _PLACE, None):
        saved[_PLACE] = msgspec.json.decode(msgspec.json.encode(place))
    return saved


async def _from_json(stock: Any, initial_agent: Any, state_json: Any, **options: Any) -> Any:
    state = await stock(initial_agent, state_json, **options)
    if state._context and _PLACE in state_json:
        setattr(state._context, _PLACE, msgspec.convert(state_json[_PLACE], Place))
    return state
