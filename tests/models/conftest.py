"""These tests run the real models, so they need the `meaning` extra and its download."""

from importlib.util import find_spec

import pytest

from agentambit.meaning import LocalJudge

collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]


@pytest.fixture(scope="session")
def judge():
    (judge := LocalJudge()).load()
    return judge
