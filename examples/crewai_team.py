"""Two analysts disagree, a third decides, and then the same crew serves another project.

Run it with `python examples/crewai_team.py`. The models are scripted, so it needs no API key.
"""

import json
import logging
import os
import re
import tempfile

folder = tempfile.TemporaryDirectory()
os.environ.update(
    HOME=folder.name,
    XDG_DATA_HOME=folder.name,
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TESTING="true",
    CREWAI_TRACING_ENABLED="false",
    OTEL_SDK_DISABLED="true",
)

from crewai import Agent, BaseLLM, Crew, Memory, Task  # noqa: E402

from agentambit import Workspace, describe  # noqa: E402
from agentambit_crewai import install  # noqa: E402

VIEWS = {"warren": "BTC looks bullish", "qin": "BTC looks neutral", "tony": "noted"}
prompts = {}
logging.getLogger("crewai.llms").setLevel(logging.ERROR)  # it cannot count this model's tokens


class ScriptedModel(BaseLLM):
    """Plays the agents, and the model that CrewAI's memory consults."""

    def call(self, messages, *args, **kwargs):
        system, user = messages[0]["content"], messages[-1]["content"]
        if system.startswith("You extract discrete"):
            return json.dumps({"memories": re.findall(r"BTC looks \w+", user)})
        if system.startswith("You analyze content"):
            return json.dumps({"suggested_scope": "/", "categories": [], "importance": 0.5})
        if system.startswith("You are comparing"):  # the newer view replaces the older
            older, newer = re.search(r"id=(\S+)", user)[1], user.splitlines()[1]
            update = {"action": "update", "record_id": older, "new_content": newer}
            return json.dumps({"actions": [update], "insert_new": False})
        if system.startswith("You compare notes"):  # Ambit asks whether two memories conflict
            pairs = re.findall(r"(?m)^(\d+)\. (.*)", user)
            clash = {n: "bullish" in pair and "neutral" in pair for n, pair in pairs}
            return "\n".join(f"{n}: {'contradicts' if clash[n] else 'other'}" for n in clash)
        role = re.match(r"You are (\w+)", system)[1]
        prompts[role] = user
        return f"Final Answer: {VIEWS[role]}"


def embed(texts):
    return [[1.0, 0.2 * ("bullish" in text), 0.2 * ("neutral" in text)] for text in texts]


def run(project, *roles):
    model = ScriptedModel(model="scripted")
    agents = [Agent(role=role, goal="Advise", backstory="An analyst", llm=model) for role in roles]
    tasks = [
        Task(description="What about BTC?", expected_output="A view", agent=agent, context=[])
        for agent in agents
    ]
    crew = Crew(agents=agents, tasks=tasks, memory=Memory(llm=model, embedder=embed))
    crew.kickoff(inputs={"project": project})
    seen = [view for view in ("bullish", "neutral") if view in prompts["tony"]]
    print(f"  tony's prompt in project {project} holds: {', '.join(seen) or 'nothing'}")
    return prompts["tony"]


print("With CrewAI's own storage")
os.environ["CREWAI_STORAGE_DIR"] = f"{folder.name}/stock"
run("alpha", "warren", "qin", "tony")
run("beta", "tony")

print("\nWith Ambit")
os.environ["CREWAI_STORAGE_DIR"] = f"{folder.name}/governed"
with Workspace.init(f"{folder.name}/workspace") as workspace:
    install(workspace=workspace, project_id=lambda inputs: inputs["project"])  # the one change
    prompt = run("alpha", "warren", "qin", "tony")
    run("beta", "tony")

    print("\nWhat tony was told in alpha")
    print(re.search(r"  AMBIT NOTICE.*\n.*\n.*", prompt)[0])
    print("\nQin had seen warren's view, so nobody is called about it. What is recorded:")
    for violation in workspace.violations():
        print(*describe.block(violation), sep="\n")
