"""Policy-checked memory for Pydantic AI and its harness."""

from agentambit.errors import missing_extra

try:
    import pydantic_ai_harness  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(missing_extra("pydantic-ai", "agentambit_pydantic_ai")) from error

from agentambit_pydantic_ai.capability import AmbitCapability
from agentambit_pydantic_ai.store import AmbitMemoryStore
from agentambit_pydantic_ai.tools import knowledge_tools, memory_tools

__all__ = ["AmbitCapability", "AmbitMemoryStore", "knowledge_tools", "memory_tools"]
