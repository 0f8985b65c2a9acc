"""What a person outside a room needs: to know who hears, to be heard once, and a summary."""

import asyncio

import pytest

from agentambit import AmbitError, Blocked, InvalidInput
from agentambit.rooms import Door, Person, Room, Seat, list_rooms
from tests.support.server import serving_quickly


async def silent(turn):
    pass


async def answer(turn):
    if not any(message.author == turn.name for message in turn.record):
        await turn.say("Yes.")


async def test_a_room_says_whether_it_is_running_stopped_or_crashed(ws, clock):
    sam = ws.agent("sam")
    door = Door(sam, "site")
    async with Room(ws, "site"):
        assert (door.info().listening, list_rooms(sam)[0].status) == (True, "running")
        assert Door(ws.agent("sam", project_id="other"), "site").status() == "stopped"
        clock.advance(seconds=7)  # with no renewal, as when its process has died
        assert (door.info().listening, door.status()) == (False, "unresponsive")
    assert (door.info().listening, list_rooms(sam)[0].status) == (False, "stopped")


async def test_a_running_room_renews_its_lease_outside_the_audit(ws, clock, monkeypatch):
    monkeypatch.setattr("agentambit.rooms.hosting.RENEW_SEC", 0.01)
    async with Room(ws, "site"), asyncio.timeout(30):
        door, before = Door(ws.agent("sam"), "site"), len(ws.audit())
        clock.advance(seconds=7)
        while door.status() != "running":
            await asyncio.sleep(0.01)
        assert len(ws.audit()) - before <= 1  # the room's own read of its `started`


async def test_an_agents_token_sees_the_status_and_cannot_set_it(file_ws):
    with serving_quickly(file_ws) as served, served.open(served.token("sam")) as remote:
        async with Room(file_ws, "site"):
            assert Door(remote.agent("sam"), "site").info().listening
        with pytest.raises(InvalidInput, match="only an operator"):
            remote.agent("sam").renew_lease("rooms/site", 60)
        with pytest.raises(AmbitError, match="operator's token"):
            Door(remote.agent("sam"), "site").set_preferences("Short")
        file_ws.declare("rooms", agents=["priya"])
        with pytest.raises(Blocked):
            Door(file_ws.agent("sam"), "site").status()


async def test_a_repeated_message_is_posted_once(file_ws):
    async with Room(file_ws, "site"):
        pass
    door = Door(file_ws.agent("sam"), "site")
    assert [door.say(text, request_id="a") for text in ("one", "one", "two")] == [3, 3, 4]
    with serving_quickly(file_ws) as served:
        for token, number in ((None, 5), (served.token("lena"), 6)):
            with served.http(token) as http:
                request = {"json": {"text": "hi"}, "headers": {"Idempotency-Key": "b"}}
                answers = [http.post("/rooms/site", **request).json() for _ in range(2)]
            assert answers == [{"number": number}] * 2


async def test_people_can_be_addressed_and_a_seat_that_has_left_cannot(file_ws):
    async with Room(file_ws, "site", seats=[Seat("crane", silent), Seat("pump", silent)]) as room:
        await room.visit(Person("priya"))
        await room.unseat("crane")
        door = Door(file_ws.operator("sam"), "site")
        door.say("Hello", "priya")
        with pytest.raises(InvalidInput, match="nobody called 'crane'"):
            door.say("Hello", "crane")
        roster = door.roster()
        assert (roster.people, roster.agents) == (["priya", "sam"], ["crane", "pump"])


@pytest.mark.parametrize("name", ["crane", "assistant"])
async def test_an_operator_named_like_a_seat_is_answered_and_summarised_for(file_ws, name):
    async def assistant(turn):
        return f"As you like it: {turn.preferences}"

    seats = [Seat("crane", answer), Seat("pump", answer)]
    async with Room(file_ws, "site", seats=seats, assistant=assistant) as room:
        door = Door(file_ws.operator(name), "site")
        door.set_preferences("short")
        door.say("Ready?")
        await room.quiet()
        last = room.record()[-1]
    assert (last.to, last.text) == (f"{name} (operator)", "As you like it: short")
    assert door.preferences() == "short"
