"""`ambit retract`."""

import os
import subprocess
import sys

import pytest

from agentambit import Workspace
from agentambit.transfer import export, import_, migrate
from tests.support.server import serving

RETRACT = "retract --agent qin --since 1h --reason poisoned"


@pytest.fixture
def poisoned(team):
    warren, qin, tony = (team.agent(name, "s1") for name in ("warren", "qin", "tony"))
    warren.set("market/btc", "Hold")
    qin.set("market/btc", "Sell")
    tony.get("market/btc")
    tony.set("market/order", "Sold")
    return team


def btc(ws):
    return ws.operator().get("market/btc")


def test_it_shows_what_it_would_do_and_needs_a_yes(ambit, poisoned):
    shown = ambit(RETRACT, "--dry-run").stdout
    assert "market/btc v2: back to the value of v1" in shown
    assert "  market/order\n" in shown and "tony (session s1)" in shown
    assert "--yes" in ambit(RETRACT, status=2, input="y\n").stderr
    assert btc(poisoned) == "Sell"

    done = ambit.json(f"{RETRACT} --yes")
    assert btc(poisoned) == "Hold"
    assert "SUSPECT" in ambit("get market/order --agent warren").stderr
    assert "set (retracted)" in ambit("history market/btc --agent warren").stdout
    assert "no write matches" in ambit(RETRACT, "--yes").stdout
    assert "spelling" in ambit(RETRACT.replace("qin", "qni"), "--yes", status=1).stderr
    assert f"{done['id']}  " in ambit("retract --list").stdout

    ambit("retract --clear market/order")
    assert ambit("get market/order --agent warren").stderr == ""
    ambit("retract --yes --undo", done["id"])
    assert btc(poisoned) == "Sell"


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "value"), [(b"y\n", "Hold"), (b"\n", "Sell")])
def test_it_asks_on_a_terminal(poisoned, answer, value):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    command = [sys.executable, "-m", "agentambit", *RETRACT.split()]
    asked = subprocess.run(command, stdin=terminal, capture_output=True, timeout=60, check=False)
    os.close(keyboard), os.close(terminal)
    assert b"Go ahead?" in asked.stderr
    assert btc(poisoned) == value


@pytest.mark.parametrize(
    "arguments",
    [
        "--reason why",
        "--agent qin",
        "market/btc --reason why",
        "--agent qin --reason why --list",
        "--undo nothing",
        "--clear nothing",
    ],
)
def test_bad_arguments_change_nothing(ambit, poisoned, arguments):
    ambit(f"retract {arguments} --yes", status=2)
    assert btc(poisoned) == "Sell"


def test_through_a_server_it_is_for_operators_as_plans_are(ambit, poisoned):
    commands = [f"{RETRACT} --yes", "retract --clear market/order", "retract --list"]
    commands += ["plan --check", "suggest"]
    with serving(poisoned) as served:
        at, agents = f"--workspace {served.url} --token", served.token("warren")
        for command in commands:
            assert "operator" in ambit(f"{command} {at}", agents, status=2).stderr
        assert btc(poisoned) == "Sell"
        for command in commands:
            ambit(f"{command} {at}", served.operator_token)
        assert btc(poisoned) == "Hold"


def test_it_survives_a_migration_and_a_backup(poisoned, tmp_path):
    done = poisoned.retract(agent_id="qin", reason="poisoned")
    migrate(poisoned.location, "sqlite")
    export(poisoned.location, tmp_path / "backup")
    Workspace.init(tmp_path / "copy").close()
    import_(tmp_path / "copy", tmp_path / "backup")
    with Workspace.open(tmp_path / "copy") as copy:
        assert '"poisoned"' in copy.operator().read("market/order").notice
        copy.undo_retraction(done.id)
        assert btc(copy) == "Sell"
        assert [entry.key for entry in copy.disputes()] == ["btc"]
