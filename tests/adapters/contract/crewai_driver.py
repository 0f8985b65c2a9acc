"""A crew after `install`, or with an `AmbitStorage` where that takes more arguments."""

from crewai.flow import Flow, persist, start
from crewai.memory.storage.lancedb_storage import LanceDBStorage

import agentambit_crewai
from agentambit_crewai import AmbitFlowPersistence, AmbitStorage, install, memory_tools
from tests.adapters.contract.driver import KEY, Driver, Feature, StockStore, Turn, calls_of
from tests.adapters.crewai.scripted import Script, record, use, vector


def action(step):
    """CrewAI gives its agents tools of its own for memory, which have no keys."""
    if step.tool == "write":
        return use("save_to_memory", contents=[step.arguments["text"]])
    if step.tool in ("read", "search"):
        return use("search_memory", queries=[step.arguments.get("query", "BTC")])
    return use(step.tool, **step.arguments)


class Steps(Script):
    def __init__(self, role, steps):
        super().__init__(**{role: []})
        self.role, self.calls, self.messages = role, calls_of(steps), []

    def reply(self, messages):
        self.messages = list(messages)
        if step := next(self.calls, None):
            self.steps[self.role].append(action(step))
        return super().reply(messages)


class FallibleStorage(LanceDBStorage):
    refusing = False

    def save(self, records):
        if self.refusing:
            raise ConnectionError("the store is down")
        super().save(records)


class Stock(StockStore):
    def __init__(self, folder):
        self.native = FallibleStorage(folder / "lance")

    def put(self, key, text):
        if self.native.get_record(key):
            self.native.update(record(text, id=key))
        else:
            self.native.save([record(text, id=key)])

    def get(self, key):
        return self.native.get_record(key).content

    def delete(self, key):
        self.native.delete(record_ids=[key])

    def texts(self):
        return sorted(each.content for each in self.native.list_records())

    def refuse_writes(self, refusing):
        self.native.refusing = refusing


class CrewAI(Driver):
    name = "crewai"
    package = agentambit_crewai
    namespace, tools_namespace = "crewai", "crewai-notes"
    state_namespaces = "crewai", "crewai-flows"
    lacks = {Feature.CONVERSATION_RESET: "a crew keeps no conversation between kickoffs"}

    def __init__(self, workspace=None, project_id=None, user_id=None, **options):
        if options:
            self.storage = AmbitStorage(workspace, project_id, user_id, **options)
            self.memory = Script().memory(self.storage)
            self.tools = memory_tools(workspace, project_id, user_id, namespaces=["market"])
        else:
            self.storage = install(workspace, project_id, user_id)
            self.memory = Script().memory()
            self.tools = memory_tools(namespaces=["market"])

    def turn(self, agent, *steps, tools=None):
        script = Steps(agent, steps)
        output = script.crew(agent, tools=tools or self.tools, memory=self.memory).kickoff()
        said = [each["content"] for each in script.messages if each["role"] == "assistant"]
        results = [each.partition("Observation:")[2].strip() for each in said]
        return Turn(script.prompts[agent], results, bool(output.tasks_output[0].tool_failures))

    def write(self, text, key=KEY):
        self.storage.save([record(text, id=key)])

    def read(self, key=KEY):
        found = self.storage.get_record(key)
        return found and found.content

    def texts(self):
        return sorted(each.content for each in self.memory.list_records())

    def search(self, query, limit=10):
        return [hit.content for hit, _ in self.storage.search(vector(query), limit=limit)]

    def clear(self):
        self.memory.reset()

    def path(self, key=KEY):
        return f"crewai/{key}"

    def save_state(self, text="hello"):
        @persist(AmbitFlowPersistence())
        class Counter(Flow):
            @start()
            def count(self):
                self.state["runs"] = text

        Counter().kickoff({"id": "f1"})
        self.write("hello")

    @staticmethod
    def stock_store(folder, ranking=False):
        return Stock(folder)

    def use_bare(self, native):
        self.storage, self.memory = native, Script().memory(native)

    def records(self):
        return [hit for hit, _ in self.storage.search(vector("BTC"))]

    def adopt(self, **options):
        return self.storage.adopt(**options)

    def purge(self):
        return self.storage.purge()
