"""A LangGraph team on the stock store, and then on Ambit. It needs no API key.

Two analysts run in parallel and write different views to one key. A trader then reads it.
Afterwards the same trader is asked again, for another client's project. Last, two editors change
different lines of one note at the same time.
"""

import logging
import tempfile
import threading
from textwrap import indent

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from agentambit import Workspace, acting_as, describe
from agentambit_langchain import AmbitStore

THESIS = ("market",), "btc-thesis"
PLAN = ("notes",), "plan"


def warren(state):
    get_store().put(*THESIS, {"view": "Bullish: momentum confirmed"})


def qin(state):
    get_store().put(*THESIS, {"view": "Neutral: reassessing"})


@tool
def read_thesis(runtime: ToolRuntime) -> str:
    """Read the team's view of the market."""
    item = runtime.store.get(*THESIS)
    return item.value["view"] if item else "There is no thesis yet."


class EchoModel(BaseChatModel):
    """Stands in for an LLM: it calls the tool, then repeats what its prompt says about it."""

    @property
    def _llm_type(self):
        return "echo"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if isinstance(messages[-1], ToolMessage):
            reply = AIMessage(messages[-1].text)
        else:
            reply = AIMessage("", tool_calls=[{"name": "read_thesis", "args": {}, "id": "1"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def build_team(store):
    tony = create_agent(EchoModel(), [read_thesis], name="tony")
    graph = StateGraph(MessagesState).add_node(warren).add_node(qin).add_node("tony", tony)
    graph.add_conditional_edges(START, lambda state: state["messages"][0].text.split(" and "))
    graph.add_edge(["warren", "qin"], "tony")
    return graph.compile(store=store)


def ask(team, who, occasion):
    prompt = team.invoke({"messages": [who]})["messages"][-1].text
    print(f"\n  {occasion}, tony's model is given:\n{indent(prompt, '    | ', lambda line: True)}")


def edit_together(store):
    both_have_read = threading.Barrier(2)

    def editor(old, new):
        def edit(state):
            text = store.get(*PLAN).value["text"]
            both_have_read.wait()
            store.put(*PLAN, {"text": text.replace(old, new)})

        return edit

    store.put(*PLAN, {"text": "Buy BTC\nLimit: 5\n"})
    graph = StateGraph(MessagesState)
    for name, change in {"warren": ("BTC", "ETH"), "qin": ("5", "9")}.items():
        graph.add_node(name, editor(*change)).add_edge(START, name)
    graph.compile(store=store).invoke({"messages": []})
    plan = store.get(*PLAN).value["text"].rstrip()
    print(f"\n  Warren changes BTC to ETH while qin changes 5 to 9:\n{indent(plan, '    | ')}")


def on_the_stock_store():
    team = build_team(InMemoryStore())
    ask(team, "warren and qin", "In project alpha")
    ask(team, "tony", "In project beta")
    edit_together(InMemoryStore())


def on_ambit(workspace):
    team = build_team(AmbitStore(workspace))
    with acting_as(project_id="alpha"):
        ask(team, "warren and qin", "In project alpha")
    with acting_as(project_id="beta"):
        ask(team, "tony", "In project beta")
    workspace.declare("langgraph", keys={"notes/*": {"merge": True}})
    edit_together(AmbitStore(workspace, project_id="alpha"))


def main():
    logging.getLogger("agentambit").setLevel(logging.ERROR)  # the violations are printed below
    print("ON THE STOCK STORE: an opinion is lost, another leaks to a project, an edit is lost")
    on_the_stock_store()
    print("\nON AMBIT")
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as workspace:
        on_ambit(workspace)
        print("\nWHAT THE OPERATOR SEES (ambit violations)")
        for violation in workspace.violations():
            print("\n" + indent("\n".join(describe.block(violation)), "  "))


if __name__ == "__main__":
    main()
