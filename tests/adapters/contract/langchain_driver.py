"""`create_agent` with `AmbitStore`."""

from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

import agentambit_langchain
from agentambit_langchain import (
    AmbitChatMessageHistory,
    AmbitCheckpointer,
    AmbitKeyValueStore,
    AmbitStore,
    memory_tools,
)
from tests.adapters.contract.driver import (
    KEY,
    Driver,
    Feature,
    StockStore,
    Turn,
    call,
    calls_of,
    embed,
)
from tests.adapters.langchain.support import GO, Scripted, thread

NOTES = ("notes",)


class Model(Scripted):
    calls: Any = None

    def _generate(self, messages, *rest, **options):
        if step := next(self.calls, None):
            self.turns.append(tuple(step))
        return super()._generate(messages, *rest, **options)


@tool
def write(key: str, text: str, runtime: ToolRuntime, label: str = NOTES[0]) -> str:
    """Save a note."""
    runtime.store.put((label,), key, {"text": text})
    return "saved"


@tool
def read(key: str, runtime: ToolRuntime, label: str = NOTES[0]) -> str:
    """Read a note."""
    item = runtime.store.get((label,), key)
    return str(item.value) if item else "nothing"


@tool
def search(query: str, runtime: ToolRuntime) -> str:
    """Search the notes."""
    return str([item.value for item in runtime.store.search(NOTES, query=query)])


class FallibleStore(InMemoryStore):
    refusing = False

    def batch(self, ops):
        ops = list(ops)
        if self.refusing and any(isinstance(op, PutOp) for op in ops):
            raise ConnectionError("the store is down")
        return super().batch(ops)


class Stock(StockStore):
    def __init__(self):
        self.native = FallibleStore(index={"dims": 3, "embed": embed, "fields": ["text"]})

    def put(self, key, text):
        self.native.put(NOTES, key, {"text": text})

    def get(self, key):
        return self.native.get(NOTES, key).value["text"]

    def delete(self, key):
        self.native.delete(NOTES, key)

    def texts(self):
        return sorted(item.value["text"] for item in self.native.search(NOTES, limit=100))

    def refuse_writes(self, refusing):
        self.native.refusing = refusing


class LangChain(Driver):
    name = "langchain"
    package = agentambit_langchain
    namespace, tools_namespace = "langgraph", "langgraph-notes"
    state_namespaces = "langgraph-threads", "langchain-chat", "langchain-kv"
    lacks = {Feature.OWN_RANKING: "its page: without wraps= there is no index"}

    def __init__(self, workspace=None, **options):
        self.store = AmbitStore(workspace, **options)
        self.tools = memory_tools(namespaces=["market"])
        self.workspace = workspace

    def turn(self, agent, *steps, tools=None):
        model = Model(calls=calls_of(steps))
        tools = [write, read, search, *(tools or self.tools)]
        create_agent(model, tools, name=agent, store=self.store).invoke(GO)
        results = [message for message in model.prompts[-1] if message.type == "tool"]
        failed = any(result.status == "error" for result in results)
        return Turn(model.last_prompt, [result.text for result in results], failed)

    def write(self, text, key=KEY):
        self.store.put(NOTES, key, {"text": text})

    def read(self, key=KEY):
        item = self.store.get(NOTES, key)
        return item and item.value["text"]

    def texts(self):
        return sorted(self.search(None, limit=100))

    def search(self, query, limit=10):
        return [item.value["text"] for item in self.store.search(NOTES, query=query, limit=limit)]

    def clear(self):
        for item in self.store.search(NOTES, limit=100):
            self.store.delete(item.namespace, item.key)

    def path(self, key=KEY):
        return f"langgraph/notes/{key}"

    def write_market(self, agent, text):
        self.turn(agent, call("write", label="market", key="btc-thesis", text=text))

    def read_market(self, agent):
        return self.turn(agent, call("read", label="market", key="btc-thesis"))

    def history(self, session_id):
        return AmbitChatMessageHistory(session_id, workspace=self.workspace)

    def chat(self, text):
        model = Scripted()
        chain = RunnableWithMessageHistory(model, self.history)
        chain.invoke(text, {"configurable": {"session_id": "chat"}})
        return model.last_prompt

    def reset_chat(self):
        self.history("chat").clear()

    def save_state(self, text="hello"):
        self.chat(text)
        AmbitKeyValueStore(workspace=self.workspace).mset([("page", text)])
        saver = AmbitCheckpointer(wraps=InMemorySaver(), workspace=self.workspace)
        create_agent(Scripted(), name="tony", checkpointer=saver).invoke(GO, thread(uuid4().hex))

    @staticmethod
    def stock_store(folder, ranking=False):
        return Stock()

    def use_bare(self, native):
        self.store = native

    def records(self):
        return self.store.search(NOTES, query="BTC")

    def adopt(self, **options):
        return self.store.adopt(**options)

    def purge(self):
        return self.store.purge()
