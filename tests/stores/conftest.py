import contextlib

import pytest
from click.testing import CliRunner

from agentambit import scaffold
from agentambit.cli import main
from tests.support.backends import STORES
from tests.support.stores import opened


@pytest.fixture(params=STORES)
def backend(request):
    return request.param


@pytest.fixture
def folder(backend, tmp_path, dsn_for):
    scaffold.create(tmp_path / "ws", backend, dsn_for(backend))
    return tmp_path / "ws"


@pytest.fixture
def reopen(folder):
    """Opens the same store once more, as another process would."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(opened(folder)))


@pytest.fixture
def store(reopen):
    return reopen()


@pytest.fixture
def dsn_for(request):
    """A new dsn if the backend needs one."""
    return lambda name: (
        request.getfixturevalue("postgres").new_schema() if name == "postgres" else None
    )


@pytest.fixture
def ambit():
    """Runs a command in this process, and returns what it printed."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
