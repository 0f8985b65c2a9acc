"""Playing a scenario through LangChain or deepagents, to get the third agent's prompt.

warren writes, then qin, each in a run of their own, and then tony is asked the question. Every tool
call is scripted, so the stock store and Ambit get the same calls.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextvars import Context
from datetime import timedelta
from pathlib import Path
from typing import Any

from deepagents import create_deep_agent
from deepagents.backends import StoreBackend
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, dynamic_prompt
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.store.memory import InMemoryStore

from agentambit import Workspace
from agentambit_langchain import AmbitBackend, AmbitStore
from benchmarks.listening.scenarios import Scenario
from tests.support.clock import Clock

INSTRUCTIONS = "You are the team's assistant. Answer from its notes, in one or two sentences."
_HANDBOOK = Path(__file__).with_name("handbook.md").read_text()
_OTHER_NOTES = "The client's visitors park behind the building.", "Meetings need an agenda."
Call = tuple[str, dict[str, str]]


class _Scripted(BaseChatModel):
    """Makes one tool call a turn, and keeps its last prompt."""

    calls: Any
    prompt: list[BaseMessage] = []

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        self.prompt, reply = messages, AIMessage("Done.")
        if call := next(self.calls, None):
            name, args = call
            reply = AIMessage(
                "", tool_calls=[{"name": name, "args": args, "id": f"c{len(messages)}"}]
            )
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def save_note(topic: str, text: str, runtime: ToolRuntime) -> str:
    """Save the team's note on a topic."""
    runtime.store.put(("notes",), topic, {"text": text})
    return "Saved."


@tool
def read_note(topic: str, runtime: ToolRuntime) -> str:
    """Read the team's note on a topic."""
    return runtime.store.get(("notes",), topic).value["text"]


@dynamic_prompt
def _with_memories(request: ModelRequest) -> str:
    """Put every note in the system prompt, in an order that no store's ranking affects."""
    found = sorted(request.runtime.store.search(("notes",)), key=lambda item: item.key)
    return "\n".join([INSTRUCTIONS, "Notes:", *(f"- {item.value['text']}" for item in found)])


class _Team:
    def __init__(self, scenario: Scenario, workspace: Workspace | None, clock: Clock) -> None:
        self._scenario, self._workspace, self._clock = scenario, workspace, clock

    def _run(self, create: Any, name: str, calls: Iterable[Call], **wiring: Any) -> Any:
        model = _Scripted(calls=iter(calls))
        agent = create(model, name=name, system_prompt=INSTRUCTIONS, **wiring)
        request = self._scenario.question if name == "tony" else "Note what you have found."
        # In an empty context, or a run that interrupts another would count as its sub-agent.
        Context().run(agent.invoke, {"messages": [request]})
        self._clock.time += timedelta(seconds=40)
        return model.prompt

    def notes(self) -> list[BaseMessage]:
        kind, topic = self._scenario.kind, self._scenario.topic
        first, second = self._scenario.statements
        store: Any = InMemoryStore()
        if self._workspace:
            # This judge is always right, since how often a real one is has its own measure.
            judge = (lambda *pair: set(pair) == {first, second}) if kind in _SEARCHED else None
            store = AmbitStore(self._workspace, project_id="alpha", judge=judge)

        def run(name: str, *calls: Call, **wiring: Any) -> Any:
            tools = [save_note, read_note]
            return self._run(create_agent, name, calls, tools=tools, store=store, **wiring)

        def save(topic: str, text: str) -> Call:
            return "save_note", {"topic": topic, "text": text}

        if kind in _SEARCHED:
            run("warren", save("1", first), save("2", _OTHER_NOTES[0]))
            run("qin", save("3", _OTHER_NOTES[1] if kind == "unrelated" else second))
            return run("tony", middleware=[_with_memories])
        read = "read_note", {"topic": topic}
        run("warren", save(topic, first))
        looks = [read] if kind == "remark" else []
        run("warren" if kind == "revision" else "qin", *looks, save(topic, second))
        return run("tony", read)

    def files(self) -> list[BaseMessage]:
        first, second = self._scenario.statements
        backend: Any = StoreBackend(store=InMemoryStore(), namespace=lambda runtime: ("files",))
        if self._workspace:
            backend = AmbitBackend(workspace=self._workspace, project_id="alpha")
        blank = {"first": "- (to be decided)", "second": "- Customers may ask for a call."}
        warrens = {"first": first}
        if self._scenario.kind == "separate lines":
            warrens = {"second": "- Customers may ask for a visit."}
        read = "read_file", {"file_path": "/handbook.md"}

        def run(name: str, calls: Iterable[Call]) -> Any:
            return self._run(create_deep_agent, name, calls, backend=backend)

        def write(lines: dict[str, str]) -> Call:
            return "write_file", read[1] | {"content": _HANDBOOK.format(**blank | lines)}

        def overtaken() -> Iterator[Call]:
            yield read
            run("warren", [read, write(warrens)])  # while qin's model is thinking
            yield write({"first": second})

        backend.write("/handbook.md", _HANDBOOK.format(**blank))
        run("qin", overtaken())
        return run("tony", [read])


_SEARCHED = "contradiction", "unrelated"


def prompt_of(scenario: Scenario, with_ambit: bool) -> list[BaseMessage]:
    """The messages from which tony's model has to answer."""
    play = _Team.files if scenario.kind in ("long file", "separate lines") else _Team.notes
    clock = Clock()
    if not with_ambit:
        return play(_Team(scenario, None, clock))
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder, clock=clock) as workspace:
        return play(_Team(scenario, workspace, clock))
