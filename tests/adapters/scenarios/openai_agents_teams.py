"""The usual teams of the OpenAI Agents SDK, which share memory through Ambit's tools."""

import asyncio

from agents import Runner, RunState, trace

from agentambit import acting_as
from agentambit.adapting import acting
from agentambit_openai_agents import AmbitHooks, AmbitSession, memory_tools
from tests.adapters.openai_agents.scripted import agent, as_tool, call, gets, hand_in, sets
from tests.adapters.scenarios.team import Team, in_another_process

NAMES = "warren", "qin", "tony"


class AgentsTeam(Team):
    framework = "openai-agents"
    seed_story = "dispute"

    def __init__(self, workspace, folder):
        super().__init__(workspace, folder)
        self.members = [agent(name, tools=[*memory_tools(), hand_in]) for name in NAMES]

    async def ask(self, member, message="go"):
        session = AmbitSession(f"chat of {acting().project_id}", self.workspace)
        return await Runner.run(member, message, session=session, hooks=AmbitHooks())

    def run(self, project, warren=(), qin=(), tony=()):
        self.rehearse(warren, qin, tony)
        with acting_as(project_id=project):
            return asyncio.run(self.answer(*self.members)) or self.prompts()

    def rehearse(self, *steps):
        for member, own in zip(self.members, steps, strict=True):
            member.model.script = [sets(key, text) if text else gets(key) for key, text in own]

    def prompts(self):
        return {each.name: each.model.prompt for each in self.members if each.model.last_call}


class Sequential(AgentsTeam):
    shape = "sequential"

    async def answer(self, *members):
        with trace("desk"):
            for member in members:
                await self.ask(member)


class Parallel(AgentsTeam):
    shape = "parallel"

    async def answer(self, warren, qin, tony):
        await asyncio.gather(self.ask(warren), self.ask(qin))
        await self.ask(tony)


class Handoff(AgentsTeam):
    shape = "handoff"

    def __init__(self, workspace, folder):
        super().__init__(workspace, folder)
        warren, qin, tony = self.members
        warren.handoffs, qin.handoffs = [qin], [tony]

    def rehearse(self, *steps):
        super().rehearse(*steps)
        for member in self.members[:2]:
            member.model.script.append(call(f"transfer_to_{member.handoffs[0].name}"))

    async def answer(self, warren, qin, tony):
        await self.ask(warren)


class Supervisor(AgentsTeam):
    shape = "supervisor"

    async def answer(self, *members):
        steps = [call(name, input="go") for name in NAMES]
        await self.ask(agent("boss", *steps, tools=map(as_tool, members)))


class Loop(AgentsTeam):
    shape = "loop"

    async def answer(self, warren, qin, tony):
        for later in (qin, tony):
            later.model.script.insert(0, "Next round.")
        with trace("desk"):
            for member in [warren, qin, tony] * 2:
                await self.ask(member)


class Resumed(Handoff):
    shape = "resumed"

    def run(self, project, warren=(), qin=(), tony=()):
        self.rehearse(warren, (), ())
        self.members[0].model.script.insert(-1, call("hand_in"))
        with acting_as(project_id=project):
            state = asyncio.run(self.ask(self.members[0])).to_state().to_string()
        return in_another_process(resume, self.workspace, self.folder, project, state, qin, tony)


def resume(workspace, folder, project, saved, qin, tony):
    team = Resumed(workspace, folder)
    team.rehearse((), qin, tony)

    async def finish():
        state = await RunState.from_string(team.members[0], saved)
        state.approve(*state.get_interruptions())
        await team.ask(team.members[0], state)

    with acting_as(project_id=project):
        asyncio.run(finish())
    return team.prompts()


TEAMS = [Sequential, Parallel, Handoff, Supervisor, Loop, Resumed]
