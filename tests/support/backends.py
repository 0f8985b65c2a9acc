"""The ways a workspace can be kept or reached. Rule tests run on every one."""

import contextlib

import pytest

from agentambit import Workspace
from agentambit.client import scaffold
from tests.support.server import through_a_server

pytest_plugins = ["tests.support.postgres"]

STORES = ["file", "sqlite", "postgres"]
BACKENDS = [*STORES, "remote"]


@contextlib.contextmanager
def workspace_on(backend, folder, clock, request, judge=None):
    if backend == "remote":
        with through_a_server(folder, clock, judge) as workspace:
            yield workspace
        return
    dsn = request.getfixturevalue("postgres_dsn") if backend == "postgres" else None
    with Workspace.init(folder, backend, dsn=dsn, clock=clock, judge=judge) as workspace:
        yield workspace


@pytest.fixture(params=BACKENDS)
def ws(request, tmp_path, clock):
    """An empty workspace on each backend, with a clock that stands still."""
    with workspace_on(request.param, tmp_path / "ws", clock, request) as workspace:
        yield workspace


@pytest.fixture(params=STORES)
def local_ws(request, tmp_path):
    """An empty workspace on each store, with real time. Other processes can open `.location`."""
    with workspace_on(request.param, tmp_path / "ws", None, request) as workspace:
        yield workspace


@pytest.fixture
def dsn_for(request):
    """A new dsn if the backend needs one."""
    return lambda name: (
        request.getfixturevalue("postgres").new_schema() if name == "postgres" else None
    )


@pytest.fixture(params=STORES)
def backend(request):
    return request.param


@pytest.fixture
def folder(backend, tmp_path, dsn_for):
    scaffold.create(tmp_path / "ws", backend, dsn_for(backend))
    return tmp_path / "ws"
