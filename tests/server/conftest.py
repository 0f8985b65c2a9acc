import pytest

from tests.support.server import serving, serving_quickly


@pytest.fixture
def team(file_ws):
    file_ws.declare("market", policy="shared", agents=["warren", "qin", "tony"])
    file_ws.declare("notes", policy="isolated")
    file_ws.declare("flags", policy="shared", on_contention="block")
    file_ws.declare("orders", policy="shared", on_contention="hold")
    return file_ws


@pytest.fixture
def served(team):
    with serving_quickly(team) as served:
        yield served


@pytest.fixture
def fully_served(team):
    """With MCP and the background jobs running."""
    with serving(team) as served:
        yield served
