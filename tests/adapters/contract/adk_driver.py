"""An `App` with `AmbitPlugin`. Its memory is the `user:` state, which outlasts a session."""

import asyncio
from uuid import uuid4

import agentambit_adk
from agentambit import AmbitError
from agentambit_adk import AmbitPlugin, memory_tools
from tests.adapters.adk import scripted
from tests.adapters.contract.driver import KEY, Driver, Feature, Turn, calls_of


def write(key: str, text: str, tool_context) -> str:
    """Save a note."""
    tool_context.state[f"user:{key}"] = text
    return "saved"


def read(key: str, tool_context) -> str:
    """Read a note."""
    return tool_context.state.get(f"user:{key}", "nothing")


class ADK(Driver):
    name = "adk"
    package = agentambit_adk
    namespace, tools_namespace = "adk-state", "adk-memory"
    state_namespaces = "adk-state", "adk-state-app"
    lacks = {
        Feature.SEARCH: "state has no search, and the memory service has no keys or scores",
        Feature.OWN_RANKING: "state has no search",
        Feature.CLEAR: "state has no clear or reset",
        Feature.CONVERSATION_RESET: "the session service keeps the conversation, not Ambit",
        Feature.CALLS_WITHOUT_A_USER: "every run names ADK's user, which the plugin then takes",
        Feature.WRAPS: "the plugin has no wraps=",
    }
    exempt = {
        "test_a_part_with_no_store_to_defer_to_refuses_shadow_and_stays_safe": "it always has one",
    }

    def __init__(self, workspace=None, **options):
        self.desk = scripted.Desk(AmbitPlugin(workspace, **options))
        self.tools = memory_tools(namespaces=["market"])

    def run(self, root, **options):
        try:
            asyncio.run(self.desk.run(root, session=uuid4().hex, user="default", **options))
        except RuntimeError as error:  # ADK wraps what a plugin raises
            if isinstance(error.__cause__, AmbitError):
                raise error.__cause__ from None
            raise

    def turn(self, agent, *steps, tools=None):
        calls = calls_of(steps)

        async def reply():
            step = next(calls, None)
            return scripted.call(step.tool, **step.arguments) if step else "ok"

        tools = [write, read, *(tools or self.tools)]
        member = scripted.agent(agent, *[reply] * (len(steps) + 1), tools=tools)
        self.run(member)
        results = member.model.results
        texts = [str(result.get("error") or result["result"]) for result in results]
        prompt = "\n".join([member.model.prompt, *texts])
        return Turn(prompt, texts, any("error" in result for result in results))

    def in_a_callback(self, look):
        """Only a run sees governed state, so the application looks from a callback."""
        seen = []

        def callback(callback_context):
            seen.append(look(callback_context.state))

        self.run(scripted.agent("desk", before_agent_callback=callback))
        return seen[0]

    def write(self, text, key=KEY):
        self.run(scripted.agent("desk"), state_delta={f"user:{key}": text})

    def read(self, key=KEY):
        return self.in_a_callback(lambda state: state.get(f"user:{key}"))

    def texts(self):
        state = self.in_a_callback(lambda state: state.to_dict())
        return sorted(text for key, text in state.items() if "_ambit:" not in key)

    def path(self, key=KEY):
        return f"adk-state/desk/user:{key}"

    def save_state(self, text="hello"):
        self.run(scripted.agent("desk"), state_delta={"topic": text, "app:motto": text})
