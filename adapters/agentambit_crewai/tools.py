"""Ambit's tools for models, as CrewAI tools."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure
from pydantic import BaseModel, Field, PrivateAttr, create_model

from agentambit.adapting import WorkspaceLike, off_loop
from agentambit.knowledge import KNOWLEDGE_TOOLS, NAMESPACE
from agentambit.tools import MEMORY_TOOLS, Tool, Toolbox
from agentambit_crewai import namespaces
from agentambit_crewai.binding import KickoffId, bind_once_installed
from agentambit_crewai.runtime import current_call


def never_cache(_arguments: object = None, _result: object = None) -> bool:
    """A crew's tool cache would replay one agent's result to another, and skip repeated writes."""
    return False


class AmbitTool(BaseTool):
    """One `agentambit.tools.Tool`, run as whichever agent calls it."""

    _tool: Tool = PrivateAttr()
    _box: Callable[[], Toolbox] = PrivateAttr()

    def __init__(self, tool: Tool, box: Callable[[], Toolbox]) -> None:
        super().__init__(
            name=tool.name,
            description=tool.description,
            args_schema=_arguments(tool),
            cache_function=never_cache,
        )
        self._tool, self._box = tool, box

    def _run(self, **arguments: Any) -> str | ToolFailure:
        result = self._tool.call(self._box, arguments)
        return ToolFailure(message=result.text) if result.is_error else result.text

    async def _arun(self, **arguments: Any) -> str | ToolFailure:
        return await off_loop(partial(self._run, **arguments))


def _arguments(tool: Tool) -> type[BaseModel]:
    described = tool.schema.get("properties", {})
    fields: dict[str, Any] = {}
    for name, parameter in tool.signature.parameters.items():
        kind = parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[name] = (
            get_args(kind)[0] if get_origin(kind) is Annotated else kind,
            Field(default, description=described[name].get("description")),
        )
    return create_model(tool.name, **fields)


def memory_tools(
    workspace: WorkspaceLike = None,
    project_id: KickoffId = None,
    user_id: KickoffId = None,
    *,
    namespace: str = namespaces.NOTES,
    tools: Iterable[Tool] = MEMORY_TOOLS,
) -> list[BaseTool]:
    """`ambit_get`, `ambit_set`, `ambit_list`, `ambit_history` and `ambit_resolve`, or `tools`.

    One list serves a whole crew: each call is attributed to the agent that makes it.
    """
    binding = bind_once_installed(namespace, workspace, project_id, user_id)

    def box() -> Toolbox:
        return binding().toolbox(current_call().handle(binding()))

    return [AmbitTool(tool, box) for tool in tools]


def knowledge_tools(
    workspace: WorkspaceLike = None,
    project_id: KickoffId = None,
    user_id: KickoffId = None,
    *,
    namespace: str = NAMESPACE,
) -> list[BaseTool]:
    """`store_entity`, `relate_entities`, `remember`, `recall` and `request_approval`."""
    return memory_tools(workspace, project_id, user_id, namespace=namespace, tools=KNOWLEDGE_TOOLS)
