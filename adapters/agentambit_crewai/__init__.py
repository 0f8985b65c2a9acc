"""Policy-checked memory for CrewAI crews and Flows."""

from importlib.util import find_spec

from agentambit.errors import missing_extra

if find_spec("crewai") is None:
    raise ImportError(missing_extra("crewai", "agentambit_crewai"))

# Loading CrewAI may install Ambit from configuration, which needs the modules below whole.
import crewai  # noqa: F401

from agentambit_crewai.adopting import adopt
from agentambit_crewai.flows import AmbitFlowPersistence
from agentambit_crewai.installing import install, uninstall
from agentambit_crewai.seats import as_seat
from agentambit_crewai.storage import AmbitStorage
from agentambit_crewai.tools import knowledge_tools, memory_tools

__all__ = [
    "AmbitFlowPersistence",
    "AmbitStorage",
    "adopt",
    "as_seat",
    "install",
    "knowledge_tools",
    "memory_tools",
    "uninstall",
]
