"""Before each model call: what became of an agent's saves, and how what it has used stands."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from crewai.hooks import (
    LLMCallHookContext,
    get_before_llm_call_hooks,
    register_before_llm_call_hook,
)

from agentambit import Agent
from agentambit.adapting import Binding, Cache, CallInfo, StandingNotices
from agentambit_crewai.runtime import Activity, current_activity, note_model_call

_HEADING = "About the shared memory:"


class Storage(Protocol):
    def _take_notices(self) -> list[str]:
        """What became of the calling agent's saves, which are made in the background."""

    def _standing_notices(self, call: Activity, prompt: str, readers: Collection[str]) -> list[str]:
        """The notices of the memories that the `readers` have used, or that the `prompt` holds."""


S = TypeVar("S", bound=Storage)
_storages: WeakSet[Storage] = WeakSet()
_standing: Cache[str, StandingNotices] = Cache(2000)
"""What the tools have used, by `Activity.history`."""


def deliver(storage: Storage) -> None:
    """Put a storage's notices before each agent's model calls, for as long as it lives."""
    _storages.add(storage)
    watch_models()


def silenced(storage: S) -> S:
    """Undo `deliver` for a `storage` that serves one in shadow, and return it."""
    _storages.discard(storage)
    return storage


def is_any_enforcing() -> bool:
    """Whether the process has a storage that is not in shadow."""
    return bool(_storages)


def watch_models() -> None:
    """Register the hook, which an app may have cleared along with its own."""
    if _before_model not in get_before_llm_call_hooks():
        register_before_llm_call_hook(_before_model)


def tool_call() -> CallInfo:
    """Who is calling a tool. What it uses is noted for later prompts."""
    call = current_activity()

    def note(binding: Binding, agent: Agent, path: str) -> None:
        if history := call.history(binding):
            standing = _standing.put(history, StandingNotices(), replace=False)
            standing.note(call.reader, binding, agent, path)

    return call.info._replace(on_use=note)


def _before_model(context: LLMCallHookContext) -> None:
    call, messages, storages = current_activity(), context.messages, list(_storages)
    note_model_call(call)
    if context.executor is None:  # CrewAI's own call, to file or to merge a memory
        return
    if waiting := [notice for each in storages for notice in each._take_notices()]:
        messages.append({"role": "user", "content": "\n".join(waiting)})
    standing = [
        each for key in {call.run, call.history(None)} if (each := _standing.get(key or ""))
    ]
    if not (standing or storages):
        return
    # CrewAI keeps these messages for the next call, by when a dispute may be settled.
    messages[:] = [m for m in messages if not str(m.get("content")).startswith(_HEADING)]
    prompt = "\n".join(str(message.get("content")) for message in messages)
    readers = {call.reader or "", *_sources_of(context.task, context.crew)}
    due = [notice for each in standing for notice in each.due(prompt, readers, ())]
    due += [n for each in storages for n in each._standing_notices(call, prompt, readers)]
    if due:
        messages.append({"role": "user", "content": "\n".join([_HEADING, *dict.fromkeys(due)])})


def _sources_of(task: Any, crew: Any) -> set[str]:
    """The ids of the tasks whose output this one gets as context, directly or through others."""
    tasks = list(getattr(crew, "tasks", None) or ())
    found: set[str] = set()
    waiting = [task] if task is not None else []
    while waiting:
        task = waiting.pop()
        given = task.context
        if given and not isinstance(given, list):  # left out, which stands for all earlier tasks
            given = tasks[: next((at for at, each in enumerate(tasks) if each is task), 0)]
        waiting += [each for each in given or () if str(each.id) not in found]
        found.update(str(each.id) for each in given or ())
    return found
