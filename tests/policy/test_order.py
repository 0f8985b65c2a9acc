"""Order comes from the run, and the clock is the fallback."""

import pytest

from agentambit import Workspace
from agentambit.model import Position, Source


@pytest.fixture(autouse=True)
def desk(ws):
    ws.declare("desk", policy="shared", trust_informed_writes=True)


def at(step, task="only", run="run", source=Source.TOOL):
    return Position(run, "chat", ((str(step), task),), source)


@pytest.mark.parametrize(
    ("second", "position", "seconds", "reason"),
    [
        ("warren", at(1, "other"), 9000, "window"),
        ("qin", at(1, "other"), 9000, "window"),
        ("qin", at(2), 9000, "window"),
        ("warren", at(2), 1, None),
        ("qin", at(1, run="next turn"), 1, None),
        ("qin", Position("elsewhere"), 1, "window"),
        ("qin", Position("elsewhere"), 9000, None),
    ],
)
def test_two_writes_that_did_not_see_each_other(ws, clock, second, position, seconds, reason):
    ws.agent("warren", "chat").at(at(1)).set("desk/btc", "Bullish")
    clock.at(seconds)
    violation = ws.agent(second, "chat").at(position).set("desk/btc", "Neutral").violation
    assert (violation and violation.reason) == reason
    notice = ws.agent("tony").read("desk/btc").notice
    assert ("Bullish" in notice and "Neutral" in notice) if reason else notice is None


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_run_that_code_may_have_chained_is_heard_and_calls_nobody(ws, clock, is_mixed):
    def chained(run):
        return Position(run, "chat", follows="run")

    warren, pia = ws.agent("warren", "chat").at(at(1)), ws.agent("pia", "chat").at(at(2))
    warren.set("desk/btc", {"view": "Bullish"})
    if is_mixed:
        pia.set("desk/btc", pia.get("desk/btc") | {"size": 1})
    qin = ws.agent("qin", "chat").at(chained("second"))
    assert qin.set("desk/btc", {"view": "Neutral", "size": 1}).violation is None
    clock.at(9000)
    notice = ws.agent("tony", "chat").at(chained("third")).read("desk/btc").notice
    assert '"qin" replaced what "warren" wrote' in notice and "Bullish" in notice
    assert "after seeing it" not in notice
    assert ws.agent("tony", "chat").at(at(1, run="next turn")).read("desk/btc").notice is None


def test_a_tools_own_read_is_not_its_models(ws):
    ws.application("s", "main").set("desk/notes", "notes")
    warren, qin = (ws.agent(name, "chat") for name in ("warren", "qin"))
    for agent in (warren, qin):
        agent.at(at(1, agent.agent_id)).read("desk/notes")
    warren.at(at(2)).set("desk/notes", "notes\nA: Postgres")
    edit, rewrite = qin.at(at(3)), qin.at(at(4))
    assert edit.set("desk/notes", edit.get("desk/notes") + "\nB: Redis").violation is None
    rewrite.read("desk/notes")
    violation = rewrite.set("desk/notes", "notes\nB: Redis").violation
    assert (violation.reason, violation.parties[0].agent_id) == ("stale", "warren")


def test_tools_that_update_one_object_clash_only_over_the_same_field(ws):
    ws.application("s", "main").set("desk/profile", {"city": "?", "diet": "?", "calls": 0})
    reasons = []
    for step, (name, change) in enumerate(
        [("warren", {"city": "Oslo"}), ("qin", {"diet": "vegan"}), ("tony", {"city": "Rome"})]
    ):
        tool = ws.agent(name, "chat").at(at(step))
        profile = tool.get("desk/profile")
        violation = tool.set("desk/profile", profile | change).violation
        reasons.append(violation and [party.agent_id for party in violation.parties])
    assert reasons == [None, None, ["warren", "tony"]]
    assert ws.disputes()[0].dispute.parts == ["city"]


@pytest.mark.parametrize("source", [Source.TOOL, Source.NODE])
def test_counting_side_by_side_is_trouble_only_when_a_count_is_lost(ws, source):
    ws.application("s", "main").set("desk/calls", {"n": 0})
    first, second, third = (
        ws.agent("pia", "chat", branch=b).at(at(1, b, source=source)) for b in "xyz"
    )
    first.set("desk/calls", {"n": first.get("desk/calls")["n"] + 1})
    counts = [each.get("desk/calls")["n"] for each in (second, third)]
    assert second.set("desk/calls", {"n": counts[0] + 1}).violation is None
    assert third.set("desk/calls", {"n": counts[1] + 1}).violation.reason == "stale"


def test_plain_nodes_revise_each_other_and_know_what_earlier_steps_read(ws):
    def node(name, step):
        return ws.agent(name, "chat", branch=name).at(at(step, name, source=Source.NODE))

    ws.agent("warren").set("desk/draft", "one")
    node("load", 1).read("desk/draft")
    node("write", 2).set("desk/draft", "two")
    node("polish", 3).set("desk/draft", "three")
    assert (ws.violations(), ws.agent("tony").read("desk/draft").notice) == ([], None)


def test_the_application_can_be_stale_and_meets_no_window(ws):
    app, other_thread = (ws.application("s", branch) for branch in ("one", "two"))
    ws.agent("warren").set("desk/limit", "low")
    assert app.set("desk/limit", "high").violation is None
    app.read("desk/limit")
    other_thread.set("desk/limit", "none")
    assert app.set("desk/limit", "higher").violation.reason == "stale"


@pytest.mark.parametrize(("overtaken", "reason"), [(False, None), (True, "stale")])
def test_what_was_seen_travels_with_a_run_that_resumes_elsewhere(ws, overtaken, reason):
    warren, began = ws.agent("warren"), ws.now()
    warren.set("desk/hotel", "Ritz")
    ws.agent("qin", "chat").at(at(1)).read("desk/hotel")
    if overtaken:
        warren.set("desk/hotel", "Savoy")
    resumed = Workspace(ws.runner).agent("qin", "chat").at(at(2), resumed_since=began)
    violation = resumed.set("desk/hotel", "Ibis").violation
    assert (violation and violation.reason) == reason


@pytest.mark.parametrize("between", ["pia", "app"])
def test_a_tool_that_overwrites_what_came_after_its_own_read_is_stale(ws, between):
    ws.application("s", "main").set("desk/cart", ["tea"])
    tool = ws.agent("pia", "chat").at(at(1))
    cart = tool.get("desk/cart")
    other = ws.application("s", "main") if between == "app" else ws.agent("pia", "elsewhere")
    other.set("desk/cart", [*other.get("desk/cart"), "milk"])
    assert tool.set("desk/cart", [*cart, "bread"]).violation.reason == "stale"


def test_an_agent_may_replace_what_the_application_seeded_without_reading_it(ws):
    ws.application("s", "main").set("desk/btc", "No view yet")
    assert ws.agent("warren").set("desk/btc", "Bullish").violation is None
    assert ws.agent("tony").read("desk/btc").notice is None
