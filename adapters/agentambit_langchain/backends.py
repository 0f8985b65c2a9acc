"""Finding the `AmbitBackend`s of a compiled agent, which no run's config names."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from agentambit.adapting import Binding, Shadow, shadow_of

Backends = tuple[tuple[Binding, ...], tuple[Shadow[Any], ...]]
_found: WeakKeyDictionary[Any, Backends] = WeakKeyDictionary()


def backends_of(graph: Any) -> Backends:
    """Of the backends that a `graph`'s middleware holds: the bindings, and the shadows."""
    if (module := sys.modules.get("agentambit_langchain.files.backend")) is None:
        return (), ()
    if graph not in _found:
        held = [value for each in _middleware(graph) for value in vars(each).values()]
        backends: dict[int, Any] = {}
        for each in held:  # it grows by what a composite or another wrapper holds
            if isinstance(each, module.BackendProtocol) and id(each) not in backends:
                backends[id(each)] = each
                for value in vars(each).values():
                    held += value.values() if isinstance(value, dict) else [value]
        ours = [each for each in backends.values() if isinstance(each, module.AmbitBackend)]
        bindings = tuple(each.binding for each in ours if not shadow_of(each))
        _found[graph] = bindings, tuple(filter(None, map(shadow_of, ours)))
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
