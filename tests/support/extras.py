"""Which extras this environment has. The frameworks cannot all share one.

The tests of a missing extra are left out, and the summary names it. With `AMBIT_TEST_NO_SKIP=1` the
run fails unless it has every extra that `AMBIT_TEST_EXTRA` installs, which by default is `all`.
"""

import os
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
ADAPTERS = sorted(
    package.parent.name.removeprefix("agentambit_")
    for package in ROOT.glob("adapters/agentambit_*/__init__.py")
)


def requirements(extra):
    """The distributions that an extra installs, through other extras too."""
    for each in map(Requirement, EXTRAS[extra.replace("_", "-")]):
        if each.name == "agentambit":
            yield from (name for other in each.extras for name in requirements(other))
        else:
            yield each.name


def lacking(extra):
    return sorted({name for name in requirements(extra) if not any(distributions(name=name))})


def has(extra):
    return not lacking(extra)


ABSENT = [adapter for adapter in ADAPTERS if not has(adapter)]


def is_absent(name):
    """Whether a dotted name is in the package of an adapter whose framework is missing."""
    return name.replace(":", ".").split(".")[0] in [f"agentambit_{each}" for each in ABSENT]


def pytest_configure():
    extra = os.environ.get("AMBIT_TEST_EXTRA", "all")
    if os.environ.get("AMBIT_TEST_NO_SKIP") == "1" and (names := lacking(extra)):
        raise pytest.UsageError(f"the extra {extra} lacks {', '.join(names)}")


def pytest_ignore_collect(collection_path):
    """An adapter's own tests are a folder of its name, and a file of scenarios."""
    tests = ROOT / "tests" / "adapters"
    own = (path for each in ABSENT for path in (each, f"scenarios/test_{each}.py"))
    return any(collection_path == tests / path for path in own) or None


def pytest_terminal_summary(terminalreporter):
    if ABSENT:
        terminalreporter.line(f"Adapters not installed, so not tested: {', '.join(ABSENT)}")
