import asyncio
import inspect
import re

import pytest

from tests.adapters.mem0.scripted import stock
from tests.support.network import no_network  # noqa: F401

# isort: split
from mem0 import AsyncMemory, Memory
from mem0.memory import main

from agentambit_mem0 import AmbitMem0, AsyncAmbitMem0


class Awaited:
    """An async object, called from a plain test."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        found = getattr(self._target, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *arguments, **options: asyncio.run(found(*arguments, **options))


@pytest.fixture(autouse=True)
def entities(monkeypatch):
    """mem0 finds entities with a spaCy model that it downloads. Here they are the `@names`."""

    def named(text):
        return [("PROPER", name) for name in re.findall(r"@(\w+)", text)]

    monkeypatch.setattr(main, "extract_entities", named)
    monkeypatch.setattr(main, "extract_entities_batch", lambda texts: [*map(named, texts)])


@pytest.fixture(params=[Memory, AsyncMemory], ids=["sync", "async"])
def native(request, tmp_path):
    memory = stock(tmp_path, request.param)
    yield memory
    memory.vector_store.client.close()


@pytest.fixture
def bare(native):
    return Awaited(native)


@pytest.fixture
def wrap(native, file_ws):
    kind = AmbitMem0 if isinstance(native, Memory) else AsyncAmbitMem0
    return lambda workspace=file_ws, **options: Awaited(kind(native, workspace, **options))


@pytest.fixture
def memory(wrap):
    return wrap()
