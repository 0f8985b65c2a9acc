"""Ambit's tools as LangChain tools."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from agentambit.adapting import Binding, IdSource, WorkspaceLike, off_loop
from agentambit.tools import MEMORY_TOOLS, Tool, Toolbox
from agentambit_langchain import keys
from agentambit_langchain.caller import current_runtime, current_task, handle


def as_langchain_tool(tool: Tool, box: Callable[[], Toolbox]) -> BaseTool:
    """Any Ambit tool. `box` is called on each use, inside the run, and says who is calling."""

    def run(**arguments: Any) -> str:
        result = tool.call(box, arguments)
        if result.is_error:
            raise ToolException(result.text)
        return result.text

    async def arun(**arguments: Any) -> str:
        return await off_loop(lambda: run(**arguments))

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.schema,
        func=run,
        coroutine=arun,
        handle_tool_error=True,
    )


def toolbox(binding: Binding) -> Toolbox:
    """The box of the agent that is running now."""
    return binding.toolbox(handle(binding, current_task()))


def memory_tools(
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    *,
    namespace: str | None = None,
) -> list[BaseTool]:
    """`ambit_get`, `ambit_set`, `ambit_list`, `ambit_history` and `ambit_resolve`.

    With no arguments they share the workspace, project and user of the graph's `AmbitStore`.
    """
    own = cache(lambda: Binding(namespace or keys.STORE, workspace, project_id, user_id))
    follow_store = all(given is None for given in (workspace, project_id, user_id, namespace))

    def box() -> Toolbox:
        store = getattr(current_runtime(), "store", None) if follow_store else None
        return toolbox(getattr(store, "binding", None) or own())

    return [as_langchain_tool(tool, box) for tool in MEMORY_TOOLS]
