import os

import pytest
from hypothesis import settings

from agentambit import Workspace
from tests.support.clock import Clock

pytest_plugins = [
    "tests.support.backends",
    "tests.support.commands",
    "tests.support.extras",
    "tests.support.stored_bytes",
    "tests.support.tracer",
    "tests.support.weight",
]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Set before any framework is imported, and inherited by the processes that tests start.
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TESTING="true",
    CREWAI_TRACING_ENABLED="false",
    LANGSMITH_TRACING="false",
    MEM0_TELEMETRY="False",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test starts in an empty folder, with none of the developer's own Ambit settings."""
    for name in list(os.environ):
        if name.startswith("AMBIT_") and not name.startswith("AMBIT_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AMBIT_SPOOL_DIR", str(tmp_path / "spool"))
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def file_ws(tmp_path):
    """An empty workspace on the default store, with real time."""
    with Workspace.init(tmp_path / "ws") as workspace:
        yield workspace
