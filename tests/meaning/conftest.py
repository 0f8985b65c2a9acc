import pytest

from tests.support.backends import BACKENDS, workspace_on
from tests.support.judges import Scripted


@pytest.fixture
def judge():
    return Scripted()


@pytest.fixture(params=BACKENDS)
def ws(request, tmp_path, clock, judge):
    """A workspace on each backend, whose namespace `notes` compares meaning."""
    with workspace_on(request.param, tmp_path / "ws", clock, request, judge) as workspace:
        workspace.declare("notes", policy="isolated", scope_by="project", compare="meaning")
        yield workspace


@pytest.fixture
def team(ws):
    return [ws.agent(name, "s", "alpha") for name in ("warren", "qin", "tony")]
