"""An Agent Framework workflow before and after Ambit. The models are scripted, so it needs no key.

Warren and Qin write opposite views to one memory file, and Tony reads it. Tony is then asked again
in another project. Run it with: python examples/agent_framework_team.py
"""

import asyncio
import tempfile

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    FileMemoryProvider,
    FunctionInvocationLayer,
    InMemoryAgentFileStore,
    Message,
    WorkflowBuilder,
)

from agentambit import Workspace, acting_as, describe
from agentambit_agent_framework import AmbitFileStore

VIEWS = {"warren": "Bullish: momentum confirmed", "qin": "Neutral: reassessing"}


class Scripted(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Calls one tool, and then answers."""

    def __init__(self, tool, **arguments):
        super().__init__()
        self.tool, self.arguments, self.prompt = tool, arguments, ""

    async def _inner_get_response(self, *, messages, **_):
        self.prompt = str([message.to_dict() for message in messages])
        call = Content.from_function_call("1", self.tool, arguments=self.arguments)
        reply = "Done." if messages[-1].role == "tool" else call
        return ChatResponse(messages=[Message("assistant", [reply])])


async def desk(store):
    files = FileMemoryProvider(store, scope="desk")

    def member(name, tool, **arguments):
        model = Scripted(tool, file_name="btc.md", **arguments)
        return Agent(model, name=name, context_providers=[files])

    def report(project):
        heard = [name for name, view in VIEWS.items() if view in tony.client.prompt]
        print(f"  Views in Tony's prompt, in {project}: {heard}")

    warren, qin = (member(name, "file_memory_write", content=view) for name, view in VIEWS.items())
    tony = member("tony", "file_memory_read")
    builder = WorkflowBuilder(start_executor=warren)
    with acting_as(project_id="alpha"):
        await builder.add_edge(warren, qin).build().run("Where do we stand on BTC?")
        await tony.run("Report on BTC.")
    report("alpha")
    with acting_as(project_id="beta"):
        await tony.run("Report on BTC.")
    report("beta")


async def main():
    print("Stock")
    await desk(InMemoryAgentFileStore())
    print("With Ambit")
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as workspace:
        await desk(AmbitFileStore(workspace))
        for violation in workspace.violations():
            print(f"  {describe.line(violation)}")


if __name__ == "__main__":
    asyncio.run(main())
