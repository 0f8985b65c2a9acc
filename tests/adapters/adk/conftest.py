import pytest

from agentambit_adk import AmbitPlugin, scopes
from tests.adapters.adk.scripted import Desk


@pytest.fixture(autouse=True)
def no_earlier_plugins():
    """An earlier test's plugin would count as this process's until it is garbage collected."""
    scopes._enlisted.clear()
    scopes.shadowed.clear()


@pytest.fixture
def desk(file_ws):
    return Desk(AmbitPlugin(file_ws))
