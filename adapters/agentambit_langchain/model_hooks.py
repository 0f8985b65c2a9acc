"""Hooks on every chat model and tool. Outside a graph's run they only pass the call on.

Most agents take no middleware, and LangChain's callbacks can neither edit a prompt nor catch an
error, so the base classes' methods are wrapped.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import wraps
from typing import Any

from langchain_core.callbacks import dispatch_custom_event
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool

from agentambit import AmbitError
from agentambit.adapting import is_observing, off_loop, on_trace_event
from agentambit.tools import explain
from agentambit_langchain.caller import calling_tool, current_task
from agentambit_langchain.internals import CORE
from agentambit_langchain.notices import briefed, may_be_due
from agentambit_langchain.runs import Task

Method = Callable[..., Any]
Brief = Callable[[Task, BaseChatModel, Any], Any]


def install() -> None:
    """Wrap the methods. Raises `AmbitError`, and wraps none, if one is missing."""
    hooks = {
        "generate": _before_call(_batch, "messages"),
        "agenerate": _before_acall(_batch, "messages"),
        "stream": _before_call(_single, "input"),
        "astream": _before_astream,
        "_chat_model_stream_v3": _before_call(_single, "input"),
        "_achat_model_stream_v3": _before_acall(_single, "input"),
    }
    CORE.require(BaseChatModel, "_convert_input", *hooks)
    for name, hook in hooks.items():
        setattr(BaseChatModel, name, hook(getattr(BaseChatModel, name)))
    BaseTool.run = _around_tool(BaseTool.run)  # type: ignore[method-assign]
    BaseTool.arun = _around_atool(BaseTool.arun)  # type: ignore[method-assign]
    on_trace_event(_dispatcher)


def _dispatcher() -> Callable[[str, dict[str, Any]], None] | None:
    """What gives a violation or a notice to the callbacks of the running run, if there is one."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    is_heard = getattr(callbacks, "parent_run_id", None) and not is_observing()
    return dispatch_custom_event if is_heard else None


def _batch(task: Task, model: BaseChatModel, prompts: Any) -> Any:
    return [briefed(task, messages) for messages in prompts]


def _single(task: Task, model: BaseChatModel, prompt: Any) -> Any:
    return briefed(task, model._convert_input(prompt).to_messages())


def _task_to_brief() -> Task | None:
    """Count a model call, and return its task if it may have notices."""
    if (task := current_task()) is None:
        return None
    if not task.tool:
        task.invocation.model_calls[task.frames] += 1
    return task if may_be_due(task) else None


def _before_call(brief: Brief, parameter: str) -> Callable[[Method], Method]:
    def hook(method: Method) -> Method:
        @wraps(method)
        def call(model: BaseChatModel, *args: Any, **options: Any) -> Any:
            if task := _task_to_brief():
                prompt, *rest = args or [options.pop(parameter)]
                args = brief(task, model, prompt), *rest
            return method(model, *args, **options)

        return call

    return hook


def _before_acall(brief: Brief, parameter: str) -> Callable[[Method], Method]:
    def hook(method: Method) -> Method:
        @wraps(method)
        async def call(model: BaseChatModel, *args: Any, **options: Any) -> Any:
            if task := _task_to_brief():
                prompt, *rest = args or [options.pop(parameter)]
                args = await off_loop(brief, task, model, prompt), *rest
            return await method(model, *args, **options)

        return call

    return hook


def _before_astream(method: Method) -> Method:
    @wraps(method)
    async def astream(model: Any, input: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        if task := _task_to_brief():
            input = await off_loop(_single, task, model, input)
        async with aclosing(method(model, input, *args, **options)) as chunks:
            async for chunk in chunks:
                yield chunk

    return astream


def _around_tool(method: Method) -> Method:
    @wraps(method)
    def run(tool: BaseTool, *args: Any, **options: Any) -> Any:
        if not ((call_id := options.get("tool_call_id")) and (task := current_task())):
            return method(tool, *args, **options)
        try:
            with calling_tool(task, tool.name, call_id):
                return method(tool, *args, **options)
        except AmbitError as error:
            return _refusal(tool, call_id, error)

    return run


def _around_atool(method: Method) -> Method:
    @wraps(method)
    async def arun(tool: BaseTool, *args: Any, **options: Any) -> Any:
        if not ((call_id := options.get("tool_call_id")) and (task := current_task())):
            return await method(tool, *args, **options)
        try:
            with calling_tool(task, tool.name, call_id):
                return await method(tool, *args, **options)
        except AmbitError as error:
            return _refusal(tool, call_id, error)

    return arun


def _refusal(tool: BaseTool, call_id: str, error: AmbitError) -> ToolMessage:
    return ToolMessage(explain(error), tool_call_id=call_id, name=tool.name, status="error")
