"""Hooks on LangGraph that put an `Invocation` in the config of every graph that is called.

LangGraph tells a node neither which run it is part of nor whether its graph is an agent. The
hooks change no state.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from langgraph.types import Command

from agentambit.adapting import CallInfo, acting, carry_acting, shadow_of
from agentambit_langchain.backends import backends_of
from agentambit_langchain.caller import (
    RunContext,
    acting_in,
    binding_in,
    carrying,
    current_task,
    is_in_shadow,
    task_of,
)
from agentambit_langchain.internals import KEYS, LANGGRAPH, RESUMING, START
from agentambit_langchain.naming import invocation_of
from agentambit_langchain.replies import human_texts, mark_update, watch_for_reply
from agentambit_langchain.runs import ACTING, INVOCATION, input_mark
from agentambit_langchain.tenants import serve

Method = Callable[..., Any]
_STREAMS = "stream", "astream", "astream_events"


def install() -> None:
    """Wrap the methods. Raises `AmbitError`, and wraps none, if a private name is missing."""
    pregel, loop, runner = (_module(f"pregel{name}") for name in ("", "._loop", "._runner"))
    known = list(vars(_module("_internal._constants")).values())
    for key in KEYS:
        if key not in known:
            raise LANGGRAPH.missing(f"key {key}")
    LANGGRAPH.require(loop, "PregelLoop")
    LANGGRAPH.require(loop.PregelLoop, "_put_checkpoint")
    hooks = [
        (pregel.Pregel, "_defaults", _on_invoke),
        *((pregel.Pregel, name, _on_stream) for name in _STREAMS),
        (loop.PregelLoop, "_first", _on_input),
        (runner, "_call", _on_task),
        (runner, "_acall", _on_task),
    ]
    for owner, name, _ in hooks:
        LANGGRAPH.require(owner, name)
    for owner, name, hook in hooks:
        setattr(owner, name, hook(getattr(owner, name)))
    carry_acting(carrying)


def _module(name: str) -> Any:
    try:
        return import_module(f"langgraph.{name}")
    except ModuleNotFoundError:
        raise LANGGRAPH.missing(f"module {name}") from None


def _on_invoke(method: Method) -> Method:
    @wraps(method)
    def defaults(graph: Any, config: Any, *args: Any, **options: Any) -> Any:
        # A child that is given a thread of its own loses its parent's `configurable`.
        caller = task_of(config) or current_task()
        around = caller.acting if caller else acting_in(config)
        invocation = invocation_of(graph, caller, around.agent_id)
        invocation.backends, invocation.shadows = backends_of(graph)
        if caller and not (invocation.backends or invocation.shadows):
            invocation.backends = caller.invocation.backends
            invocation.shadows = caller.invocation.shadows
        config["configurable"].update({INVOCATION: invocation, ACTING: around})
        return method(graph, config, *args, **options)

    return defaults


def _on_stream(method: Method) -> Method:
    """A stream starts when it is consumed, which may be after the `acting_as` block has ended."""

    @wraps(method)
    def stream(graph: Any, input: Any, config: Any = None, *args: Any, **options: Any) -> Any:
        if any(acting()) and current_task() is None:
            config = dict(config or {})
            config["configurable"] = {
                **(config.get("configurable") or {}),
                ACTING: acting_in(config),
            }
        return method(graph, input, config, *args, **options)

    return stream


def _on_input(method: Method) -> Method:
    @wraps(method)
    def first(loop: Any, *args: Any, **options: Any) -> Any:
        configurable = loop.config["configurable"]
        invocation, thread = configurable.get(INVOCATION), configurable.get("thread_id")
        binding = binding_in(configurable)
        # Only a subgraph's config names the checkpointer.
        if binding or not (
            loop.cache is None or shadow_of(loop.checkpointer) or is_in_shadow(configurable)
        ):
            call = CallInfo(context=RunContext(loop.config), acting=configurable.get(ACTING))
            serve(loop, binding, call)
        if invocation is None or invocation.caller or thread is None:
            return method(loop, *args, **options)
        run, before = invocation.run, _mark(loop)
        if before and loop.input is None and binding:
            mark_update(loop)
        said = human_texts(loop) if before and isinstance(loop.input, Command) else None
        updated = method(loop, *args, **options)
        resumes, after = bool(loop.config["configurable"].get(RESUMING)), _mark(loop)
        run.owner = binding and binding.heir, configurable[ACTING][2:]
        run.join(str(thread), before, after, resumes)
        if said is not None and (binding or run.standing):
            watch_for_reply(loop, said, lambda: run.join(str(thread), after, _mark(loop), True))
        return updated

    return first


def _mark(loop: Any) -> str | None:
    start = loop.channels.get(START)
    if not loop.checkpointer or start is None:
        return None
    return input_mark(loop.checkpoint, start.is_available())


def _on_task(function: Method) -> Method:
    @wraps(function)
    def call(task: Any, *args: Any, **options: Any) -> Any:
        config = task().config
        if (invocation := config["configurable"].get(INVOCATION)) is None:
            return function(task, *args, **options)
        waves = invocation.waves[config["metadata"]["langgraph_checkpoint_ns"]]
        waves.begin()
        waves.follow(future := function(task, *args, **options))
        return future

    return call
