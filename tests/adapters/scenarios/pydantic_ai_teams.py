"""Pydantic AI's usual teams. Their memory is the harness's, with a file for each key."""

import asyncio
from functools import partial

from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, SystemPromptPart

from agentambit import Workspace, acting_as
from agentambit_pydantic_ai import AmbitMemoryStore
from tests.adapters.pydantic_ai.scripted import agent, call, reads, replaces
from tests.adapters.scenarios.team import Team, in_another_process

NAMES = "warren", "qin", "tony"


def hand_in() -> str:
    """Hand in the work, once a person agrees."""
    return "handed in"


class PydanticTeam(Team):
    framework = "pydantic-ai"
    seed_story = "dispute"

    def __init__(self, workspace, folder):
        super().__init__(workspace, folder)
        self.store, self.histories = AmbitMemoryStore(workspace), {}
        tools, outputs = [Tool(hand_in, requires_approval=True)], [str, DeferredToolRequests]
        self.members = [agent(n, self.store, tools=tools, output_type=outputs) for n in NAMES]

    def saves(self, project, key, text):
        """The harness replaces only text that it is given, so the model guesses it."""
        with Workspace.open(self.workspace) as ws:
            script = ws.agent("script", project_id=project)
            old = script.entries("pydantic-ai", keys=[f"main/{key}.md"], peek=True).entries
        return replaces(old[0].value.strip() if old else None, text, key)

    def prepare(self, project, *steps):
        for member, own in zip(self.members, steps, strict=True):
            member.model.script = [
                partial(self.saves, project, key, text) if text else reads(key) for key, text in own
            ]

    def run(self, project, warren=(), qin=(), tony=()):
        self.prepare(project, warren, qin, tony)
        with acting_as(project_id=project):
            self.histories[project] = asyncio.run(self.answer(self.histories.get(project)))
        return self.prompts()

    async def answer(self, history):
        """Answer a person's message, and return the conversation."""
        return await self.in_turn(self.members, history, "go")

    async def in_turn(self, members, history, message=None):
        for member in members:
            asked = [*history, ModelRequest([SystemPromptPart("Your turn.")])] if history else None
            result = await member.run(message, message_history=history if message else asked)
            history, message = result.all_messages(), None
        return history

    def prompts(self):
        return {each.name: each.model.prompt for each in self.members if each.model.prompts}


class Sequential(PydanticTeam):
    """Each agent goes on from the messages of the one before."""

    shape = "sequential"


class Loop(PydanticTeam):
    shape = "loop"

    async def answer(self, history):
        for later in self.members[1:]:
            later.model.script.insert(0, "Next round.")
        return await self.in_turn(self.members * 2, history, "go")


class Parallel(PydanticTeam):
    shape = "parallel"

    async def answer(self, history):
        warren, qin, tony = self.members
        done = asyncio.Event()
        warren.model.script.append(done.set)
        qin.model.script.insert(0, done.wait)
        history = history or (await agent("host", None).run("hello")).all_messages()
        runs = [each.run("go", message_history=history) for each in (warren, qin)]
        await asyncio.gather(*runs)
        return (await tony.run("go", message_history=history)).all_messages()


class Supervisor(PydanticTeam):
    shape = "supervisor"

    async def answer(self, history):
        async def ask(name: str) -> str:
            return (await self.members[NAMES.index(name)].run("go")).output

        boss = agent("boss", self.store, *(call("ask", name=name) for name in NAMES), tools=[ask])
        return (await boss.run("go", message_history=history)).all_messages()


class Handoff(PydanticTeam):
    """Each agent ends in an output function that runs the next."""

    shape = "handoff"

    async def answer(self, history):
        def handing_to(member, *others):
            async def hand_off(message: str) -> str:
                options = {"output_type": handing_to(*others)} if others else {}
                return (await member.run(message, **options)).output

            return hand_off

        warren, qin, tony = self.members
        for member in (warren, qin):
            member.model.script.append(call("final_result", message="go"))
        result = await warren.run("go", message_history=history, output_type=handing_to(qin, tony))
        return result.all_messages()


class Resumed(PydanticTeam):
    shape = "resumed"

    def run(self, project, warren=(), qin=(), tony=()):
        self.prepare(project, warren, (), ())
        self.members[0].model.script.append(call("hand_in"))
        history = ModelMessagesTypeAdapter.validate_json(self.histories.get(project, "[]"))
        with acting_as(project_id=project):
            paused = asyncio.run(self.members[0].run("go", message_history=history))
        state = paused.all_messages_json(), paused.output.approvals[0].tool_call_id
        self.histories[project], prompts = in_another_process(
            resume, self.workspace, project, *state, qin, tony
        )
        return prompts


def resume(workspace, project, messages, approved, qin, tony):
    team = Resumed(workspace, None)
    team.prepare(project, (), qin, tony)

    async def finish():
        result = await team.members[0].run(
            message_history=ModelMessagesTypeAdapter.validate_json(messages),
            deferred_tool_results=DeferredToolResults(approvals={approved: True}),
        )
        return await team.in_turn(team.members[1:], result.all_messages())

    with acting_as(project_id=project):
        return ModelMessagesTypeAdapter.dump_json(asyncio.run(finish())), team.prompts()


TEAMS = [Sequential, Parallel, Handoff, Supervisor, Loop, Resumed]
