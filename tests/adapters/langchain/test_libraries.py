"""deepagents and langmem, wired as their own guides show."""

import re
import threading

import pytest
from deepagents import create_deep_agent
from deepagents.backends import StoreBackend
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.store.memory import InMemoryStore
from langmem import (
    ReflectionExecutor,
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)

from agentambit import acting_as
from agentambit_langchain import AmbitStore, memory_tools
from tests.adapters.langchain.support import (
    GO,
    Scripted,
    agent,
    as_if_in_another_process,
    reasons,
    thread,
    writers,
)

FILE = "/AGENTS.md"
READ = "read_file", {"file_path": FILE}
PREAMBLE = "Write the tests first.\n" * 20


def rewrites(text):
    return "write_file", {"file_path": FILE, "content": text}


def delegates(name):
    return "task", {"description": "Do it.", "subagent_type": name}


def deep(store, model, **options):
    backend = StoreBackend(namespace=lambda runtime: ("files",))
    return create_deep_agent(model, backend=backend, store=store, name="lead", **options)


def plant(store, text, by=None):
    with acting_as(agent_id=by):
        store.put(("files",), FILE, {"content": text, "encoding": "utf-8"})


def dispute(store):
    plant(store, f"{PREAMBLE}Indent with tabs.", "warren")
    plant(store, f"{PREAMBLE}Indent with spaces.", "qin")


def test_a_memory_file_has_its_notice_in_every_prompt_of_a_thread(store):
    dispute(store)
    model = Scripted(turns=[("ls", {"path": "/"})])
    lead = deep(store, model, memory=[FILE], checkpointer=InMemorySaver())
    for _ in range(2):
        lead.invoke(GO, thread("t"))
        as_if_in_another_process()
    notices = [prompt[-1].text.partition("DISPUTED")[2] for prompt in model.prompts]
    assert ["tabs" in each and "spaces" in each for each in notices] == [True] * 3


def test_the_general_purpose_sub_agent_is_told(store, file_ws):
    dispute(store)
    model = Scripted(turns=[delegates("general-purpose"), READ])
    deep(store, model).invoke(GO)
    assert ["DISPUTED" in prompt[-1].text for prompt in model.prompts] == [0, 0, 1, 0]
    assert [e.agent_id for e in file_ws.audit() if e.op == "read"][-1] == "general-purpose"


class Meeting(Scripted):
    """Waits for the other model before its second turn."""

    barrier: object = None

    def _generate(self, messages, *rest, **options):
        if len(self.prompts) == 1:
            self.barrier.wait()
        return super()._generate(messages, *rest, **options)


@pytest.mark.parametrize("action", ["emit", "block"])
def test_sub_agents_that_rewrite_one_file_side_by_side_are_caught(store, file_ws, action):
    pytest.importorskip("deepagents", "0.7", "older versions never overwrite a file")
    plant(store, "Rules")
    file_ws.declare("langgraph", on_contention=action)
    barrier = threading.Barrier(2, timeout=20)
    models = {n: Meeting(turns=[READ, rewrites(f"Rules\nAsk {n}")], barrier=barrier) for n in "ab"}
    subagents = [
        {"name": name, "description": name, "system_prompt": name, "model": model}
        for name, model in models.items()
    ]
    deep(store, Scripted(turns=[[*map(delegates, models)]]), subagents=subagents).invoke(GO)
    (violation,) = file_ws.violations()
    says = "REFUSED" if action == "block" else "DISPUTED"
    assert violation.reason == "stale" and says in models[violation.agent_id].last_prompt


def test_new_tenants_that_look_for_their_memory_file_raise_one_alarm(store, file_ws):
    for project in ("alpha", "beta", "gamma", "delta"):
        with acting_as(project_id=project):
            deep(store, Scripted(turns=[rewrites(project)]), memory=[FILE]).invoke(GO)
    assert [violation.type for violation in file_ws.violations()] == ["bleed"]


def test_tool_calls_that_count_to_the_same_number_are_caught(store, file_ws):
    both_have_read = threading.Barrier(2, timeout=20)

    def count() -> str:
        """Count a visit."""
        visits = store.get(("stats",), "visits").value["n"]
        both_have_read.wait()
        return str(store.put(("stats",), "visits", {"n": visits + 1}))

    store.put(("stats",), "visits", {"n": 0})
    pia = agent("pia", [("count", {})] * 2, tools=[count])
    pia.invoke(GO)
    assert reasons(file_ws) == ["stale"] and "increment may be lost" in pia.model.last_prompt


MEMORIES = "memories", "{user_id}"
ANN = {"project_id": "acme", "user_id": "ann"}
SEARCH = "search_memory", {"query": "diet"}


def chat(store, name, user, *turns):
    tools = [create_manage_memory_tool(MEMORIES), create_search_memory_tool(MEMORIES)]
    made = agent(name, *turns, tools=[*tools, *memory_tools()], store=store)
    made.invoke(GO, {"configurable": {"user_id": user}})
    return made.model.last_prompt


@pytest.mark.parametrize("routes", [(), [("memories", "{user}")]])
def test_a_memory_that_another_agent_updated_is_heard_by_its_user_alone(file_ws, routes):
    store = AmbitStore(file_ws, routes=routes)
    chat(store, "warren", "ann", ("manage_memory", {"content": "Eats fish"}))
    (item,) = store.search(("memories", "ann"))
    update = "manage_memory", {"content": "Is vegan", "action": "update", "id": item.key}
    chat(store, "qin", "ann", SEARCH, update)
    told = chat(store, "tony", "ann", SEARCH)
    assert "NOTE:" in told and "Eats fish" in told and "Is vegan" in told
    path = f"langgraph/memories/ann/{item.key}"
    prying = SEARCH, ("ambit_list", {}), ("ambit_get", {"path": path})
    other = chat(store, "tony", "bob", *prying)
    assert "closed to these tools" in other and "vegan" not in other and "fish" not in other
    assert file_ws.violations() == []


@pytest.mark.parametrize("constant", [None, "alpha"])
@pytest.mark.parametrize(
    ("outside", "inside"),
    [(ANN, {}), ({}, ANN), (ANN | {"project_id": "other"}, {"project_id": "acme"})],
)
def test_background_reflection_stays_in_its_project(file_ws, constant, outside, inside):
    store = AmbitStore(file_ws, project_id=constant)
    model = Scripted(turns=[("Memory", {"content": "Is vegan"})])
    manager = create_memory_store_manager(model, namespace=("memories",))
    with ReflectionExecutor(manager, store=store) as executor:

        @entrypoint(store=store)
        def converse(text):
            with acting_as(**inside):
                return executor.submit({"messages": [{"role": "user", "content": text}]})

        with acting_as(**outside):
            job = converse.invoke("I am vegan")
        job.result(30)
    owners = [(e.project_id, e.user_id) for e in file_ws.audit() if e.op == "write"]
    assert (writers(file_ws), owners) == (["converse"], [("acme", "ann")])


@pytest.mark.parametrize("has_workspace", [True, False])
def test_in_shadow_both_libraries_get_what_their_own_store_gives(file_ws, tmp_path, has_workspace):
    pytest.importorskip("deepagents", "0.7", "older versions never overwrite a file")

    def story(store):
        model = Scripted(turns=[("Memory", {"content": "Is vegan"})])
        manager = create_memory_store_manager(model, namespace=MEMORIES, store=store)
        manager.invoke(GO, {"configurable": {"user_id": "ann"}})
        remember = "manage_memory", {"content": "Eats fish"}
        prompts = [model.last_prompt, chat(store, "warren", "ann", remember, SEARCH)]
        for name in "warren", "qin", "tony":
            model = Scripted(turns=[rewrites(f"Ask {name}"), READ])
            backend = StoreBackend(namespace=lambda runtime: ("files",))
            create_deep_agent(model, backend=backend, store=store, name=name).invoke(GO)
            prompts.append(model.last_prompt)
        held = [(item.namespace, item.value.get("content")) for item in store.search(())]
        return re.sub(r"[0-9a-f-]{36}|20\d\d-[\d:.T+-]*", "", str([prompts, held]))

    shadowed = AmbitStore(file_ws if has_workspace else tmp_path, InMemoryStore(), shadow=True)
    assert story(shadowed) == story(InMemoryStore())
    if has_workspace:
        assert writers(file_ws) == ["app", "warren", "warren", "qin", "tony"]
        assert [each.agent_id for each in file_ws.violations()] == ["qin", "tony"]
