"""The PostgreSQL store where people run it: poolers, limits, replicas, roles and long readers."""

import math
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentambit import InvalidInput, Unavailable, Workspace, transfer
from agentambit.adapting.scope_cache import ScopeCache
from agentambit.audit import seals
from agentambit.server.console.index import AuditIndex
from agentambit.stores import postgres as postgres_store
from agentambit.stores.postgres import connection
from agentambit.stores.postgres.eras import Eras
from tests.stores.faults.children import run_in_child
from tests.support.postgres import Cluster
from tests.support.stores import assert_populated

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"


def team_in(folder, dsn):
    ws = Workspace.init(folder, "postgres", dsn=dsn)
    ws.declare("team", policy="shared")
    return ws


def reach(folder, dsn, options=""):
    folder.mkdir(exist_ok=True)
    (folder / "ambit.yaml").write_text(f"storage:\n  backend: postgres\n  dsn: {dsn}\n{options}")
    return folder


def append_from_threads(ws, threads=10, each=15):
    def work(number):
        agent = ws.agent(f"agent{number}")
        for count in range(each):
            agent.append("team/log", count)
            agent.set(f"team/own{number}", count)
            assert agent.get(f"team/own{number}") == count

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    assert len(ws.agent("reader").items("team/log")) == threads * each


@pytest.fixture
def cluster(postgres):
    """A server that the test may replace."""
    with Cluster() as own:
        yield own


@pytest.fixture
def format_1(postgres):
    dsn = postgres.new_database()
    with postgres.connect(dsn) as database:
        database.execute((FORMAT_1 / "postgres.sql").read_text())
    return dsn


@pytest.mark.parametrize("size", [1, 3])
def test_it_works_behind_a_pooler_and_leaves_nothing_in_its_sessions(postgres, tmp_path, size):
    state = """SELECT (SELECT array_agg(setting ORDER BY name) FROM pg_settings
            WHERE name NOT LIKE 'plpgsql.%'),
        (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"""
    with postgres.pooler(size) as dsn, postgres.connect(dsn) as other:
        before = other.execute(state).fetchall()
        with team_in(tmp_path / "ws", dsn) as ws:
            append_from_threads(ws)
            ws.agent("qin", user_id="ann").set("team/secret", 1)
            assert ws.erase(user_id="ann").unreadable == []
            transfer.export(ws.location, tmp_path / "backup.gz")
            assert ws.check().problems == ()
        assert other.execute(state).fetchall() == before


def test_a_lock_is_given_up_on_behind_a_pooler(postgres, tmp_path):
    with postgres.pooler(2) as dsn, postgres.connect(dsn) as other:
        team_in(tmp_path / "ws", dsn).close()
        with Workspace.open(reach(tmp_path / "two", dsn, "  lock_timeout_sec: 0.2\n")) as ws:
            with other.transaction():
                other.execute("SELECT pg_advisory_xact_lock(ambit_lock_id('records'))")
                with pytest.raises(Unavailable, match="waiting for a lock"):
                    ws.agent("qin").set("team/a", 1)
            assert ws.agent("qin").set("team/a", 2).version == 1


def test_threads_share_the_connections_that_the_server_allows(postgres, tmp_path, caplog):
    with postgres.connect() as admin:
        admin.execute("CREATE ROLE limited LOGIN PASSWORD 'x' CONNECTION LIMIT 2")
        admin.execute("CREATE SCHEMA AUTHORIZATION limited")
    with team_in(tmp_path / "ws", f"{postgres.dsn} user=limited password=x") as ws:
        append_from_threads(ws)
    assert not [record for record in caplog.records if record.name.startswith("psycopg")]


def test_a_server_that_hangs_is_given_up_on(postgres, postgres_dsn, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "GRACE_SEC", 0.1)
    with Workspace.open(reach(tmp_path, postgres_dsn, "  lock_timeout_sec: 0.5\n")) as ws:
        session = ws.runner.context.store._session
        with pytest.raises(Unavailable, match="gave no answer"):
            session.once("SELECT pg_sleep(5)")
        assert session.once("SELECT 1") == [(b"1",)]


def test_ctrl_c_at_any_moment_leaves_it_usable_and_unlocked(postgres, postgres_dsn, tmp_path):
    team_in(tmp_path / "ws", postgres_dsn).close()

    def interrupted():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        folder = reach(tmp_path / "two", postgres_dsn, "  lock_timeout_sec: 5\n")
        with Workspace.open(folder) as ws, Workspace.open(folder) as other:
            committer, kept = ws.runner.context.store._committer, []
            sys.unraisablehook = kept.append  # Python drops an interrupt that lands in a finalizer
            for number in range(150):
                if number == 50:  # from here on, every commit takes locks
                    committer._send = lambda *_: False
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.004))
                    while signal.getitimer(signal.ITIMER_REAL)[0]:
                        ws.agent("qin").append("team/log", 0)
                    time.sleep(0.01)
                except KeyboardInterrupt as interrupt:
                    kept.append(interrupt)  # as a prompt keeps its frames alive
                other.agent("warren").append("team/log", number)
                ws.agent("qin").set("team/seen", number)
                assert other.agent("qin").get("team/seen") == number
            return len(kept)

    assert run_in_child(interrupted) == 150


def test_followers_skip_nothing_after_a_failover(cluster, tmp_path):
    with team_in(tmp_path / "ws", cluster.dsn) as ws:
        qin, console = ws.agent("qin"), AuditIndex(ws)
        qin.set("team/a", "kept")
        seals.seal(ws)
        kept = ws.audit_end()
        cluster.copy()
        for _ in range(5):
            qin.set("team/a", "lost")
        seals.seal(ws)
        lost, (_, changes) = ws.audit_end(), qin.changes("team")
        assert console.catch_up(math.inf)
        cluster.stop()
        cluster.start()
        qin.set("team/a", "lost")
        lost_era = ws.audit_end()

        cluster.fail_over()
        assert list(ws.events(lost)) == []
        written = [f"k{number}" for number in range(20)]
        for key in written:
            qin.set(f"team/{key}", 1)
        for cursor in (kept, lost):
            assert [event.key for event in ws.events(cursor)] == written
        assert [event.key for event in ws.events(lost_era)][-20:] == written
        assert console.catch_up(math.inf)
        assert console.events(range(len(console))) == list(ws.events())
        with pytest.raises(InvalidInput, match="failover"):
            qin.changes("team", changes)
        assert qin.get("team/a") == "kept"
        assert qin.set("team/a", "next").version == 2
        seals.seal(ws)
        assert seals.verify(ws).problem is None


def test_a_cache_forgets_the_writes_that_a_failover_lost(cluster, tmp_path):
    class Values(dict):
        bytes = 0

        def put(self, entry):
            self[entry.key] = entry.value

        def drop(self, key):
            self.pop(key, None)

    with team_in(tmp_path, cluster.dsn) as ws:
        qin, values = ws.agent("qin"), Values()
        cache = ScopeCache(values, "team", ws.config.namespaces["team"])
        qin.set("team/a", "kept")
        cluster.copy()
        qin.set_many({"team/a": "lost", "team/b": "lost"})
        cache.follow(qin)
        cluster.fail_over()
        qin.set("team/c", "new")
        cache.follow(qin)
        assert values == {"a": "kept", "c": "new"}


def test_a_restart_that_loses_nothing_repeats_nothing(postgres, postgres_dsn, tmp_path):
    with team_in(tmp_path, postgres_dsn) as ws:
        qin = ws.agent("qin")
        qin.set("team/before", 1)
        cursor, (_, changes) = ws.audit_end(), qin.changes("team")
        postgres.stop()
        postgres.start()
        qin.set("team/after", 1)
        assert [event.key for event in ws.events(cursor)] == ["after"]
        assert qin.changes("team", changes)[0] == ["after"]


def test_a_lost_era_resumes_early_enough_whichever_clock_was_ahead():
    eras = Eras(90, [(100, 0), (200, 50)])
    assert all(eras.place(f"70.{era}").position <= 50 for era in (150, 250))


@pytest.mark.parametrize("reader", ["replica", "role"])
def test_the_audit_is_read_verified_and_exported_without_writing(
    cluster, tmp_path, ambit, monkeypatch, reader
):
    monkeypatch.setattr(postgres_store, "_SETTLED_WITHIN", -postgres_store._SETTLED_WITHIN)
    monkeypatch.setattr(postgres_store.PostgresStore, "_keep_up", lambda _: None)
    with team_in(tmp_path / "ws", cluster.dsn) as ws:
        ws.agent("qin").set("team/sealed", 1)
        seals.seal(ws)
        ws.agent("qin").set("team/unsettled", 1)
    dsn = cluster.dsn
    if reader == "replica":
        cluster.copy()
        cluster.fail_over(read_only=True)
    else:
        with cluster.connect() as admin:
            admin.execute("CREATE ROLE auditor LOGIN PASSWORD 'x'")
            admin.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO auditor")
        dsn += " user=auditor password=x"
    here = ["--workspace", reach(tmp_path / "reader", dsn)]
    assert "unsettled" in ambit("audit", *here)
    ambit("verify", *here)
    ambit("export", tmp_path / "backup.gz", *here)
    with Workspace.open(here[1]) as ws:
        assert list(ws.events(list(ws.events())[-1].cursor)) == []
        with pytest.raises(Unavailable, match=r"(read-only transaction|denied for \w+ \w+)$"):
            ws.agent("qin").set("team/a", 1)
    Workspace.init(tmp_path / "copy", "sqlite").close()
    transfer.import_(tmp_path / "copy", tmp_path / "backup.gz")
    with Workspace.open(tmp_path / "copy") as copy:
        assert [event.key for event in copy.events()][-1] == "unsettled"


def test_format_1_is_read_as_it_is_and_upgraded_by_its_owner(postgres, format_1, tmp_path):
    with postgres.connect(format_1) as database:
        database.execute("CREATE ROLE early LOGIN PASSWORD 'x'")
        database.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO early")
        reader = reach(tmp_path / "reader", f"{format_1} user=early password=x")

        def format_and_audit():
            with Workspace.open(reader) as ws:
                audit = [event.id for event in ws.events("1")]
            return database.execute("SELECT format FROM ambit_store").fetchone()[0], audit

        found, audit = format_and_audit()
        assert found == 1
        with database.transaction():  # a backup under way
            database.execute("SELECT FROM ambit_store, ambit_history, ambit_audit")
            Workspace.open(reach(tmp_path / "owner", format_1)).close()
        assert format_and_audit() == (2, audit)
    with Workspace.open(tmp_path / "owner") as ws:
        assert_populated(ws)


@pytest.mark.parametrize("upgraded", [False, True])
def test_erased_text_leaves_the_statistics_and_the_tables_files(
    postgres, format_1, tmp_path, upgraded
):
    dsn = format_1 if upgraded else postgres.new_database()
    sampled = "SELECT count(*) FROM pg_stats WHERE strpos(pg_stats::text, 'diagnosis-7-') > 0"
    with team_in(tmp_path, dsn) as ws, postgres.connect(dsn) as database:
        ws.declare("health", policy="shared")
        for user in range(20):
            ws.agent("bot", user_id=f"u{user}").set(f"health/k{user}", f"diagnosis-{user}-")
        database.execute("ANALYZE")
        assert bool(database.execute(sampled).fetchone()[0]) == upgraded
        ws.erase(user_id="u7")
        assert database.execute(sampled).fetchone() == (0,)
        database.execute("CHECKPOINT")
        files = "SELECT pg_relation_filepath(oid) FROM pg_class WHERE relname LIKE 'ambit%'"
        stored = b"".join(
            (postgres.data / name).read_bytes() for (name,) in database.execute(files) if name
        )
        assert b"diagnosis-8-" in stored
        assert b"diagnosis-7-" not in stored


def test_erasing_does_not_wait_for_a_reader(postgres, postgres_dsn, tmp_path, caplog):
    with team_in(tmp_path, postgres_dsn) as ws, postgres.connect(postgres_dsn) as backup:
        ws.agent("bot", user_id="ann").set("team/a", "secret")
        with backup.transaction():
            backup.execute("SELECT FROM ambit_history")
            erased = ws.erase(user_id="ann")
        assert (len(erased.entries), erased.unreadable) == (1, [])
        assert "VACUUM FULL ambit_records, ambit_versions`" in caplog.text
