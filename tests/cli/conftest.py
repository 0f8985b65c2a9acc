import json
import shlex

import pytest
from click.testing import CliRunner

from agentambit.cli import main


class Command:
    """Runs `ambit` in this process. A traceback, or an unexpected exit status, fails the test."""

    def __call__(self, line, *more, status=0, **settings):
        arguments = [*shlex.split(line), *more]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False, **settings)
        assert result.exit_code == status, result.output
        return result

    def json(self, line, **settings):
        return json.loads(self(line, "--json", **settings).stdout)


@pytest.fixture
def ambit():
    return Command()


def _as_the_default(ws, monkeypatch):
    ws.declare("market", policy="shared", agents=["warren", "qin", "tony"])
    ws.declare("notes", policy="isolated")
    monkeypatch.setenv("AMBIT_WORKSPACE", ws.location)
    return ws


@pytest.fixture
def team(file_ws, monkeypatch):
    """The workspace that commands use, with a shared and an isolated namespace."""
    return _as_the_default(file_ws, monkeypatch)


@pytest.fixture
def team_on_each_store(local_ws, monkeypatch):
    return _as_the_default(local_ws, monkeypatch)
