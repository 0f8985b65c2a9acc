"""Policy-checked session state and memory tools for Google's Agent Development Kit."""

from agentambit.errors import missing_extra

try:
    import google.adk  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(missing_extra("adk", "agentambit_adk")) from error

from agentambit_adk.plugin import AmbitPlugin
from agentambit_adk.tools import AmbitTool, knowledge_tools, memory_tools

__all__ = ["AmbitPlugin", "AmbitTool", "knowledge_tools", "memory_tools"]
