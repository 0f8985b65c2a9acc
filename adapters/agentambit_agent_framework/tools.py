"""Ambit's tools as the framework's `FunctionTool`s."""

from __future__ import annotations

from functools import wraps
from typing import Any

from agent_framework import FunctionTool
from pydantic import BaseModel

from agentambit.adapting import BoundTool, IdSource, Settings, Toolset, WorkspaceLike, off_loop
from agentambit_agent_framework.parts import Part, judge_of
from agentambit_agent_framework.places import current_call

NAMESPACE = "agent-framework-memory"


class _Unchecked(BaseModel, extra="allow"):
    """Ambit checks the arguments, since the framework would not tell a model what was wrong."""


class AmbitTool(FunctionTool):
    """A `bound` Ambit tool, which acts as the agent that calls it. `memory_tools` makes them."""

    _part: Part

    def __init__(self, bound: BoundTool) -> None:
        def run(arguments: dict[str, Any]) -> str:
            return bound.run(arguments, parent=self._part.binding()).text

        async def call(**arguments: Any) -> str:
            return await off_loop(run, arguments)

        tool = bound.tool
        super().__init__(
            name=tool.name, description=tool.description, func=call, input_model=_Unchecked
        )
        self._schema = tool.schema

    def parameters(self) -> dict[str, Any]:
        return self._schema


class _Toolset(Toolset[AmbitTool]):
    @wraps(Toolset.memory_tools)
    def memory_tools(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        **options: Any,
    ) -> list[AmbitTool]:
        namespace, settings = options.get("namespace"), Settings(workspace, project_id, user_id)
        return tools_of(Part(namespace or NAMESPACE, settings, lazy=True), **options)


def tools_of(part: Part, **options: Any) -> list[AmbitTool]:
    """Tools that work wherever a `part` does. The `options` are those of `memory_tools`."""
    toolset = Toolset(AmbitTool, part.namespace, current_call, lambda: None, judge_of=judge_of)
    tools = toolset.memory_tools(**options)
    for tool in tools:
        tool._part = part
    return tools


_toolset: Toolset[AmbitTool] = _Toolset(AmbitTool, NAMESPACE)
memory_tools, knowledge_tools = _toolset.memory_tools, _toolset.knowledge_tools
