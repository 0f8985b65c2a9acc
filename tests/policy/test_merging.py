"""`merge: true`: two changes of one value are combined, and only what clashes is contention."""

import pytest

from agentambit import Blocked

BASE = "one\ntwo\nthree\nfour\nfive\nsix\n"
PATH = "n/notes"


def team(ws, base=BASE, names="ab", **options):
    """Agents that have each read `base`."""
    ws.declare("n", **{"policy": "shared", "merge": True, "trust_informed_writes": True} | options)
    if base is not None:
        ws.application("s", "main").set(PATH, base)
    agents = [ws.agent(name) for name in names]
    for agent in agents:
        agent.read(PATH)
    return agents


def edited(text=BASE, **lines):
    return "".join(f"{lines.get(line, line)}\n" for line in text.splitlines())


def stored(ws):
    return ws.agent("reader").read(PATH)


@pytest.mark.parametrize("on_contention", ["emit", "block", "log", "hold"])
def test_changes_to_different_parts_both_land(ws, on_contention):
    a, b = team(ws, on_contention=on_contention)
    assert not a.set(PATH, edited(two="A")).merged
    receipt = b.set(PATH, edited(three="B"))
    assert (receipt.version, receipt.outcome, receipt.merged) == (3, "ok", True)
    entry = stored(ws)
    assert (entry.value, entry.agent_id, entry.notice) == (edited(two="A", three="B"), "b", None)
    assert ws.violations() == []


def test_a_clash_is_contention_over_that_part_alone(ws):
    a, b = team(ws)
    a.set(PATH, edited(one="first", four="A"))
    receipt = b.set(PATH, edited(four="B", six="last"))
    assert (receipt.merged, receipt.violation.reason) == (True, "stale")
    entry = stored(ws)
    assert entry.value == edited(one="first", four="B", six="last")
    assert entry.dispute.parts == ["line 4"]
    assert '"a" wrote line 4: "A"' in entry.notice and '"b" wrote line 4: "B"' in entry.notice
    assert "first" not in entry.notice and 'last"' not in entry.notice


def test_nothing_of_a_blocked_write_lands(ws):
    a, b = team(ws, on_contention="block")
    a.set(PATH, edited(four="A"))
    with pytest.raises(Blocked):
        b.set(PATH, edited(four="B", six="last"))
    assert stored(ws).value == edited(four="A")


def test_a_writer_goes_on_from_its_own_copy(ws):
    a, b = team(ws)
    a.set(PATH, edited(one="A") + "by a\n")
    b.set(PATH, edited(three="B") + "draft\n")
    assert b.set(PATH, edited(three="B2") + "final\n").merged
    a.set(PATH, BASE + "by a\nmore\n")
    b.set(PATH, edited(three="B3"))
    assert stored(ws).value == edited(three="B3") + "by a\nmore\n"
    assert ws.violations() == []
