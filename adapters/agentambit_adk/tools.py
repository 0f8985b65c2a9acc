"""Ambit's tools as ADK tools."""

from __future__ import annotations

from typing import Any

from google.adk.agents import Context
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from agentambit.adapting import BoundTool, Toolset
from agentambit_adk.judging import judge_of
from agentambit_adk.notices import brief, briefed, call_of
from agentambit_adk.watching import watched

NAMESPACE = "adk-memory"


class AmbitTool(BaseTool):
    """A `bound` Ambit tool, which acts as the agent that calls it. `memory_tools` makes them."""

    def __init__(self, bound: BoundTool) -> None:
        super().__init__(name=bound.tool.name, description=bound.tool.description)
        self.bound, self._schema = bound, bound.tool.schema

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self._schema
        )

    async def process_llm_request(self, *, tool_context: Context, llm_request: LlmRequest) -> None:
        """Declare the tool in an `llm_request`. Without the plugin, also add the notices due."""
        is_first = not any(isinstance(each, AmbitTool) for each in llm_request.tools_dict.values())
        await super().process_llm_request(tool_context=tool_context, llm_request=llm_request)
        if is_first and watched(tool_context) is None:
            await brief(tool_context, llm_request)

    async def run_async(self, *, args: dict[str, Any], tool_context: Context) -> dict[str, str]:
        result = await self.bound.arun(
            args, call=call_of(tool_context), **_surroundings(tool_context)
        )
        return {"error" if result.is_error else "result": result.text}


def _surroundings(context: Context) -> dict[str, Any]:
    if (state := watched(context)) is None:
        return {}
    # Models reach the state only to settle a dispute: it may hold what they must not change.
    keys = set() if state.run.binding.shadow else state.run.disputed & state.run.known
    disputed = [state.run.layout.path(key) for key in keys]
    return {"parent": state.run.binding, "opened": disputed}


_toolset = Toolset(AmbitTool, NAMESPACE, briefed.get, parent=lambda: None, judge_of=judge_of)
memory_tools, knowledge_tools = _toolset.memory_tools, _toolset.knowledge_tools
