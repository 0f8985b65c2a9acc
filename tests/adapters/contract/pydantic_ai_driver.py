"""Agents with the harness's `Memory` on `AmbitMemoryStore`. Each key is a file."""

import asyncio
from functools import partial
from uuid import uuid4

from pydantic_ai_harness.memory import MemoryOperation

import agentambit_pydantic_ai
from agentambit import AmbitError
from agentambit_pydantic_ai import AmbitMemoryStore, memory_tools
from tests.adapters.contract.driver import KEY, Driver, Feature, Turn, calls_of
from tests.adapters.pydantic_ai import scripted

MOST = 65_536


class PydanticAI(Driver):
    name = "pydantic_ai"
    package = agentambit_pydantic_ai
    namespace, tools_namespace = "pydantic-ai", "pydantic-ai-notes"
    state_namespaces = ("pydantic-ai-operations",)
    holds_documents = True
    lacks = {
        Feature.READ_BY_KEY: "every scope has the same file names, so a miss is only logged",
        Feature.OWN_RANKING: "the harness searches by words, and only in the caller's scope",
        Feature.CLEAR: "the store has no clear",
        Feature.CONVERSATION_RESET: "the application keeps the conversation, not Ambit",
        Feature.WRAPS: "the store has no wraps=",
    }

    def __init__(self, workspace=None, **options):
        self.store = AmbitMemoryStore(workspace, **options)
        self.tools = memory_tools(namespaces=["market"])

    def turn(self, agent, *steps, tools=None):
        calls = calls_of(steps)
        script = [partial(self.next_call, calls)] * len(steps)
        member = scripted.agent(agent, self.store, *script, tools=tools or self.tools)
        asyncio.run(member.run("go"))
        model = member.model
        return Turn(model.prompt, [scripted.text_of(each) for each in model.results], model.failed)

    def next_call(self, calls):
        tool, arguments = next(calls, None) or (None, {})
        file = f"{arguments.get('key')}.md"
        if tool == "write":
            # The harness replaces only text that it is given, so this model guesses it.
            old = self.stored(file)
            return scripted.replaces(old and old.strip(), arguments["text"], file)
        if tool == "read":
            return scripted.reads(file)
        return tool and scripted.call("search_memory" if tool == "search" else tool, **arguments)

    def stored(self, file):
        try:
            binding = self.store.files().binding
            page = binding.handle().entries(binding.namespace, keys=[f"main/{file}"], peek=True)
        except AmbitError:
            return None
        return next((entry.value for entry in page), None)

    def write(self, text, key=KEY, **options):
        async def replace(path):
            before = await self.store.read(path, max_chars=1)
            options.update(expected_version=before and before.version)
            await self.store.write_with_metadata(path, text, **{"metadata": None} | options)

        asyncio.run(replace(f"main/{key}.md"))

    def texts(self):
        async def files():
            paths = await self.store.list_paths("main/", limit=100)
            return [await self.store.read(path, max_chars=MOST) for path in paths]

        return sorted(file.content.strip() for file in asyncio.run(files()))

    def path(self, key=KEY):
        return f"{self.namespace}/main/{key}.md"

    def save_state(self, text="hello"):
        operation = MemoryOperation(uuid4().hex, "fingerprint")
        self.write("saved", "state", metadata={"about": text}, operation=operation)
