"""In real Chromium: parts, contradictions, blame, trying a policy, and retracting."""

import re
import threading

import pytest
from playwright.sync_api import expect

from agentambit import rollout
from tests.server.console import desk
from tests.server.console.browsing import button, go
from tests.server.console.desk import clash


def test_a_dispute_is_settled_part_by_part(team, site, visit):
    first = {"limit": 5, "notes": "# Plan\nBuy.\nHedge.\nWait.", "owner": "ines"}
    clash(team, "decisions/plan", first, {"limit": 50, "notes": "# Plan\nSell.\nHedge.\nWait."})
    page = visit()
    page.get_by_label("Part by part").check()
    for place, agent in [("limit", "warren"), ("notes, line 2", "qin")]:
        page.get_by_role("group", name=place).get_by_role("radio", name=agent).check()
    page.reload()
    button(page, "Resolve").click()
    owner = page.get_by_role("group", name="owner")
    expect(owner.get_by_role("radio").first).to_be_focused()
    expect(owner.locator(".value")).to_have_text(["ines", "not there"])
    owner.get_by_role("radio", name="warren").check()
    site.trouble("repeat", "resolve")
    button(page, "Resolve").click()
    expect(page.locator(".outcome .part").first).to_contain_text("limit, from warren")
    entry = team.agent("tony").read("decisions/plan")
    assert entry.value == first | {"notes": "# Plan\nSell.\nHedge.\nWait."}
    assert (entry.version, entry.dispute) == (3, None)


def test_a_contradiction_is_shown_side_by_side_and_dismissed_once(team, site, visit):
    violation = desk.contradict(team)
    page = visit("briefing")
    expect(page.get_by_role("link", name="1 Open disputes")).to_be_visible()
    card = page.get_by_role("article", name="Contradiction")
    expect(card.locator(".claim ins")).to_have_text(["Friday", "Monday"])
    site.trouble("lose", "dismiss", times=1)
    card.get_by_role("button", name="Dismiss").click()
    expect(card.get_by_role("alert")).to_contain_text("may have gone through")
    card.get_by_role("button", name="Dismiss").click()
    expect(card).to_contain_text("dismissed by operator")
    expect(page.get_by_role("link", name="0 Open disputes")).to_be_visible()
    assert team.violation(violation.id).dismissed_by and team.contradictions() == []


def test_blame_names_each_lines_writer_and_leads_to_the_version(team, visit):
    desk.write_together(team)
    page = visit(f"history?path=docs/plan.md&scope={team.scopes('docs')[0]}")
    page.get_by_role("link", name="Blame").click()
    runs = page.locator(".run")
    expect(runs.locator(".name")).to_have_text(["warren", "qin"])
    expect(runs.locator(".lines")).to_have_text(["1# Plan2Ship in May.", "3Hire two."])
    page.get_by_role("link", name="v1").click()
    expect(page.get_by_role("article")).to_have_accessible_name("Version 1")


def test_a_slow_replay_holds_nothing_up(team, visit, monkeypatch):
    clash(team, "decisions/plan")
    team.agent("tony").set_many({f"decisions/k{n}": n for n in range(2)})
    for _ in range(50):
        team.agent("ines").get("decisions/k1")
    finish, plan = threading.Event(), rollout.plan
    monkeypatch.setattr(rollout, "plan", lambda *a, **k: finish.wait(60) and plan(*a, **k))
    page = visit("namespace?name=decisions")
    button(page, "Try another policy").click()
    block = page.get_by_role("region", name="What block would have done")
    expect(block).to_contain_text("Reading the audit")
    button(page, "Keys").click()
    expect(page.locator("tbody tr")).to_have_count(3)
    page.go_back()
    finish.set()
    expect(block).to_contain_text(re.compile(r"1 newly refused.*plan \(1\).*qin \(1\)"))
    expect(page.get_by_role("region", name="Suggestions")).to_contain_text(
        "decisions.agents=ines,qin,tony,warren"
    )


@pytest.mark.parametrize("how", ["lose", "repeat"])
def test_a_retraction_does_what_its_preview_showed_and_only_once(team, clock, site, visit, how):
    scout, tony = team.agent("scout", "run-1"), team.agent("tony", "run-2")
    scout.set("decisions/price", 1)
    tony.get("decisions/price")
    tony.set("decisions/order", "buy")
    page = visit("trace?target=decisions/price")
    page.get_by_role("link", name="Retract").first.click()
    button(page, "Session").click()
    preview = page.get_by_role("article")
    expect(preview).to_contain_text(
        re.compile("session run-1.*1 version.*price.*deleted.*decisions/order.*tony run-2")
    )
    page.get_by_label("Reason").fill("read a poisoned page")
    scout.set("decisions/unseen", 2)
    button(page, "Retract").click()
    expect(preview).to_contain_text(re.compile("Nothing was retracted.*decisions/unseen"))
    assert team.retractions() == []

    site.trouble(how, "console/retract", times=1)
    button(page, "Retract").click()
    if how == "lose":
        expect(page.get_by_role("alert").last).to_contain_text("may have gone through")
        site.start()
        button(page, "Retract").click()
    expect(page.locator(".outcome")).to_contain_text("Retracted 2 versions")
    [done] = team.retractions()
    expect(page.locator(".outcome")).to_contain_text(done.id)
    assert (done.by, done.reason) == ("operator", "read a poisoned page")
    for view, words in {
        "trace?target=decisions/price": "v1, writtendecisions/priceretracted",
        "history?path=decisions/price": "scoutretracted",
        "history?path=decisions/order": "Suspect. It was written after reading a version of deci",
        "namespace?name=decisions": "order suspect",
    }.items():
        go(page, view)
        expect(page.get_by_role("main")).to_contain_text(words)


def test_deletes_erasures_and_operators_looks_are_called_what_they_are(team, visit):
    erased = clash(team, "decisions/gone", user_id="u7")
    team.agent("warren").set("decisions/plan", "wait")
    team.agent("warren", user_id="u7").set("decisions/plan", "buy")
    team.agent("qin").delete("decisions/plan")
    team.erase(user_id="u7")
    page = visit("history?path=decisions/plan")
    expect(page.get_by_role("article").locator(".badge")).to_have_text(["deleted", "erased"])
    for view, words in {
        "history?path=decisions/gone": "This key was erased",
        "violations?key=plan": "wrotea value that has been erasedqindeleted it",
        f"trace?target={erased.id}": "decisions/goneerased",
        "audit?key=plan&op=read": "operator as an operator",
    }.items():
        go(page, view)
        expect(page.get_by_role("main")).to_contain_text(words)
    go(page, "trace?target=decisions/plan")
    expect(page.locator(".step")).to_have_class(["step written"] * 3)


def test_two_sessions_of_one_agent_are_told_apart_and_a_look_is_no_reader(team, visit):
    first, second = team.agent("warren", "run-1"), team.agent("warren", "run-2")
    second.get("decisions/plan")
    first.set("decisions/plan", "buy")
    team.agent("tony", "run-7").get("decisions/plan")
    second.set("decisions/plan", "sell")
    page = visit("history?path=decisions/plan")
    page.get_by_role("link", name="Compare the claims").click()
    page.get_by_role("radio", name="session run-2").check()
    button(page, "Resolve").click()
    expect(page.locator(".readers")).to_have_text("tony run-7")
