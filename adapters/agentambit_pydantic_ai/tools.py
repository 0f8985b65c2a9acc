"""Ambit's tools as Pydantic AI's."""

from __future__ import annotations

from typing import Any

from pydantic_ai import Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.tools import ToolDefinition

from agentambit.adapting import Binding, BoundTool, Toolset
from agentambit_pydantic_ai.internals import get_current_run_context
from agentambit_pydantic_ai.runs import Context, current_call, run_of
from agentambit_pydantic_ai.settings import judge_of
from agentambit_pydantic_ai.store import stores_of

NAMESPACE = "pydantic-ai-notes"


def _convert(bound: BoundTool) -> Tool[Any]:
    async def run(**arguments: Any) -> str:
        result = await bound.arun(arguments)
        if result.is_error:
            raise ToolFailed(result.text)
        return result.text

    async def prepare(ctx: Context, definition: ToolDefinition) -> ToolDefinition:
        run_of(ctx).tools.add(bound.binding)
        return definition

    tool: Tool[Any] = Tool.from_schema(
        run, bound.tool.name, bound.tool.description, bound.tool.schema
    )
    tool.prepare = prepare
    return tool


def _parent() -> Binding | None:
    """Has what the run's capability was given, and then what its store was."""
    if (ctx := get_current_run_context()) is None:
        return None
    run = run_of(ctx)
    settings, lender = run.around(), run.lender
    for store, _ in stores_of(ctx):
        settings, lender = settings.over(store.settings), lender or store.lender
    return lender(settings) if lender and any(settings) else None


_toolset = Toolset(_convert, NAMESPACE, current_call, _parent, judge_of=judge_of)
memory_tools, knowledge_tools = _toolset.memory_tools, _toolset.knowledge_tools
