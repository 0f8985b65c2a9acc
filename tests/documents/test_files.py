"""Paths, contents, listing and moving."""

from pathlib import Path

import pytest

from agentambit import Blocked, Damaged, InvalidInput, Workspace
from agentambit.documents import Documents
from tests.support.server import through_a_server

CONTENTS = ["", "no end", "a\r\nb\r\n", "\ufeffa\n", "a\rb\x0c\u2028\x00\n\n", b"", b"\xff\x00\r\n"]


def test_contents_come_back_exactly(team):
    warren, qin, _ = team
    for number, content in enumerate(CONTENTS):
        warren.write(f"f{number}", content)
    assert [qin.read(f"f{number}").value for number in range(len(CONTENTS))] == CONTENTS
    assert [entry.value for entry in qin.entries()] == CONTENTS


def test_a_path_stays_in_its_scope(ws):
    alpha, beta = (Documents(ws.agent("warren", project_id=p)) for p in ("alpha", "beta"))
    beta.write("plan.md", "beta's")
    for path in ["../project=beta/user=default/plan.md", "a\\..\\..\\plan.md", "", "/", "a\0", 7]:
        for attempt in (alpha.read, alpha.delete, lambda path: alpha.write(path, "x")):
            with pytest.raises(InvalidInput):
                attempt(path)
    odd = ["%2e%2e/plan.md", "C:/plan.md", "PLAN.md", "project=beta/plan.md", "~/plan.md"]
    for path in odd:
        alpha.write(path, path)
    assert alpha.read("/plan.md") is None
    assert alpha.list() == sorted(odd)
    assert [(e.key, e.value) for e in beta.entries()] == [("plan.md", "beta's")]
    assert ws.violations() == []


def test_spellings_of_one_path(trio):
    docs = trio[0]
    docs.write("/plans//./q3.md", "x")
    docs.write("plans.md", "y")
    assert docs.read("plans\\q3.md").key == "plans/q3.md"
    assert docs.list("/plans/") == ["plans/q3.md"]
    assert docs.list("plans") == docs.list("/") == ["plans.md", "plans/q3.md"]


def test_a_name_is_a_file_or_a_folder(team):
    docs = team[0]
    docs.write("plans/q3.md", "x")
    for make in (docs.write, docs.append, lambda path, _: docs.rename("plans/q3.md", path)):
        with pytest.raises(InvalidInput, match="it is a folder"):
            make("plans", "x")
        with pytest.raises(InvalidInput, match="is a file, and not a folder"):
            make("plans/q3.md/a/b", "x")
    docs.delete("plans/q3.md")
    assert docs.write("plans", "x") and docs.read("plans") and docs.delete("plans")
    docs.write("plans/q4.md", "x")
    with pytest.raises(InvalidInput, match="it is a folder"):
        docs.write("plans", "x")


def test_entries_that_are_not_files(trio):
    docs = trio[0]
    docs.agent.set("docs/limits", {"base64": "not it"})
    docs.agent.append("docs/log", "first")
    docs.agent.set("docs/../out", "it is no path")
    docs.write("logo.png", b"\x89not")
    assert docs.list() == [entry.key for entry in docs.entries()] == ["limits", "log", "logo.png"]
    assert docs.read("limits").value == '{\n  "base64": "not it"\n}'
    assert [match.path for match in docs.grep("not")] == ["limits"]
    for path, what in [("limits", "a JSON value"), ("log", "a log"), ("logo.png", "binary")]:
        with pytest.raises(InvalidInput, match=what):
            docs.append(path, "x")
    docs.rename("limits", "moved")
    assert docs.agent.get("docs/moved") == {"base64": "not it"}


def test_binary_files_are_never_merged(trio):
    warren, qin, tony = trio
    warren.write("blob", b"a\n" * 100)
    warren.read("blob"), qin.read("blob")
    warren.write("blob", b"b\n" + b"a\n" * 99)
    assert qin.write("blob", b"a\n" * 99 + b"c\n").violation
    assert tony.read("blob").value == b"a\n" * 99 + b"c\n"


def test_listing_and_searching_are_not_reading(team):
    warren, qin, _ = team
    warren.write("plan.md", "buy\n")
    assert qin.list() and qin.entries() and qin.grep("buy") and qin.read("plan.md", peek=True)
    assert qin.write("plan.md", "sell\n").violation


def test_withheld_and_damaged_files_are_named(file_ws, trio):
    warren, qin, tony = trio
    for path in ("d/fine", "broken", "d/split"):
        warren.write(path, "buy\n")
    qin.write("d/split", "buy more\n")
    file_ws.declare("docs", on_contested_read="block")
    for file in Path(file_ws.location).rglob("broken.yaml"):
        file.write_text("{")
    found = tony.grep("buy")
    assert [match.path for match in found] == ["d/fine"]
    assert (found.withheld, found.damaged) == (("d/split",), ("broken",))
    assert tony.list() == ["broken", "d/fine", "d/split"]
    for path, error in [("d/split", Blocked), ("broken", Damaged)]:
        for attempt in (tony.read, tony.blame, lambda path: tony.append(path, "x")):
            with pytest.raises(error):
                attempt(path)
    with pytest.raises(Blocked):
        tony.rename_folder("d", "e")


def test_renaming(team):
    warren, qin, _ = team
    warren.write("a/one", "1")
    warren.write("a/b/two", b"\xff")
    with pytest.raises(InvalidInput, match="already"):
        qin.rename("a/one", "a/b/two")
    with pytest.raises(InvalidInput, match="no file"):
        qin.rename("nothing", "x")
    with pytest.raises(InvalidInput, match="into itself"):
        qin.rename_folder("a", "a/c")
    assert len(qin.rename_folder("a", "z")) == 2
    assert [(e.key, e.value) for e in qin.entries()] == [("z/b/two", b"\xff"), ("z/one", "1")]


def test_a_rename_does_not_end_a_dispute(trio):
    warren, qin, tony = trio
    warren.write("plan.md", "buy\n")
    qin.write("plan.md", "sell\n")
    with pytest.raises(InvalidInput, match=r"(?s)settle the dispute.*buy.*sell"):
        tony.rename("plan.md", "old.md")
    assert tony.list() == ["plan.md"] and tony.read("plan.md").dispute


def test_an_agents_token_is_enough(tmp_path, clock, ambit):
    with through_a_server(tmp_path / "ws", clock) as operators:
        made = ambit("token", "create", "--agent", "qin", "--workspace", tmp_path / "ws")
        token = next(word for word in made.split() if word.startswith("ambit_"))
        with Workspace.open(operators.location, token=token) as remote:
            docs = Documents(remote.agent("qin"))
            docs.append("a.md", "one\n")
            docs.edit("a.md", "one", "two")
            docs.rename("a.md", "b/c.md")
            assert [(line.text, line.path) for line in docs.blame("b/c.md")] == [("two", "a.md")]
        assert operators.config.namespaces["docs"].merge
