"""Finding the `AmbitBackend`s of a compiled agent, which no run's config names."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from agentambit.adapting import Binding

_found: WeakKeyDictionary[Any, tuple[Binding, ...]] = WeakKeyDictionary()


def backends_of(graph: Any) -> tuple[Binding, ...]:
    """The bindings of the backends that a `graph`'s middleware holds."""
    if (module := sys.modules.get("agentambit_langchain.files.backend")) is None:
        return ()
    if graph not in _found:
        held = [value for each in _middleware(graph) for value in vars(each).values()]
        backends: dict[int, Any] = {}
        for each in held:  # it grows by what a composite or another wrapper holds
            if isinstance(each, module.BackendProtocol) and id(each) not in backends:
                backends[id(each)] = each
                for value in vars(each).values():
                    held += value.values() if isinstance(value, dict) else [value]
        ours = (each for each in backends.values() if isinstance(each, module.AmbitBackend))
        _found[graph] = tuple(each.binding for each in ours)
    return _found[graph]


def _middleware(graph: Any) -> Iterator[object]:
    """The owner of each node that is a method, and of each tool that is a closure."""
    from langchain.agents.middleware import AgentMiddleware

    owners = []
    for node in graph.nodes.values():
        bound = getattr(node, "bound", None)
        owners.append(getattr(getattr(bound, "func", None), "__self__", None))
        for tool in getattr(bound, "tools_by_name", {}).values():
            for cell in getattr(getattr(tool, "func", None), "__closure__", None) or ():
                with suppress(ValueError):  # an empty cell
                    owners.append(cell.cell_contents)
    return (each for each in owners if isinstance(each, AgentMiddleware))
