from itertools import combinations

import pytest
from playwright.sync_api import expect

from agentambit.knowledge import Knowledge, briefing, consolidate
from tests.server.console import desk
from tests.server.console.browsing import LAPTOP, PHONE, go, poll

ALPHA = "graph?namespace=knowledge&scope=project%3Dalpha"


def view_of(team, agent="ops", project="alpha", user=None):
    return Knowledge(team.agent(agent, project_id=project, user_id=user), "knowledge")


@pytest.fixture
def graph(team):
    return desk.learn(team, "alpha")


def node(page, name):
    return page.get_by_role("group", name="Graph").get_by_role("button", name=name, exact=True)


def aside(page):
    return page.get_by_role("complementary", name="Entity")


def switch(page, name):
    page.get_by_role("link", name="Other scopes").click()
    page.get_by_role("link", name=name).click()


def test_one_graph_of_many_is_found_by_its_scopes_name(team, visit):
    team.declare("knowledge", policy="isolated", scope_by="project")
    team.agent("ops", project_id="p5x").set("knowledge/note", "no graph")
    for number in range(60):
        view_of(team, project=f"p{number}").store_entity(f"Depot {number}")
    page = visit("graph")
    scopes = page.locator("a.scope")
    expect(page.locator(".tally")).to_have_text("60 graphs")
    expect(scopes).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(scopes).to_have_count(10)
    page.get_by_label("Find a scope").fill("p5")
    expect(scopes).to_have_count(11)
    page.get_by_label("Find a scope").fill("knowledge · project p57")
    expect(scopes).to_have_text(["knowledge · project p57"])
    scopes.click()
    expect(node(page, "Depot 57")).to_be_visible()
    expect(page.locator(".heading")).to_contain_text("knowledge · project p57")
    page.go_back()
    expect(scopes).to_have_text(["knowledge · project p57"])


def test_a_link_to_a_scope_without_a_graph_shows_no_other(graph, visit):
    page = visit("graph?namespace=knowledge&scope=project%3Dbeta")
    expect(page.get_by_text("There is none in knowledge · project beta")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("Acme")
    switch(page, "knowledge · project alpha")
    expect(node(page, "Acme Logistics")).to_be_visible()


def test_a_failed_switch_leaves_nothing_under_the_new_name(graph, team, visit):
    view_of(team, project="beta").store_entity("Borealis")
    page = visit(ALPHA)
    expect(node(page, "Acme Logistics")).to_be_visible()
    page.route("**/graph/neighbourhood*", lambda route: route.abort())
    switch(page, "knowledge · project beta")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("Acme")
    page.unroute("**/graph/neighbourhood*")
    poll(page)
    expect(node(page, "Borealis")).to_be_visible()


def test_changes_are_offered_and_erasures_are_not_waited_for(graph, team, visit):
    page = visit("graph")
    expect(page.get_by_text("Showing 4 of 4 entities")).to_be_visible()
    view_of(team, user="u7").store_entity("Ulla")
    poll(page)
    page.get_by_role("button", name="Show changes").click()
    expect(page.get_by_text("Showing 5 of 5 entities")).to_be_visible()
    node(page, "Ulla").press("Enter")
    expect(aside(page).get_by_role("heading", name="Ulla")).to_be_visible()
    team.erase(user_id="u7")
    poll(page)
    expect(page.get_by_text("Showing 4 of 4 entities")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("Ulla")


def test_part_of_a_word_finds_and_back_keeps_the_choice(graph, visit):
    page = visit(ALPHA)
    page.get_by_label("Find an entity").press_sequentially("oka")
    expect(aside(page).get_by_role("heading", name="Dana Okafor")).to_be_visible()
    node(page, "Acme Logistics").press("Enter")
    expect(aside(page)).to_contain_text("Acme moved order 1042")
    go(page, "rooms")
    page.go_back()
    expect(aside(page).get_by_role("heading", name="Acme Logistics")).to_be_visible()
    expect(page.get_by_label("Find an entity")).to_have_value("oka")


def test_the_address_names_the_entity_even_if_it_is_not_drawn(graph, visit):
    graph.store_entity("<b>Far</b> & away?")
    page = visit(f"{ALPHA}&q=Dana&entity=%3Cb%3EFar%3C/b%3E+%26+away%3F")
    expect(aside(page).get_by_role("heading")).to_have_text(["<b>Far</b> & away?"])


def test_an_entity_shows_exact_numbers_held_changes_and_its_own_dispute(graph, team, visit):
    graph.store_entity("Acme Logistics", account=2**53 + 1, ledger={"ids": [2**63 - 1]})
    graph.store_entity("Dana Okafor", city="Lagos")
    for name in ("Acme Logistics", "Dana Okafor"):
        view_of(team, "inbox").store_entity(name, city="Oakland")
    team.declare("knowledge", on_contention="hold")
    assert not view_of(team, "sales").store_entity("Acme Logistics", lead_time_days=30)
    page = visit(f"{ALPHA}&entity=Acme+Logistics")
    for text in (str(2**53 + 1), str(2**63 - 1), "sales would set lead_time_days to 30"):
        expect(aside(page)).to_contain_text(text)
    page.get_by_role("link", name="Compare the claims").click()
    expect(page.get_by_role("article").get_by_role("heading")).to_have_text(
        ["Acme Logistics · city"]
    )
    assert '"Acme Logistics · city" in knowledge/' in "".join(
        briefing.lines(briefing.compose(team))
    )


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_a_hub_counts_its_relations_and_no_label_covers_another(graph, visit, size):
    for number in range(45):
        graph.relate_entities(f"Regional depot {number}", "SHIPS_THROUGH", "Acme Logistics")
    graph.relate_entities("Acme Logistics", "pays", "Dana Okafor")
    page = visit(f"{ALPHA}&q=Acme+Logistics", size)
    relations = aside(page).get_by_role("region", name="Relations")
    expect(relations.get_by_role("heading")).to_contain_text(" of 49)")
    drawn = page.locator(".node title").all_text_contents()
    assert all(name in relations.inner_text() for name in drawn)
    relations.get_by_role("button").click()
    expect(relations.get_by_role("listitem")).to_have_count(49)

    shown = page.locator(".network text:not(.unplaced)")
    boxes = shown.evaluate_all(
        "all => all.map(t => t.getBBox()).map(b => [b.x, b.y, b.width, b.height])"
    )
    assert len(boxes) >= len(drawn) * 0.8
    for (x, y, w, h), (x2, y2, w2, h2) in combinations(boxes, 2):
        assert min(x + w, x2 + w2) - max(x, x2) < 1 or min(y + h, y2 + h2) - max(y, y2) < 1
    node(page, "Dana Okafor").press("Enter")
    both = page.locator(".network .relation", has_text="pays")
    expect(both).to_contain_text("works at")


def test_each_community_has_its_own_colour(team, visit):
    team.declare("knowledge", policy="isolated", scope_by="project")
    graph = view_of(team)
    for number in range(23):
        graph.store_entity(f"Island {number}")
    consolidate(team)
    page = visit(ALPHA, LAPTOP)
    expect(page.locator(".node")).to_have_count(23)
    fills = page.locator(".node").evaluate_all("all => all.map(n => getComputedStyle(n).fill)")
    assert len(set(fills)) == 23


def test_the_briefing_follows_knowledge_and_runs_the_daily_jobs(graph, team, visit):
    page = visit("briefing", PHONE)
    expect(page.get_by_text("4 entities")).to_be_visible()
    view_of(team, user="u7").remember("Ulla rang", about=["Ulla"], importance=1)
    poll(page)
    expect(page.get_by_text("Ulla rang")).to_be_visible()
    expect(page.get_by_text("5 entities")).to_be_visible()
    page.get_by_role("button", name="Run the sleep cycle").click()
    expect(page.get_by_text("The sleep cycle has run")).to_be_visible()
    assert graph.recall("Ulla").entities[0].importance > 0
    page.get_by_role("button", name="Issue the briefing").click()
    expect(page.get_by_text("The briefing has been issued")).to_be_visible()
    assert "Ulla rang" in "".join(briefing.last_issued(team).lines)
    team.erase(user_id="u7")
    poll(page)
    expect(page.get_by_text("Ulla rang")).to_have_count(0)
