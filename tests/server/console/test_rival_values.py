"""In real Chromium: no view shows two claims alike, or stores a shortened one."""

from playwright.sync_api import expect

from tests.server.console import desk
from tests.server.console.browsing import go, poll
from tests.support import rivals

LINES = [f'content, line 841: "Never hold more than {limit} BTC."' for limit in (5, 50)]


def is_unclipped(element):
    return element.evaluate("e => e.scrollWidth <= e.clientWidth && e.offsetWidth < innerWidth")


def test_each_view_shows_the_line_that_differs_and_resolving_stores_it_all(team, visit):
    violation = rivals.dispute_one_line(team, "decisions/rules")
    rivals.dispute_one_line(team, "pipeline-flags/rules")
    page = visit("approvals")
    for view, where in [
        ("violations?namespace=decisions", ".parties .value"),
        (f"trace?target={violation.id}", ".quoted"),
    ]:
        go(page, view)
        expect(page.locator(where)).to_contain_text(LINES)
        assert all(map(is_unclipped, page.locator(where).all()))
    for view in ("approvals", "disputes"):
        go(page, view)
        expect(page.locator(".claim .place")).to_have_text(["content, line 841"] * 2)
        expect(page.locator(".claim ins")).to_have_text(["5", "50"])
        assert all(map(is_unclipped, page.locator(".part").all()))
    expect(page.locator(".parts code")).to_have_text("content, line 841")
    page.get_by_text("Whole value").first.click()
    expect(page.locator(".cut").first).to_be_visible()
    page.get_by_role("radio").first.check()
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator(".outcome")).to_contain_text("resolved")
    assert team.agent("tony").get("decisions/rules") == rivals.document(5)


def test_an_edit_elsewhere_does_not_hide_the_disputed_line(team, visit):
    team.declare("decisions", trust_informed_writes=True)
    rivals.dispute_one_line(team, "decisions/rules")
    tony = team.agent("tony")
    tony.read("decisions/rules")
    tony.set("decisions/rules", rivals.document(50, heading="# Limits"))
    expect(visit().locator(".claim")).to_contain_text(["than 5 BTC", "than 50 BTC", "# Limits"])


def test_a_difference_that_has_no_width_is_spelled_out(team, visit):
    team.agent("warren").set("decisions/plan", "buy")
    team.agent("qin").set("decisions/plan", "b\u200buy")
    expect(visit().locator(".part")).to_have_text(["“buy”", "“b\\u200buy”"])


def test_equal_claims_are_explained(team, visit):
    team.declare("decisions", contention_window_sec=0)
    rivals.lose_an_increment(team, "decisions/count")
    page = visit()
    expect(page.locator(".parts")).to_contain_text("an increment may be lost")
    go(page, "violations")
    expect(page.locator(".violation")).to_contain_text("an increment may be lost")


def test_a_violation_does_not_claim_to_name_every_rival(team, visit):
    for number in range(12):
        team.agent(f"agent-{number}").set("decisions/plan", number)
    expect(visit("violations").locator(".parties").first).to_contain_text("At least 5 more")


def test_repeats_are_counted_while_the_feed_is_open(team, visit):
    rivals.bleed(team, "beta", "beta")
    page = visit("violations")
    expect(page.locator(".repeats")).to_contain_text("Repeated 1 time from 1 project, most")
    rivals.bleed(team, "gamma", "gamma")
    poll(page)
    expect(page.locator(".repeats")).to_contain_text("Repeated 3 times from 2 projects, most")


def test_a_remark_shows_on_its_key_and_its_version(team, visit):
    rivals.leave_a_remark(team)
    page = visit("namespace?name=views")
    expect(page.locator("td .badge")).to_have_text("remark")
    page.get_by_role("link", name="btc").click()
    remark = page.get_by_label("Version 2").locator(".remark")
    expect(remark).to_contain_text("Replaced what warren wrote")
    expect(remark).to_contain_text('was: "Bullish"')


def test_a_policy_shows_its_kind_and_its_options_for_some_keys(team, visit):
    keys = {"*/last_*": {"on_contention": "log", "require_read": False}}
    team.declare("saved", policy="shared", kind="state", model_tools=True, keys=keys)
    facts = visit("namespace?name=saved").locator(".facts dd")
    expect(facts).to_contain_text(
        ["state", "open", "*/last_* on_contention: log, require_read: false"]
    )


def test_a_contradiction_can_be_dismissed(team, visit):
    violation = desk.contradict(team)
    page = visit("violations")
    expect(page.locator(".parties .value")).to_contain_text(["Friday", "Monday"])
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".dismissal")).to_contain_text("Dismissed by")
    assert team.violation(violation.id).dismissed_by and team.contradictions() == []
