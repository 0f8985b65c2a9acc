"""deepagents sub-agents that share a file, on the stock backend and then on Ambit. No API key.

Two sub-agents read the plan side by side, and each writes it back with one line changed.
"""

import logging
import tempfile
import threading
from textwrap import indent
from uuid import uuid4

from deepagents import create_deep_agent
from deepagents.backends import StoreBackend
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.store.memory import InMemoryStore

from agentambit import Workspace
from agentambit_langchain import AmbitBackend

PLAN = "# Plan\nDatabase: undecided\nDeadline: March\nLanguage: undecided\n"
POSTGRES = PLAN.replace("Database: undecided", "Database: Postgres")
RUST = PLAN.replace("Language: undecided", "Language: Rust")
MONGO = PLAN.replace("Database: undecided", "Database: Mongo")


class ScriptedModel(BaseChatModel):
    """Stands in for an LLM: it makes each turn's tool calls, and keeps the last message it got."""

    turns: object
    heard: str = ""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        turn = next(self.turns, [])
        calls = [{"name": name, "args": args, "id": uuid4().hex} for name, args in turn]
        self.heard = messages[-1].text
        reply = AIMessage("" if calls else "Done.", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def run_team(backend, path, warrens, qins):
    """Both read the plan, warren writes his version, and qin writes hers. Then the lead reads."""
    qin_has_read, warren_has_written = threading.Event(), threading.Event()
    read = [("read_file", {"file_path": path})]

    def warren():
        yield read
        qin_has_read.wait(60)
        yield [("write_file", {"file_path": path, "content": warrens})]
        warren_has_written.set()

    def qin():
        yield read
        qin_has_read.set()
        warren_has_written.wait(60)
        yield [("write_file", {"file_path": path, "content": qins})]

    backend.write(path, PLAN)
    subagents = [
        {"name": name, "description": "Plans", "model": ScriptedModel(turns=turns)}
        for name, turns in (("warren", warren()), ("qin", qin()))
    ]
    tasks = [("task", {"description": "Decide", "subagent_type": s["name"]}) for s in subagents]
    model = ScriptedModel(turns=iter([tasks, read]))
    lead = create_deep_agent(model, backend=backend, subagents=subagents, name="lead")
    lead.invoke({"messages": ["Finish the plan"]})
    print(indent(model.heard, "    | ", lambda line: True))


def show(backend):
    print("\n  Different lines: warren picks the database, qin the language. The lead is given:")
    run_team(backend, "/shop.md", POSTGRES, RUST)
    print("\n  The same line: each picks a database. The lead is given:")
    run_team(backend, "/blog.md", POSTGRES, MONGO)


def main():
    logging.getLogger("agentambit").setLevel(logging.ERROR)  # the lead's prompt shows the clash
    print("ON THE STOCK BACKEND: warren's edit is lost both times, and nobody is told")
    show(StoreBackend(store=InMemoryStore(), namespace=lambda runtime: ("files",)))
    print("\nON AMBIT: both edits are kept, and only the real clash is raised")
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as workspace:
        show(AmbitBackend(workspace=workspace))


if __name__ == "__main__":
    main()
