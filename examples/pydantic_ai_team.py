"""A Pydantic AI team before and after Ambit. The models are scripted, so it needs no key.

Warren notes a view in the team's memory, Qin replaces it, and Tony reports on it. Tony is then
asked again in another project. Run it with: python examples/pydantic_ai_team.py
"""

import asyncio
import tempfile

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_harness import Memory
from pydantic_ai_harness.memory import InMemoryMemoryStore

from agentambit import Workspace, acting_as
from agentambit_pydantic_ai import AmbitCapability, AmbitMemoryStore

VIEWS = {"warren": "Bullish: momentum confirmed", "qin": "Neutral: reassessing"}


def writing(**arguments):
    """A model that makes one `write_memory` call."""

    def reply(messages, info):
        call = ToolCallPart("write_memory", arguments)
        return ModelResponse([call if len(messages) == 1 else TextPart("Noted.")])

    return FunctionModel(reply)


def reporting(messages, info):
    heard = [name for name, view in VIEWS.items() if view in str(messages)]
    return ModelResponse([TextPart(str(heard))])


async def desk(capabilities):
    models = {
        "warren": writing(content=VIEWS["warren"]),
        "qin": writing(content=VIEWS["qin"], old_text=VIEWS["warren"]),
        "tony": FunctionModel(reporting),
    }
    warren, qin, tony = (Agent(m, name=n, capabilities=capabilities) for n, m in models.items())
    with acting_as(project_id="alpha"):
        await warren.run("What is your view of BTC?")
        await qin.run("What is your view of BTC?")
    for project in ("alpha", "beta"):
        with acting_as(project_id=project):
            print(f"  Views in Tony's prompt, in {project}: {(await tony.run('Report.')).output}")


if __name__ == "__main__":
    print("Stock Pydantic AI")
    asyncio.run(desk([Memory(InMemoryMemoryStore())]))
    print("With Ambit")
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as workspace:
        asyncio.run(desk([Memory(AmbitMemoryStore()), AmbitCapability(workspace)]))
