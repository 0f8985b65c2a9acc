"""Policy-checked files behind Claude's memory tool."""

from importlib.util import find_spec

from agentambit.errors import missing_extra

if find_spec("anthropic") is None:
    raise ImportError(missing_extra("anthropic", "agentambit_anthropic"))

from agentambit_anthropic.tool import AmbitMemoryTool, AsyncAmbitMemoryTool

__all__ = ["AmbitMemoryTool", "AsyncAmbitMemoryTool"]
