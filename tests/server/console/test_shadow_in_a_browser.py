from playwright.sync_api import expect

from agentambit._util.patience import Patience
from agentambit.client.shadowed import Shadowed
from tests.server.console.browsing import go, poll


def test_a_banner_says_where_nothing_is_enforced_until_the_app_enforces(team, clock, visit):
    team.declare("notes", policy="shared")
    page = visit()
    banner = page.get_by_text("nothing is enforced")
    expect(banner).to_have_count(0)

    Shadowed(team, Patience()).agent("warren").set("notes/btc", "Bullish")
    team.agent("qin").get("notes/btc")
    poll(page)
    go(page, "violations")
    expect(banner).to_contain_text("Shadow mode in notes:")

    clock.advance(seconds=3600)
    team.agent("qin").get("notes/btc")
    poll(page)
    expect(banner).to_have_count(0)


def test_a_violation_says_when_it_was_not_enforced(team, visit):
    team.declare("notes", policy="isolated", scope_by="project")
    team.agent("warren", project_id="alpha").set_many({"notes/a": 1, "notes/b": 2})
    Shadowed(team, Patience()).agent("qin", "s", "beta").get("notes/a")
    team.agent("qin", "s", "beta").get("notes/b")
    page = visit()
    go(page, "violations")
    rows = page.locator("article.violation")
    expect(rows).to_have_count(2)
    expect(rows.filter(has_text="In shadow: not enforced")).to_contain_text("notes/a")
