"""Ambit's tools as `FunctionTool`s."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from agents import FunctionTool, Tool
from agents.tool_context import ToolContext

from agentambit import InvalidInput
from agentambit.adapting import BoundTool, CallInfo, Toolset, as_id
from agentambit.tools import explain
from agentambit_openai_agents.judging import judge_of
from agentambit_openai_agents.notices import note
from agentambit_openai_agents.runs import MEMORY, running


@dataclass(frozen=True)
class _Invoker:
    """A tool's `on_invoke_tool`, by which it is known even in a copy of the tool."""

    bound: BoundTool

    async def __call__(self, context: ToolContext[Any], text: str) -> str:
        try:
            arguments = json.loads(text or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return explain(InvalidInput("the arguments must be a JSON object"))
        agent = as_id(context.agent.name) if context.agent else None
        if (run := running.get()) is None:  # a realtime session, or the app's own call
            call = CallInfo(agent, context=context)
            return (await self.bound.arun(arguments, call=call)).text
        call = run.call(await run.place(), context.tool_call_id)
        call = call._replace(agent_id=agent or call.agent_id, on_use=partial(note, run))
        return (await self.bound.arun(arguments, call=call, parent=run.binding)).text


def ours_among(tools: Iterable[Tool]) -> list[BoundTool]:
    """Those of an agent's `tools` that are Ambit's."""
    invokers = (getattr(tool, "on_invoke_tool", None) for tool in tools)
    return [invoker.bound for invoker in invokers if isinstance(invoker, _Invoker)]


def _convert(bound: BoundTool) -> FunctionTool:
    return FunctionTool(bound.tool.name, bound.tool.description, bound.tool.schema, _Invoker(bound))


_toolset = Toolset(_convert, MEMORY, parent=lambda: None, judge_of=judge_of)
memory_tools, knowledge_tools = _toolset.memory_tools, _toolset.knowledge_tools
