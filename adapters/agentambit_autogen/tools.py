"""Ambit's tools as AutoGen tools."""

from __future__ import annotations

import pkgutil
from typing import Self

from autogen_core import CancellationToken, Component
from autogen_core.tools import BaseTool, ParametersSchema, ToolSchema
from pydantic import BaseModel, ConfigDict

from agentambit import AmbitError
from agentambit.adapting import Binding, BoundTool, Toolset
from agentambit.tools import Tool
from agentambit_autogen.judging import judge_of
from agentambit_autogen.turns import current_call

NAMESPACE = "autogen-memory"


class BindingConfig(BaseModel):
    """Where a dumped memory or tool keeps its entries, and whom it acts as."""

    namespace: str = NAMESPACE
    agent_id: str | None = None
    workspace: str | None = None
    project_id: str | None = None
    user_id: str | None = None


class AmbitToolConfig(BindingConfig):
    function: str
    namespaces: tuple[str, ...] = ()


class _Arguments(BaseModel):
    """Takes anything: the core checks arguments, and words the errors for a model."""

    model_config = ConfigDict(extra="allow")


class AmbitTool(BaseTool[_Arguments, str], Component[AmbitToolConfig]):  # type: ignore[type-var]
    """A `bound` Ambit tool, which acts as the agent that calls it. `memory_tools` makes them."""

    component_config_schema = AmbitToolConfig
    component_provider_override = "agentambit_autogen.AmbitTool"

    def __init__(self, bound: BoundTool) -> None:
        super().__init__(_Arguments, str, bound.tool.name, bound.tool.description)
        self._bound, schema = bound, bound.tool.schema
        self._parameters = ParametersSchema(
            type="object",
            properties=schema["properties"],
            required=schema.get("required", []),
            additionalProperties=False,
        )

    @property
    def schema(self) -> ToolSchema:
        return ToolSchema(
            name=self.name, description=self.description, parameters=self._parameters, strict=False
        )

    async def run(self, args: _Arguments, cancellation_token: CancellationToken) -> str:
        result = await self._bound.arun(args.model_dump())
        if result.is_error:
            raise AmbitError(result.text)  # the workbench turns this into an error result
        return result.text

    @property
    def _binding(self) -> Binding:
        return self._bound.binding()

    def _to_config(self) -> AmbitToolConfig:
        tool, binding, agent_id, namespaces = self._bound
        name = f"{tool.function.__module__}:{tool.function.__qualname__}"
        return AmbitToolConfig(
            function=name, agent_id=agent_id, namespaces=namespaces, **binding().settings()
        )

    @classmethod
    def _from_config(cls, config: AmbitToolConfig) -> Self:
        tools = [Tool(pkgutil.resolve_name(config.function))]
        toolset = Toolset(cls, NAMESPACE, current_call)
        return toolset.memory_tools(tools=tools, **config.model_dump(exclude={"function"}))[0]


_toolset = Toolset(AmbitTool, NAMESPACE, current_call, judge_of=judge_of)
memory_tools, knowledge_tools = _toolset.memory_tools, _toolset.knowledge_tools
seat_tools = _toolset.seat_tools
