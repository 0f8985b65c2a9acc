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
