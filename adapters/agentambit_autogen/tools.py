"""Ambit's tools as AutoGen tools."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable
from typing import Self

from autogen_core import CancellationToken, Component
from autogen_core.tools import BaseTool, ParametersSchema, ToolSchema
from pydantic import BaseModel, ConfigDict

from agentambit import AmbitError, knowledge
from agentambit.adapting import IdSource, WorkspaceLike, off_loop
from agentambit.tools import MEMORY_TOOLS, Tool
from agentambit_autogen.source import NAMESPACE, Source, SourceConfig


class _Arguments(BaseModel):
    """Takes anything: the core checks arguments, and words the errors for a model."""

    model_config = ConfigDict(extra="allow")


class AmbitToolConfig(SourceConfig):
    function: str


class AmbitTool(BaseTool[_Arguments, str], Component[AmbitToolConfig]):  # type: ignore[type-var]
    """An Ambit tool that acts as the agent that calls it."""

    component_config_schema = AmbitToolConfig
    component_provider_override = "agentambit_autogen.AmbitTool"

    def __init__(self, tool: Tool, source: Source) -> None:
        super().__init__(_Arguments, str, tool.name, tool.description)
        self._tool = tool
        self._source = source
        schema = tool.schema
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
        result = await off_loop(self._tool.call, self._source.toolbox, args.model_dump())
        if result.is_error:
            raise AmbitError(result.text)  # the workbench turns this into an error result
        return result.text

    def _to_config(self) -> AmbitToolConfig:
        function = self._tool.function
        return AmbitToolConfig(
            function=f"{function.__module__}:{function.__qualname__}", **self._source.settings()
        )

    @classmethod
    def _from_config(cls, config: AmbitToolConfig) -> Self:
        source = Source(**config.model_dump(exclude={"function"}))
        return cls(Tool(pkgutil.resolve_name(config.function)), source)


def memory_tools(
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    *,
    namespace: str = NAMESPACE,
    agent_id: str | None = None,
    tools: Iterable[Tool] = MEMORY_TOOLS,
) -> list[AmbitTool]:
    """`ambit_get`, `ambit_set`, `ambit_list`, `ambit_history` and `ambit_resolve`, or `tools`.

    Agents can share one list: each call acts as the agent whose turn it is, or as `agent_id`.
    """
    source = Source(namespace, agent_id, workspace, project_id, user_id)
    return [AmbitTool(tool, source) for tool in tools]


def knowledge_tools(
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    *,
    namespace: str = knowledge.NAMESPACE,
    agent_id: str | None = None,
) -> list[AmbitTool]:
    """`store_entity`, `relate_entities`, `remember`, `recall` and `request_approval`."""
    source = Source(namespace, agent_id, workspace, project_id, user_id)
    return [AmbitTool(tool, source) for tool in knowledge.KNOWLEDGE_TOOLS]
