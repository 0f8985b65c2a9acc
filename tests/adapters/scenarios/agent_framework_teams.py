"""The Agent Framework's usual teams. Each agent has one context provider, and the memory tools."""

import asyncio
from collections import defaultdict

from agent_framework import (
    AgentExecutor,
    AgentExecutorRequest,
    AgentExecutorResponse,
    Case,
    Default,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    executor,
)

from agentambit import acting_as
from agentambit_agent_framework import (
    AmbitCheckpointStorage,
    AmbitContextProvider,
    AmbitHistoryProvider,
    memory_tools,
)
from tests.adapters.agent_framework import scripted
from tests.adapters.scenarios.team import Team, in_another_process

NAMES = "warren", "qin", "tony"


@executor
async def start(message: str, ctx: WorkflowContext[str]) -> None:
    await ctx.send_message(message)


@executor
async def gather(
    answers: list[AgentExecutorResponse], ctx: WorkflowContext[AgentExecutorRequest]
) -> None:
    said = [Message("user", [each.agent_response.text]) for each in answers]
    await ctx.send_message(AgentExecutorRequest(said))


class Desk(Team):
    framework, seed_story = "Agent Framework", "remark"

    def __init__(self, workspace, folder):
        super().__init__(workspace, folder)
        self.memory = AmbitContextProvider(workspace)
        self.agents = [
            scripted.agent(name, providers=[self.memory], tools=memory_tools()) for name in NAMES
        ]
        self.team = self.build(*self.agents)

    def script(self, steps):
        for agent, own in zip(self.agents, steps, strict=True):
            agent.client.seen.clear()
            agent.client.replies = [
                scripted.sets(key, text) if text else scripted.gets(key) for key, text in own
            ]

    def prompts(self):
        return {agent.name: agent.client.prompt for agent in self.agents if agent.client.seen}

    def run(self, project, warren=(), qin=(), tony=()):
        self.script([warren, qin, tony])
        with acting_as(project_id=project):
            asyncio.run(self.answer())
        return self.prompts()

    async def answer(self):
        await self.team.run("Where do we stand?")


class Sequential(Desk):
    shape = "sequential"

    def build(self, *agents):
        return WorkflowBuilder(start_executor=agents[0]).add_chain(agents).build()


class Parallel(Desk):
    shape, seed_story = "parallel", "dispute"

    def build(self, warren, qin, tony):
        builder = WorkflowBuilder(start_executor=start).add_fan_out_edges(start, [warren, qin])
        return builder.add_fan_in_edges([warren, qin], gather).add_edge(gather, tony).build()


class Handoff(Desk):
    shape = "handoff"

    def build(self, warren, qin, tony):
        to_qin = Case(lambda answer: answer.agent_response.text == "Over to qin", qin)
        builder = WorkflowBuilder(start_executor=warren).add_edge(qin, tony)
        return builder.add_switch_case_edge_group(warren, [to_qin, Default(tony)]).build()

    async def answer(self):
        self.agents[0].client.replies.append("Over to qin")
        await super().answer()


class Supervisor(Desk):
    shape = "supervisor"

    def build(self, *agents):
        tools = [agent.as_tool() for agent in agents]
        boss = scripted.agent("boss", providers=[AmbitHistoryProvider(self.workspace)], tools=tools)
        self.sessions = defaultdict(boss.create_session)
        return boss

    def run(self, project, *steps, **named):
        self.session = self.sessions[project]
        return super().run(project, *steps, **named)

    async def answer(self):
        self.team.client.replies = [scripted.call(name, task="Go on") for name in NAMES]
        await self.team.run("Where do we stand?", session=self.session)


class Loop(Desk):
    """Warren acts in the first round, and the others in the second."""

    shape = "loop"

    def build(self, warren, qin, tony):
        builder = WorkflowBuilder(start_executor=warren).add_chain([warren, qin, tony])
        again = builder.add_edge(tony, warren, lambda answer: answer.agent_response.text == "Again")
        return again.build()

    async def answer(self):
        self.agents[1].client.replies.insert(0, "Not yet")
        self.agents[2].client.replies.insert(0, "Again")
        await super().answer()


class Resumed(Desk):
    shape = "resumed"

    def __init__(self, workspace, folder):
        super().__init__(workspace, folder)
        self.latest = {}

    def build(self, *agents):
        self.storage, executors = AmbitCheckpointStorage(), list(map(AgentExecutor, agents))
        builder = WorkflowBuilder(
            name="desk", start_executor=executors[0], checkpoint_storage=self.storage
        )
        return builder.add_chain(executors).build()

    def run(self, project, warren=(), qin=(), tony=()):
        self.script([warren, (), ()])
        self.team = self.build(*self.agents)
        with acting_as(project_id=project):
            stopped = asyncio.run(self.begin(self.latest.get(project)))
        first = self.prompts()
        rest, self.latest[project] = in_another_process(
            finish, self.workspace, project, stopped, qin, tony
        )
        return first | rest

    async def begin(self, earlier):
        if earlier:
            await self.team.run(checkpoint_id=earlier)
        async with self.team.run("Where do we stand?", stream=True) as events:
            async for event in events:
                if event.type == "superstep_completed":
                    return self.team.get_last_checkpoint_id()


def finish(workspace, project, checkpoint_id, qin, tony):
    desk = Resumed(workspace, None)
    desk.script([(), qin, tony])
    with acting_as(project_id=project):
        asyncio.run(desk.team.run(checkpoint_id=checkpoint_id))
    return desk.prompts(), desk.team.get_last_checkpoint_id()


TEAMS = [Sequential, Parallel, Handoff, Supervisor, Loop, Resumed]
