"""The `Memory` that is calling a storage, and its model as a judge. CrewAI passes on neither."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import proxy

from crewai import BaseLLM
from crewai.memory.unified_memory import Memory

from agentambit.adapting import ChatJudge, JudgeLike
from agentambit_crewai import installed
from agentambit_crewai.internals import CREWAI, Beside, Method, around
from agentambit_crewai.records import folder

JudgeSource = JudgeLike | BaseLLM | None
CREWAI.require(Memory, "_embedder", "_llm")


class Calling(NamedTuple):
    memory: Memory | None = None
    group: str | None = None
    """While it remembers: the folder whose memories the new ones are compared with."""


_NOBODY = Calling()
calling: ContextVar[Calling] = ContextVar("agentambit.crewai.memory", default=_NOBODY)
_judges: Beside[list[ChatJudge]] = Beside(list)


def watch(memory: Memory | None) -> None:
    """In shadow, have a memory's calls of CrewAI's own storage observed."""
    if installed.shadowing and memory and isinstance(memory.storage, str):
        memory._storage = installed.shadowing.watched(memory.storage, memory._storage)


def _as(caller: Calling, method: Method, *args: Any, **kwargs: Any) -> Any:
    watch(caller.memory)
    token = calling.set(caller)
    try:
        return method(caller.memory, *args, **kwargs)
    finally:
        calling.reset(token)


@around(Memory, "recall", "update")
def _using(method: Method, memory: Memory, *args: Any, **kwargs: Any) -> Any:
    return _as(Calling(memory), method, *args, **kwargs)


@around(Memory, "forget", "reset", "reset_all", "list_records")
def _managing(method: Method, memory: Memory, *args: Any, **kwargs: Any) -> Any:
    watch(memory)
    return method(memory, *args, **kwargs)


@around(Memory, "_encode_batch")
def _remembering(method: Method, memory: Memory, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(method.__code__.co_varnames[1:], args, strict=False)) | kwargs
    own, root = folder(memory.root_scope), folder(given.get("root_scope"))
    # A crew files each agent's memories apart, and recalls them all together.
    root = own if root.startswith(f"{own}agent/") else root
    group = folder(root + (given.get("scope") or ""))
    return _as(Calling(memory, group), method, *args, **kwargs)


def judge_of(source: JudgeSource) -> JudgeLike | None:
    """What a binding takes for a `judge=`, which may be one of CrewAI's models."""
    if isinstance(source, BaseLLM):
        return ChatJudge(lambda prompt: _ask(source, prompt))
    return source


def memorys_model() -> ChatJudge | None:
    """The model of the `Memory` that is saving, as a judge."""
    if (memory := calling.get().memory) is None:
        return None
    if not (made := _judges[memory]):
        weak = proxy(memory)
        made.append(ChatJudge(lambda prompt: _ask(weak._llm, prompt)))
    return made[0]


def _ask(llm: BaseLLM, prompt: str) -> object:
    return llm.call([{"role": "user", "content": prompt}])
