"""Ambit's tools for models, as CrewAI tools."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Annotated, Any

from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure
from pydantic import BaseModel, Field, PrivateAttr, WithJsonSchema, create_model

from agentambit.adapting import BoundTool, Toolset, off_loop
from agentambit.tools import Tool
from agentambit_crewai import installed, namespaces
from agentambit_crewai.calling import judge_of
from agentambit_crewai.notices import tool_call


def never_cache(_arguments: object = None, _result: object = None) -> bool:
    """A crew's tool cache would replay one agent's result to another, and skip repeated writes."""
    return False


class AmbitTool(BaseTool):
    """One `agentambit.tools.Tool`, run as whichever agent calls it."""

    _bound: BoundTool = PrivateAttr()

    def __init__(self, bound: BoundTool) -> None:
        super().__init__(
            name=bound.tool.name,
            description=bound.tool.description,
            args_schema=_arguments(bound.tool),
            cache_function=never_cache,
        )
        self._bound = bound

    def _run(self, **arguments: Any) -> str | ToolFailure:
        result = self._bound.run(arguments)
        return ToolFailure(message=result.text) if result.is_error else result.text

    async def _arun(self, **arguments: Any) -> str | ToolFailure:
        return await off_loop(partial(self._run, **arguments))


def _arguments(tool: Tool) -> type[BaseModel]:
    """A model that shows the tool's schema and takes anything, since the tool checks arguments."""
    described = tool.schema["properties"]
    fields: dict[str, Any] = {}
    for name, parameter in tool.signature.parameters.items():
        options = {"description": described[name].get("description")}
        if parameter.default is not parameter.empty:
            # A factory keeps `default` out of the schema, where strict mode refuses it.
            options["default_factory"] = partial(copy, parameter.default)
        fields[name] = Annotated[Any, WithJsonSchema(described[name])], Field(**options)
    return create_model(tool.name, **fields)


_toolset = Toolset(
    AmbitTool, namespaces.NOTES, tool_call, installed.parent, once=True, judge_of=judge_of
)
memory_tools, knowledge_tools = _toolset.memory_tools, _toolset.knowledge_tools
seat_tools = _toolset.seat_tools
