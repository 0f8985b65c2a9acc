"""Ambit's tools as LangChain tools."""

from __future__ import annotations

from functools import reduce

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from agentambit.adapting import BoundTool, Toolset, off_loop
from agentambit.tools import ToolResult
from agentambit_langchain import keys
from agentambit_langchain.caller import current_call, current_task, lending_binding
from agentambit_langchain.notices import due


def _text(result: ToolResult) -> str:
    if result.is_error:
        raise ToolException(result.text)
    task = current_task()
    if not (task and task.tool and task.invocation.agent and "\n" in result.text):
        return result.text
    # Each prompt gets the notices that stand. One in the history would outlast its dispute.
    return reduce(lambda text, notice: text.replace(f"\n{notice}", ""), due(task), result.text)


def _converted(bound: BoundTool) -> BaseTool:
    def run(**arguments: object) -> str:
        return _text(bound.run(arguments))

    async def arun(**arguments: object) -> str:
        return await off_loop(run, **arguments)

    return StructuredTool(
        name=bound.tool.name,
        description=bound.tool.description,
        args_schema=bound.tool.schema,
        func=run,
        coroutine=arun,
        handle_tool_error=True,
    )


_toolset = Toolset(_converted, keys.NOTES, current_call, lending_binding)
memory_tools, knowledge_tools = _toolset.memory_tools, _toolset.knowledge_tools
seat_tools = _toolset.seat_tools
