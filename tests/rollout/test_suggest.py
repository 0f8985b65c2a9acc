"""`ambit suggest`: what it proposes, what it leaves alone, and the file that it writes."""

import json
from pathlib import Path

import pytest

from agentambit import InvalidInput, Workspace
from agentambit.config import parse
from agentambit.rollout import Effect, plan, suggest


def proposed(advice):
    return {str(setting) for each in advice.suggestions for setting in each.settings}


def calm(ws, namespace="calm"):
    ws.declare(namespace, policy="shared")
    for number in range(25):
        ws.agent("warren").set(f"{namespace}/k{number}", number)
        ws.agent("qin").read(f"{namespace}/k{number}")


def test_a_calm_namespace_gets_its_members_and_is_promoted(ws, tmp_path):
    calm(ws)
    ws.declare("idle", policy="shared")
    ws.operator("ops").read("calm/k1")
    before = ws.audit(), ws.config
    advice = suggest(ws, write=tmp_path / "next.yaml")
    assert proposed(advice) == {"calm.agents=qin,warren", "calm.on_contention=block"}
    assert all(each.evidence and not each.plan.count() for each in advice.suggestions)
    assert advice.too_little == {"idle": 0}
    assert (ws.audit(), ws.config) == before
    assert parse.load(tmp_path / "next.yaml").rule("calm").agents == ("qin", "warren")
    assert plan(ws, tmp_path / "next.yaml").count() == 0


def test_only_bookkeeping_is_silenced(tmp_path, clock):
    ws = Workspace.init(tmp_path, "sqlite", clock=clock)
    ws.declare("state", policy="shared", agents=["warren", "qin"])
    for step in range(12):
        clock.advance(seconds=1)
        name = ("warren", "qin")[step % 2]
        ws.agent(name).set_many(
            {
                "state/tick[0]*": clock().isoformat(),
                "state/last_agent": name,
                "state/last_decision": ("buy", "sell")[step % 2],
                "state/owner": name,
                "state/deadline_at": f"2026-09-{step + 10}",
                "state/last_step": f"{name} says to stop",
            }
        )
    [noise] = suggest(ws, write=tmp_path / "ambit.yaml").suggestions
    assert {each.pattern for each in noise.settings} == {"tick[[]0][*]", "last_agent"}
    assert noise.plan.count() == noise.plan.count(Effect.QUIET) == 22
    assert suggest(ws).suggestions == ()
    rule = ws.config.rule("state")
    assert [rule.for_key(key).on_contention for key in ("tick[0]*", "tick0")] == ["log", "emit"]


def test_only_a_key_that_every_scope_has_stops_being_a_bleed(file_ws):
    file_ws.declare(
        "files", policy="isolated", scope_by="project", agents=["a"], on_contention="log"
    )
    for number in range(20):
        agent = file_ws.agent("a", project_id=f"p{number}")
        agent.read("files/AGENTS.md")
        agent.set("files/AGENTS.md", "Be brief")
        agent.read("files/secret") if number == 19 else agent.set("files/secret", number)
    assert proposed(suggest(file_ws)) == {"files/AGENTS.md.on_bleed=log"}


def test_the_command_writes_only_when_asked_and_keeps_comments(file_ws, ambit, monkeypatch):
    monkeypatch.setenv("AMBIT_WORKSPACE", file_ws.location)
    assert "Too little traffic" in ambit("suggest")
    calm(file_ws)
    file = Path(file_ws.location, "ambit.yaml")
    file.write_text(text := f"# Ours\n{file.read_text().rstrip()}  # for now\n")
    shown = ambit("suggest")
    assert "calm.on_contention=block" in shown and "None of 25 writes" in shown
    assert [each["topic"] for each in json.loads(ambit("suggest", "--json"))] == [
        "members",
        "promote",
    ]
    assert file.read_text() == text
    ambit("suggest", "--write", file)
    assert "# Ours" in file.read_text() and "# for now" in file.read_text()
    ambit("apply")
    assert "Nothing to suggest" in ambit("suggest")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A shopping list", "line 1"),
        ("namespaces: {other: {policy: shared}}", "lacks 'calm'"),
        ("namespaces:\n  calm: &both {policy: shared}\n  other: *both\n", "anchor"),
    ],
)
def test_a_file_that_cannot_take_the_changes_is_left_alone(file_ws, tmp_path, text, message):
    calm(file_ws)
    (file := tmp_path / "other.yaml").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        suggest(file_ws, write=file)
    assert file.read_text() == text
