"""A Google ADK workflow before and after Ambit. The models are scripted, so it needs no key.

Warren and Qin write opposite views to one state key, and Tony reports on it. The same user then
asks Tony again in another project. Run it with: python examples/adk_team.py
"""

import asyncio
import tempfile

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.workflow import JoinNode, Workflow
from google.genai import types

from agentambit import Workspace, acting_as, describe
from agentambit_adk import AmbitPlugin

VIEWS = {"warren": "Bullish: momentum confirmed", "qin": "Neutral: reassessing"}


class Scripted(BaseLlm):
    model: str = "scripted"
    reply: str
    prompts: list[str] = []

    async def generate_content_async(self, llm_request, stream=False):
        self.prompts.append(f"{llm_request.config.system_instruction} {llm_request.contents}")
        yield LlmResponse(
            content=types.ModelContent(self.reply),
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=1, candidates_token_count=1
            ),
        )


def filed() -> str:
    return "The analysts have filed."


async def demonstrate(title, plugins):
    analysts = tuple(
        LlmAgent(name=name, model=Scripted(reply=view), output_key="user:thesis")
        for name, view in VIEWS.items()
    )
    model = Scripted(reply="Reported.")
    tony = LlmAgent(name="tony", model=model, instruction="Report on: {user:thesis?}")
    desk = Workflow(name="desk", edges=[("START", analysts, JoinNode(name="join"), filed, tony)])
    sessions = InMemorySessionService()

    print(title)
    for project, root in ("alpha", desk), ("beta", tony):
        app = App(name="research", root_agent=root, plugins=plugins)
        runner = Runner(app=app, session_service=sessions, auto_create_session=True)
        question = types.UserContent("Where do we stand on BTC?")
        with acting_as(project_id=project):
            async for _ in runner.run_async(
                user_id="ann", session_id=project, new_message=question
            ):
                pass
        seen = [name for name, view in VIEWS.items() if view in model.prompts[-1]]
        print(f"  in project {project}, Tony's prompt holds the view of: {seen}")


async def main():
    await demonstrate("Stock ADK", plugins=[])
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as workspace:
        await demonstrate("With Ambit", plugins=[AmbitPlugin(workspace)])
        for violation in workspace.violations():
            print("", *describe.block(violation), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
