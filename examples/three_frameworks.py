"""Agents of three frameworks share one workspace. The models are scripted, so it needs no API key.

Warren runs on LangGraph and Qin on CrewAI, and they file different views under one key. Tony runs
on AutoGen. He is told of both views, and hears of neither when he works for another project.
"""

# ruff: noqa: E402

import asyncio
import json
import logging
import os
import tempfile
from textwrap import indent

folder = tempfile.TemporaryDirectory()
os.environ.update(  # CrewAI reads these on import. They keep it offline and out of your home folder
    HOME=folder.name,
    XDG_DATA_HOME=folder.name,
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TESTING="true",
    CREWAI_TRACING_ENABLED="false",
    OTEL_SDK_DISABLED="true",
)

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.replay import ReplayChatCompletionClient
from crewai import Agent, BaseLLM, Crew, Task
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph

from agentambit import Workspace, acting_as, describe
from agentambit_autogen import AmbitMemory
from agentambit_crewai import memory_tools
from agentambit_langchain import AmbitStore

logging.getLogger("crewai.llms").setLevel(logging.ERROR)  # it cannot count this model's tokens


def warren_on_langgraph(workspace):
    def warren(state):
        get_store().put(("market",), "btc-thesis", {"view": "Bullish: momentum confirmed"})

    graph = StateGraph(MessagesState).add_node(warren).add_edge(START, "warren")
    graph.compile(store=AmbitStore(workspace)).invoke({"messages": []})


class QinsModel(BaseLLM):
    """Stands in for an LLM: it files a view, and then repeats what the tool answered."""

    def call(self, messages, *args, **kwargs):
        for message in messages[2:]:
            if "Observation: " in message["content"]:
                return f"Final Answer: {message['content'].partition('Observation: ')[2]}"
        view = {"path": "market/btc-thesis", "value": {"view": "Neutral: reassessing"}}
        return f"Action: ambit_set\nAction Input: {json.dumps(view)}"


def qin_on_crewai(workspace):
    model, tools = QinsModel(model="scripted"), memory_tools(workspace, namespaces=["market"])
    qin = Agent(role="qin", goal="Advise", backstory="An analyst", llm=model, tools=tools)
    task = Task(description="File your view of BTC.", expected_output="A receipt", agent=qin)
    return Crew(agents=[qin], tasks=[task]).kickoff().raw


def tony_on_autogen(workspace):
    model = ReplayChatCompletionClient(["Noted."])
    tony = AssistantAgent("tony", model, memory=[AmbitMemory("market", workspace=workspace)])
    asyncio.run(tony.run(task="Where do we stand on BTC?"))
    return "\n".join(message.content for message in model.create_calls[0]["messages"][1:])


def show(title, text):
    print(f"\n{title}\n{indent(text, '  | ', lambda line: True)}")


with Workspace.init(f"{folder.name}/workspace") as workspace:
    workspace.declare("market", policy="isolated", scope_by="project")
    with acting_as(project_id="alpha"):
        warren_on_langgraph(workspace)
        show("Qin's tool answers:", qin_on_crewai(workspace))
        show("In project alpha, Tony's prompt is:", tony_on_autogen(workspace))
    with acting_as(project_id="beta"):
        show("In project beta, Tony's prompt is:", tony_on_autogen(workspace))
    for violation in workspace.violations():
        show("The operator sees:", "\n".join(describe.block(violation)))
