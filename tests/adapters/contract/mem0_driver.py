"""Plain functions around `AmbitMem0`, as in mem0's tutorials. `acting_as` names their agents.

mem0 has ids where others have keys, so the app keeps a table of the ids that it was given.
"""

from collections import defaultdict
from contextlib import suppress
from types import SimpleNamespace
from weakref import WeakKeyDictionary

from tests.adapters.contract.driver import KEY, Driver, Feature, StockStore, Turn, calls_of
from tests.adapters.mem0.scripted import stock, texts

# isort: split
from agentambit import AmbitError, acting_as
from agentambit.adapting import Toolset, fresh_session
from agentambit.tools import explain
from agentambit_mem0 import AmbitMem0

DESK = {"run_id": "desk"}
"""The id that mem0 insists on. It names no user and no agent."""
_ids = WeakKeyDictionary()


def ids_in(native):
    return _ids.setdefault(native, defaultdict(list))


def add(memory, text):
    [added] = memory.add(text, **DESK, infer=False)["results"]
    return added


class Stock(StockStore):
    def __init__(self, folder):
        self.native = stock()
        self._insert = self.native.vector_store.insert

    def put(self, key, text):
        if known := ids_in(self.native)[key]:
            self.native.update(known[0], text)
        else:
            known.append(add(self.native, text)["id"])

    def delete(self, key):
        self.native.delete(ids_in(self.native)[key][0])

    def texts(self):
        return texts(self.native.get_all(filters=DESK))

    def refuse_writes(self, refusing):
        def refuse(**arguments):
            raise ConnectionError("the store is down")

        self.native.vector_store.insert = refuse if refusing else self._insert


class Mem0(Driver):
    name = "mem0"
    package = Toolset(lambda bound: bound, "mem0-notes")
    """Stands for the tools of whichever runtime the app has."""
    namespace, tools_namespace = "mem0", "mem0-notes"
    lacks = {
        Feature.OWN_RANKING: "mem0 ranks",
        Feature.CONVERSATION_RESET: "the app keeps the conversation",
        Feature.PLAIN_RECORDS: "mem0 chooses each id, so no two scopes have one key",
    }
    exempt = {
        "test_tools.py": "mem0 has no runtime to give tools to",
        "test_without_a_workspace_one_is_created_with_its_data_ignored_by_git": "it always wraps",
    }

    def __init__(self, workspace=None, project_id=None, user_id=None, wraps=None, **options):
        native = wraps or stock()
        self.memory = AmbitMem0(native, workspace, project_id, user_id, **options)
        self.tools = self.package.memory_tools(
            workspace, project_id, user_id, namespaces=["market"]
        )
        self._ids, self._workspace = ids_in(native), workspace

    def turn(self, agent, *steps, tools=None):
        tools, results, failed = {each.tool.name: each for each in tools or self.tools}, [], False
        own = {"write": self.write, "read": self.read, "search": self.search}
        with acting_as(agent_id=agent, session_id=fresh_session(agent)):
            for step in calls_of(steps):
                try:
                    if step.tool in own:
                        results.append(str(own[step.tool](**step.arguments)))
                    else:
                        results.append(tools[step.tool].run(step.arguments).text)
                except AmbitError as error:
                    results.append(explain(error))
                    failed = True
        return Turn("\n".join(results), results, failed)

    def write(self, text, key=KEY):
        for memory_id in self._ids[key]:
            with suppress(ValueError):  # it is another scope's
                return self.memory.update(memory_id, text)["message"]
        added = add(self.memory, text)
        self._ids[key].append(added["id"])
        return added["memory"]

    def read(self, key=KEY):
        found = filter(None, map(self.memory.get, self._ids[key]))
        return next((each["memory"] for each in found), None)

    def texts(self):
        listed = self.memory.get_all(filters=DESK)["results"]
        return sorted(each["memory"].partition("\n")[0] for each in listed)

    def search(self, query, limit=10):
        hits = self.memory.search(query, filters=DESK, top_k=limit)["results"]
        return [each["memory"] for each in hits]

    def clear(self):
        self.memory.reset()

    def path(self, key=KEY):
        """The id of a write that failed never reached the app, and is the audit's last."""
        known = self._ids[key] or [e.key for e in self._workspace.audit("mem0") if e.op == "write"]
        return f"mem0/{known[-1]}"

    def save_state(self, text="hello"):
        self.memory.add(f"{{{text}}}", **DESK)

    @staticmethod
    def stock_store(folder, ranking=False):
        return Stock(folder)

    def records(self):
        return self.memory.search("BTC", filters=DESK)["results"]

    def adopt(self, by=None, **options):
        chosen = by and (lambda each: by(SimpleNamespace(value=each["memory"])))
        return self.memory.adopt(by=chosen, **options)

    def purge(self):
        return self.memory.purge()
