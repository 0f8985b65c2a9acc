import pytest

from agentambit import Blocked, InvalidInput
from agentambit.documents import run_shell, sandbox, shell


@pytest.fixture
def meanwhile(monkeypatch):
    """Has a teammate act once, between a command's start and its commit."""

    def arrange(action):
        waiting, run = [action], sandbox.run

        def overtaken(*arguments):
            while waiting:
                waiting.pop()()
            return run(*arguments)

        monkeypatch.setattr(sandbox, "run", overtaken)

    return arrange


def test_every_kind_of_change_lands(ws, team):
    warren, qin, _ = team
    warren.write("old/plan.md", "dig\n")
    warren.write("logo", b"\xff\x00")
    qin.write("junk", "x")
    qin.write("todo", "a\r\nb")
    done = run_shell(
        qin, "mv old new; cp logo copy; rm junk; printf c >> todo; mkdir d; echo hi > d/e; false"
    )
    assert (done.status, len(done.receipts)) == (1, 6)
    assert {e.key: (e.value, e.agent_id) for e in warren.entries()} == {
        "copy": (b"\xff\x00", "qin"),
        "d/e": ("hi\n", "qin"),
        "logo": (b"\xff\x00", "warren"),
        "new/plan.md": ("dig\n", "qin"),
        "todo": ("a\r\nbc", "qin"),
    }
    assert qin.blame("new/plan.md")[0].agent_id == "warren"
    assert ws.violations() == []


def test_changes_merge_with_what_came_meanwhile(file_ws, trio, meanwhile):
    warren, qin, _ = trio
    qin.write("f", "a\nb\nc\n")
    meanwhile(lambda: warren.append("f", "d\n"))
    assert run_shell(qin, "sed -i s/a/A/ f").receipts["f"].merged
    assert qin.read("f").value == "A\nb\nc\nd\n"
    warren.append("f", "e\n")
    run_shell(qin, r"printf 'A\nB\nc\nd\n' > f")
    assert qin.read("f").value == "A\nB\nc\nd\ne\n"
    assert file_ws.violations() == []


@pytest.mark.parametrize("merge", [True, False])
def test_an_edit_of_an_unread_file_is_judged_by_its_lines(file_ws, trio, meanwhile, merge):
    warren, qin, tony = trio
    file_ws.declare("docs", merge=merge)
    warren.write("f", "# Plan\nview: open\nrisk: open\n")
    run_shell(qin, "sed -i 's/risk: open/risk: low/' f")
    assert file_ws.violations() == [] and "risk: open" in warren.read("f").notice
    meanwhile(lambda: warren.edit("f", "view: open", "view: buy"))
    assert "view: buy" in str(run_shell(qin, "sed -i 's/view: open/view: sell/' f"))
    assert [violation.reason for violation in file_ws.violations()] == ["stale"]
    warren.write("g", "# Plan\nbuy\n")
    assert run_shell(tony, r"printf '# Plan\nsell\n' > g").receipts["g"].violation


def test_two_commands_that_create_one_file(file_ws, trio, meanwhile):
    warren, qin, _ = trio
    meanwhile(lambda: run_shell(warren, "echo warren >> log"))
    run_shell(qin, "echo qin >> log")
    assert qin.read("log").value == "warren\nqin\n" and file_ws.violations() == []


def test_a_refusal_saves_nothing(file_ws, trio):
    warren, qin, _ = trio
    warren.write("f", "buy\n")
    file_ws.declare("docs", on_contention="block")
    with pytest.raises(Blocked):
        run_shell(qin, "echo new > g; echo sell > f")
    file_ws.declare("docs", on_contention="hold")
    told = str(run_shell(trio[2], "echo new > g; echo sell > f"))
    assert told.count("NOT SAVED YET") == 2 and "Saved" not in told
    assert qin.list() == ["f"]


@pytest.mark.parametrize(
    ("command", "is_read"),
    [
        ("cat f", True),
        ("cat -n *", True),
        ("head -1 f", False),
        ("wc f; ls", False),
        ("cat f > /tmp/x", False),
        ("echo one; echo two", False),
    ],
)
def test_only_a_file_printed_whole_counts_as_read(trio, command, is_read):
    warren, qin, _ = trio
    warren.write("f", "one\ntwo\n")
    run_shell(qin, command)
    assert qin.agent.seen("docs/f") == (1 if is_read else None)


def test_a_file_printed_in_part_is_audited(file_ws, trio):
    trio[0].write("f", "one\ntwo\n")
    trio[0].write("g", "three\n")
    run_shell(trio[1], "ls; grep -rn two .")
    assert [e.key for e in file_ws.audit(agent_id="qin") if e.op == "read"] == ["f"]


def test_a_printed_line_brings_its_files_notice(trio):
    warren, qin, tony = trio
    warren.write("plan.md", "buy\n")
    assert "DISPUTED" in str(run_shell(qin, "echo sell > plan.md"))
    assert '"warren" wrote "buy' in str(run_shell(tony, "grep -rh sell ."))
    assert str(run_shell(tony, "echo DISPUTED")) == "| DISPUTED\n(exit status 0)"


def test_it_has_nothing_of_the_hosts(trio, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    (tmp_path / "secret").write_text("hunter2")
    done = run_shell(trio[0], f"env; cat {tmp_path}/secret; echo x > /out; ln -s /out link")
    assert "hunter2" not in done.output and done.receipts == {}
    assert [notice[:9] for notice in done.notices] == ["NOT SAVED"] * 2


def test_limits(trio, monkeypatch):
    docs = trio[0]
    monkeypatch.setattr(sandbox, "SECONDS", 0.2)
    for command in ["sleep 5", "while true; do :; done"]:
        with pytest.raises(InvalidInput, match="did not finish"):
            run_shell(docs, f"echo half > f; {command}")
    assert docs.list() == []
    assert len(run_shell(docs, "seq 1 50000").output) == shell.MOST_OUTPUT


def test_many_files_are_taken_a_folder_at_a_time(trio, monkeypatch):
    docs = trio[0]
    for path in ("a/1", "a/2", "a/tab\t", "b/1"):
        docs.write(path, "x")
    monkeypatch.setattr(shell, "MOST_FILES", 3)
    with pytest.raises(InvalidInput, match="smaller `folder`"):
        run_shell(docs, "ls")
    with pytest.raises(InvalidInput, match="outside its `folder`"):
        run_shell(docs, "mkdir b; echo y > b/1", "a")
    assert "NOT LOADED" in str(run_shell(docs, "rm -r *", "a"))
    assert docs.list() == ["a/tab\t", "b/1"]
