import pytest
from playwright.sync_api import expect

from agentambit.rooms import Door
from tests.server.console.browsing import PHONE, button, go, poll

SEND = "**/rooms/site"
pytestmark = pytest.mark.usefixtures("talked")


def said(team):
    return [m.text for m in Door(team.agent("sam"), "site").read() if m.author == "operator"]


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.get_by_role("button", name="Send", exact=True).click()


@pytest.fixture
def page(visit):
    page = visit("room?name=site")
    expect(page.get_by_role("log")).to_contain_text("The concrete is booked")
    return page


def test_it_says_whether_anyone_is_listening(team, clock, page):
    warning = page.get_by_text("Nobody is listening")
    expect(warning).to_contain_text("has stopped")
    team.operator("room").renew_lease("rooms/site", 6)
    poll(page)
    expect(warning).to_have_count(0)
    clock.advance(seconds=7)
    poll(page)
    expect(warning).to_contain_text("crashed")
    go(page, "rooms")
    expect(page.get_by_role("article")).to_contain_text("not responding")
    team.operator("room").renew_lease("rooms/site", 6)
    poll(page)
    expect(page.get_by_role("article")).to_contain_text("listening")


def test_a_seat_that_has_left_is_refused_and_still_drawn_as_an_agent(team, page):
    page.get_by_label("To", exact=True).select_option("materials")
    team.agent("materials").append("rooms/site", {"kind": "unseated"})
    team.operator("room").resolve("rooms/site/card", {"goal": "", "seats": []})
    poll(page)
    expect(page.get_by_label("To", exact=True)).to_contain_text("materials (has left)")
    send(page, "For you alone")
    expect(page.get_by_role("alert")).to_contain_text("called 'materials'")
    expect(page.get_by_label("Message", exact=True)).to_have_value("For you alone")
    assert said(team) == []
    page.reload()
    expect(page.locator(".message.person .name")).to_have_text(["priya"])
    page.get_by_label("To", exact=True).select_option("priya")
    send(page, "For priya")
    expect(page.locator(".message").last).to_contain_text("to priya")


def test_typing_goes_on_while_a_slow_message_is_sent(team, page):
    waiting = []
    page.route(SEND, lambda route: waiting.append(route), times=1)
    send(page, "First")
    page.get_by_label("Message", exact=True).press_sequentially("Second")
    waiting[0].continue_()
    expect(page.get_by_role("log")).to_contain_text("First")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text("Second")
    assert said(team) == ["First", "Second"]


def lose_the_answer(page, text):
    page.route(SEND, lambda route: (route.fetch(), route.abort()), times=1)
    send(page, text)
    expect(page.get_by_role("alert")).to_contain_text("not confirmed")


def test_a_message_whose_answer_is_lost_is_posted_once_even_after_a_reload(team, page):
    lose_the_answer(page, "Yes")
    page.get_by_label("Message", exact=True).fill("Next")
    page.reload()
    button(page, "Send again").click()
    expect(page.locator(".outbox q")).to_have_count(0)
    expect(page.get_by_label("Message", exact=True)).to_have_value("Next")
    assert said(team) == ["Yes"]

    lose_the_answer(page, "Yes")
    button(page, "Discard").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    send(page, "Yes")
    expect(page.get_by_role("log").get_by_text("Yes", exact=True)).to_have_count(3)


def test_an_open_room_catches_up_after_the_server_restarts(team, site, page):
    site.stop()
    poll(page)
    expect(page.locator(".banner")).to_be_visible()
    Door(team.agent("sam"), "site").say("While it was down")
    site.start()
    poll(page)
    expect(page.get_by_role("log").get_by_text("While it was down")).to_have_count(1)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_reader_keeps_their_place(team, visit):
    door = Door(team.agent("sam"), "site")
    for number in range(110):
        door.say(f"line {number}.")
    page = visit("room?name=site", PHONE)
    expect(page.get_by_text("line 109.")).to_be_in_viewport()
    expect(page.get_by_text("project default")).to_be_in_viewport()
    page.evaluate("scrollTo(0, 0)")
    top = page.get_by_text("line 10.")
    before = top.bounding_box()["y"]
    page.get_by_role("button", name="Show earlier messages").click()
    expect(page.get_by_text("line 0.")).to_be_attached()
    send(page, "Noted")
    expect(page.get_by_role("log")).to_contain_text("Noted")
    assert top.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_an_erased_message_leaves_the_open_room(team, page):
    team.erase(user_id="priya")
    poll(page)
    expect(page.locator("main")).not_to_contain_text("Can I tell the client")
    expect(page.get_by_role("log")).to_contain_text("The concrete is booked")


def test_an_operator_sets_preferences(team, page):
    page.get_by_text("Your summaries").click()
    page.get_by_label("How you like your summaries").fill("Figures first")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert Door(team.operator(), "site").preferences() == "Figures first"


def test_a_room_that_does_not_exist_has_no_message_box(visit):
    page = visit("room?name=nowhere")
    expect(page.get_by_role("alert")).to_contain_text("no room")
    expect(page.get_by_label("Message", exact=True)).to_be_hidden()
