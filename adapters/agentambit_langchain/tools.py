"""Ambit's tools as LangChain tools."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from agentambit import knowledge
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


def memory_tools(
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    *,
    namespace: str | None = None,
) -> list[BaseTool]:
    """`ambit_get`, `ambit_set`, `ambit_list`, `ambit_history` and `ambit_resolve`.

    Whatever is left out is taken from the `AmbitStore` of the graph that they run in.
    """
    return _bound(MEMORY_TOOLS, namespace, workspace, project_id, user_id)


def knowledge_tools(
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    *,
    namespace: str = knowledge.NAMESPACE,
) -> list[BaseTool]:
    """`store_entity`, `relate_entities`, `remember`, `recall` and `request_approval`.

    The workspace and ids that are left out are taken from the graph's `AmbitStore`.
    """
    return _bound(knowledge.KNOWLEDGE_TOOLS, namespace, workspace, project_id, user_id)


def _bound(
    tools: Iterable[Tool],
    namespace: str | None,
    workspace: WorkspaceLike,
    project_id: IdSource,
    user_id: IdSource,
) -> list[BaseTool]:
    @lru_cache(maxsize=16)
    def binding_beside(store: Binding | None) -> Binding:
        if store is None:
            return Binding(namespace or keys.STORE, workspace, project_id, user_id)
        return store.beside(namespace, workspace, project_id, user_id)

    def box() -> Toolbox:
        store = getattr(current_runtime(), "store", None)
        binding = binding_beside(getattr(store, "binding", None))
        return binding.toolbox(handle(binding, current_task()))

    return [as_langchain_tool(tool, box) for tool in tools]
