import contextlib

import pytest

from agentambit import scaffold
from tests.support.backends import STORES
from tests.support.stores import opened


@pytest.fixture(params=STORES)
def backend(request):
    return request.param


@pytest.fixture
def folder(backend, tmp_path, request):
    dsn = request.getfixturevalue("postgres_dsn") if backend == "postgres" else None
    scaffold.create(tmp_path / "ws", backend, dsn)
    return tmp_path / "ws"


@pytest.fixture
def reopen(folder):
    """Opens the same store once more, as another process would."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(opened(folder)))


@pytest.fixture
def store(reopen):
    return reopen()
