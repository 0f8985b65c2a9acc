"""Workspaces written in each format still open whole, and a newer format is refused."""

import contextlib
import shutil
import sqlite3
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from agentambit import Unavailable, Workspace, transfer
from agentambit.audit import seals
from tests.support.stores import assert_populated

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1 = FIXTURES / "format-1"


@pytest.fixture(params=["format-1", "format-2"])
def kept(request):
    return FIXTURES / request.param


@pytest.fixture
def old(kept, backend, tmp_path, request):
    """A copy of the kept workspace, and a way to mark it as format 99."""
    data, settings = tmp_path / ".ambit", f"backend: {backend}"
    if backend == "file":
        shutil.copytree(kept / "file", data)

        def run(_):
            (data / "format").write_text("99\n")

    elif backend == "sqlite":
        data.mkdir()
        shutil.copy(kept / "store.sqlite", data / "ambit.db")

        def run(sql):
            with contextlib.closing(sqlite3.connect(data / "ambit.db")) as connection:
                connection.executescript(sql)

    else:
        cluster = request.getfixturevalue("postgres")
        dsn = cluster.new_database()
        settings += f"\n  dsn: {dsn}"

        def run(sql):
            with cluster.connect(dsn) as connection:
                connection.execute(sql)

        run((kept / "postgres.sql").read_text())
    policy = (kept / "policy.yaml").read_text()
    (tmp_path / "ambit.yaml").write_text(policy.replace("backend: file", settings))
    return tmp_path, lambda: run("UPDATE ambit_store SET format = 99")


def test_each_format_opens_and_a_newer_one_does_not(old):
    folder, mark_newer = old
    with Workspace.open(folder) as ws:
        assert_populated(ws)
        assert {each.shadow for each in ws.violations()} == {False}
    mark_newer()
    with pytest.raises(Unavailable, match=r"has format 99.*upgrade"):
        Workspace.open(folder)


def test_a_backup_of_each_format_imports(kept, file_ws):
    transfer.import_(file_ws.location, kept / "backup.jsonl.gz")
    with Workspace.open(file_ws.location) as ws:
        assert_populated(ws)


@pytest.mark.parametrize("kept", ["format-1"], indirect=True)
def test_a_seal_of_format_1_keeps_its_events_until_all_are_old(old):
    with Workspace.open(old[0]) as ws:
        sealed, events = ws.verify(), ws.audit()
        assert seals.prune(ws, events[sealed.events - 1].at) == 0
        assert seals.prune(ws, events[-1].at + timedelta(1)) == len(events)
        assert (ws.verify(sealed.digest).problem, ws.audit()) == (None, [])


def test_a_file_store_of_format_1_that_was_killed_in_a_commit_opens_whole(tmp_path):
    """It wrote 14 items and two keys, then died with a request's second key not yet in place."""
    subprocess.run(["tar", "xf", FORMAT_1 / "file-killed.tar.gz", "-C", tmp_path], check=True)
    with Workspace.open(tmp_path) as ws:
        ann = ws.agent("ann", "run")
        assert [ann.get(f"team/{key}") for key in ("left", "right")] == [2, 2]
        ws.commit([ann.stage(f"team/{key}", 2) for key in ("left", "right")], request_id="once")
        assert [each.version for each in ann.entries("team")] == [2, 14, 2]
        assert [each.value for each in ann.items("team/log")] == list(range(14))
        assert ws.verify() and ws.check().problems == ()
