"""The ways a workspace can be kept or reached. Rule tests run on every one."""

import contextlib

import pytest

from agentambit import Workspace

STORES = ["file", "sqlite"]
BACKENDS = [*STORES]


@contextlib.contextmanager
def workspace_on(backend, folder, clock, request):
    with Workspace.init(folder, backend, clock=clock) as workspace:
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
