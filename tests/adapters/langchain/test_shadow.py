"""A store, a checkpointer and a backend in shadow, beside bare ones."""

import asyncio
import random
import sqlite3
import threading
from contextlib import AsyncExitStack, suppress

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, Item, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore
from langgraph.types import CachePolicy

from agentambit import AmbitError, Blocked, Damaged, InvalidInput, Unavailable, Workspace, acting_as
from agentambit._util import patience
from agentambit._util.locks import FileLock
from agentambit.adapting import collect_notices
from agentambit_langchain import (
    AmbitChatMessageHistory,
    AmbitCheckpointer,
    AmbitKeyValueStore,
    AmbitStore,
    guard,
    memory_tools,
)
from tests.adapters.langchain.support import (
    GO,
    RECALL,
    THESIS,
    Scripted,
    State,
    agent,
    graph_of,
    reader,
    saves,
    thread,
    writer,
)
from tests.support.server import serving

LABELS = [("notes",), ("notes", "old"), ("market",), ("not.allowed",), ()]
VALUES = [{"text": "BTC up"}, {"text": "BTC down"}, {"text": "GOLD", "n": 2}, {"text": {1, 2}}]
SCOPE = "project={}/user=default".format


class Embedder:
    def __init__(self):
        self.asked = []

    def __call__(self, texts):
        self.asked.append(list(texts))
        return [[1.0 + ("BTC" in each), 1.0 + len(each) % 5, 1.0] for each in texts]


async def stock(kind, stack):
    index = {"dims": 3, "embed": (embed := Embedder()), "fields": ["text"]}
    if kind == "memory":
        return InMemoryStore(index=index), embed
    if kind == "sqlite":
        store = stack.enter_context(SqliteStore.from_conn_string(":memory:"))
        store.setup()
    else:
        opened = AsyncSqliteStore.from_conn_string(":memory:")
        await (store := await stack.enter_async_context(opened)).setup()
    return store, embed


def random_call(chance):
    at = chance.choice(LABELS[:3] * 5 + LABELS), chance.choice(["a", "b", "c", "k" * 2000])
    query = {"query": chance.choice([None, "BTC"]), "limit": chance.randint(1, 5)}
    return chance.choice(
        [
            *[("put", (*at, chance.choice(VALUES[:3] * 3 + VALUES)), {})] * 3,
            *[("get", at, {})] * 2,
            ("delete", at, {}),
            ("search", at[:1], query),
            ("search", at[:1], {"filter": {"n": {"$gt": 1}}}),
            ("list_namespaces", (), {}),
            ("batch", ([GetOp(*at), PutOp(*at, VALUES[0]), SearchOp(at[0])],), {}),
        ]
    )


async def outcome(store, is_async, name, args, options):
    try:
        if is_async:
            return await getattr(store, f"a{name}")(*args, **options)
        return getattr(store, name)(*args, **options)
    except Exception as error:
        return type(error), str(error)


def timeless(found):
    """Two stores have two clocks."""
    if isinstance(found, list):
        return [*map(timeless, found)]
    if isinstance(found, Item):
        return found.namespace, found.key, found.value, getattr(found, "score", None)
    return found


@pytest.mark.parametrize("kind", ["memory", "sqlite", "async sqlite"])
async def test_a_shadowed_store_cannot_be_told_from_a_bare_one(file_ws, monkeypatch, kind):
    chance, faults, run = random.Random(kind), random.Random(0), file_ws.runner.run

    def failing(request):
        if faults.random() < 0.03:
            raise faults.choice([Unavailable, Damaged, OSError, sqlite3.Error, KeyError])("down")
        return run(request)

    async with AsyncExitStack() as stack:
        (bare, bare_embed), (wrapped, embed) = await stock(kind, stack), await stock(kind, stack)
        store = AmbitStore(file_ws, wrapped, shadow=True)
        for each in store, bare:  # it declares the namespace
            await outcome(each, kind != "sqlite", "get", THESIS, {})
        file_ws.declare("langgraph", on_contention="block", on_bleed="block")
        monkeypatch.setattr(file_ws.runner, "run", failing)
        monkeypatch.setattr(patience, "_REST", 0)
        for _ in range(200):
            is_async = kind == "async sqlite" or (kind == "memory" and chance.random() < 0.5)
            call, who = random_call(chance), chance.choice(["warren", "qin", None])
            project = chance.choice(["alpha", "alpha", "beta", None])
            with acting_as(agent_id=who, project_id=project), collect_notices() as notices:
                got = await outcome(store, is_async, *call)
            # Rows that SQLite dates in the same second may be listed in either order.
            wanted = timeless(await outcome(bare, is_async, *call))
            if call[0] in ("search", "batch") and kind != "memory":
                assert type(timeless(got)) is type(wanted)
            else:
                assert timeless(got) == wanted, call
            if call[0] in ("get", "search"):  # with its own times, order and scores
                asked, again = len(embed.asked), await outcome(wrapped, is_async, *call)
                assert repr(got) == repr(again)
                del embed.asked[asked:]
            assert notices == []
        everything = [
            await outcome(each, kind != "sqlite", "search", ((),), {"limit": 99})
            for each in (bare, wrapped)
        ]
    monkeypatch.undo()
    assert sorted(timeless(everything[0]), key=str) == sorted(timeless(everything[1]), key=str)
    assert embed.asked == bare_embed.asked
    assert {(each.type, each.action) for each in file_ws.violations()} >= {
        ("contention", "blocked"),
        ("bleed", "blocked"),
    }


@pytest.mark.parametrize("policy", ["emit", "block", "hold"])
def test_it_records_what_enforcing_does(tmp_path, policy):
    def record(shadow):
        ws, chance = Workspace.init(tmp_path / str(shadow)), random.Random(policy)
        store = AmbitStore(ws, InMemoryStore(), shadow=shadow)
        store.get(("notes",), "none")
        ws.declare("langgraph", on_contention=policy)
        for step in range(60):
            who, project = chance.choice(["warren", "qin", "pia"]), chance.choice("aab")
            with acting_as(agent_id=who, session_id="s", project_id=project), suppress(Blocked):
                if chance.random() < 0.5:
                    store.put(("notes",), project + chance.choice("xy"), {"text": f"view {step}"})
                else:
                    store.get(("notes",), chance.choice("ab") + chance.choice("xy"))
        calls = [e for e in ws.audit("langgraph") if e.op in ("read", "write")]
        with ws:
            return (
                [(e.agent_id, e.scope, e.op, e.key, e.outcome, e.version) for e in calls],
                [(v.type, v.reason, v.action, v.key, v.agent_id) for v in ws.violations()],
            )

    observed, enforced = record(True), record(False)
    assert observed == enforced and observed[1]


def test_it_works_on_every_store_and_through_a_server(ws):
    store = AmbitStore(ws, bare := InMemoryStore(), shadow=True)
    store.get(*THESIS)
    ws.declare("langgraph", on_contention="hold")
    with acting_as(project_id="alpha"):
        for name, view in ("warren", "up"), ("qin", "down"):
            agent(name, saves(view), store=store).invoke(GO)
    [held] = ws.violations()
    assert (held.action, ws.approvals(None), ws.trace(held) is not None) == ("held", [], True)
    assert all(event.shadow for event in ws.audit("langgraph")) and held.shadow

    assert store.adopt(observed=True).adopted == ["langgraph/market/thesis"]
    with acting_as(project_id="alpha"):
        assert AmbitStore(ws, bare).get(*THESIS).value == {"view": "down"}
    assert (len(ws.violations()), ws.check().problems) == (1, ())


def test_a_key_that_two_tenants_wrote_is_listed_and_never_served_stale(file_ws):
    store = AmbitStore(file_ws, bare := InMemoryStore(), shadow=True)
    for project in "alpha", "beta":
        with acting_as(project_id=project):
            store.put(*THESIS, {"view": project})
    shared = store.adopt(observed=True).shared
    assert shared == {"langgraph/market/thesis": [SCOPE("alpha"), SCOPE("beta")]}

    enforcing = AmbitStore(file_ws, bare)
    with acting_as(project_id="alpha"):
        assert enforcing.get(*THESIS) is None
    with acting_as(project_id="beta"):
        assert enforcing.get(*THESIS).value == {"view": "beta"}
    assert [item.value for item in bare.search(())] == [{"view": "beta"}]


def test_a_search_does_not_contest_what_another_scope_used_by_key(file_ws):
    bare = InMemoryStore()
    for key in "read", "found", "scanned":
        bare.put(("notes",), key, {"text": key})
    store = AmbitStore(file_ws, bare, shadow=True)
    with acting_as(project_id="beta"):
        assert len(store.search(("notes",), limit=2)) == 2
    with acting_as(project_id="alpha"):
        store.get(("notes",), "read")
    assert store.adopt(observed=True) == (["langgraph/notes/read", "langgraph/notes/found"], [])
    for project, keys in ("alpha", ["read"]), ("beta", ["found"]):
        with acting_as(project_id=project):
            assert [item.key for item in AmbitStore(file_ws, bare).search(("notes",))] == keys


@pytest.mark.parametrize("how", [{"observed": True}, {"project_id": "alpha"}])
def test_a_row_that_ambit_cannot_store_is_skipped_and_stops_no_adoption(file_ws, how):
    store = AmbitStore(file_ws, InMemoryStore(), "alpha", shadow=True)
    for key, text in ("odd", {1, 2}), ("k" * 2000, "long"), ("plain", "kept"):
        store.put(("notes",), key, {"text": text})
    adopted, skipped = store.adopt(**how)
    assert (adopted, len(skipped)) == (["langgraph/notes/plain"], 2)


def test_a_row_put_back_after_a_delete_in_shadow_survives_the_switch(file_ws):
    store = AmbitStore(file_ws, bare := InMemoryStore(), "alpha", shadow=True)
    store.put(*THESIS, {"view": "first"})
    store.adopt(observed=True)
    store.delete(*THESIS)
    bare.put(*THESIS, {"view": "unobserved"})
    assert AmbitStore(file_ws, bare, "alpha").get(*THESIS).value == {"view": "unobserved"}


@pytest.mark.parametrize("before", [None, {"view": "flat"}])
def test_a_read_that_a_write_overtakes_is_no_outside_edit(file_ws, before):
    class Overtaken(InMemoryStore):
        def get(self, *at):
            found = super().get(*at)
            with acting_as(agent_id="warren"):
                store.put(*THESIS, {"view": "up"})
            return found

    store = AmbitStore(file_ws, Overtaken(), shadow=True)
    if before:
        store.put(*THESIS, before)
    with acting_as(agent_id="qin"):
        store.get(*THESIS)
        store.put(*THESIS, {"view": "down"})
    changes = [e.agent_id for e in file_ws.audit("langgraph") if e.op in ("write", "delete")]
    assert changes[-2:] == ["warren", "qin"]
    assert file_ws.violations()[-1].agent_id == "qin"


def test_only_one_call_waits_for_a_workspace_that_hangs(file_ws, monkeypatch):
    store, released = AmbitStore(file_ws, InMemoryStore(), shadow=True), threading.Event()
    store.put(*THESIS, {"view": "first"})
    run, stuck = file_ws.runner.run, []

    def hanging(request):
        if type(request).__name__ == "Commit":
            stuck.append(request)
            released.wait(30)
        return run(request)

    monkeypatch.setattr(patience, "WAIT_SEC", 0.2)
    monkeypatch.setattr(file_ws.runner, "run", hanging)
    for number in range(20):
        store.put(*THESIS, {"view": number})
    released.set()
    assert (len(stuck), store.get(*THESIS).value) == (1, {"view": 19})


def test_an_agents_token_records_and_a_server_that_stops_is_not_noticed(file_ws, caplog):
    with serving(file_ws) as served:
        remote = served.open(served.token("warren", project_id="alpha"))
        store = AmbitStore(remote, own := InMemoryStore(), "alpha", shadow=True)
        store.put(*THESIS, {"view": "up"})
    assert "cannot record" not in caplog.text
    store.put(*THESIS, {"view": "down"})
    assert store.get(*THESIS).value == {"view": "down"}
    assert "cannot record" in caplog.text

    enforcing = AmbitStore(file_ws, own)
    assert len(enforcing.adopt(observed=True).adopted) == 1
    with acting_as(project_id="alpha"):
        assert enforcing.get(*THESIS).value == {"view": "down"}


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_a_read_gives_up_on_a_lock_that_is_held(tmp_path, monkeypatch, caplog, backend):
    with Workspace.init(tmp_path / "ws", backend) as ws:
        store = AmbitStore(ws, InMemoryStore(), shadow=True)
        with acting_as(project_id="alpha"):
            store.put(*THESIS, {"view": "up"})
        with acting_as(project_id="beta"):
            store.get(*THESIS)
            monkeypatch.setattr(patience, "WAIT_SEC", 0.2)
            with FileLock(next((tmp_path / "ws").rglob("*write.lock")), 5):  # a bleed needs it
                assert store.get(*THESIS).value == {"view": "up"}
    assert "gave up after 0.2s" in caplog.text


def test_no_prompt_changes_and_the_apps_model_is_no_judge(file_ws):
    def prompts(wrap):
        store = wrap(InMemoryStore())
        for name, view in ("warren", "bullish"), ("qin", "neutral"):
            agent(name, saves(view), store=store).invoke(GO)
        (tony := agent("tony", RECALL, store=store)).invoke(GO)
        return tony.model.last_prompt

    judge = Scripted()
    assert prompts(lambda s: AmbitStore(file_ws, s, judge=judge, shadow=True)) == prompts(
        lambda s: s
    )
    assert [each.type for each in file_ws.violations()] == ["contention"]
    assert judge.prompts == []


async def test_no_event_reaches_the_apps_stream(file_ws):
    store = AmbitStore(file_ws, InMemoryStore(), shadow=True)
    graph = graph_of({"warren": writer("up"), "qin": writer("down")}, {"tony": reader}, store=store)
    kinds = {event["event"] async for event in graph.astream_events({})}
    assert file_ws.violations() and "on_custom_event" not in kinds


def test_the_tools_keep_the_ids_of_a_store_in_shadow(file_ws):
    store = AmbitStore(file_ws, InMemoryStore(), "alpha", shadow=True)
    note = "ambit_set", {"path": "plan", "value": "buy"}
    agent("pia", note, tools=memory_tools(), store=store).invoke(GO)
    [write] = [event for event in file_ws.audit("langgraph-notes") if event.op == "write"]
    assert (write.project_id, write.shadow) == ("alpha", False)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_guarded_graph_shares_threads_and_its_cache_as_before(file_ws, is_async):
    def run(graph, project, name):
        with acting_as(project_id=project):
            if is_async:
                return asyncio.run(graph.ainvoke({"n": 0}, thread(name)))
            return graph.invoke({"n": 0}, thread(name))

    calls, saver = [], InMemorySaver()
    built = StateGraph(State).add_node("count", calls.append, cache_policy=CachePolicy())
    bare = built.add_edge(START, "count").compile(saver, cache=InMemoryCache())
    shadowed = guard(bare, file_ws, shadow=True)
    for project, name in ("alpha", "a"), ("beta", "b"), ("alpha", "both"), ("beta", "both"):
        run(shadowed, project, name)
    assert len(calls) == 1
    assert {(v.type, v.action, v.key) for v in file_ws.violations()} == {
        ("bleed", "blocked", "both")
    }

    done = AmbitCheckpointer(saver, file_ws).adopt(observed=True)
    assert (done.adopted, done.shared) == (["a", "b"], {"both": [SCOPE("alpha"), SCOPE("beta")]})
    enforcing = guard(bare, file_ws)
    run(enforcing, "alpha", "a")
    for name in "a", "both":
        with pytest.raises(AmbitError):
            run(enforcing, "beta", name)
    erased = file_ws.erase(project_id="beta")
    assert saver.get_tuple(thread("b")) is None and saver.get_tuple(thread("both"))
    assert "AmbitCheckpointer" in " ".join(erased.unreadable)


def test_parts_without_a_store_refuse_it_or_say_that_they_enforce(file_ws, monkeypatch, caplog):
    for make in AmbitKeyValueStore, lambda **given: AmbitChatMessageHistory("chat", **given):
        with pytest.raises(InvalidInput, match="needs a store of your own"):
            make(workspace=file_ws, shadow=True)
    with pytest.raises(InvalidInput, match="True or False"):
        AmbitStore(file_ws, InMemoryStore(), shadow="false")
    monkeypatch.setenv("AMBIT_SHADOW", "true")
    AmbitKeyValueStore(file_ws)
    assert "AmbitKeyValueStore wraps no store: it still enforces" in caplog.text


def test_a_backends_folder_is_left_as_deepagents_has_it(file_ws, tmp_path):
    backends = pytest.importorskip("deepagents", "0.7.32").backends
    from agentambit_langchain import AmbitBackend

    def story(backend):
        answers = []
        for project, who, name, *args in [
            ("alpha", "warren", "write", "/plan.md", "buy\nhold\n"),
            ("alpha", "qin", "write", "/plan.md", "sell\nhold\n"),
            ("alpha", "qin", "edit", "/plan.md", "hold", "wait"),
            ("beta", "pia", "read", "/plan.md"),
            ("beta", "pia", "upload_files", [("/own/b.txt", b"beta's"), ("/gone.txt", b"x")]),
            ("beta", "pia", "delete", "/gone.txt"),
            ("beta", "pia", "grep", "wait"),
            ("beta", "pia", "read", "/missing.md"),
        ]:
            with acting_as(project_id=project, agent_id=who):
                answers.append(getattr(backend, name)(*args))
        return answers

    def files(name):
        found = (tmp_path / name).rglob("*.*")
        return {each.relative_to(tmp_path / name): each.read_bytes() for each in found}

    bare, wrapped = (backends.FilesystemBackend(tmp_path / n, virtual_mode=True) for n in "ab")
    shadowed = AmbitBackend(wrapped, file_ws, shadow=True)
    assert story(shadowed) == story(bare) and files("a") == files("b")
    assert [each.type for each in file_ws.violations()] == ["contention"]
    assert [e.agent_id for e in file_ws.audit() if e.outcome == "logged"] == ["pia"]
    done = shadowed.adopt(observed=True)
    assert [len(done.adopted), len(done.shared)] == [1, 1]
    with acting_as(project_id="beta"):
        assert AmbitBackend(wrapped, file_ws).read("/own/b.txt").file_data["content"] == "beta's"
