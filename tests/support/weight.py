"""Marks the tests that `make test` leaves to `make test-heavy`."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
FOLDERS = [TESTS / "stores/faults", TESTS / "adapters/scenarios"]
FIXTURES = {"chromium", "postgres"}
BACKENDS = ("sqlite", "postgres", "remote")


def is_heavy(item):
    """Whether it needs a database server or a browser, is slow, or repeats a test on a backend."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        any(type(each) is str and each in BACKENDS for each in parameters)
        or not FIXTURES.isdisjoint(item.fixturenames)
        or any(map(item.path.is_relative_to, FOLDERS))
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy: left out of `make test`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(is_heavy, items):
        item.add_marker(pytest.mark.heavy)
