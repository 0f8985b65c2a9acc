"""Telling each model how the entries stand whose text its conversation may hold."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from agentambit import Agent, AmbitError
from agentambit.adapting import Binding, BoundTool, Cache, CallInfo, StandingNotices, owner_of
from agentambit.tools import MEMORY_TOOLS
from agentambit_openai_agents.runs import MEMORY, Run

_BY_PATH = {tool.name for tool in MEMORY_TOOLS} - {"ambit_list"}
_standing: Cache[Hashable, StandingNotices] = Cache(2000)


def _followed(run: Run, binding: Binding, agent: Agent) -> list[StandingNotices]:
    """Kept by scope too, since tenants may have a conversation's id or a trace in common."""
    scope = binding.workspace.location, owner_of(agent)
    keys = [(audience, scope) for audience in run.audiences]
    return [_standing.put(key, StandingNotices(), replace=False) for key in keys]


def note(run: Run, binding: Binding, agent: Agent, path: str) -> None:
    """Record that an `agent` of a `run` has used a `path`, through a `binding`."""
    for standing in _followed(run, binding, agent):
        standing.note(agent.agent_id, binding, agent, path)


def due(
    run: Run, call: CallInfo, tools: Iterable[BoundTool], instructions: str, items: Sequence[Any]
) -> list[str]:
    """What the prompt of an agent with these `tools` lacks. A model call never fails for it."""
    followed: list[StandingNotices] = []
    used = list(_paths_used(run, items))
    for binding, namespaces in _reach(run):
        with suppress(Exception):  # an id function may be meant for another agent's context
            agent = binding.handle(call=call)
            followed += (own := _followed(run, binding, agent))
            box = binding.toolbox(agent, namespaces)
            for path in used:  # that may have been in another process
                with suppress(AmbitError):
                    own[0].note(None, binding, agent, box.path(path))
            if call.resumed_since and (binding, agent.agent_id) not in run.recalled:
                run.recalled.add((binding, agent.agent_id))
                own[0].recall(binding, call.resumed_since, call)
    if not any(followed):
        return []
    prompt = "\n".join([instructions, *_texts(items)])
    readers, bindings = [call.agent_id], _bindings(run, tools)
    notices = (s.due(prompt, readers, (), call, bindings=bindings) for s in dict.fromkeys(followed))
    return list(dict.fromkeys(notice for each in notices for notice in each))


def _bindings(run: Run, tools: Iterable[BoundTool]) -> list[Binding]:
    """Those of an agent's `tools`, or else of a nested run that names other ids than its parent."""
    found = []
    for tool in tools:
        with suppress(AmbitError):
            found.append(tool.binding(run.binding))
    if not found and run.binding and run.parent and run.settings[1:3] != run.parent.settings[1:3]:
        return [run.binding]
    return found


def _reach(run: Run) -> Iterator[tuple[Binding, tuple[str, ...]]]:
    """The bindings of a run's tools or else its own, with the other namespaces that they name."""
    for tool in list(run.tools.values()):
        with suppress(AmbitError):
            yield tool.binding(run.binding), tool.namespaces
    if not run.tools:
        with suppress(AmbitError):  # `wraps` creates no workspace where there is none
            yield run.binding or run.settings.bind(MEMORY, short_lived=True, wraps=True), ()


def _paths_used(run: Run, items: Sequence[Any]) -> Iterator[str]:
    """The paths in the prompt's calls of the memory tools, each only the first time."""
    for item in items:
        match item:
            case {"name": str(name), "call_id": str(call_id), "arguments": str(arguments)} if (
                name in _BY_PATH and call_id not in run.recalled
            ):
                run.recalled.add(call_id)
                with suppress(ValueError, TypeError, KeyError, RecursionError):
                    yield str(json.loads(arguments)["path"])


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        if not value.startswith("data:"):  # an image or a file
            yield value
    elif isinstance(value, dict):
        for field in ("content", "text", "arguments", "output", "summary"):
            yield from _texts(value.get(field))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _texts(part)
