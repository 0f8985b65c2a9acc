"""The console as a person uses it, in real Chromium."""

import re
from urllib.parse import quote

from playwright.sync_api import expect

from agentambit.knowledge import Knowledge
from agentambit.rooms import Door
from tests.server.console import desk
from tests.server.console.browsing import AFAR, LAPTOP, PHONE, USUAL, button, go, poll
from tests.server.console.desk import clash

UNTRUSTED = ["not-from-secure-origin"] if AFAR else []  # the test's certificate is its own
BIG = 2**64 + 1


def test_signing_in_and_out(browser, site):
    page = browser.blank_page(LAPTOP)
    page.goto(f"{site.url}/")
    refusals = {
        " ": "Paste a token",
        "wröng": "revoked",
        site.served.token("warren"): "needs an operator",
    }
    for token, refusal in refusals.items():
        page.get_by_label("Operator’s token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(refusal)

    page.goto(f"{site.url}/#token={site.served.operator_token}")
    expect(page.get_by_role("navigation")).to_contain_text("operator")
    assert site.served.operator_token not in page.url
    page.reload()
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_role("heading", name="Sign in to Ambit")).to_be_visible()


def test_resolving_by_keyboard_keeps_the_value_exact_and_names_its_readers(team, visit):
    team.agent("warren").set("decisions/limit", {"wei": BIG, "rate": 1.0})
    team.agent("tony", "run-7").get("decisions/limit")
    team.agent("qin").set("decisions/limit", {"wei": BIG + 2, "rate": 2.0})
    page = visit(size=LAPTOP)
    claims = page.locator(".claim:visible")
    expect(claims).to_contain_text([str(BIG), str(BIG + 2)])
    left, right = (claim.bounding_box() for claim in claims.all())
    assert left["y"] == right["y"]

    page.keyboard.press("Tab")
    expect(button(page, "Skip to content")).to_be_focused()
    for key in ["Enter", *["Tab"] * 6, "ArrowDown", "Tab"]:
        page.keyboard.press(key)
    page.keyboard.type("qin has the later quote\n")

    expect(page.locator(".outcome")).to_be_focused()
    expect(page.locator(".readers")).to_have_text("tony run-7")
    entry = team.agent("ines").read("decisions/limit")
    assert repr(entry.value) == repr({"wei": BIG + 2, "rate": 2.0})
    assert (entry.agent_id, entry.reason) == ("operator", "qin has the later quote")
    assert entry.dispute is None


def test_a_dispute_that_moved_on_is_shown_and_not_overwritten(team, site, visit):
    clash(team, "decisions/plan", "buy", "sell")
    page = visit()
    page.get_by_label("Another value").check()
    page.get_by_label("New value").fill("{hold")
    page.get_by_label("Read it as JSON").check()
    button(page, "Resolve").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be read")

    page.get_by_label("Read it as JSON").uncheck()
    unaware = site.trouble("refuse", "status")
    team.agent("tony").set("decisions/plan", "short")
    button(page, "Resolve").click()
    expect(page.get_by_role("alert")).to_contain_text("The key changed meanwhile")
    expect(page.locator(".claim .value")).to_have_text(["“buy”", "“sell”", "“short”"])
    assert team.agent("ines").read("decisions/plan").value == "short"

    expect(page.get_by_label("New value")).to_have_value("{hold")
    button(page, "Resolve").click()
    expect(page.locator(".outcome")).to_contain_text("resolved")
    assert team.agent("ines").get("decisions/plan") == "{hold"

    team.agent("sam").set("decisions/plan", "a new quarrel")
    unaware.over.set()
    poll(page)
    button(page, "Show 1 new").click()
    expect(page.locator(".claim .value").last).to_have_text("“a new quarrel”")


def test_a_held_write_whose_key_changed_needs_a_second_look(team, site, visit):
    approval_id = desk.hold_a_write(team)
    page = visit("approvals")
    page.get_by_label("Note").fill("Looks good")
    page.keyboard.press("Enter")
    site.trouble("refuse", "status")
    team.agent("qin").set("pipeline-flags/trading", "exchange outage")
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was written")
    expect(page.locator(".claim").first).to_contain_text("exchange outage")
    button(page, "Approve").click()
    expect(page.get_by_label("I have seen the change")).to_be_focused()
    assert team.agent("tony").approval(approval_id).status == "pending"

    page.get_by_label("I have seen the change").check()
    button(page, "Approve").click()
    expect(page.locator(".outcome")).to_contain_text("approved")
    assert team.agent("tony").approval(approval_id).note == "Looks good"
    assert team.agent("ines").get("pipeline-flags/trading") == {"enabled": True}


def test_an_approval_decided_elsewhere_stands(team, site, visit):
    asked = team.agent("inbox").request_approval("Send it?")
    page = visit("approvals")
    page.get_by_label("Note").fill("No")
    site.trouble("refuse", "status")
    team.decide(asked.id, approve=True, by="maria")
    button(page, "Reject").click()
    expect(page.locator(".outcome")).to_contain_text(re.compile("decided meanwhile.*by maria"))
    button(page, "Decided").click()
    expect(page.locator(".outcome")).to_have_count(0)
    expect(page.get_by_role("article")).to_contain_text("approved")


def test_the_morning_after_on_a_phone(team, clock, visit):
    """From remembering, through a night, to an approval granted from the briefing."""
    graph = desk.learn(team)
    Knowledge(team.agent("ops", project_id="beta"), "knowledge").store_entity("Northwind")
    asked = graph.request_approval("Send the drafted email to Acme?")
    clock.advance(hours=23)
    page = visit("", PHONE)
    expect(page.get_by_role("heading", level=1)).to_have_text("Good morning.")
    expect(page.get_by_text("Acme moved order 1042 to Thursday.")).to_be_visible()
    expect(button(page, "Approve")).to_be_in_viewport()
    button(page, "Approve").tap()
    expect(page.locator(".outcome")).to_contain_text("approved")
    expect(page.get_by_role("link", name="0 Pending approvals")).to_be_visible()
    decided = graph.agent.approval(asked.id)
    assert (decided.status, decided.decided_by) == ("approved", "operator")

    button(page, "More").tap()
    page.get_by_role("link", name="Graph", exact=True).tap()
    page.get_by_role("link", name="knowledge · project alpha").tap()
    button(page, "Dana Okafor").tap()
    expect(page.get_by_role("complementary")).to_contain_text("works at Acme Logistics")
    page.get_by_role("link", name="Other scopes").tap()
    page.get_by_role("link", name="knowledge · project beta").tap()
    expect(page.locator(".node")).to_have_text([re.compile("Northwind")])
    expect(page.get_by_role("main")).not_to_contain_text("Acme")


def test_the_feed_is_live_filterable_and_paged(team, site, visit):
    page = visit("violations")
    expect(page.get_by_text("No violations")).to_be_visible()
    unaware = site.trouble("refuse", "status")
    team.agent("warren", project_id="alpha").set("project-memory/thesis", "private")
    team.agent("warren", project_id="beta").get("project-memory/thesis")
    for agent in ("warren", "qin"):
        team.agent(agent).set_many({f"decisions/k{n}": agent for n in range(50)})
    unaware.over.set()
    poll(page)
    rows = page.get_by_role("article")
    expect(rows.first).to_contain_text("decisions/k49")
    expect(rows).to_have_count(50)
    button(page, "Next").click()
    expect(rows).to_contain_text(["warren" + "tried to read" + "project beta"])

    page.get_by_label("Search").fill("K4")
    expect(rows).to_have_count(11)
    page.get_by_label("Type").select_option("bleed")
    page.reload()
    expect(page.get_by_text("No violation matches")).to_be_visible()


def test_the_trace_shows_the_whole_chain(team, clock, visit):
    desk.disagree(team, clock)
    page = visit("violations")
    page.get_by_role("link", name="Trace").click()
    report = page.locator(".trace > ul > li:first-child li li li li > .step")
    expect(report).to_contain_text("written after reading" + "decisions/morning-report")
    expect(page.locator(".step.read")).to_contain_text(["Not told", "Not told", "Told of the"])


def test_the_audit_and_the_trace_lead_back_to_the_run(team, visit, tracer):
    with tracer.span() as trace_id:
        clash(team, "market-state/traced", "Bullish", "Neutral")
    page = visit("audit?key=traced", PHONE)
    expect(page.get_by_text(trace_id)).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    go(page, f"trace?target={team.violations()[-1].id}")
    expect(page.get_by_text(trace_id)).to_have_count(3)


def test_from_a_namespace_to_a_keys_diffs_and_its_audit(team, visit):
    warren = team.agent("warren", project_id="a/b")
    warren.commit([warren.stage("project-memory/n", {"size": n + 0.5}) for n in range(60)])
    clash(team, "decisions/plan", "buy", "sell")
    page = visit("namespaces")
    chart = page.get_by_role("article", name="decisions").get_by_role("img")
    expect(chart).to_have_accessible_name(re.compile("1 violation"))
    page.get_by_role("link", name="project-memory").click()
    expect(page.get_by_text("90 days, then archived")).to_be_visible()
    page.get_by_role("link", name="project a/b").click()
    page.get_by_role("link", name="n", exact=True).click()
    newest = page.get_by_role("article", name="Version 60")
    expect(newest.locator("del, ins")).to_have_text(["58.5", "59.5"])
    button(page, "Next").click()
    expect(page.get_by_role("article").first).to_have_accessible_name("Version 40")

    page.get_by_role("main").get_by_role("link", name="Audit").click()
    page.get_by_label("Operation").select_option("write")
    rows = page.locator("tbody tr")
    expect(rows.first).to_contain_text(re.compile("warren.*v60"))
    warren.set("project-memory/n", 0)
    poll(page)
    button(page, "Show 1 new").click()
    expect(rows.first).to_contain_text("v61")
    button(page, "Next").click()
    expect(rows.locator(".lead .meta")).to_have_text([f"v{n}" for n in range(11, 0, -1)])


def test_following_and_speaking_in_a_room(talked, team, visit):
    page = visit("rooms")
    page.get_by_role("link", name="site").click()
    said = page.get_by_role("log").locator(".message p")
    expect(said).to_contain_text(["Can I tell the client", "The concrete is booked"])
    door = Door(team.agent("sam"), "site")
    door.say("Rain is forecast.")
    poll(page)
    expect(said.last).to_have_text("Rain is forecast.")
    page.get_by_label("To", exact=True).select_option("materials")
    page.get_by_label("Message").fill("Move it to Friday.")
    page.keyboard.press("Enter")
    expect(said).to_have_count(4)
    last = door.read()[-1]
    assert (last.author, last.to, last.text) == ("operator", "materials", "Move it to Friday.")


def test_an_outage_is_announced_and_recovered_from(team, visit):
    page = visit()
    expect(page.get_by_text("No open disputes")).to_be_visible()
    page.context.set_offline(True)
    go(page, "approvals")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(".banner")).to_contain_text("may be out of date")
    page.context.set_offline(False)
    poll(page)
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


LOW_CONTRAST = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = (colours) => {
        for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => (v / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (e) =>
        e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
    return [...document.querySelectorAll("body *")].filter((e) => {
        if (![...e.childNodes].some((n) => n.nodeType === 3) || !e.checkVisibility()) return false;
        const ratio = luminance(behind(e)) / luminance([getComputedStyle(e).color]);
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((e) => e.outerHTML);
}"""
UNNAMED = re.compile(r"- (?:button|link|textbox|searchbox|combobox|radio|checkbox|img)(?! \")")


def test_every_view_keeps_text_as_text_fits_and_is_accessible(talked, team, visit):
    markup = "<img src=x onerror=alert(1)>"
    long = markup + "x" * 150
    path = f"decisions/{long}?#&%"
    team.agent(long).set(path, {long: long})
    team.agent(long).get(path)
    violation = team.agent("qin").set(path, long).violation
    team.agent(long).request_approval(long)
    desk.hold_a_write(team)
    graph = desk.learn(team)
    graph.store_entity(long, kind=long, wei=BIG)
    graph.remember(long, about=[long], importance=1)
    Door(team.agent(long), "site").say(long)
    desk.contradict(team, f"Friday {long}")
    blame = desk.write_together(team, long)

    page = visit(color_scheme="dark" if AFAR else "light")
    views = ["briefing", "disputes", "approvals", "violations", "namespace?name=decisions", "audit"]
    views += [f"history?path={quote(path)}", f"trace?target={violation.id}", "room?name=site"]
    views += [blame, f"retract?path={quote(path)}&version=1&agent_id={quote(long)}"]
    views += ["namespace?name=decisions&show=rollout"]
    for view in [*views, f"graph?q={quote(long)}"]:
        go(page, view)
        expect(page.locator("main > :not(.heading, .top)", has_text=markup).first).to_be_visible()
        assert page.locator("main img").count() == 0, view
        assert page.evaluate("document.documentElement.scrollWidth") == USUAL["width"], view
        assert page.evaluate(LOW_CONTRAST) == [], view
        assert not UNNAMED.search(page.locator("body").aria_snapshot()), view
    expect(page.get_by_role("complementary")).to_contain_text(str(BIG))


def test_it_can_be_installed_and_themed(visit):
    page = visit(size=LAPTOP, color_scheme="light")
    tools = page.context.new_cdp_session(page)
    assert tools.send("Page.getAppManifest")["errors"] == []
    obstacles = tools.send("Page.getInstallabilityErrors")["installabilityErrors"]
    assert {each["errorId"] for each in obstacles} <= {"in-incognito", *UNTRUSTED}
    page.get_by_label("Theme").select_option("dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 22)")
