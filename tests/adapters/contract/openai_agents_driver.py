"""`Runner.run` with `AmbitSession` and `AmbitHooks`. The SDK's only memory is the tools' notes."""

import asyncio
from uuid import uuid4

from agents import Runner

import agentambit_openai_agents
from agentambit.adapting import Binding, Memory
from agentambit_openai_agents import AmbitHooks, AmbitSession, memory_tools
from tests.adapters.contract.driver import KEY, Driver, Feature, Turn, calls_of
from tests.adapters.openai_agents import scripted


class OpenAIAgents(Driver):
    name = "openai-agents"
    package = agentambit_openai_agents
    namespace = tools_namespace = "openai-agents-memory"
    state_namespaces = ("openai-agents-sessions",)
    lacks = {
        Feature.SEARCH: "the SDK has no memory to search",
        Feature.OWN_RANKING: "the SDK has no memory to search",
        Feature.CLEAR: "only a session can be cleared",
        Feature.WRAPS: "the session has no wraps=",
    }

    def __init__(self, workspace=None, namespace=None, **ids):
        self.hooks = AmbitHooks(workspace, **ids)
        self.session = AmbitSession("chat", workspace, **ids)
        self.tools = memory_tools(namespace=namespace, namespaces=["market"])
        # The application has no call of the SDK's for notes, so it uses the kit.
        self.notes = Memory(Binding(namespace or self.namespace, workspace, **ids))

    def run(self, member, text="go", session=None):
        asyncio.run(Runner.run(member, text, session=session, hooks=self.hooks))
        return member.model

    def turn(self, agent, *steps, tools=None):
        calls = calls_of(steps)

        def reply():
            match next(calls, None):
                case "write", {"key": key, "text": text}:
                    return scripted.sets(key, text)
                case "read", {"key": key}:
                    return scripted.gets(key)
                case tool, arguments:
                    return scripted.call(tool, **arguments)

        member = scripted.agent(agent, *[reply] * (len(steps) + 1), tools=tools or self.tools)
        model = self.run(member)
        # The Responses API has no flag for a failed call, so the text says it.
        failed = any(text.startswith(("ERROR", "REFUSED", "NOT SAVED")) for text in model.results)
        return Turn(model.prompt, model.results, failed)

    def write(self, text, key=KEY):
        self.notes.put(key, text)

    def read(self, key=KEY):
        entry = self.notes.get(key)
        return entry and entry.value

    def texts(self):
        return sorted(entry.value for entry in self.notes.entries())

    def path(self, key=KEY):
        return self.notes.path(key)

    def save_state(self, text="hello"):
        self.run(scripted.agent("desk"), text, AmbitSession(uuid4().hex))

    def chat(self, text):
        return self.run(scripted.agent("desk"), text, self.session).prompt

    def reset_chat(self):
        asyncio.run(self.session.clear_session())
