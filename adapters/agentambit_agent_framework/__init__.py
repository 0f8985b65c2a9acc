"""Policy-checked files, history, memory and checkpoints for Microsoft's Agent Framework."""

import warnings

from agentambit.errors import missing_extra

try:
    import agent_framework  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(missing_extra("agent-framework", "agentambit_agent_framework")) from error

from agentambit_agent_framework import hooks
from agentambit_agent_framework.checkpoints import AmbitCheckpointStorage
from agentambit_agent_framework.context import AmbitContextProvider
from agentambit_agent_framework.history import AmbitHistoryProvider
from agentambit_agent_framework.tools import knowledge_tools, memory_tools

with warnings.catch_warnings():  # its base class is experimental, which concerns only its users
    warnings.filterwarnings("ignore", ".*AgentFileStore is experimental")
    from agentambit_agent_framework.files import AmbitFileStore

hooks.install()

__all__ = [
    "AmbitCheckpointStorage",
    "AmbitContextProvider",
    "AmbitFileStore",
    "AmbitHistoryProvider",
    "knowledge_tools",
    "memory_tools",
]
