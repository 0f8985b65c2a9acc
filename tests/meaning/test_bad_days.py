"""Judges that fail, hang or race, processes that die, and what is kept between them."""

import base64
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentambit import InvalidInput, Reason, Unavailable, Workspace
from agentambit.adapting import Binding
from agentambit.meaning import ChatJudge, LocalJudge
from agentambit.model.statements import Statement
from tests.meaning.test_rule import FRIDAY, MONDAY, OTHER, clash
from tests.support.judges import Scripted, conflict


def opened(folder, judge):
    ws = Workspace.open(folder, judge=judge)
    ws.declare("notes", policy="shared", compare="meaning")
    return ws


@pytest.mark.parametrize(
    "action, then", [("emit", "a scan"), ("emit", "a write"), ("block", "a scan")]
)
def test_a_broken_judge_loses_no_write_and_the_pair_waits(ws, team, judge, caplog, action, then):
    ws.declare("notes", on_contention=action)
    judge.break_down()
    assert clash(team).version == 1 and team[0].set("notes/c", "The lift is broken.")
    (line,) = [each.getMessage() for each in caplog.records if each.name == "agentambit"]
    assert "the judge failed (ConnectionError: no route)" in line and "\n" not in line
    with pytest.raises(Unavailable, match="no route"):
        ws.scan()

    judge.during = None
    if then == "a scan":
        assert (ws.scan(), ws.scan()) == (2, 0)
    else:
        assert team[2].set("notes/d", OTHER).violation is None
    assert [(v.agent_id, v.action) for v in ws.violations()] == [("qin", "emitted")]
    assert MONDAY in team[2].read("notes/a").notice


@pytest.mark.parametrize("text, reasons", [(MONDAY, ["meaning"]), (OTHER, [])])
def test_a_similar_pair_has_a_neutral_notice_until_it_is_judged(ws, team, judge, text, reasons):
    warren, qin, tony = team
    warren.set("notes/a", FRIDAY)
    judge.break_down()
    (receipt,) = qin.commit([qin.stage("notes/b", text, similar=["a"])])
    assert receipt.violation.reason is Reason.SIMILAR
    assert tony.read("notes/a").notice.startswith("SIMILAR")
    judge.during = None
    ws.scan()
    assert [v.reason for v in ws.violations()][1:] == reasons
    assert (tony.read("notes/a").notice or "")[:8] == "DISPUTED" * len(reasons)


def test_a_hanging_judge_holds_no_lock_and_is_waited_for_once(folder):
    judge, asked, release = Scripted(), threading.Event(), threading.Event()
    judge.timeout_sec, judge.during = 0.2, lambda: (asked.set(), release.wait())
    with opened(folder, judge) as ws:
        ws.declare("notes", on_contention="block")
        warren, qin = ws.agent("warren"), ws.agent("qin")
        assert clash([warren, qin]) and asked.is_set()
        assert qin.set("notes/c", OTHER) and len(judge.calls) == 1
        judge.during = None
        release.set()


def test_the_judge_can_write_the_very_key_that_it_is_judging(folder):
    judge = Scripted()
    with opened(folder, judge) as ws, Workspace.open(folder, judge=conflict) as other:
        judge.during = lambda: other.agent("qin").set("notes/b", OTHER)
        assert clash([ws.agent("warren"), ws.agent("qin")]).violation is None
        assert ws.contradictions() == []


@pytest.mark.parametrize("action", ["emit", "block"])
def test_racing_writes_are_found_once(folder, action):
    start = threading.Barrier(2, timeout=20)

    def write(name, day):
        with Workspace.open(folder, judge=conflict) as own:
            for round in range(12):
                start.wait()
                try:
                    own.agent(name).set(f"notes/{name}{round}", f"The topic{round} is {day}.")
                except PermissionError:
                    assert action == "block"

    with opened(folder, conflict) as ws, ThreadPoolExecutor() as pool:
        ws.declare("notes", on_contention=action)
        done = [pool.submit(write, "warren", "Friday"), pool.submit(write, "qin", "Monday")]
        assert [each.exception() for each in done] == [None, None]
        found = sorted(v.actor.value.split()[1] for v in ws.violations())
        assert found == sorted(f"topic{round}" for round in range(12))


def test_a_process_that_dies_while_judging_leaves_the_pair_for_the_next(folder):
    with opened(folder, conflict) as ws:
        ws.agent("warren").set("notes/a", FRIDAY)
    dying = (
        "import os, sys, agentambit;"
        "ws = agentambit.Workspace.open(sys.argv[1], judge=lambda *_: os._exit(9));"
        f"ws.agent('qin').set('notes/b', {MONDAY!r})"
    )
    assert subprocess.run([sys.executable, "-c", dying, folder]).returncode == 9
    with opened(folder, conflict) as ws:
        ws.agent("tony").set("notes/c", OTHER)
        assert [(v.agent_id, v.key) for v in ws.violations()] == [("qin", "b")]


def test_a_restart_embeds_and_judges_nothing_again(folder):
    with opened(folder, Scripted("toy")) as ws:
        ws.agent("warren").set_many({"notes/a": FRIDAY, "notes/c": OTHER})
    with opened(folder, judge := Scripted("toy")) as ws:
        assert ws.scan() == 0
        assert ws.agent("qin").set("notes/b", MONDAY).violation
        assert judge.embedded == [MONDAY]
    with opened(folder, judge := Scripted("another")) as ws:
        assert ws.scan() == len(judge.embedded) == 3 and len(ws.violations()) == 1


def test_an_interrupted_scan_goes_on_where_it_stopped(folder):
    with Workspace.open(folder, judge=(judge := Scripted())) as ws:
        ws.declare("notes", policy="shared")
        for agent, day in ("warren", "Friday"), ("qin", "Monday"):
            ws.agent(agent).set_many(
                {f"notes/{agent}{n}": f"The t{n} is {day}." for n in range(30)}
            )
        ws.declare("notes", compare="meaning")
        judge.during = lambda: len(judge.calls) < 3 or 1 / 0
        with pytest.raises(Unavailable):
            ws.scan()
    with Workspace.open(folder, judge=conflict) as ws:
        steps = []
        assert 0 < ws.scan(progress=steps.append) == steps[-1].judged <= 60 - 32
        assert [v.agent_id for v in ws.violations()] == ["qin"] * 30


@pytest.mark.parametrize("subject", [{"user_id": "u7"}, {"path": "notes/a"}])
def test_erasure_reaches_vectors_and_verdicts(local_ws, search, subject):
    text, judge = "The deadline is zqusevendayzq.", Scripted("toy")
    vector = "zqusevenvectorzq"  # as it is stored
    judge.embed = lambda texts: [base64.b64decode(vector if t == text else "A" * 16) for t in texts]
    with opened(local_ws.location, judge) as ws:
        ws.agent("warren", user_id="u7").set("notes/a", text)
        ws.dismiss(ws.agent("qin").set("notes/b", MONDAY).violation)
        ws.agent("pia").set("notes/c", FRIDAY)
        store = ws.runner.context.store

        def kept():
            records = [r for name in store.namespaces() for r in store.walk(name)]
            return repr([(bytes(r.head.value), r.contradictions) for r in records])

        traces = Statement(text).fingerprint, vector
        assert all(each in kept() for each in traces) and vector in search("useven")
        ws.erase(**subject)
        assert not any(each in kept() for each in traces) and search("useven") == {}
        assert all(each.retired for each in store.walk("_dismissed"))
        assert [each.contradiction.later.key for each in ws.contradictions()] == ["c"]
        judge.calls.clear()
        ws.agent("tony").set("notes/d", OTHER)
        assert text not in repr(judge.calls)


def test_contradictions_and_ledgers_move_with_a_backup(ambit, tmp_path):
    with opened(Workspace.init(tmp_path / "old").location, conflict) as ws:
        clash([ws.agent("warren"), ws.agent("qin")])
    ambit("export", tmp_path / "backup", "--workspace", tmp_path / "old")
    Workspace.init(tmp_path / "new", "sqlite").close()
    ambit("import", tmp_path / "backup", "--workspace", tmp_path / "new")
    with Workspace.open(tmp_path / "new", judge=conflict) as ws:
        assert MONDAY in ws.agent("tony").read("notes/a").notice and ws.scan() == 0


class TestWithoutTheExtra:
    @pytest.fixture(autouse=True)
    def no_local_judge(self, monkeypatch):
        monkeypatch.setattr("agentambit.meaning.panel._local", lambda: None)

    def test_a_host_refuses_at_start_and_an_operator_can_still_look(self, file_ws, ambit, caplog):
        folder = file_ws.location
        file_ws.declare("notes", policy="shared", compare="meaning")
        for start in (Workspace.open, Workspace.init, lambda at: Binding("notes", at)):
            with pytest.raises(InvalidInput, match=r"^[^\n]*agentambit\[meaning\]'$"):
                start(folder)
        assert "agentambit[meaning]" in ambit("serve", "--workspace", folder, status=2)
        ambit("set", "notes/a", FRIDAY, "--agent", "warren", "--workspace", folder)
        assert ambit("get", "notes/a", "--agent", "qin", "--workspace", folder).strip() == FRIDAY

    def test_an_adapter_compares_meaning_only_if_it_has_a_judge(self, file_ws):
        plain, judged = Binding("plain", file_ws), Binding("judged", file_ws, judge=conflict)
        rules = [file_ws.declare(each.namespace) for each in (plain, judged)]
        assert [rule.compare for rule in rules] == [None, "meaning"]
        Binding("plain", Workspace.open(file_ws.location), judge=conflict)
        assert file_ws.declare("plain").compare == "meaning"

    def test_the_base_install_imports_no_model_library(self):
        code = "import sys, agentambit.meaning as m; m.LocalJudge; print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        assert {"numpy", "torch", "transformers"}.isdisjoint(loaded)


async def awaited(earlier, new):
    return False


@pytest.mark.parametrize("judge", ["gpt", awaited, ChatJudge, LocalJudge])
def test_what_is_no_judge_is_refused(file_ws, judge):
    with pytest.raises(InvalidInput, match="judge takes"):
        Workspace.open(Path(file_ws.location), judge=judge)
