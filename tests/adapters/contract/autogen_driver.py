"""A team whose agents share an `AmbitMemory` and its tools."""

import asyncio

from autogen_core.memory import ListMemory, Memory, MemoryQueryResult

import agentambit_autogen
from agentambit_autogen import AmbitMemory, attach
from tests.adapters.autogen import scripted
from tests.adapters.contract.driver import KEY, Driver, Feature, StockStore, Turn, calls_of, embed


class FallibleMemory(ListMemory):
    refusing = False

    async def add(self, content, cancellation_token=None):
        if self.refusing:
            raise ConnectionError("the store is down")
        await super().add(content)


class RankingMemory(Memory):
    """Scores its hits, as the vector memories do."""

    def __init__(self):
        self.content = []

    update_context = clear = close = None

    async def add(self, content, cancellation_token=None):
        self.content.append(content)

    async def query(self, query="", cancellation_token=None, top_k=5, **options):
        def scored(each):
            asked, held = embed([query, each.content])
            metadata = (each.metadata or {}) | {"score": float(asked == held)}
            return each.model_copy(update={"metadata": metadata})

        ranked = sorted(map(scored, self.content), key=lambda each: -each.metadata["score"])
        return MemoryQueryResult(results=ranked[:top_k])


class Stock(StockStore):
    def __init__(self, native):
        self.native = native

    def put(self, key, text):
        asyncio.run(self.native.add(scripted.text(text)))

    def texts(self):
        return sorted(each.content for each in self.native.content)

    def refuse_writes(self, refusing):
        self.native.refusing = refusing


class AutoGen(Driver):
    name = "autogen"
    package = agentambit_autogen
    namespace = tools_namespace = "autogen-memory"
    state_namespaces = ("autogen-state",)
    lacks = {
        Feature.READ_BY_KEY: "AutoGen's Memory has only query(); the tools read by key",
        Feature.OWN_RANKING: "its page: without wraps=, query() returns all, like ListMemory",
        Feature.OUTSIDE_EDITS: "its page: an edit to one of Ambit's copies is ignored",
        Feature.PLAIN_RECORDS: "a wrapped Memory has no keys, so every copy carries a tag",
        Feature.REMOVAL_ON_ACCESS: "the manual: in AutoGen only purge() removes a record",
    }

    def __init__(self, workspace=None, **options):
        self.memory = AmbitMemory(workspace=workspace, **options)
        self.workspace = workspace

    def turn(self, agent, *steps, tools=None):
        memory, calls = self.memory, calls_of(steps)

        async def write(key: str, text: str) -> str:
            await memory.add(scripted.text(text), key=key)
            return "saved"

        async def search(query: str) -> str:
            return str(await scripted.recalled(memory, query))

        async def reply():
            # The memory is in each prompt, so an agent reads without a call.
            step = next((each for each in calls if each.tool != "read"), None)
            return scripted.call(step.tool, **step.arguments) if step else "ok"

        rounds = len(steps) + 1
        member = scripted.agent(
            agent,
            *[reply] * rounds,
            memory=[memory],
            tools=[write, search, *(tools or memory.tools(["market"]))],
            max_tool_iterations=rounds,
        )
        asyncio.run(scripted.team(member).run(task="What about BTC?"))
        messages = member.model.seen[-1]
        returned = [each for each in messages if each.type == "FunctionExecutionResultMessage"]
        results = [result for message in returned for result in message.content]
        texts = [result.content for result in results]
        prompt = "\n".join([member.model.prompt, *texts])
        return Turn(prompt, texts, any(result.is_error for result in results))

    def write(self, text, key=KEY):
        asyncio.run(self.memory.add(scripted.text(text), key=key))

    def texts(self):
        return sorted(self.search("", limit=100))

    def search(self, query, limit=10):
        return asyncio.run(scripted.recalled(self.memory, query, limit=limit))

    def clear(self):
        asyncio.run(self.memory.clear())

    def path(self, key=KEY):
        return f"autogen-memory/{key}"

    def write_market(self, agent, text):
        market = AmbitMemory("market", agent, self.workspace)
        asyncio.run(market.add(scripted.text(text), key="btc-thesis"))

    def read_market(self, agent):
        return AutoGen(self.workspace, namespace="market").turn(agent)

    async def attached(self, member):
        team = scripted.team(member)
        await attach(team, self.workspace, session_id="chat")
        return team

    def chat(self, text):
        async def run():
            await (await self.attached(tony)).run(task=text)

        tony = scripted.agent("tony")
        asyncio.run(run())
        return tony.model.prompt

    def reset_chat(self):
        async def reset():
            await (await self.attached(scripted.agent("tony"))).reset()

        asyncio.run(reset())

    def save_state(self, text="hello"):
        self.chat(text)

    @staticmethod
    def stock_store(folder, ranking=False):
        return Stock(RankingMemory() if ranking else FallibleMemory())

    def use_bare(self, native):
        add, native.tools = native.add, self.memory.tools
        native.add, self.memory = lambda content, key: add(content), native

    def records(self):
        return asyncio.run(self.memory.query("BTC")).results

    def adopt(self, **options):
        return asyncio.run(self.memory.adopt(**options))

    def purge(self):
        return self.memory.purge()
