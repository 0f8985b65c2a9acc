"""Policy-checked sessions and memory tools for the OpenAI Agents SDK."""

from agentambit.errors import missing_extra

try:
    from agents import RunHooks  # noqa: F401
except ImportError as error:  # an app may have a package of its own that is called `agents`
    raise ImportError(missing_extra("openai-agents", "agentambit_openai_agents")) from error

from agentambit_openai_agents.following import follow_runs
from agentambit_openai_agents.hooks import AmbitHooks
from agentambit_openai_agents.session import AmbitSession
from agentambit_openai_agents.tools import knowledge_tools, memory_tools

__all__ = ["AmbitHooks", "AmbitSession", "knowledge_tools", "memory_tools"]

follow_runs()
