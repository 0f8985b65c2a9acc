"""A violation says whether it was recorded in shadow, where nothing was withheld or refused."""

import csv
from contextlib import suppress

import pytest

from agentambit import Blocked
from agentambit._util.patience import Patience
from agentambit.client.shadowed import Shadowed


def in_shadow(ws):
    return Shadowed(ws, Patience())


@pytest.mark.parametrize("type_", ["bleed", "contention"])
def test_the_same_finding_in_shadow_and_then_enforced(ambit, team_on_each_store, type_):
    ws = team_on_each_store
    ws.declare("clients", policy="isolated", scope_by=["project"], on_contention="block")
    ws.agent("warren", project_id="acme").set("clients/note", "Buy gold")
    for each in in_shadow(ws), ws:
        with suppress(Blocked):
            if type_ == "bleed":
                each.agent("qin", "s", "zenith").get("clients/note")
            else:
                each.agent("qin", "s", "acme").set("clients/note", "Sell gold")

    found = ambit.json("violations")
    assert [(each["type"], each["shadow"]) for each in found] == [(type_, True), (type_, False)]
    rows = csv.DictReader(ambit("violations --csv").stdout.splitlines())
    assert [row["shadow"].lower() for row in rows] == ["true", "false"]
    actions = [line for line in ambit("violations").stdout.splitlines() if "action:" in line]
    action = f"  action: {found[0]['action']}"
    assert actions == [f"{action} (in shadow: not enforced)", action]
    assert ws.check().problems == ()
