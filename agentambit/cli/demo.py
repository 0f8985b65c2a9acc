"""`ambit demo`: cause a contention, a bleed and a merge in a temporary workspace."""

from __future__ import annotations

import tempfile
from datetime import UTC, datetime, timedelta

import click

from agentambit import Workspace
from agentambit.cli.output import say
from agentambit.documents import Documents
from agentambit.model import describe
from agentambit.model.values import encode, quote


class _Clock:
    """A clock that the demo advances, so that the viewer need not wait."""

    def __init__(self) -> None:
        self.time = datetime.now(UTC) - timedelta(minutes=2)

    def __call__(self) -> datetime:
        return self.time


@click.command()
def demo() -> None:
    """See three memory failures caught, in a throwaway workspace."""
    clock = _Clock()
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder, clock=clock) as ws:
        _contention(ws, clock)
        _bleed(ws)
        _merge(ws)
    _heading("Try it on your own agents")
    say("  ambit init", "  ambit namespace create market-state --policy shared --agents warren,qin")


def _contention(ws: Workspace, clock: _Clock) -> None:
    path = "market-state/btc-thesis"
    ws.declare("market-state", policy="shared", agents=["warren", "qin", "tony"])
    _heading("1. Two agents disagree, and a third is about to act")
    for name, view in (("warren", "Bullish"), ("qin", "Neutral — reassessing")):
        clock.time += timedelta(seconds=51)
        ws.agent(name).set(path, view)
        say(f"  {name} sets {path} to {quote(view)}")
    entry = ws.agent("tony").read(path)
    assert entry is not None
    say("", f"A plain store hands tony {quote(entry.value)} and says nothing. Here he is told:", "")
    say(*(f"  {line}" for line in (entry.notice or "").split("\n")))
    _operator_view(ws, "market-state")


def _bleed(ws: Workspace) -> None:
    path, note = "project-memory/investment-thesis", "Buy the dip"
    ws.declare("project-memory", policy="isolated", agents=["warren"])
    _heading("2. A note from one project turns up in another")
    ws.agent("warren", project_id="alpha").set(path, note)
    say(f"  warren, on project alpha, sets {path} to {quote(note)}")
    recalled = ws.agent("warren", project_id="beta").get(path)
    say("  warren, on project beta, reads the same key")
    got = "nothing" if recalled is None else quote(encode(recalled))
    say("", f"A plain store hands over alpha's note. Here beta gets {got}.")
    _operator_view(ws, "project-memory")


def _merge(ws: Workspace) -> None:
    warren, qin = (Documents(ws.agent(name, project_id="alpha")) for name in ("warren", "qin"))
    plan = "Buy BTC\nLimit: 5\n"
    _heading("3. Two agents rewrite one file at the same time")
    warren.write("plan.md", plan)
    qin.read("plan.md")
    warren.write("plan.md", plan.replace("BTC", "ETH"))
    qin.write("plan.md", plan + "Review on Friday\n")
    say("  warren changes the first line of plan.md, while qin adds a last one")
    say("", "A plain store loses warren's change. Here both are kept:", "")
    say(*(f"  {line.agent_id:8}{line.text}" for line in qin.blame("plan.md")), "")


def _operator_view(ws: Workspace, namespace: str) -> None:
    say("", "And `ambit violations` shows:", "")
    for violation in ws.violations(namespace):
        say(*(f"  {line}" for line in describe.block(violation)), "")


def _heading(text: str) -> None:
    click.secho(f"{text}\n", bold=True)
