import pytest

from agentambit.documents import Documents


@pytest.fixture
def team(ws):
    """The files of three agents that share a scope, on every store."""
    return [Documents(ws.agent(name, f"{name}-1")) for name in ("warren", "qin", "tony")]


@pytest.fixture
def trio(file_ws):
    """The same on one store, for what no store has a part in."""
    return [Documents(file_ws.agent(name, f"{name}-1")) for name in ("warren", "qin", "tony")]
