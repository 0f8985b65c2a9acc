"""Seats' files and shells, in plain code and in each framework that has seats."""

import json
from typing import Any

import pytest

from agentambit import InvalidInput
from agentambit.documents import Documents
from agentambit.rooms import Room, Seat
from tests.rooms.cast import ask, of_kind

WORKSPACE = {"files": "site", "shell": True}


async def test_seats_share_files_that_outlive_the_room(ws):
    async def log(turn):
        await turn.shell(f"echo {turn.name} >> log.md")

    async def apart(turn):
        turn.files.write("seen", str(turn.files.list()))
        await turn.shell("ls")

    seats = [*(Seat(name, log, **WORKSPACE) for name in "ab"), Seat("c", apart, files="own")]
    async with Room(ws, "site", seats=seats, project_id="alpha") as room:
        await ask(room)
    assert [(f.name, "has no shell" in str(f.error)) for f in room.failures] == [("c", True)]
    reader = ws.agent("tony", project_id="alpha")
    lines = Documents(reader, "site").blame("log.md")
    assert sorted((line.text, line.agent_id) for line in lines) == [("a", "a"), ("b", "b")]
    assert Documents(reader, "own").read("seen").value == "[]"
    assert Documents(ws.agent("tony", project_id="beta"), "site").list() == []
    assert ws.violations() == []


@pytest.mark.parametrize("options", [{"shell": True}, {"files": "a/b"}, {"files": True}])
def test_a_bad_seat_is_refused(options):
    with pytest.raises(InvalidInput):
        Seat("a", print, **options)


class Script:
    """A model that makes some tool calls, and then says a word."""

    def __init__(self, *calls):
        self.calls, self.prompt = list(calls), ""

    def next(self, prompt):
        self.prompt = prompt
        return self.calls.pop(0) if self.calls else None


def langchain_seat(script):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    from agentambit_langchain import as_seat

    class Model(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            call = script.next("\n".join(message.text for message in messages))
            calls = [{"name": call[0], "args": call[1], "id": str(len(messages))}] if call else []
            message = AIMessage("" if call else "Done", tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return as_seat("materials", Model(), **WORKSPACE)


def autogen_seat(script):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_core import FunctionCall
    from autogen_core.models import CreateResult, RequestUsage
    from autogen_ext.models.replay import ReplayChatCompletionClient

    from agentambit_autogen import as_seat

    class Model(ReplayChatCompletionClient):
        async def create(self, messages, **options):
            call = script.next("\n".join(str(message.content) for message in messages))
            content = [FunctionCall("1", json.dumps(call[1]), call[0])] if call else "Done"
            usage = RequestUsage(0, 0)
            return CreateResult(finish_reason="stop", content=content, usage=usage, cached=False)

    model = Model([])
    model.model_info["function_calling"] = True
    return as_seat(AssistantAgent("materials", model), **WORKSPACE)


def crewai_seat(script):
    from crewai import Agent, BaseLLM

    from agentambit_crewai import as_seat

    class Model(BaseLLM):
        script: Any = None

        def call(self, messages, *args, **options):
            call = self.script.next("\n".join(str(message["content"]) for message in messages))
            if call is None:
                return "Final Answer: Done"
            return f"Thought: -\nAction: {call[0]}\nAction Input: {json.dumps(call[1])}"

        def supports_function_calling(self):
            return False

    llm = Model(model="scripted", script=script)
    agent = Agent(role="Buyer", goal="Supply", backstory="Mind the yard.", llm=llm)
    return as_seat(agent, "materials", **WORKSPACE)


@pytest.mark.parametrize("seat_for", [langchain_seat, autogen_seat, crewai_seat])
async def test_a_model_works_in_its_seats_files(file_ws, tmp_path, monkeypatch, seat_for):
    for name in ("HOME", "XDG_DATA_HOME", "CREWAI_STORAGE_DIR"):  # CrewAI writes there
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    labour = Documents(file_ws.agent("labour", project_id="alpha"), "site")
    labour.write("plan.md", "pour Thursday\ncrew of 4\n")
    labour.write("budget.md", "900\n")
    file_ws.declare("site", on_contention="block")
    script = Script(
        ("ambit_read_file", {"path": "plan.md"}),
        ("ambit_write_file", {"path": "plan.md", "text": "pour Friday\ncrew of 4\n"}),
        ("ambit_shell", {"command": "grep pour plan.md | tr a-z A-Z | tee order.txt"}),
        ("ambit_shell", {"command": "rm order.txt; echo 0 > budget.md"}),
    )
    async with Room(file_ws, "site", seats=[seat_for(script)], project_id="alpha") as room:
        await ask(room)
    assert room.failures == [] and of_kind(room, "said")[-1].text == "Done"
    assert {e.key: (e.value, e.agent_id) for e in labour.entries()} == {
        "budget.md": ("900\n", "labour"),
        "order.txt": ("POUR FRIDAY\n", "materials"),
        "plan.md": ("pour Friday\ncrew of 4\n", "materials"),
    }
    assert "| POUR FRIDAY" in script.prompt and "REFUSED" in script.prompt
    assert [violation.key for violation in file_ws.violations()] == ["budget.md"]
