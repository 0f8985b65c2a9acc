"""A room from outside: any process can read it, post to it and follow it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from copy import copy
from typing import Any, cast

from msgspec.structs import replace

from agentambit import Agent, InvalidInput
from agentambit.model.names import check_name
from agentambit.rooms.info import STATUSES, RoomInfo, RoomStatus, Roster, info_of
from agentambit.rooms.keys import NAMESPACE, Card, Keys, SeatInfo, Watch, card_of
from agentambit.rooms.members import Attention
from agentambit.rooms.messages import (
    ASSISTANT,
    MAX_TEXT,
    ROOM,
    Item,
    Message,
    MessageKind,
    check_author,
    check_text,
    speech,
)
from agentambit.rooms.state import State


class NoSuchRoom(InvalidInput):
    """No room of this name has been started in the caller's project."""


class Door:
    """Reads, posts to and follows a room from any process, whether or not the room is running.

    Its calls block, like the handle's own.

    Args:
        agent: The handle to act as. The room is looked for in its project.
        name: The room's name.

    Raises:
        InvalidInput: The name cannot be a room's.
    """

    def __init__(self, agent: Agent, name: str) -> None:
        self._agent = agent
        self._keys = Keys(name)
        self._state = State()

    def info(self) -> RoomInfo:
        """Look up the room's goal, seats and newest message.

        Returns:
            The room's description.

        Raises:
            NoSuchRoom: The room has never been started.
        """
        newest = self._agent.read(self._keys.record, own_scope_only=True)
        if newest is None:
            raise self._absent()
        return info_of(newest, self._card(), self.status())

    def status(self) -> RoomStatus:
        """Tell whether anyone is listening. Asking adds nothing to the audit.

        Returns:
            The room's status, which is `stopped` for one that has never been started.
        """
        name = self._keys.name
        return STATUSES[self._agent.leases(NAMESPACE, [name]).get(name)]

    def roster(self) -> Roster:
        """Find who has been in the room, by reading its whole record.

        Returns:
            Its people and its agents, each sorted by name.
        """
        state = self._replayed()
        people = state.people.keys() - state.seats
        seated = {m.author for m in state.messages if m.kind is MessageKind.SEATED}
        agents = seated.union(*(message.seats for message in state.messages))
        return Roster(sorted(people), sorted(agents - people))

    def preferences(self) -> str:
        """Look up how this person likes their summaries.

        Returns:
            What they last gave to `set_preferences` or in a visit, or an empty string.
        """
        operator, path = self._preferences()
        return str(operator.get(path, ""))

    def set_preferences(self, preferences: str) -> None:
        """Say how this person likes their summaries. Only the assistant sees it.

        Through a server, this and `preferences` take an operator's token.

        Args:
            preferences: Such as "Lead with the decision". An empty string clears them.

        Raises:
            NoSuchRoom: The room has never been started.
        """
        check_text("the preferences", preferences)
        operator, path = self._preferences()
        operator.resolve(path, preferences)

    def _preferences(self) -> tuple[Agent, str]:
        person = self._author(self._card())
        path = self._keys.preferences(person.membership(NAMESPACE)[0], person.agent_id)
        user_id = person.user_id or person.agent_id  # whose erasure takes them
        return _changed(person, operator=True, scope=None, user_id=user_id), path

    def read(self, after: int = 0) -> list[Message]:
        """Read the room's record, with no message replaced by a summary.

        Args:
            after: Only messages with a higher number than this.

        Returns:
            The messages, oldest first.
        """
        return self._keys.read(self._agent, after)

    def follow(self, after: int = 0) -> Iterator[Message]:
        """Read the room's record, and then wait for each new message, without end.

        Args:
            after: Only messages with a higher number than this.

        Yields:
            The messages, in order.
        """
        watch = Watch(self._agent)
        while True:
            for message in self.read(after):
                after = message.number
                yield message
            while not watch.changed(self._keys.record):
                time.sleep(watch.pause)

    def say(
        self,
        text: str,
        to: str | None = None,
        *,
        after: int | None = None,
        request_id: str | None = None,
    ) -> int:
        """Speak in the room, as a person does.

        Args:
            text: What to say.
            to: The one member to address. By default it is the whole room.
            after: The number of the last message read, to speak only if it is still the newest. An
                agent that has a seat must give it.
            request_id: A name for this message. Sending it again in the same session posts
                nothing, and returns the same number.

        Returns:
            The new message's number.

        Raises:
            Missed: Other messages came after `after`.
            NoSuchRoom: The room has never been started.
            InvalidInput: The text is empty or too long, or `to` cannot be addressed.
        """
        return self._post(MessageKind.SAID, text, to, after, request_id)

    def post(
        self,
        text: str,
        to: str | None = None,
        *,
        after: int | None = None,
        request_id: str | None = None,
    ) -> int:
        """Report an event. It wakes seats as speech does, and nobody is owed a summary.

        Args:
            text: What happened.
            to: The one member to address. By default it is the whole room.
            after: As for `say`.
            request_id: As for `say`.

        Returns:
            The new message's number.

        Raises:
            Missed: Other messages came after `after`.
            NoSuchRoom: The room has never been started.
            InvalidInput: The text is empty or too long, or `to` cannot be addressed.
        """
        return self._post(MessageKind.EVENT, text, to, after, request_id)

    def would_post(self, item: object, after: int | None) -> bool:
        """Tell whether a raw append to the record is one that `say` or `post` would make.

        Args:
            item: The value to be appended.
            after: As for `say`.

        Returns:
            True if one of them appends exactly this item.

        Raises:
            InvalidInput: They would refuse its text, addressee or author, or there is no such room.
        """
        match item:
            case {"kind": "said" | "event" as kind, "text": str(text)} if len(text) <= MAX_TEXT:
                to = cast("Item", item).get("to")
                return item == self._item(MessageKind(kind), text, to, after)[1]
        return False

    def _post(
        self, kind: MessageKind, text: str, to: str | None, after: int | None, once: str | None
    ) -> int:
        if once is not None:
            check_name("the request id", once)
        author, item = self._item(kind, text, to, after)
        return self._keys.append(author, item, after, request_id=once)

    def _author(self, card: Card) -> Agent:
        """An operator whose name is a seat's, or the room's own, must not pass for it."""
        agent = self._agent
        taken = (ROOM, ASSISTANT, *(seat.name for seat in card.seats))
        if agent.caller.operator and agent.agent_id in taken:
            return _changed(agent, agent_id=f"{agent.agent_id} (operator)")
        return agent

    def _item(
        self, kind: MessageKind, text: str, to: str | None, after: int | None
    ) -> tuple[Agent, Item]:
        card = self._card()
        handle, seats = self._author(card), card.seats
        check_author(author := handle.agent_id)
        if after is None and any(seat.name == author for seat in seats):
            raise InvalidInput(
                f"{author!r} has a seat in this room, so it must give `after`, "
                "the number of the last message that it has read"
            )
        addressable = {seat.name for seat in seats if seat.attention is not Attention.NONE}
        if isinstance(to, str) and to not in addressable:
            addressable |= self._people(to)
        return handle, speech(kind, text, to, addressable)

    def _people(self, wanted: str) -> set[str]:
        state = self._state if wanted in self._state.people else self._replayed()
        return state.people.keys() - state.seats

    def _card(self) -> Card:
        if card := card_of(self._agent.read(self._keys.card, own_scope_only=True)):
            return card
        state = self._replayed()  # the card has expired, or was written over
        if not state.last:
            raise self._absent()
        return Card(state.goal, [SeatInfo(name) for name in sorted(state.seats)])

    def _replayed(self) -> State:
        for message in self.read(self._state.last):
            self._state.apply(message)
        return self._state

    def _absent(self) -> NoSuchRoom:
        project = f" in project {self._agent.project_id!r}" if self._agent.project_id else ""
        return NoSuchRoom(f"there is no room {self._keys.name!r}{project}")


def _changed(agent: Agent, **caller: Any) -> Agent:
    other = copy(agent)
    other.caller = replace(agent.caller, **caller)
    return other
