import pytest

from agentambit import InvalidInput
from agentambit.audit import trace


@pytest.fixture
def story(ws):
    """Two opinions, a decision made on one, and a report made from the decision."""
    ws.declare("desk", policy="shared")
    warren, qin, tony, pia, rex = map(ws.agent, ["warren", "qin", "tony", "pia", "rex"])
    warren.set("desk/thesis", "Bullish")
    tony.set("desk/before-reading", 1)
    tony.get("desk/thesis")
    tony.get("desk/thesis")
    violation = qin.set("desk/thesis", "Neutral").violation
    tony.set("desk/decision", "Buy")
    ws.agent("tony").set("desk/other-session", 1)
    pia.entries("desk", "decision")
    pia.set("desk/report", "We bought")
    rex.read("desk/thesis")
    return violation


def outline(writings):
    return [
        (w.path, w.version, [(r.agent_id, r.told, outline(r.wrote_afterwards)) for r in w.readers])
        for w in writings
    ]


def test_the_whole_chain_and_nothing_else(ws, story):
    report = ("desk/report", 1, [])
    decision = ("desk/decision", 1, [("pia", False, [report])])
    expected = [
        ("desk/thesis", 1, [("tony", False, [decision])]),
        ("desk/thesis", 2, [("rex", True, [])]),
    ]
    assert outline(ws.trace(story.id).writes) == outline(ws.trace("desk/thesis").writes) == expected


def test_the_tree_says_written_after_reading(ws, story):
    at = "@ 2026-06-26 07:45:12"
    assert ws.trace(story.id).lines()[-7:] == [
        f'desk/thesis v1 = "Bullish", written by warren {at}',
        f"└─ read by tony {at}, not told of any dispute",
        f"   └─ desk/decision v1, written after reading by tony {at}",
        f"      └─ read by pia {at}, not told of any dispute",
        f"         └─ desk/report v1, written after reading by pia {at}",
        f'desk/thesis v2 = "Neutral", written by qin {at}',
        f"└─ read by rex {at}, told of the dispute",
    ]


def test_resolve_lists_the_readers_of_a_losing_claim(ws, story):
    receipt = ws.agent("lead").resolve("desk/thesis", "Neutral")
    assert [reader.agent_id for reader in receipt.readers] == ["tony"]


def test_a_leaked_version_is_followed_into_the_other_project(ws):
    ws.declare("own", policy="isolated", on_bleed="observe")
    ws.agent("warren", project_id="alpha").set("own/secret", 1)
    beta = ws.agent("warren", project_id="beta")
    beta.get("own/secret")
    beta.set("own/plan", 2)
    found = ws.trace(ws.violations()[0].id)
    assert [(w.path, w.project_id) for w in found] == [
        ("own/secret", "alpha"),
        ("own/plan", "beta"),
    ]


def test_a_long_exchange_is_cut_short_and_says_so(ws, monkeypatch):
    monkeypatch.setattr(trace, "MOST_STEPS", 30)
    ws.declare("desk", policy="shared")
    handles = [ws.agent("a"), ws.agent("b")]
    for turn in range(40):
        handles[turn % 2].update("desk/count", lambda n: n + 1, default=0)
    found = ws.trace("desk/count")
    versions = [writing.version for writing in found]
    assert found.truncated and len(versions) == len(set(versions))


def test_the_version_at_which_the_steps_run_out_is_marked(ws, monkeypatch):
    monkeypatch.setattr(trace, "MOST_STEPS", 20)
    ws.declare("desk", policy="shared")
    ws.agent("a").set("desk/price", 1)
    for number in range(20):
        ws.agent(f"reader{number}").get("desk/price")
    assert [each.cut for each in ws.trace("desk/price")] == [False]
    ws.agent("last").get("desk/price")
    assert ws.trace("desk/price").lines()[0].endswith("(cut short here)")


def test_an_unknown_target(ws):
    with pytest.raises(InvalidInput, match="neither"):
        ws.trace("nothing")
