"""A team of the OpenAI Agents SDK on Ambit. The models are scripted, so it needs no key.

A manager asks Warren and Qin at once, and they save opposite views. Tony, who has no tools, is
handed only one of them. The same conversation id is then used in another project.
Run it with: python examples/openai_agents_team.py
"""

import asyncio
import tempfile

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from agentambit import Workspace, acting_as, describe
from agentambit_openai_agents import AmbitHooks, AmbitSession, memory_tools

VIEWS = {"warren": "Bullish: momentum confirmed", "qin": "Neutral: reassessing"}


def analyst(name):
    saves = function_call("ambit_set", {"path": "thesis", "value": VIEWS[name]}, call_id="save")
    model = ScriptedModel([[saves], [assistant_message("Filed.")]])
    return Agent(name=name, model=model, tools=memory_tools())


def manager(tony):
    asks = [function_call(name, {"input": "Your view?"}, call_id=name) for name in VIEWS]
    passes_on = function_call("tony", {"input": f"Report: {VIEWS['qin']}"}, call_id="tony")
    model = ScriptedModel([asks, [passes_on], [assistant_message("Done.")]])
    team = [*map(analyst, VIEWS), tony]
    return Agent(name="manager", model=model, tools=[a.as_tool(a.name, None) for a in team])


async def main():
    set_tracing_disabled(True)
    tony = Agent(name="tony", model=ScriptedModel([[assistant_message("Reported.")]] * 2))
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as workspace:
        session = AmbitSession("btc", workspace)
        for project, agent in ("alpha", manager(tony)), ("beta", tony):
            with acting_as(project_id=project):
                await Runner.run(agent, "Where do we stand?", session=session, hooks=AmbitHooks())
            call = tony.model.last_call
            prompt = f"{call.system_instructions} {call.input}"
            seen = [name for name, view in VIEWS.items() if view in prompt]
            print(f"In project {project}, Tony's prompt holds the view of: {seen}")
        for violation in workspace.violations():
            print("", *describe.block(violation), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
