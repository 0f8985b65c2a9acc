from pathlib import Path

import click
import yaml

from agentambit import Workspace, __version__
from agentambit.cli import COMMANDS, main
from agentambit.model.config import Rule


def test_init_elsewhere_leaves_a_pointer_and_overwrites_nothing(ambit, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert "points there" in ambit("init --workspace", str(first)).stdout
    assert "left as it is" in ambit("init --workspace", str(second)).stderr
    assert yaml.safe_load(Path("ambit.yaml").read_text()) == {"workspace": str(first)}
    ambit("namespace create a --policy shared")
    assert "already" in ambit("init --workspace", str(first)).stdout
    assert [each["name"] for each in ambit.json("namespace list")] == ["a"]
    assert ambit.json(f"--workspace {second} namespace list") == []
    assert ambit.json(f"namespace --workspace {second} list") == []


def test_init_above_this_folder_needs_no_pointer(ambit):
    assert ambit("init --workspace ..").stderr == ""
    assert list(Path().iterdir()) == []
    ambit("check")


def test_without_a_workspace_commands_say_how_to_make_one(ambit):
    assert "ambit init" in ambit("get a/b --agent qin", status=4).stderr


def test_every_option_of_a_namespace_is_a_flag(ambit, team):
    flags = set(Rule.__struct_fields__) - {"keys"}  # a nested mapping, typed in ambit.yaml
    for command in ("create", "set"):
        shown = ambit(f"namespace {command} --help").stdout
        assert all(f"--{name.replace('_', '-')}" in shown for name in flags)
    made = ambit(
        "namespace create n --policy Isolated --scope-by user,session --agents 'no, 007' "
        "--agents qin --require-read --contention-window-sec 0"
    )
    assert "on_bleed: log" in made.stderr
    rule = ambit.json("namespace show n")
    assert (rule["agents"], rule["scope_by"]) == (["no", "007", "qin"], ["user", "session"])
    ambit("namespace set n --no-require-read --unset agents")
    with Workspace.open() as ws:
        rule = ws.config.rule("n")
    assert (rule.agents, rule.require_read, rule.contention_window_sec) == (None, False, 0)
    assert "agents: anyone" in ambit("namespace show n").stdout
    assert "project, user, session" in ambit("namespace list").stdout


def test_demo_shows_each_failure_and_leaves_nothing(ambit):
    shown = ambit("demo").stdout
    assert "  warren  Buy ETH\n  warren  Limit: 5\n  qin     Review on Friday\n" in shown
    for expected in ("DISPUTED", "window: 51s", "beta gets nothing", "VIOLATION [bleed]"):
        assert expected in shown
    assert list(Path().iterdir()) == []


def test_help_version_and_completion(ambit):
    listed = ambit("--help").stdout
    for name in COMMANDS:
        assert f"  {name} " in listed
        assert main.get_command(click.Context(main), name).name == name
    assert ambit("--version").stdout == f"ambit {__version__}\n"
    assert "_AMBIT_COMPLETE" in ambit("completion zsh").stdout
    typing = {"_AMBIT_COMPLETE": "bash_complete", "COMP_WORDS": "ambit namespace cr"}
    assert ambit("", env={**typing, "COMP_CWORD": "2"}).stdout == "plain,create\n"
