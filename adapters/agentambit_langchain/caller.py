"""Who is calling, read from the config that LangChain keeps for the running node or tool."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables.config import var_child_runnable_config

from agentambit.adapting import (
    NO_CALL,
    Acting,
    Binding,
    CallInfo,
    Position,
    Shadow,
    Source,
    acting,
    in_shadow,
    level,
    shadow_of,
)
from agentambit_langchain.internals import CHECKPOINT_MAP, CHECKPOINTER, PUSH, READ, RUNTIME
from agentambit_langchain.naming import signer
from agentambit_langchain.runs import ACTING, INVOCATION, Invocation, Levels, Task
from agentambit_langchain.tenants import note_acting


class _ToolCall(NamedTuple):
    frames: str
    name: str
    id: str
    turn: int


_tool_call: ContextVar[_ToolCall | None] = ContextVar("agentambit.tool", default=None)
_last: ContextVar[tuple[object, object, CallInfo] | None] = ContextVar(
    "agentambit.call", default=None
)
"""The call that this context last worked out, and what from. A node may make many."""


class RunContext(dict[str, Any]):
    """What an id function is given: the run's config, with its `Runtime`'s attributes."""

    @property
    def config(self) -> RunContext:
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        runtime = self.get("configurable", {}).get(RUNTIME)
        if runtime is None or (value := getattr(runtime, name)) is None:
            raise KeyError(name)  # the kit reports it as an input that the run lacks
        return value


def graphs_binding() -> Binding | None:
    """The binding of the running graph's store, checkpointer or backend: the first of Ambit's."""
    return binding_in((var_child_runnable_config.get() or {}).get("configurable", {}))


def binding_in(configurable: Mapping[str, Any]) -> Binding | None:
    """As `graphs_binding`, for the graph that has this `configurable`."""
    store, saver = _parts_in(configurable)
    backends = getattr(configurable.get(INVOCATION), "backends", ())
    own = getattr(store, "binding", None) or getattr(saver, "binding", None)
    return own or next(iter(backends), None)


def lending_binding() -> Binding | None:
    """What the running graph's tools take their workspace and ids from, in shadow too."""
    configurable = (var_child_runnable_config.get() or {}).get("configurable", {})
    if (binding := binding_in(configurable)) or not (shadow := _shadow_in(configurable)):
        return binding
    lender: Binding = shadow.enforcing.binding
    return lender


def is_in_shadow(configurable: Mapping[str, Any]) -> bool:
    """Whether the hooks are to leave a graph as it is, given that no part of it enforces."""
    return _shadow_in(configurable) is not None or in_shadow()


def _shadow_in(configurable: Mapping[str, Any]) -> Shadow[Any] | None:
    backends = getattr(configurable.get(INVOCATION), "shadows", ())
    return next(filter(None, (*map(shadow_of, _parts_in(configurable)), *backends)), None)


def _parts_in(configurable: Mapping[str, Any]) -> tuple[object, object]:
    return getattr(configurable.get(RUNTIME), "store", None), configurable.get(CHECKPOINTER)


def acting_in(config: Mapping[str, Any]) -> Acting:
    """What `acting_as` names here, or else named where the `config` was made."""
    carried = (config.get("configurable") or {}).get(ACTING, Acting())
    return Acting(*(here or there for here, there in zip(acting(), carried, strict=True)))


@contextmanager
def carrying() -> Iterator[None]:
    """Put what `acting_as` names in the running config, for executors that take only that."""
    note_acting()
    config = var_child_runnable_config.get()
    if not isinstance(config, dict):
        yield
        return
    configurable = {**config.get("configurable", {}), ACTING: acting_in(config)}
    token = var_child_runnable_config.set({**config, "configurable": configurable})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def current_task() -> Task | None:
    """The task that is running, if any."""
    return task_of(var_child_runnable_config.get() or {})


def task_of(config: Mapping[str, Any]) -> Task | None:
    """The task that a `config` was made for, if any."""
    metadata, configurable = config.get("metadata") or {}, config.get("configurable") or {}
    invocation: Invocation | None = configurable.get(INVOCATION)
    if invocation is None or not (frames := metadata.get("langgraph_checkpoint_ns")):
        return None
    caller, path = invocation.caller, metadata["langgraph_path"]
    own = _levels(invocation, frames, path, configurable.get(CHECKPOINT_MAP, {}))
    fork = own[-1][1] if path[0] == PUSH else caller.fork if caller else ""
    around = acting_in(config)
    name = around.agent_id
    if invocation.agent and (invocation.is_declared or name in (None, invocation.acting_agent)):
        name = invocation.agent
    node, call = metadata["langgraph_node"], _tool_call.get()
    if call is None or call.frames != frames:
        name, source, tool = name or node, Source.AGENT if name else Source.NODE, None
    else:
        name = (
            name or _signer(configurable) or (invocation.tools_agent if node == "tools" else node)
        )
        source, tool, fork = Source.TOOL, call.name, level(own, call.id)[1]
        # A node that only runs tools is its model's turn. One with a loop of its own has several.
        own = (*own, level(call.turn, call.id)) if call.turn else (*own[:-1], (own[-1][0], fork))
    levels = (*caller.levels, *own) if caller else own
    return Task(invocation, around, frames, name, source, levels, node, fork, tool)


def _levels(invocation: Invocation, frames: str, path: Any, checkpoints: Any) -> Levels:
    """A task's place in its own graph. The `path` of a `@task` holds its caller's."""
    enclosing, _, frame = frames.rpartition("|")
    if path[0] == PUSH and isinstance(path[1], tuple | list):
        waves = invocation.waves[enclosing].of_call
        wave = waves[path[2]] if path[2] < len(waves) else frame
        return *_levels(invocation, enclosing, path[1], checkpoints), level(wave, frame)
    return (level(checkpoints.get(enclosing), frame),)


def _signer(configurable: Mapping[str, Any]) -> str | None:
    try:
        return signer(configurable[READ](["messages"]))
    except KeyError:  # the graph's state has no messages
        return None


@contextmanager
def calling_tool(task: Task, name: str, call_id: str) -> Iterator[None]:
    """Mark what runs inside as a model's call of a tool."""
    token = _tool_call.set(_ToolCall(task.frames, name, call_id, task.invocation.turn(task.frames)))
    try:
        yield
    finally:
        _tool_call.reset(token)


def reader_of(task: Task) -> Hashable:
    """Whose prompts hold what a task reads: its graph's models', or for a plain node its own."""
    return task.invocation.run.id, task.levels if task.source is Source.NODE else place_of(task)


def place_of(task: Task) -> Hashable:
    """What the tasks of one invocation have in common."""
    caller = task.invocation.caller
    return caller and caller.levels, task.invocation.agent or task.acting.agent_id


def current_call() -> CallInfo:
    """One agent in one thread or run, and its place there."""
    if not (config := var_child_runnable_config.get()):
        return NO_CALL
    last, around = _last.get(), (acting(), _tool_call.get())
    if last is None or last[0] is not config or last[1] != around:
        _last.set(last := (config, around, _call_of(config)))
    return last[2]


def current_scope() -> CallInfo:
    """Only what decides the project and user, for a part that names its own agent and session."""
    if not (config := var_child_runnable_config.get()):
        return NO_CALL
    return CallInfo(context=RunContext(config), acting=acting_in(config))


def _call_of(config: Mapping[str, Any]) -> CallInfo:
    if (task := task_of(config)) is None:
        return current_scope()
    return call_of(task, config)


def call_of(task: Task, config: Mapping[str, Any]) -> CallInfo:
    """The call that a `task` makes, given its `config` or that of a graph which it runs."""
    invocation, caller = task.invocation, task.invocation.caller
    run, around = invocation.run, task.acting
    # An agent is one writer each time that the run comes back to it, unless the run has forked.
    if task.source is Source.NODE:
        branch = task.levels[-1][1]
    elif invocation.agent or task.source is Source.TOOL:
        branch = caller.fork if caller else ""
    else:
        branch = task.fork
    thread = config["configurable"].get("thread_id")
    return CallInfo(
        task.name,
        (around.session_id or run.id) if thread is None else str(thread),
        branch,
        context=RunContext(config),
        named=invocation.is_declared or task.name == around.agent_id,
        position=Position(run.id, run.thread, task.levels, task.source),
        resumed_since=run.resumed_since,
        acting=around,
        on_use=partial(run.standing.note, reader_of(task)),
    )
