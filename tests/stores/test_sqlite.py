"""What only the SQLite store does."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from agentambit import Damaged, Unavailable, Workspace
from agentambit.stores.sql.rows import encode
from tests.support.stores import START, address, change, commit, event, events, increment, opened


@pytest.fixture
def backend():
    return "sqlite"


def test_reads_enter_the_database_once_whatever_a_crash_left(folder, reopen):
    store, inbox = reopen(), folder / ".ambit/ambit.db-reads"
    first, second, third = event("first"), event("second"), event("third")
    store.audit(first)
    store.close()
    # Taken but not yet emptied, then a line cut short, a whole one, and a power cut's zeros.
    lines = b"\n%b\n\n%b" % (encode(first), encode(third)[:40]), b"\n%b\n\0\0\0" % encode(second)
    inbox.write_bytes(b"".join(lines))
    store = reopen()
    store.audit(third)
    assert [each.key for each in events(store)] == ["first", "second", "third"]


def test_reads_reach_the_database_by_themselves(store):
    store.audit(event())
    deadline = time.monotonic() + 20
    while not store.rows("SELECT 1 FROM ambit_audit") and time.monotonic() < deadline:
        time.sleep(0.02)
    assert store.rows("SELECT op FROM ambit_audit") == [(b"read",)]


def test_one_thread_failing_spoils_no_other_in_its_group(store):
    def work(number):
        for _ in range(30):
            if number % 2:
                with pytest.raises(ZeroDivisionError):
                    store.transact([address()], lambda _: 1 / 0)
            else:
                increment(store, address())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert [each.version for each in events(store)] == list(range(1, 121))


def test_scrubbing_leaves_no_trace_in_any_file(folder, store, reopen):
    reopen().load(address())
    commit(store, change(address(), value="secret " * 3000))
    commit(store, replace(change(address(), value=""), reset=True))
    store.scrub()
    assert [file for file in folder.rglob("*.db*") if b"secret" in file.read_bytes()] == []


def test_a_database_outside_the_data_folder_is_private(tmp_path):
    (tmp_path / "ambit.yaml").write_text("storage: {backend: sqlite, db_path: 'my ?#%.db'}")
    store = opened(tmp_path)
    increment(store, address())
    modes = {
        (tmp_path / f"my ?#%.db{end}").stat().st_mode & 0o777 for end in ("", "-wal", "-reads")
    }
    store.close()
    assert modes == {0o600}


def test_a_removed_or_foreign_file_gives_a_clear_error(folder, store):
    shutil.rmtree(folder / ".ambit")
    for use in (lambda: increment(store, address()), lambda: store.audit(event())):
        with pytest.raises(Unavailable):
            use()
    (folder / ".ambit").mkdir()
    (folder / ".ambit/ambit.db").write_text("not a database " * 100)
    with pytest.raises(Damaged, match=r"ambit\.db"):
        Workspace.open(folder)


def test_a_late_page_of_a_prefix_costs_no_more_than_the_first(store):
    commit(store, *(change(address(f"k{n:04}")) for n in range(2000)))

    def steps(newest, after):
        taken = []
        store._reader.cursor.connection.set_progress_handler(lambda: taken.append(1), 10)
        next(store.scan("team", "", "k", newest, after, 10))
        return len(taken)

    steps(True, None)  # the first also finds out how many keys have the prefix
    assert steps(False, (START, "k1900")) < 2 * steps(False, None)
    assert steps(True, (START, "k0100")) < 2 * steps(True, None)
