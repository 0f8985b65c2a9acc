import pytest

from agentambit_pydantic_ai import AmbitMemoryStore
from tests.support.network import no_network  # noqa: F401


@pytest.fixture
def store(file_ws):
    return AmbitMemoryStore(file_ws)
