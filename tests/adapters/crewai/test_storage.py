"""The `StorageBackend` protocol: the stock backend's answers, without its accidents."""

import copy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest
from crewai.memory.storage.backend import EmbeddingDimensionMismatchError, StorageBackend
from crewai.memory.storage.lancedb_storage import LanceDBStorage
from crewai.memory.types import MemoryRecord
from hypothesis import given, settings
from hypothesis import strategies as st

from agentambit import Blocked, InvalidInput, Unavailable, Workspace, acting_as
from agentambit_crewai import AmbitStorage
from agentambit_crewai.index import Index, Indexed
from tests.adapters.crewai.scripted import (
    BULLISH,
    NEUTRAL,
    Script,
    compares_with_stock,
    contents,
    found,
    record,
    save,
    vector,
    writers,
)


@pytest.fixture(params=["own", "wrapped"])
def backend(request, file_ws, tmp_path):
    wraps = LanceDBStorage(tmp_path / "lance") if request.param == "wrapped" else None
    return AmbitStorage(file_ws, wraps=wraps)


def test_a_record_comes_back_whole_in_any_process(ws):
    saved = record(
        "naïve\n'text'", "/a/b", categories=["x"], metadata={"n": [1.5, None]},
        importance=0.9, source="u1", private=True,
    )  # fmt: skip
    AmbitStorage(ws).save([saved])
    storage = AmbitStorage(ws)
    again = storage.get_record(saved.id)
    assert isinstance(storage, StorageBackend)
    assert again.model_dump() == saved.model_dump()
    assert again.embedding == np.float32(saved.embedding).tolist()
    assert storage.get_record("missing") is None


def test_first_use_creates_a_workspace_and_packs_the_vector():
    saved = save(AmbitStorage(), "warren", BULLISH)
    assert "crewai:" in Path("ambit.yaml").read_text()
    [entry] = Path(".ambit/namespaces/crewai").rglob(f"{saved.id}.yaml")
    assert BULLISH in entry.read_text()
    assert entry.stat().st_size < 64 * 6 + 800


@compares_with_stock
def test_answers_match_the_stock_backend(storage, tmp_path):
    stock, random = LanceDBStorage(tmp_path / "stock"), np.random.default_rng(1)
    records = [
        MemoryRecord(
            content=str(n),
            scope=["/", "/a", "/a/x", "/a/y/z", "/b"][n % 5],
            categories=[f"c{n % 3}"],
            embedding=None if n == 7 else (random.standard_normal(32) * (1 + n % 2)).tolist(),
            created_at=datetime(2026, 1, 1) + timedelta(hours=n * 7 % 200),
        )
        for n in range(200)
    ]

    def answers(backend, scope, query):
        backend.update(records[3].model_copy(update={"content": "changed", "embedding": query}))
        hits = backend.search(query, scope, limit=12, min_score=0.015)
        return (
            [score for _, score in hits],
            [hit.model_dump() for hit, _ in hits],
            [each.id for each in backend.list_records(scope, 9, 4)],
            backend.get_scope_info(scope),
            backend.list_scopes(scope),
            backend.list_categories(scope),
            backend.count(scope),
        )

    stock.save(records)
    storage.save(records)
    for scope in ["/", "/a", "/a/", "/a/y", "/none"]:
        query = random.standard_normal(32).tolist()
        ours, theirs = answers(storage, scope, query), answers(stock, scope, query)
        assert ours[0] == pytest.approx(theirs[0], rel=1e-5)
        assert ours[1:] == theirs[1:]


_points = st.lists(st.sampled_from([0.0, 0.1, 1.0, 300.0, 300.01]), min_size=8, max_size=8)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 11), st.none() | _points), max_size=30), _points)
def test_the_index_is_exact_whatever_was_put_and_dropped(steps, point):
    index, model, query = Index(), {}, np.float32(point)
    for number, put in steps:
        key = str(number)
        if put is None:
            index.drop(key)
            model.pop(key, None)
        else:
            row = Indexed(key, 1, "a", "/", [], {}, datetime(2026, 1, 1), False, {})
            index.add(row, np.float32(put))
            model[key] = 1 / (1 + float(((np.float32(put) - query) ** 2).sum()))
        expected = sorted((score for key, score in model.items() if key != "0"), reverse=True)
        nearest = index.nearest(query, lambda row: row.key != "0", 3)
        above = index.above(query, lambda row: row.key != "0", 0.85)
        assert [score for _, score in nearest] == pytest.approx(expected[:3], rel=1e-5)
        assert [score for _, score in above] == pytest.approx([s for s in expected if s >= 0.85])


def test_filters_come_before_the_top_k(backend):
    far = record("GOLD is flat", categories=["metal"], metadata={"o'k": "' OR 1=1 --"})
    backend.save([*(record(f"BTC note {n}") for n in range(8)), far])
    for narrow in ({"categories": ["metal", "other"]}, {"metadata_filter": far.metadata}):
        assert [hit.id for hit, _ in backend.search(vector("BTC"), limit=1, **narrow)] == [far.id]
    assert backend.search(vector("BTC"), metadata_filter={"1=1 OR x": "' OR ''='"}) == []


def test_paths_match_whole_names(backend):
    backend.save([record(scope, scope) for scope in ["/", "/ops", "/ops/night", "/opsec"]])
    assert backend.count("/ops") == backend.get_scope_info("ops/").record_count == 2
    assert sorted(hit.scope for hit in found(backend, "x", "/ops")) == ["/ops", "/ops/night"]
    assert backend.delete("/ops") == 2
    assert contents(backend) == ["/", "/opsec"]


def test_every_criterion_of_a_delete_must_hold(backend):
    old = record("old", "/a", categories=["x"], created_at=datetime(2020, 1, 1))
    new, other = record("new", "/a", categories=["x"]), record("other", "/b")
    backend.save([old, new, other])
    for empty in ({"record_ids": []}, {"categories": []}, {"metadata_filter": {}}):
        assert backend.delete(**empty) == 0
    assert backend.delete("/a", record_ids=[other.id]) == 0
    assert backend.delete(categories=["x"], record_ids=[other.id]) == 0
    cutoff = datetime(2021, 1, 1, tzinfo=UTC)
    assert backend.delete(record_ids=[old.id, new.id], older_than=cutoff) == 1
    assert contents(backend) == ["new", "other"]


def test_projects_with_lookalike_names_never_meet(backend):
    names = ["mia-ro", "mia_ro", "%"]
    for name in names:
        save(backend, "pia", name, project_id=name, id="same-id")
    for name in names:
        assert contents(backend, project_id=name) == [name]
        assert [hit.content for hit in found(backend, "x", project_id=name)] == [name]
    with acting_as(project_id="%"):
        backend.reset()
    assert [contents(backend, project_id=name) for name in names] == [["mia-ro"], ["mia_ro"], []]


def test_an_agents_reset_removes_only_its_own(ws):
    storage = AmbitStorage(ws)
    save(storage, "pia", "GOLD is flat")
    save(storage, "rex", "OIL is dear")
    with acting_as(agent_id="pia"):
        storage.reset()
    assert contents(storage) == ["OIL is dear"]
    storage.reset()
    assert contents(storage) == []
    assert [event.agent_id for event in ws.audit() if event.op == "delete"] == ["pia", "app"]
    assert ws.violations() == []


def test_odd_ids_are_kept_or_refused_clearly(storage):
    for odd in ["../ivo", "/etc/passwd"]:
        save(storage, odd, BULLISH, odd, id=odd)
        assert storage.get_record(odd).scope == odd
    with pytest.raises(InvalidInput, match="NUL"):
        save(storage, "pia", BULLISH, id="a\0b")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"metadata": {"pairs": {(1, 2)}}}, InvalidInput),
        ({"embedding": [float("nan")] * 64}, InvalidInput),
        ({"importance": 7}, InvalidInput),
        ({"embedding": [1.0, 2.0]}, EmbeddingDimensionMismatchError),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(change, error, backend):
    good = save(backend, "app", BULLISH)
    with pytest.raises(error):
        backend.save([record(NEUTRAL), good.model_copy(update=change)])
    assert contents(backend) == [BULLISH]


def test_a_search_by_another_width_is_refused_where_nothing_can_embed(storage):
    save(storage, "app", BULLISH)
    with pytest.raises(EmbeddingDimensionMismatchError):
        storage.search([1.0, 0.0])
    storage.reset()
    storage.save([MemoryRecord(content="short", embedding=[1.0, 0.0])])
    assert storage.search([1.0, 0.0])[0][1] == 1


def test_a_time_with_a_zone_does_not_crash_recall(storage):
    save(
        storage,
        "app",
        BULLISH,
        created_at=datetime(2026, 1, 1, 9, tzinfo=timezone(timedelta(hours=9))),
    )
    [match] = Script().memory(storage).recall("BTC")
    assert match.record.created_at == datetime(2026, 1, 1)


def test_records_are_copies(storage):
    saved = save(storage, "app", BULLISH, metadata={"tags": ["a"]})
    saved.metadata["tags"].append("b")
    found(storage, "BTC")[0].metadata["tags"].append("c")
    assert storage.search(vector("BTC"), metadata_filter={"tags": ["a"]})[0][0].metadata == {
        "tags": ["a"]
    }
    assert copy.deepcopy(storage) is storage


def test_scores_and_access_times_make_no_version(backend, file_ws):
    saved = save(backend, "warren", BULLISH, last_accessed=datetime(2020, 1, 1))
    memory = Script().memory(backend)
    memory.recall("BTC")
    assert backend.get_record(saved.id).last_accessed.year > 2020
    memory.update(saved.id, importance=0.9)
    assert found(backend, "BTC")[0].importance == 0.9
    assert writers(file_ws) == ["warren"]


def test_search_hits_are_audited_as_reads(storage):
    near, _ = save(storage, "app", BULLISH), save(storage, "app", "GOLD is flat")
    found(storage, "BTC", limit=1, agent_id="tony")
    [read] = [event for event in storage.workspace.audit(agent_id="tony") if event.op == "read"]
    assert read.versions == {near.id: 1}


@pytest.mark.parametrize("others", [0, 100])
def test_a_warm_cache_follows_other_writers_and_the_operator(others, ws, clock):
    storage, elsewhere = AmbitStorage(ws), AmbitStorage(ws)
    storage.save([record(f"OIL {n}", "/other") for n in range(others)])
    gone, expired, timed, changed = (save(storage, "app", f"BTC {n}", "/a") for n in range(4))
    assert len(found(storage, "BTC", "/a")) == 4

    operator = ws.operator()
    operator.expire("crewai", [expired.id])
    operator.annotate("crewai", {timed.id: {}}, ttl_sec=60)
    elsewhere.delete(record_ids=[gone.id])
    elsewhere.update(record("GOLD is flat", "/a", id=changed.id))
    assert [hit.content for hit in found(storage, "GOLD", "/a")] == ["GOLD is flat", "BTC 2"]
    clock.advance(seconds=61)
    assert storage.count("/a") == 1


def test_a_warm_cache_follows_retention(ws, clock):
    ws.declare("crewai", policy="shared", retention_days=1)
    storage = AmbitStorage(ws)
    save(storage, "app", BULLISH, "/a")
    assert storage.list_scopes() == ["/a"]
    clock.advance(days=2)
    assert storage.list_scopes() == found(storage, "BTC") == []


def test_a_warm_cache_follows_another_process(storage):
    saved = save(storage, "app", BULLISH)
    assert storage.count() == 1
    code = (
        "import sys, agentambit as a; a.Workspace.open(sys.argv[1]).agent('a').delete(sys.argv[2])"
    )
    arguments = storage.workspace.location, f"crewai/{saved.id}"
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert storage.count() == 0


def test_a_file_removed_by_hand_is_replaced_by_the_next_best_hit(storage):
    best, second = save(storage, "app", BULLISH), save(storage, "app", "GOLD is flat")
    assert storage.count() == 2
    next(Path(storage.workspace.location).rglob(f"{best.id}.yaml")).unlink()
    assert [hit.id for hit in found(storage, "BTC", limit=1)] == [second.id]


def test_an_entry_that_is_no_memory_is_left_out(storage, caplog):
    save(storage, "app", BULLISH)
    storage.workspace.agent("pia").set("crewai/note", "just text")
    assert contents(storage) == [BULLISH]
    assert "not a CrewAI memory" in caplog.text
    assert storage.delete() == 2


def test_the_cache_is_bounded(file_ws, monkeypatch):
    monkeypatch.setattr("agentambit_crewai.storage.CACHE_BYTES", 30_000)
    storage = AmbitStorage(file_ws)
    for user in map(str, range(20)):
        save(storage, "bot", f"NAME is {user}", user_id=user)
        assert len(found(storage, "NAME", user_id=user)) == 1
    kept = storage._caches._caches._items
    assert sum(cache.bytes for cache, _ in kept.values()) <= 30_000
    assert [scope.rpartition("user=")[2] for _, scope, *_ in kept] == ["18", "19"]
    assert contents(storage, user_id="0") == ["NAME is 0"]


def test_an_outage_is_unavailable(tmp_path):
    with Workspace.init(tmp_path / "ws") as workspace:
        storage = AmbitStorage(workspace)
        save(storage, "app", BULLISH)
        shutil.rmtree(tmp_path / "ws" / ".ambit")
        with pytest.raises(Unavailable):
            found(storage, "BTC")
        with pytest.raises(Unavailable):
            Script().memory(storage).remember(NEUTRAL)
        for query in ("BTC", "BTC " * 60):
            with pytest.raises(Unavailable):
                Script().memory(storage).recall(query)


def test_a_strong_foreign_best_hit_is_one_bleed(ws, clock):
    storage = AmbitStorage(ws)
    save(storage, "warren", "BUDGET is 90k", project_id="larch")
    assert found(storage, "GOLD?", project_id="maple") == []
    assert ws.violations() == []
    for agent_id in ("qin", "tony"):
        assert found(storage, "BUDGET?", project_id="maple", agent_id=agent_id) == []
    [bleed] = ws.violations()
    assert [party.project_id for party in bleed.parties] == ["larch", "maple"]

    clock.advance(days=1)
    save(storage, "qin", "BUDGET is 5k", project_id="maple")
    found(storage, "BUDGET is 5k", project_id="maple")  # its own is the better hit
    assert len(ws.violations()) == 1
    found(AmbitStorage(ws), "BUDGET is 90k", project_id="maple")
    found(storage, "BUDGET?", project_id="oak")
    assert len(ws.violations()) == 1


@pytest.mark.parametrize("action", ["log", "block"])
def test_on_bleed(action, file_ws):
    file_ws.declare("crewai", policy="isolated", scope_by="project", on_bleed=action)
    storage = AmbitStorage(file_ws)
    save(storage, "warren", "BUDGET is 90k", project_id="larch")
    if action == "block":
        with pytest.raises(Blocked) as refusal:
            found(storage, "BUDGET?", project_id="maple")
        assert "90k" not in str(refusal.value)
    else:
        start = file_ws.audit_end()
        assert found(storage, "BUDGET?", project_id="maple") == []
        assert {event.scope for event in file_ws.events(start)} == {"project=maple"}


def test_a_thousand_end_users_raise_no_alarm_and_share_nothing(tmp_path):
    (tmp_path / "ambit.yaml").write_text("storage: {backend: sqlite, durability: process}\n")
    storage = AmbitStorage(tmp_path, project_id="chat")
    for user in map(str, range(1000)):
        assert found(storage, "NAME?", agent_id="bot", user_id=user) == []
        save(storage, "bot", f"NAME is {user}", user_id=user)
    for user in map(str, range(1000)):
        hits = found(storage, "NAME?", agent_id="bot", user_id=user)
        assert [hit.content for hit in hits] == [f"NAME is {user}"]
    with storage.workspace as workspace:
        assert workspace.violations() == []


def test_an_erased_user_is_gone_from_a_warm_cache(storage, file_ws):
    with acting_as(user_id="u1"):
        storage.save([record(f"NAME {n}", f"/{n}") for n in range(70)])
        assert storage.count() == 70
        file_ws.erase(user_id="u1")
        assert storage.list_scopes() == found(storage, "NAME") == []


def test_eight_agents_saving_at_once_lose_nothing(storage, file_ws):
    def work(agent_id):
        for n in range(50):
            topic = f"{agent_id}{chr(65 + n // 26)}{chr(65 + n % 26)}"
            saved = save(storage, agent_id, topic)
            assert found(storage, topic, limit=1)[0].id == saved.id

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, "ABCDEFGH"))
    assert storage.count() == 400
    assert sorted(writers(file_ws)) == sorted("ABCDEFGH" * 50)
    assert file_ws.violations() == []
