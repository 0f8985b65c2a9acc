"""The wrappers that have AutoGen's classes note their turns, and keep their conversations."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from contextvars import copy_context
from functools import partial, wraps
from typing import Any

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, UserProxyAgent
from autogen_agentchat.teams import BaseGroupChat
from autogen_core.tools import FunctionTool

from agentambit.adapting import acting, fresh_session
from agentambit.model.names import new_id
from agentambit_autogen.conversations import FIELD, Conversation
from agentambit_autogen.internals import check_classes, manager_class, private
from agentambit_autogen.members import Runner, members
from agentambit_autogen.notices import tell_models
from agentambit_autogen.tenants import (
    TENANT,
    TURNS,
    bindings_of,
    hand_over,
    is_in_shadow,
    tenant_of,
)
from agentambit_autogen.turns import (
    ASSIGNED,
    Turn,
    assigned_ids,
    current_turn,
    during,
    innermost,
    keeping_ids,
    outermost_turn,
    running_teams,
)

Method = Callable[..., Any]
_CONVERSATION = "_ambit_conversation"


async def _begin_run(runner: Runner, has_message: bool) -> Turn:
    """Without a message from a person, the last run goes on."""
    everyone, ids = members(runner), assigned_ids(runner, acting())
    bindings = bindings_of(everyone)
    tenant, in_shadow = "", is_in_shadow(everyone)
    if not in_shadow:
        await hand_over(everyone, tenant := tenant_of(everyone, bindings, ids))
        tell_models(everyone)
    conversation: Conversation | None = vars(runner).get(_CONVERSATION)
    if conversation is None:
        assignment = vars(runner).get(ASSIGNED)
        session = assignment.session if assignment else fresh_session(runner.name)
        conversation = vars(runner)[_CONVERSATION] = Conversation(session)
    elif has_message:
        conversation.begin_run()
    conversation.tenant, conversation.bindings = tenant, bindings
    conversation.in_shadow = in_shadow
    return outermost_turn(runner, conversation, ids)


async def _begin_inside(outer: Turn, runner: Runner) -> Turn:
    """A tool or an agent's own code may run an agent that is no member of any team."""
    turn = outer.of_member(runner)
    if turn.conversation.in_shadow and not bindings_of(members(runner)):
        return turn
    if turn.ids != outer.ids:
        turn.tenant = tenant_of([], [], turn.ids)
    if vars(runner).get(TENANT) != turn.tenant and not isinstance(outer.runner, BaseGroupChat):
        everyone = members(runner)
        await hand_over(everyone, turn.tenant)
        tell_models(everyone)
    return turn


@asynccontextmanager
async def _taking_turn(runner: Runner, has_message: bool) -> AsyncIterator[Turn]:
    outer = innermost()
    team_id = private(runner, "_team_id") if isinstance(runner, BaseGroupChat) else None
    if team_id in running_teams:  # a subclass calls its parent, or AutoGen is about to refuse
        yield running_teams[team_id]
        return
    if outer and outer.runner is runner:
        yield outer
        return
    turn = await _begin_inside(outer, runner) if outer else await _begin_run(runner, has_message)
    if team_id:
        running_teams[team_id] = turn
    turns = vars(runner).setdefault(TURNS, [])
    turns.append(turn.tenant)
    try:
        yield turn
    finally:
        turns.remove(turn.tenant)
        if team_id:
            del running_teams[team_id]
        if outer and isinstance(runner, UserProxyAgent):
            turn.conversation.begin_run()


def _has_message(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return bool(args[0] if args else kwargs.get("messages") or kwargs.get("task"))


def _noting_call(method: Method) -> Method:
    async def call(self: Runner, *args: Any, **kwargs: Any) -> Any:
        async with _taking_turn(self, _has_message(args, kwargs)) as turn:
            with during(turn):
                return await method(self, *args, **kwargs)

    return call


def _noting_stream(method: Method) -> Method:
    async def stream(self: Runner, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        async with (
            _taking_turn(self, _has_message(args, kwargs)) as turn,
            aclosing(method(self, *args, **kwargs)) as messages,
        ):
            while True:
                # Set for each step only: between two steps the consumer's code runs.
                with during(turn):
                    try:
                        message = await anext(messages)
                    except StopAsyncIteration:
                        return
                yield message

    return keeping_ids(stream)


def _ending_conversation(method: Method) -> Method:
    async def reset(self: Runner, *args: Any, **kwargs: Any) -> None:
        await method(self, *args, **kwargs)
        vars(self).pop(_CONVERSATION, None)
        vars(self).pop(TENANT, None)

    return reset


def _saving_conversation(method: Method) -> Method:
    async def save_state(self: Runner, *args: Any, **kwargs: Any) -> Any:
        state, conversation = await method(self, *args, **kwargs), vars(self).get(_CONVERSATION)
        if (
            conversation
            and not conversation.in_shadow
            and (conversation.used or conversation.tenant)
        ):
            return {**state, FIELD: conversation.saved()}
        return state

    return save_state


def _loading_conversation(method: Method) -> Method:
    async def load_state(self: Runner, state: Any, *args: Any, **kwargs: Any) -> None:
        conversation = None
        if isinstance(state, Mapping) and FIELD in state:
            conversation = Conversation.loaded(state[FIELD])
            state = {name: value for name, value in state.items() if name != FIELD}
        await method(self, state, *args, **kwargs)
        vars(self)[_CONVERSATION] = conversation
        vars(self)[TENANT] = conversation and conversation.tenant

    return load_state


def _noting_selection(method: Method) -> Method:
    async def log_selection(self: Any, speaker_names: list[str]) -> None:
        if turn := running_teams.get(self.id.key):
            turn.selected = dict.fromkeys(speaker_names, new_id())
        await method(self, speaker_names)

    return log_selection


def _noting_tool_call(function: Method) -> Method:
    async def execute(*args: Any, **kwargs: Any) -> Any:
        if (turn := current_turn()) is None:
            return await function(*args, **kwargs)
        # The calls that a model makes together share one queue.
        step = vars(kwargs["stream"]).setdefault("_ambit_step", new_id())
        with during(turn.of_tool_call(step)):
            return await function(*args, **kwargs)

    return execute


def _keeping_context(method: Method) -> Method:
    """AutoGen runs a synchronous tool in a thread that has none of its caller's context."""

    async def run(self: FunctionTool, *args: Any, **kwargs: Any) -> Any:
        if not asyncio.iscoroutinefunction(function := private(self, "_func")):
            self = copy.copy(self)
            self._func = partial(copy_context().run, function)
        return await method(self, *args, **kwargs)

    return run


def _follow(base: type, **wrappers: Callable[[Method], Method]) -> None:
    """Wrap these methods in a class, and in its subclasses present and future."""
    done: set[type] = set()

    def wrap(cls: type) -> None:
        for name, wrapper in wrappers.items():
            if method := vars(cls).get(name):
                setattr(cls, name, wraps(method)(wrapper(method)))

    def init_subclass(cls: type, /, **kwargs: Any) -> None:
        super(base, cls).__init_subclass__(**kwargs)  # type: ignore[arg-type]
        wrap(cls)

    waiting = [base]
    while waiting:
        if (cls := waiting.pop()) not in done:
            done.add(cls)
            wrap(cls)
            waiting += cls.__subclasses__()
    base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment,method-assign]


def follow_autogen() -> None:
    """Have every agent, team and tool call note its turn."""
    check_classes()
    state = {"save_state": _saving_conversation, "load_state": _loading_conversation}
    turns = {"on_messages": _noting_call, "on_messages_stream": _noting_stream}
    _follow(BaseChatAgent, on_reset=_ending_conversation, run_stream=keeping_ids, **turns, **state)
    _follow(BaseGroupChat, reset=_ending_conversation, run_stream=_noting_stream, **state)
    for cls, name, wrapper in (
        (manager_class(), "_log_speaker_selection", _noting_selection),
        (FunctionTool, "run", _keeping_context),
    ):
        setattr(cls, name, wraps(getattr(cls, name))(wrapper(getattr(cls, name))))
    execute = AssistantAgent._execute_tool_call
    noting = staticmethod(wraps(execute)(_noting_tool_call(execute)))
    AssistantAgent._execute_tool_call = noting  # type: ignore[method-assign]
