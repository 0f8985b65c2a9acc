"""The public API has docstrings that name every parameter, since an editor shows that text."""

import dataclasses
import importlib
import inspect
import re
from enum import Enum

import msgspec
import pytest

from tests.support import extras

PACKAGES = [
    "agentambit",
    "agentambit.rooms",
    "agentambit.knowledge",
    "agentambit.documents",
    "agentambit.adapting",
    "agentambit.rollout",
    *(f"agentambit_{adapter}" for adapter in extras.ADAPTERS if adapter not in extras.ABSENT),
]
# Public, but in no package's `__all__`.
OTHERS = [
    "agentambit.rooms.prompts.converse",
    "agentambit.sdk.Ambit",
    "agentambit.stores.Store",
    "agentambit.tools.Tool",
    "agentambit.tools.Toolbox",
]
PUBLIC = OTHERS + [
    f"{package}.{name}"
    for package in PACKAGES
    for name in getattr(importlib.import_module(package), "__all__", ())
]


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith(("agentambit", __name__))


def faults_in(label, docstring, function=None):
    if not (docstring or "").strip():
        yield f"{label} has no docstring"
    elif function is not None:
        for name in inspect.signature(function).parameters:
            described = re.search(rf"^\s*\**{name}:|`{name}`", docstring, re.MULTILINE)
            if not described and name not in ("self", "cls"):
                yield f"{label} does not document `{name}`"


def class_docstring(cls):
    """The docstring as written. Data classes and named tuples make up one from their fields."""
    docstring = vars(cls).get("__doc__") or ""
    return "" if docstring.startswith(f"{cls.__name__}(") else docstring


def written_constructor(cls):
    is_data = issubclass(cls, msgspec.Struct | tuple | Enum) or dataclasses.is_dataclass(cls)
    return cls.__init__ if is_ours(cls.__init__) and not is_data else None


def overrides_documented(owner, name):
    """A framework documents its own methods."""
    return any(
        name in vars(base) and (getattr(base, name).__doc__ or not is_ours(base))
        for base in owner.__mro__[1:]
    )


def faults(thing):
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from faults_in(thing.__name__, thing.__doc__, thing)
    elif inspect.isclass(thing):
        yield from faults_in(thing.__name__, class_docstring(thing), written_constructor(thing))
        for owner in filter(is_ours, thing.__mro__):
            for name, member in vars(owner).items():
                method = getattr(member, "__func__", member)
                is_public = inspect.isfunction(method) and not name.startswith("_")
                if is_public and not overrides_documented(owner, name):
                    yield from faults_in(f"{owner.__name__}.{name}", method.__doc__, method)


@pytest.mark.parametrize("path", PUBLIC)
def test_public_names_are_documented(path):
    module, _, name = path.rpartition(".")
    assert list(faults(getattr(importlib.import_module(module), name))) == []


def test_gaps_are_found():
    class Base:
        def close(self):
            """Close it."""

    class Sample(Base):
        """Mentions size in passing."""

        def __init__(self, size): ...

        def close(self): ...

        def bare(self): ...

        @classmethod
        def make(cls, name, **options):
            """Make one.

            Args:
                name: Its name.
            """

    @dataclasses.dataclass
    class Data:
        size: int

    assert [*faults(Sample), *faults(Data)] == [
        "Sample does not document `size`",
        "Sample.bare has no docstring",
        "Sample.make does not document `options`",
        "Data has no docstring",
    ]
