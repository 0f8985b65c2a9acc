"""The adapters that the contract suite runs on."""

import pytest

from tests.adapters.contract.adk_driver import ADK
from tests.adapters.contract.autogen_driver import AutoGen
from tests.adapters.contract.crewai_driver import CrewAI
from tests.adapters.contract.langchain_driver import LangChain
from tests.adapters.contract.mem0_driver import Mem0

DRIVERS = [LangChain, CrewAI, AutoGen, ADK, Mem0]


def each_adapter(*needs):
    """Run a test once for each driver that has these features, passed as `adapter`."""
    able = [driver for driver in DRIVERS if not any(need in driver.lacks for need in needs)]
    assert able, f"no adapter has {needs}"
    return pytest.mark.parametrize("adapter", able, ids=lambda driver: driver.name)
