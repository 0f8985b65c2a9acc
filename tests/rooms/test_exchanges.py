"""Ownership, budgets and summaries."""

import asyncio

import pytest

from agentambit.rooms import Budget, Person, Room, Seat
from tests.rooms.cast import PRIYA, Listener, answering, ask, insist, kinds, of_kind, until

PAIR = [answering("materials"), answering("labour")]


async def chatter(turn):
    await insist(turn, "And another thing")


@pytest.mark.parametrize("seats", [[], PAIR[:1]])
async def test_fewer_than_two_answers_need_no_summary(file_ws, seats):
    assistant = Listener("Unwanted")
    async with Room(file_ws, "site", seats=seats, assistant=assistant) as room:
        await ask(room)
        assert room.record()[-1].reason == "quiet"
    assert assistant.turns == []


async def test_the_asker_owns_the_exchange_after_leaving_and_others_only_steer(file_ws):
    slow, assistant = Listener(held=True), Listener("Yes.")
    async with Room(
        file_ws, "site", seats=[*PAIR, Seat("slow", slow)], assistant=assistant
    ) as room:
        priya, sam = await room.visit(PRIYA), await room.visit(Person("sam"))
        question = await priya.say("Thursday?")
        await slow.awake.wait()
        shown = [(person.name, person.preferences) for person in slow.turns[0].present]
        await priya.leave()
        await sam.say("Mind the crane")
        slow.go.set()
        await room.quiet()
    (turn,) = assistant.turns
    assert (turn.person, turn.preferences, turn.covered[0]) == (PRIYA, PRIYA.preferences, question)
    assert [message.to for message in of_kind(room, "summary")] == ["priya"]
    assert PRIYA.preferences not in repr(room.record())
    assert shown == [("priya", ""), ("sam", "")]


async def test_agents_read_the_summary_in_place_of_what_it_covers(file_ws):
    ear = Listener()
    seats = [*PAIR, Seat("ear", ear)]
    async with Room(file_ws, "site", seats=seats, assistant=Listener("In short")) as room:
        for question in ("One?", "Two?"):
            await ask(room, question)
        await room.post("Three", to="ear")
        await room.quiet()
    assert kinds(ear.turns[-1].record) == ["started", "arrived", "summary", "summary", "event"]
    assert ear.turns[0].record[2].text == "One?"
    assert len(of_kind(room, "said")) == 6


async def test_an_event_is_owed_no_summary_until_a_person_asks(file_ws):
    slow, assistant = Listener(held=True), Listener("Yes.")
    seats = [*PAIR, Seat("slow", slow, attention="named")]
    async with Room(file_ws, "site", seats=seats, assistant=assistant) as room:
        await room.post("Frost?", source="timer")
        await room.quiet()
        assert (len(of_kind(room, "said")), assistant.turns) == (2, [])
        await room.post("Check", to="slow")
        question = await (await room.visit(PRIYA)).say("Thursday?")
        slow.go.set()
        await room.quiet()
    assert [message.covers[0] for message in of_kind(room, "summary")] == [question.number]


async def test_the_assistant_drafts_again_after_an_arrival(file_ws):
    assistant = Listener("Yes.", held=True)
    async with Room(file_ws, "site", seats=PAIR, assistant=assistant) as room:
        await (await room.visit(PRIYA)).say("Thursday?")
        await assistant.awake.wait()
        await room.visit(Person("sam"))
        assistant.go.set()
        await room.quiet()
    (summary,) = of_kind(room, "summary")
    assert len(assistant.turns) == 2
    assert summary.covers == (3, summary.number - 1)


async def test_owners_are_served_in_turn_and_no_summary_hides_a_later_question(file_ws):
    assistant = Listener("Yes.", held=True)
    async with Room(file_ws, "site", seats=PAIR, assistant=assistant) as room:
        await (await room.visit(PRIYA)).say("Thursday?")
        await assistant.awake.wait()
        second = await (await room.visit(Person("sam"))).say("Crane?")
        closed = await until(room, "closed", second.number)
        assistant.go.set()
        await room.quiet()
    assert [(m.to, m.covers) for m in of_kind(room, "summary")] == [
        ("priya", (3, second.number - 1)),
        ("sam", (second.number, closed.number + 1)),
    ]


async def test_declining_is_final_even_across_a_restart(file_ws):
    assistant = Listener(None)
    room = Room(file_ws, "site", seats=PAIR, assistant=assistant)
    async with room:
        await ask(room)
    async with room:
        await room.quiet()
    assert len(assistant.turns) == 1
    assert [message.reason for message in of_kind(room, "skipped")] == ["declined"]


async def test_a_failed_summary_is_tried_at_each_closing_and_then_given_up(file_ws):
    async with Room(file_ws, "site", seats=PAIR, assistant=Listener(42)) as room:
        await ask(room)
        for failures in (1, 2, 3, 3):
            assert [failure.name for failure in room.failures] == ["assistant"] * failures
            await room.post("Tick")
            await room.quiet()
    assert [message.reason for message in of_kind(room, "skipped")] == ["failed"]


@pytest.mark.parametrize(("budget", "most"), [(Budget(), 50), (Budget(turns=5), 5)])
async def test_two_agents_cannot_answer_each_other_for_ever(file_ws, budget, most):
    seats = [Seat("a", chatter), Seat("b", chatter)]
    async with Room(file_ws, "site", seats=seats, assistant=Listener("…"), budget=budget) as room:
        await ask(room)
        await ask(room)
    assert [message.reason for message in of_kind(room, "closed")] == ["turns", "turns"]
    assert len(of_kind(room, "said")) == 2 * (most + 1)
    assert len(of_kind(room, "summary")) == 2


async def test_nor_can_one_turn_that_nobody_asked_for(file_ws):
    async def endless(turn):
        while True:
            await insist(turn, "Welcome")

    seats = [Seat("greeter", endless, attention="presence")]
    async with Room(file_ws, "site", seats=seats, budget=Budget(turns=4)) as room:
        await room.visit(PRIYA)
        await room.quiet()
    assert len(of_kind(room, "said")) == 4
    assert [(m.to, m.reason) for m in of_kind(room, "closed")] == [(None, "turns")]
    assert room.failures == []


@pytest.mark.parametrize("as_event", [False, True])
async def test_a_message_that_finds_the_budget_spent_opens_the_next_exchange(file_ws, as_event):
    slow = Listener(held=True)
    seats, budget = [*PAIR, Seat("slow", slow)], Budget(turns=3)
    async with Room(file_ws, "site", seats=seats, assistant=Listener("…"), budget=budget) as room:
        first = await (await room.visit(PRIYA)).say("Thursday?")
        await until(room, "said", first.number + 1)
        late = await (room.post if as_event else (await room.visit(Person("sam"))).say)("Crane?")
        slow.go.set()
        await room.quiet()
    said = {message.text for message in of_kind(room, "said")}
    assert {"materials on Crane", "labour on Crane"} <= said
    closed = of_kind(room, "closed")
    assert [(m.to, m.covers[0]) for m in closed] == [
        ("priya", first.number),
        (None if as_event else "sam", late.number),
    ]
    assert of_kind(room, "summary")[0].covers == closed[0].covers == (first.number, late.number - 1)


async def test_a_seat_cannot_go_on_for_ever_by_posting_events(file_ws):
    async def restless(turn):
        await room.post("Again")

    async with Room(file_ws, "site", seats=[Seat("a", restless)], budget=Budget(turns=2)) as room:
        await ask(room)
    assert [message.reason for message in of_kind(room, "closed")] == ["turns", "turns"]


async def test_a_large_room_fits_the_default_budget(file_ws):
    async with Room(file_ws, "site", seats=[answering(f"s{n}") for n in range(16)]) as room:
        await ask(room)
    assert len(of_kind(room, "said")) == 17
    assert of_kind(room, "closed")[0].reason == "quiet"


async def test_time_closes_an_exchange_even_if_a_seat_ignores_cancelling(file_ws):
    refused = asyncio.Event()

    async def stubborn(turn):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await until(room, "closed")
        with pytest.raises(Exception, match="is over"):
            await turn.say("late")
        refused.set()

    async with Room(file_ws, "s", seats=[Seat("a", stubborn)], budget=Budget(seconds=0.05)) as room:
        await ask(room)
        await refused.wait()
    assert [(m.reason, m.failed) for m in of_kind(room, "closed")] == [("time", ("a",))]
    assert isinstance(room.failures[0].error, TimeoutError)


async def test_aborting_closes_and_summarises(file_ws):
    seats = [*PAIR, Seat("stuck", Listener(held=True))]
    async with Room(file_ws, "site", seats=seats, assistant=Listener("So far")) as room:
        await room.abort()
        question = await (await room.visit(PRIYA)).say("Thursday?")
        await until(room, "said", question.number + 1)
        await room.abort()
        await room.quiet()
        assert [(m.kind, m.reason) for m in room.record()[-2:]] == [
            ("closed", "aborted"),
            ("summary", None),
        ]
    assert room.failures == []
