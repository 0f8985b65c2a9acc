"""`ambit scan` and `ambit dismiss`."""

import json
from pathlib import Path

import pytest

from agentambit import Workspace
from tests.meaning.test_rule import FRIDAY, MONDAY, OTHER, clash

JUDGE = "--judge", "tests.support.judges:conflict"


def test_scan_finds_what_was_stored_before_and_dismiss_ends_it(ambit, monkeypatch):
    with Workspace.init(".") as ws:
        ws.declare("notes", policy="shared")
        clash([ws.agent("warren"), ws.agent("qin")])
    assert "--compare meaning" in ambit("scan", *JUDGE, status=2)
    ambit("namespace", "set", "notes", "--compare", "meaning")
    assert "cannot be imported" in ambit("scan", "--judge", "nowhere:judge", status=2)

    with monkeypatch.context() as slow:
        slow.setattr("agentambit.cli.output.PROGRESS_SEC", 0)
        shown = ambit("scan", *JUDGE)
    assert f'in notes/a → "{FRIDAY}"' in shown and "Judged 2 statements" in shown
    assert "Scanning 2 judged" in shown  # progress, though this is no terminal
    (found,) = json.loads(ambit("scan", "notes", "--json", *JUDGE))
    name = found["contradiction"]["id"]
    for command in "disputes", "violations":
        assert f"ambit dismiss {name}" in ambit(command)
    ambit("agreed", "notes/a", status=1)
    assert ambit("list", "notes", "--agent", "tony").count("DISPUTED") >= 2
    assert f'qin says "{MONDAY}" in notes/b' in ambit("briefing")

    ambit("dismiss", name)
    assert "No contradictions" in ambit("scan", *JUDGE)
    assert "dismissed by" in ambit("violations")
    ambit("agreed", "notes/a")


RECORDS = [
    {"memory": FRIDAY, "user_id": "alice", "agent_id": "warren"},
    {"memory": "The deadline is Sunday.", "user_id": "bob"},
    {"memory": MONDAY, "user_id": "alice", "metadata": {"agent_id": "qin"}},
]
LINES = "\n".join(map(json.dumps, RECORDS))


@pytest.mark.parametrize(
    "name, content",
    [
        ("notes.jsonl", LINES.encode()),
        ("notes.jsonl", f"{LINES}\n\n".replace("\n", "\r\n").encode("utf-8-sig")),
        ("notes.jsonl", LINES.encode("utf-16")),
        ("notes.json", LINES.encode()),
        ("export", json.dumps({"results": RECORDS}, indent=2).encode()),
    ],
)
def test_an_export_needs_no_workspace_and_keeps_its_users_apart(ambit, name, content):
    Path(name).write_bytes(content)
    (found,) = json.loads(ambit("scan", "--from", name, "--json", *JUDGE))
    sides = [(side["where"][-1], side["author"], side["text"]) for side in found.values()]
    assert sides == [("1", "warren", FRIDAY), ("3", "qin", MONDAY)]
    assert [each.name for each in Path().iterdir()] == [name]


def test_a_folder_of_markdown_is_reported_by_line(ambit):
    for name, text in {
        "plan.md": f"# Plan\n\n- {OTHER}\n- {FRIDAY}\n\n```\nThe budget is huge.\n```\n",
        "log/june.md": f"We met.\n\n{MONDAY}\n\nThe lift is up.\n\nThe lift is down.",
        ".git/old.md": "The deadline is Sunday.",
    }.items():
        Path("notes", name).parent.mkdir(parents=True, exist_ok=True)
        Path("notes", name).write_text(text)
    found = json.loads(ambit("scan", "--from", "notes", "--json", *JUDGE))
    assert [(each["earlier"]["where"], each["later"]["where"]) for each in found] == [
        ("log/june.md:5", "log/june.md:7"),
        ("log/june.md:3", "plan.md:4"),
    ]
    assert f'plan.md:4 → "{FRIDAY}"' in ambit("scan", "--from", "notes", *JUDGE)


@pytest.mark.parametrize(
    "name, content, problem",
    [
        ("notes.jsonl", f"{LINES}\n{{oops".encode(), "notes.jsonl:4 is not JSON"),
        ("notes.json", b'[{"text": "a"},]', "notes.json is not JSON"),
        ("notes.md", "Le café est fermé.".encode("latin-1"), "not UTF-8"),
        ("notes.csv", b"text\nhello", "neither JSON"),
        ("notes.jsonl", b"", "holds no notes"),
    ],
)
def test_a_bad_file_is_named(ambit, name, content, problem):
    Path(name).write_bytes(content)
    assert problem in ambit("scan", "--from", name, *JUDGE, status=2)
