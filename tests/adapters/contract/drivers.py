"""The adapters that the contract suite runs on: those whose frameworks are installed."""

from importlib import import_module

import pytest

from tests.support import extras


def installed(extra, name):
    """The class of this `name` in the extra's `*_driver.py`, in a list, if it can run here."""
    if not extras.has(extra):
        return []
    return [getattr(import_module(f"tests.adapters.contract.{extra}_driver"), name)]


DRIVERS = [
    *installed("langchain", "LangChain"),
    *installed("crewai", "CrewAI"),
    *installed("autogen", "AutoGen"),
    *installed("adk", "ADK"),
    *installed("agent_framework", "AgentFramework"),
    *installed("mem0", "Mem0"),
    *installed("openai_agents", "OpenAIAgents"),
    *installed("pydantic_ai", "PydanticAI"),
]


def each_adapter(*needs):
    """Run a test once for each driver that has these features, passed as `adapter`."""
    able = [driver for driver in DRIVERS if not any(need in driver.lacks for need in needs)]
    assert able or not extras.has("all"), f"no adapter has {needs}"
    return pytest.mark.parametrize("adapter", able, ids=lambda driver: driver.name)
