"""The command as a real process, with real pipes, terminals and signals."""

import json
import os
import shlex
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

AMBIT = [sys.executable, "-m", "agentambit"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def run(line, **env):
    command = [*AMBIT, *shlex.split(line)]
    done = subprocess.run(command, capture_output=True, env={**os.environ, **env}, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(), done.stderr.decode()


def test_the_first_session_works_as_typed(tmp_path):
    run(f"init --workspace {tmp_path}/path/to/workspace")
    run("namespace create market-state --policy shared --agents warren,qin")
    run("namespace create project-memory --policy isolated --agents warren,qin,tony")
    run('set market-state/btc-thesis "Bullish — momentum confirmed" --agent warren')
    assert run("get market-state/btc-thesis --agent qin") == ("Bullish — momentum confirmed\n", "")
    assert run("violations --since-hours 24") == ("", "No violations.\n")
    assert len(run("audit --namespace market-state --since 7")[0].splitlines()) == 3
    assert len(run("query --namespace market-state --agent warren --since 7d")[0].splitlines()) == 2
    assert run("query --violations --policy shared --since 24h")[0] == ""


def test_a_terminal_without_unicode(team):
    team.agent("warren").set("market/漢", "é")
    team.agent("qin").set("market/漢", "😀")
    assert "market/\\u6f22" in run("violations", PYTHONIOENCODING="ascii")[0]
    (violation,) = json.loads(run("violations --json", PYTHONIOENCODING="ascii")[0])
    assert [party["value"] for party in violation["parties"]] == ["é", "😀"]
    value, notice = run("get market/漢 --agent tony", PYTHONIOENCODING="ascii")
    assert (value, notice.count("DISPUTED")) == ("😀\n", 1)


def test_get_loads_only_what_it_needs(team):
    team.agent("qin").set("market/k", 1)
    _, imports = run("get market/k --agent qin", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert not loaded & {"rich", "ruamel", "agentambit.query", "sqlite3", "httpx", "asyncio"}


@posix_only
@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"]])
def test_a_closed_pipe_ends_quietly(team, form):
    team.agent("qin").set("market/k", 1)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*AMBIT, "audit", *form], stdout=writing, stderr=PIPE, timeout=60)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@posix_only
def test_a_terminal_gets_progress_and_no_stored_escape(team):
    team.agent("qin").set("market/k", "\x1b[2Jtwo\nlines")

    def on_a_terminal(line):
        screen, terminal = os.openpty()
        command, env = [*AMBIT, *line.split()], {**os.environ, "TERM": "xterm"}
        subprocess.run(command, stdout=terminal, stderr=terminal, env=env, check=True, timeout=60)
        shown = os.read(screen, 65_536)
        os.close(terminal)
        os.close(screen)
        return shown

    assert on_a_terminal("get market/k --agent qin") == b"\\x1b[2Jtwo\r\nlines\r\n"
    assert b"Reading" in on_a_terminal("query --group-by agent")


@posix_only
def test_watch_shows_new_violations_from_other_processes(team):
    warren, qin = team.agent("warren"), team.agent("qin")
    warren.set_many({"market/old": 1, "market/new": 1})
    qin.set("market/old", 2)
    command = [*AMBIT, "watch", "--namespace", "market", "--json"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) as watching:
        try:
            assert "Watching" in watching.stderr.readline()
            warren.set("notes/k", 1)
            qin.get("notes/k")
            qin.set("market/new", 2)
            assert json.loads(watching.stdout.readline())["key"] == "new"
            watching.send_signal(signal.SIGINT)
            assert watching.communicate(timeout=60) == ("", "")
        finally:
            watching.kill()


@posix_only
@pytest.mark.parametrize(
    ("line", "status"),
    [("set market/a - --agent qin <&-", 2), ("set market/a 1 --agent qin >&- 2>&-", 0)],
)
def test_closed_streams(team, line, status):
    done = subprocess.run(f"{shlex.join(AMBIT)} {line}", shell=True, capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False)
    assert team.agent("qin").get("market/a") == ("1" if status == 0 else None)
