import pytest

from agentambit.rooms import hosting


@pytest.fixture
def short_knock(monkeypatch):
    """For tests in which the earlier run is known to be dead."""
    monkeypatch.setattr(hosting, "KNOCK_SEC", 0.01)
