"""In real Chromium: the page acts on what was seen, stays true, and survives a bad network."""

import re
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from agentambit import Blocked
from agentambit.audit import trace
from agentambit.knowledge import Knowledge
from agentambit.server import tokens
from tests.server.console import desk
from tests.server.console.browsing import button, go, poll
from tests.server.console.desk import clash
from tests.support import rivals


def places(locator):
    """Where each element is on the page, however far that is scrolled."""
    return locator.evaluate_all("all => all.map(e => e.getBoundingClientRect().top + scrollY)")


# The page acts on what was seen


@pytest.mark.parametrize("view", ["approvals", "briefing"])
def test_a_card_decided_elsewhere_keeps_its_place_and_a_new_one_waits(team, clock, visit, view):
    asked = []
    for text in ("First?", "Second?"):
        asked.append(team.agent("inbox").request_approval(text))
        clock.advance(seconds=1)
    page = visit(view)
    approve = button(page, "Approve")
    expect(approve).to_have_count(2)
    before = places(approve)
    team.decide(asked[0].id, approve=False, by="maria")
    team.agent("inbox").request_approval("Third?")
    poll(page)
    expect(page.locator(".flag")).to_contain_text("This was rejected by maria.")
    expect(button(page, "Show 1 new")).to_be_visible()
    assert places(approve) == before
    approve.first.click(force=True)
    assert [each.text for each in team.approvals()] == ["Second?", "Third?"]
    button(page, "Show 1 new").click()
    expect(page.locator(".question")).to_have_text(["Second?", "Third?"])


def test_claims_stay_as_read_and_the_outcome_names_the_scope_and_value(team, clock, visit):
    for project in ("alpha", "beta"):
        clash(team, "project-memory/plan", project_id=project)
        clock.advance(seconds=1)
    page = visit()
    beta, alpha = (page.get_by_role("article").nth(at) for at in (0, 1))
    alpha.get_by_label("Reason").fill("as agreed")
    before = places(page.locator(".claim"))
    team.agent("warren", project_id="alpha").set("project-memory/plan", "short")
    team.agent("warren", project_id="beta").set("project-memory/plan", "buy")  # the same claim
    poll(page)
    expect(alpha.locator(".flag")).to_contain_text("The claims have changed.")
    expect(button(alpha, "Resolve")).to_be_disabled()
    assert places(page.locator(".claim")) == before

    beta.get_by_role("radio", name="qin").check()
    button(beta, "Resolve").click()
    expect(beta).to_contain_text(re.compile("resolved to qin’s claim in project beta.*sell"))
    assert team.agent("ines", project_id="beta").get("project-memory/plan") == "sell"
    button(alpha, "Show it").click()
    expect(alpha).to_contain_text("short")
    expect(alpha.get_by_label("Reason")).to_have_value("as agreed")
    page.reload()
    expect(page.get_by_label("Reason")).to_have_value("as agreed")


def test_approving_a_write_held_in_a_closed_session_is_warned_of(team, visit):
    team.declare("scratch", policy="isolated", scope_by="session", on_contention="hold")
    clash(team, "scratch/plan", session_id="s1")
    team.close_session("s1")
    page = visit("approvals")
    button(page, "Approve").click()
    expect(page.get_by_label("approving stores a value there again")).to_be_focused()
    assert len(team.approvals()) == 1
    page.get_by_label("approving stores a value there again").check()
    button(page, "Approve").click()
    expect(page.locator(".outcome")).to_contain_text("approved")


# One scope is never shown under another's name


@pytest.mark.parametrize("how", ["refuse", "delay"])
def test_a_failed_or_late_answer_shows_nothing_of_another_scope(team, site, visit, how):
    for project in ("alpha", "beta"):
        team.agent("warren", project_id=project).set(f"project-memory/of-{project}", 1)
        clash(team, "project-memory/plan", f"{project}’s", project_id=project)
    page = visit("namespace?name=project-memory&scope=project=alpha")
    main = page.get_by_role("main")
    expect(main).to_contain_text("of-alpha")
    trouble = site.trouble(how, "console/(keys|disputes).*beta")
    page.get_by_role("link", name="Other scopes").click()
    page.get_by_role("link", name="project beta").click()
    expect(page.locator("section .notice")).to_contain_text(re.compile("Trying again|Loading"))
    expect(main).not_to_contain_text("alpha")

    go(page, "disputes?project=alpha")
    expect(main).to_contain_text("alpha’s")
    with page.expect_request(re.compile("disputes.*beta")):
        page.get_by_label("Project", exact=True).fill("beta")
    expect(page.get_by_role("article")).to_have_count(0)
    page.get_by_label("Project", exact=True).fill("alpha")
    expect(main).to_contain_text("alpha’s")
    trouble.over.set()
    poll(page)
    expect(main).not_to_contain_text("beta")


def test_a_scope_is_found_by_its_name_and_links_and_back_keep_it(team, visit):
    team.declare("own", policy="isolated", scope_by="user")
    handles = [team.agent("warren", user_id=f"u{number}") for number in range(230)]
    team.commit([each.stage("own/plan", f"of u{n}") for n, each in enumerate(handles)])
    page = visit("namespace?name=own")
    page.get_by_label("Find a scope").fill("user u225 ")
    expect(page.locator("a.scope")).to_have_text(["no project · user u225"])
    page.locator("a.scope").click()
    page.get_by_role("link", name="plan").click()
    main = page.get_by_role("main")
    for link, rows in [("Trace", ".step"), ("Audit", "tbody tr:has-text('warren')")]:
        main.get_by_role("link", name=link, exact=True).click()
        expect(page.locator(rows)).to_contain_text(["user u225"])
        expect(page.locator(rows)).to_have_count(1)
        page.go_back()
    page.go_back()
    expect(page.locator("td.preview")).to_have_text("of u225")
    team.erase(user_id="u225")
    page.reload()
    expect(page.get_by_text("No keys here")).to_be_visible()


def test_a_disputes_trace_keeps_its_scope(team, visit):
    for project in ("alpha", "beta"):
        clash(team, "project-memory/plan", project_id=project)
    page = visit("disputes?project=alpha")
    page.get_by_role("link", name="Trace").click()
    expect(page.locator(".step .badge")).to_have_text(["project alpha"] * 2)


# The page is never stale while it looks live


def test_a_page_catches_up_after_a_restart(team, site, visit):
    clash(team, "decisions/old", "a secret", user_id="u7")
    page = visit()
    expect(page.get_by_role("article")).to_contain_text("a secret")
    site.stop()
    poll(page)
    expect(page.locator(".banner")).to_contain_text("may be out of date")
    team.erase(user_id="u7")
    clash(team, "decisions/new")
    site.start()
    poll(page)
    expect(page.get_by_role("main")).not_to_contain_text("a secret")
    button(page, "Show 1 new").click()
    expect(page.get_by_role("article")).to_contain_text("decisions/new")
    expect(page.locator(".banner")).to_be_hidden()


def test_a_hung_server_gives_a_banner(site, visit):
    page = visit()
    hang = site.trouble("delay", "status")
    expect(page.locator(".banner")).to_contain_text("not answering")
    hang.over.set()
    poll(page)
    expect(page.locator(".banner")).to_be_hidden()


def test_erased_values_leave_every_open_view_and_other_drafts_stay(team, visit):
    clash(team, "decisions/other")
    violation = clash(team, "decisions/plan", "a secret", "the secret", user_id="u7")
    clash(team, "pipeline-flags/on", "a secret", "the secret", user_id="u7")
    team.declare("knowledge", policy="shared")
    Knowledge(team.agent("ops", user_id="u7"), "knowledge").remember("A secret.", importance=1)
    desk.contradict(team, "secret", user_id="u7")
    blame = desk.write_together(team, "A secret.", user_id="u7")
    first = visit()
    first.get_by_role("article", name="other").get_by_label("Reason").fill("mine")
    card = first.get_by_role("article", name="plan")
    card.get_by_label("Another value").check()
    card.get_by_label("New value").fill("a secret, edited")
    card.get_by_role("radio").first.check()
    pages = [first]
    for view in ["briefing", "namespace?name=decisions", "history?path=decisions/plan", blame, ""]:
        pages.append(first.context.new_page())
        pages[-1].goto(f"{first.url.partition('#')[0]}#/{view or f'trace?target={violation.id}'}")
        expect(pages[-1].get_by_role("main")).to_contain_text("secret")
    expect(pages[1].get_by_text("A secret.")).to_be_visible()
    team.erase(user_id="u7")
    for page in pages:
        poll(page)
        expect(page.get_by_role("main")).not_to_contain_text("secret")
    assert "secret" not in first.evaluate("JSON.stringify(sessionStorage)")
    expect(first.get_by_label("Reason")).to_have_value("mine")


def test_an_expired_dispute_and_a_quick_decision_are_noticed(team, clock, visit):
    for agent in ("warren", "qin"):
        team.agent(agent).set("decisions/plan", agent, ttl_sec=5)
    page = visit()
    expect(page.get_by_role("article")).to_be_visible()
    clock.advance(seconds=6)
    poll(page)
    expect(page.locator(".flag")).to_contain_text("has ended")
    go(page, "approvals?show=decided")
    expect(page.get_by_text("No decisions yet")).to_be_visible()
    team.decide(desk.hold_a_write(team), approve=True, by="maria")
    poll(page)
    expect(page.get_by_role("article")).to_contain_text(
        re.compile("asked to write.*by maria", re.S)
    )


# A retry is recognised


@pytest.mark.parametrize("how", ["lose", "repeat"])
def test_an_action_that_is_sent_twice_is_done_once_and_says_so(team, site, visit, how):
    clash(team, "decisions/plan")
    desk.hold_a_write(team)
    page = visit("briefing")
    page.get_by_role("radio", name="warren").check()
    for label, route in [("Resolve", "resolve"), ("Approve", "decide")]:
        site.trouble(how, f"console/{route}", times=1)
        button(page, label).click()
        if how == "lose":
            expect(page.get_by_role("alert")).to_contain_text("may have gone through")
            site.start()
            poll(page)
            expect(page.locator(".flag")).to_be_visible()
            button(page, label).click()
        expect(button(page, label)).to_have_count(0)
    expect(page.locator(".outcome")).to_contain_text(["approved", "resolved"])
    expect(page.locator(".outcome .callout")).to_have_count(0)
    assert team.agent("ines").read("decisions/plan").version == 3
    assert team.agent("ines").read("pipeline-flags/trading").version == 2


# The evidence is right


def test_a_trace_follows_an_approved_write_with_dates_and_says_where_it_is_cut(
    team, visit, monkeypatch
):
    monkeypatch.setattr(trace, "MOST_LEVELS", 1)
    held = desk.hold_a_write(team)
    team.decide(held, approve=True, by="maria")
    ines, sam = team.agent("ines"), team.agent("sam")
    ines.get("pipeline-flags/trading")
    ines.set("decisions/order", "buy")
    sam.get("decisions/order")
    page = visit(f"trace?target={held}")
    written = page.locator(".step.written")
    expect(written.locator(".path")).to_have_text(
        [*["pipeline-flags/trading"] * 2, "decisions/order"]
    )
    expect(written.last).to_contain_text(str(team.now().year))
    expect(written.last).not_to_contain_text("No readers")
    written.last.get_by_role("link", name="Trace on from here").click()
    expect(page.locator(".step.read .name")).to_have_text(["sam"])


# Counts agree, and things can be found


def test_a_count_leads_to_what_it_counted(team, clock, visit):
    team.declare("quiet", policy="shared", on_contention="log")
    clash(team, "decisions/old")
    clock.advance(minutes=2)
    clash(team, "decisions/plan")
    clash(team, "quiet/plan")
    rivals.bleed(team, "beta")
    clock.advance(days=7, minutes=-1)
    rivals.bleed(team, "beta", "beta")
    team.agent("tony").set("market-state/calm", 1)
    page = visit("namespaces")
    for name, caption in {
        "decisions": "1 contention",
        "quiet": "1 only logged",
        "tenants": "1 bleed2 repeated",
        "market-state": "In use, with no violations",
        "pipeline-flags": "Not used yet",
    }.items():
        expect(page.get_by_role("article", name=name)).to_contain_text(caption)
    button(page, "30 days").click()
    page.get_by_role("link", name="decisions").click()
    page.get_by_role("link", name="2 contention").click()
    expect(page.locator(".tally")).to_have_text("2 violations")
    go(page, "briefing")
    page.get_by_role("link", name="0 Violations in 24 hours").click()
    expect(page.get_by_label("Since")).to_have_value("24h")
    page.get_by_role("link", name="2 repeated").click()
    expect(page.locator(".tally")).to_have_text("2 events")


def test_pages_do_not_repeat_rows_and_back_restores_them(team, visit):
    for agent in ("warren", "qin"):
        team.agent(agent).set_many({f"decisions/k{n}": agent for n in range(52)})
    page = visit("violations?agent=qin")
    paths = page.locator(".violation .path")
    expect(paths).to_have_count(50)
    clash(team, "decisions/late")
    button(page, "Next").click()
    expect(paths).to_have_text(["decisions/k1", "decisions/k0"])
    paths.first.click()
    page.go_back()
    expect(paths).to_have_text(["decisions/k1", "decisions/k0"])
    expect(page.get_by_label("Agent")).to_have_value("qin")
    button(page, "Previous").click()
    expect(paths.first).to_have_text("decisions/late")


def test_disputes_are_found_by_name_and_deleted_keys_by_their_audit(team, clock, visit):
    for key in ("plan", "plan-b"):
        clash(team, f"decisions/{key}")
        clock.advance(seconds=1)
    for agent, city in [("warren", "Lima"), ("qin", "Oslo")]:
        Knowledge(team.agent(agent), "decisions").store_entity("Acme Logistics", city=city)
    page = visit()
    page.get_by_label("Search").fill("plan ")
    expect(page.locator("h2.path")).to_have_text(["decisions/plan", "decisions/plan-b"])
    page.get_by_label("Search").fill("acme log")
    expect(page.locator("h2.path")).to_have_text(["Acme Logistics · city"])

    team.agent("tony").set("market-state/gone", 1)
    team.agent("tony").delete("market-state/gone")
    go(page, "namespace?name=market-state")
    page.get_by_role("link", name="Deleted keys").click()
    page.get_by_role("link", name="market-state/gone").click()
    expect(page.get_by_role("article", name="Version 2")).to_contain_text("deleted")


# Smaller things


def test_an_old_printed_link_leaves_a_lasting_sign_in(site, visit):
    page, printed = visit("audit"), site.served.operator_token
    page.goto(f"{site.url}/#token={printed}")
    site.start()
    for _ in ("it dies while in use", "it is followed again"):
        with page.expect_response(lambda answer: "status" in answer.url and answer.ok):
            poll(page)
        expect(page.get_by_role("heading", name="Audit")).to_be_visible()
        page.goto(f"{site.url}/#token={printed}")


def test_a_token_that_is_revoked_while_in_use_is_called_that(team, site, visit):
    page = visit()
    tokens.revoke(team, site.token)
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    expect(page.get_by_role("heading", name="Sign in to Ambit")).to_be_visible()


def test_the_menu_fits_a_phone_on_its_side_and_jobs_can_be_run(team, visit):
    page = visit("briefing", {"width": 740, "height": 340})
    button(page, "Issue the briefing").click()
    expect(page.get_by_text("briefing issued just now")).to_be_visible()
    button(page, "More").click()
    expect(page.locator(".occasional")).to_be_in_viewport(ratio=1)


def test_the_key_of_an_outsiders_violation_leads_somewhere(team, visit):
    team.declare("project-memory", agents=["warren"])
    team.agent("warren", project_id="alpha").set("project-memory/plan", 1)
    for key in ("plan", "pla"):
        with suppress(Blocked):
            team.agent("sam").get(f"project-memory/{key}")
    page = visit("violations")
    page.get_by_role("link", name="project-memory/plan").click()
    expect(page.get_by_role("main")).to_contain_text(re.compile("project alpha.*v1"))
    page.go_back()
    page.get_by_role("link", name="project-memory/pla", exact=True).click()
    page.get_by_role("link", name="project alpha").click()
    expect(page.locator("td.lead")).to_have_text("plan")
