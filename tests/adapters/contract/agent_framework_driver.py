"""Agents that share an `AmbitContextProvider`, with the memory tools."""

import asyncio

from agent_framework import AgentSession, WorkflowBuilder, WorkflowContext, executor

import agentambit_agent_framework
from agentambit_agent_framework import (
    AmbitCheckpointStorage,
    AmbitContextProvider,
    AmbitHistoryProvider,
    memory_tools,
)
from tests.adapters.agent_framework import scripted
from tests.adapters.contract.driver import KEY, Driver, Feature, Turn, calls_of


def setter(name, value):
    @executor(id=name)
    async def set_topic(message: str, ctx: WorkflowContext[str]) -> None:
        ctx.set_state("topic", value)
        await ctx.send_message(message)

    return set_topic


class AgentFramework(Driver):
    name = "agent-framework"
    package = agentambit_agent_framework
    namespace = tools_namespace = "agent-framework-memory"
    state_namespaces = tuple(f"agent-framework-{n}" for n in ("history", "checkpoints", "state"))
    lacks = {
        Feature.SEARCH: "the provider shows the newest memories, and has no search",
        Feature.OWN_RANKING: "the provider has no search",
        Feature.WRAPS: "only checkpoints are wrapped, and they are no keyed memory",
    }

    def __init__(self, workspace=None, **options):
        self.memory = AmbitContextProvider(workspace, **options)
        options.pop("namespace", None)
        self.history = AmbitHistoryProvider(workspace, **options)
        self.storage = AmbitCheckpointStorage(workspace=workspace, **options)
        self.tools = memory_tools(namespaces=["market"])

    def turn(self, agent, *steps, tools=None):
        memory, calls = self.memory, calls_of(steps)

        async def write(key: str, text: str) -> str:
            await memory.set(key, text)
            return "saved"

        async def read(key: str) -> str:
            entry = await memory.read(key)
            return entry.value if entry else "nothing"

        def reply():
            step = next(calls, None)
            return scripted.call(step.tool, **step.arguments) if step else "ok"

        replies, tools = [reply] * (len(steps) + 1), [write, read, *(tools or self.tools)]
        member = scripted.agent(agent, *replies, providers=[memory], tools=tools)
        asyncio.run(scripted.run(member))
        results = member.client.results
        # The framework hides an exception's text from the model, so a failure is a plain result.
        failed = any(each.startswith(("REFUSED", "ERROR", "Error")) for each in results)
        return Turn(member.client.prompt, results, failed)

    def write(self, text, key=KEY):
        asyncio.run(self.memory.set(key, text))

    def read(self, key=KEY):
        entry = asyncio.run(self.memory.read(key))
        return entry and entry.value

    def texts(self):
        return sorted(entry.value for entry in asyncio.run(self.memory.entries()))

    def clear(self):
        asyncio.run(self.memory.clear())

    def path(self, key=KEY):
        return f"agent-framework-memory/{key}"

    def chat(self, text):
        tony = scripted.agent("tony", providers=[self.history])
        asyncio.run(scripted.run(tony, text, session=AgentSession(session_id="chat")))
        return tony.client.prompt

    def reset_chat(self):
        asyncio.run(self.history.clear("chat"))

    def save_state(self, text="hello"):
        self.chat(text)
        start, *others = (setter(name, text) for name in ("start", "one", "other"))
        builder = WorkflowBuilder(start_executor=start, checkpoint_storage=self.storage)
        asyncio.run(scripted.run(builder.add_fan_out_edges(start, others).build(), "go"))
