import pytest

from agentambit import Workspace
from agentambit.knowledge import Knowledge


@pytest.fixture
def timed_ws(tmp_path, clock):
    """A workspace on the default store whose clock stands still."""
    with Workspace.init(tmp_path / "ws", clock=clock) as workspace:
        yield workspace


@pytest.fixture
def team(timed_ws):
    """Declares `graph` with these options, and returns pia's and rex's views of it."""

    def declare(ws=timed_ws, **options):
        ws.declare("graph", **{"policy": "shared"} | options)
        return [Knowledge(ws.agent(name), "graph") for name in ("pia", "rex")]

    return declare


@pytest.fixture
def pia(team):
    return team()[0]
