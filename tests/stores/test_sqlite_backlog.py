"""SQLite's recent writes are filed later, and nobody can tell."""

import contextlib
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentambit import Damaged
from agentambit.stores import Batch
from agentambit.stores.sql.upkeep import Upkeep
from tests.support.stores import START, address, change, commit, event, events, increment


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture(autouse=True)
def no_upkeep(monkeypatch):
    monkeypatch.setattr(Upkeep, "soon", lambda _: None)


def unfiled(store):
    return store.rows("SELECT count(*) FROM ambit_recent")[0][0]


def answers(store, scopes):
    def listed(scope, prefix, newest):
        return list(store.scan("team", scope, prefix, newest, None, 3))

    views = (
        "SELECT * FROM ambit_entries ORDER BY scope, key",
        "SELECT * FROM ambit_history ORDER BY scope, key, version",
        "SELECT id, op, key FROM ambit_audit ORDER BY id",
    )
    return [
        list(store.walk("team")),
        store.namespaces(),
        list(store.scopes("team")),
        [store.newest_holder("team", f"k{n}", START) for n in range(12)],
        [store.versions(address(f"k{n}", scope), 1, 99) for n in range(12) for scope in scopes],
        [listed(s, p, newest) for s in scopes for p in ("", "k1") for newest in (False, True)],
        [store.rows(view) for view in views],
    ]


@pytest.mark.parametrize("seed", range(8))
def test_filing_changes_no_answer(store, reopen, seed):
    chance, scopes = random.Random(seed), ["project=a", "project=b"]
    for second in range(chance.choice([5, 50, 90])):
        where = address(f"k{chance.randrange(12)}", chance.choice(scopes))
        stored = store.load(where)
        number = stored.head.version + 1 if stored else 1
        commit(store, change(where, number, [second, 2**80, "\0é"], second), events=[event()])
    assert unfiled(store)
    store._heads.forget()
    before = answers(store, scopes)
    store.audit_end()
    assert (unfiled(store), answers(reopen(), scopes)) == (0, before)


def test_the_audit_keeps_the_order_of_reads_and_writes(store):
    chance, done = random.Random(0), []
    for number in range(300):
        done.append(key := f"k{number}")
        if (draw := chance.random()) < 0.5:
            store.audit(event(key))
        else:
            value = "too large to wait" * 1000 if draw > 0.98 else "small"
            commit(store, change(address(key), value=value), events=[event(key)])
    assert [each.key for each in events(store)] == done


def test_a_write_whose_process_died_comes_before_later_reads(folder, store, reopen):
    store.audit(event("lost in a power cut"))
    increment(store, address("written"))
    (folder / ".ambit/ambit.db-reads").write_bytes(b"")
    later = reopen()
    later.audit(event("read"))
    assert [each.key for each in events(later)] == ["written", "read"]


def test_a_snapshot_has_the_event_of_every_write_in_it(store, reopen):
    other = reopen()
    increment(other, address())
    with store.snapshot():
        increment(other, address())
        assert (store.load(address()).head.version, len(events(store))) == (1, 1)


def test_listing_recent_writes_does_not_wait_for_a_writer(store, reopen):
    other, holding, release = reopen(), threading.Event(), threading.Event()
    increment(store, address())

    def hang(_):
        holding.set()
        return Batch(), release.wait(20)

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(other.transact, [address()], hang)
        holding.wait(20)
        found = [each.address for each in store.scan("team", "", "", True, None, None)]
        release.set()
    assert (found, job.result()) == ([address()], True)


def test_a_damaged_recent_row_stops_no_other_write(folder, store):
    increment(store, address("a"))
    with contextlib.closing(sqlite3.connect(folder / ".ambit/ambit.db")) as database, database:
        database.execute("""UPDATE ambit_recent SET body = '{"addr'""")
    assert [increment(store, address("b")) for _ in range(40)][-1] == 40
    with pytest.raises(Damaged, match="team/a"):
        store.load(address("a"))


def test_a_page_costs_no_more_in_a_large_scope(store):
    def steps():
        for number in range(20):
            increment(store, address(f"k{number:04}"))
        taken = []
        store._reader.cursor.connection.set_progress_handler(lambda: taken.append(1), 10)
        for newest in (False, True):
            next(store.scan("team", "", "", newest, None, 10))
        next(store.walk("team")), next(store.scopes("team")), store.namespaces()
        return len(taken)

    commit(store, *(change(address(f"k{n:04}")) for n in range(100)))
    small = steps()
    commit(store, *(change(address(f"k{n:04}")) for n in range(100, 5000)))
    assert steps() < 1.5 * small
