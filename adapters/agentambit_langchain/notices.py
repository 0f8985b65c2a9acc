"""Which notices a model call is given, and where in its messages they go."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from agentambit.adapting import PendingNotices, Source, tell
from agentambit_langchain.caller import (
    current_task,
    graphs_binding,
    place_of,
    reader_of,
)
from agentambit_langchain.runs import Task

_MOST_CHARS = 12_000


def _address(task: Task, reader: Hashable) -> Hashable:
    return reader, task.invocation.run.owner, task.acting.project_id, task.acting.user_id


class _Pending(PendingNotices):
    def tell(self, *notices: str | None) -> None:
        """Keep them for the task's models, whoever else is collecting."""
        for notice in filter(None, notices):
            task = current_task()
            tell(notice, or_log=task is None or task.source is not Source.TOOL)
            self.keep(notice)


pending = _Pending(lambda: (task := current_task()) and _address(task, reader_of(task)))


def keep_for(task: Task, notice: str) -> None:
    """Keep a `notice` for the models of a `task` other than the running one."""
    pending.keep(notice, _address(task, reader_of(task)))


def _readers(task: Task) -> list[Hashable]:
    """The task, its graph's tools and hooks, and the plain nodes that it runs in."""
    readers = [reader_of(task), (task.invocation.run.id, place_of(task))]
    while (caller := task.invocation.caller) and not caller.tool:
        readers.append(reader_of(task := caller))
    return readers


def may_be_due(task: Task) -> bool:
    """False when `due` would find nothing. It does no I/O."""
    run = task.invocation.run
    return bool(run.standing or _told(task) or (run.resumed_since and graphs_binding()))


def _told(task: Task) -> list[str]:
    return [notice for each in _readers(task) for notice in pending.peek(_address(task, each))]


def due(task: Task, prompt: str = "") -> list[str]:
    """The notices that stand for a `prompt` of this `task`, and that it lacks."""
    run = task.invocation.run
    if run.resumed_since and task.name not in run.recalled and (binding := graphs_binding()):
        for each in dict.fromkeys((binding, *task.invocation.backends)):
            run.standing.recall(each, run.resumed_since)
        run.recalled.add(task.name)
    readers = _readers(task)
    if own := [*filter(None, (graphs_binding(), *task.invocation.backends))]:
        own += run.standing.bindings(readers)
    return run.standing.due(prompt, readers, _told(task), bindings=own)


def briefed(task: Task, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """A copy of the `messages` with the notices that are due. The history never holds them.

    They go as late as they can, which leaves a provider's cache of the prompt's start intact.
    """
    told = list(messages)
    if not told or not (notices := due(task, "\n".join(map(_text_of, told)))):
        return told
    spoken_to = (at for at, each in enumerate(told) if isinstance(each, HumanMessage | ToolMessage))
    at = max(spoken_to, default=0)
    told[at] = _appended(told[at], "".join(f"\n\n{each}" for each in _fitting(notices)))
    return told


def _text_of(message: BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return "\n".join([message.text, *(json.dumps(call["args"], default=str) for call in calls)])


def _fitting(notices: list[str]) -> list[str]:
    """The latest that fit, since they are about what was used last."""
    room, count = _MOST_CHARS, 0
    while count < len(notices) and room > 0:
        count += 1
        room -= len(notices[-count])
    hidden = len(notices) - count
    return notices[hidden:] + [f"({hidden} more notices are not shown)"] * bool(hidden)


def _appended(message: BaseMessage, text: str) -> BaseMessage:
    """A tool's result stays exactly what it was, in a block of its own."""
    content = message.content
    if isinstance(content, str) and not (content and isinstance(message, ToolMessage)):
        return message.model_copy(update={"content": content + text})
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return message.model_copy(update={"content": [*blocks, {"type": "text", "text": text}]})
