import importlib
import tempfile

import pytest

from tests.support.network import refusing_other_hosts


def point_crewai_at(folder, patch):
    for name in ("HOME", "XDG_DATA_HOME", "CREWAI_STORAGE_DIR"):
        patch.setenv(name, f"{folder}/{name.lower()}")


# Importing CrewAI writes to the home folder. The other tests keep their real one.
_home = tempfile.TemporaryDirectory()
with pytest.MonkeyPatch.context() as _patch:
    point_crewai_at(_home.name, _patch)
    adapter = importlib.import_module("agentambit_crewai")


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """CrewAI keeps its files in the test's folder, and nothing may reach another machine."""
    point_crewai_at(tmp_path, monkeypatch)
    with refusing_other_hosts(monkeypatch):
        yield
        adapter.uninstall()


@pytest.fixture
def storage(file_ws):
    return adapter.AmbitStorage(file_ws)
