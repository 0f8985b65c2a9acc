"""What outsiders can tell of a room: its goal, its seats and whether anyone is listening."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from agentambit import Agent, Entry
from agentambit.model.names import MAX_ID, scope_ids
from agentambit.rooms.keys import NAMESPACE, Card, Keys, SeatInfo, card_of


class RoomStatus(StrEnum):
    """Whether a process is running a room."""

    RUNNING = "running"
    STOPPED = "stopped"
    UNRESPONSIVE = "unresponsive"
    """It never stopped, and has been silent for six seconds, as after a crash."""


STATUSES = {True: RoomStatus.RUNNING, False: RoomStatus.UNRESPONSIVE, None: RoomStatus.STOPPED}
"""By the state of the room's lease."""


class RoomInfo(Struct, frozen=True):
    """A room's goal, seats and latest activity."""

    name: str
    project: str | None
    goal: str
    seats: Sequence[SeatInfo]
    last: int
    """The number of the newest message."""
    at: datetime
    """The time of the newest message."""
    status: RoomStatus
    listening: bool
    """Whether the status is `running`. Otherwise a message waits until the room starts again."""


class Roster(Struct, frozen=True):
    """Who has been in a room."""

    people: list[str]
    """Those who have visited or spoken without a seat. They can be addressed."""
    agents: list[str]
    """Those who have a seat, or had one and have not come back as a person."""


def list_rooms(agent: Agent) -> list[RoomInfo]:
    """List the rooms of a project.

    Args:
        agent: A handle in that project.

    Returns:
        The rooms, sorted by name.
    """
    entries = {entry.path: entry for entry in agent.entries(NAMESPACE)}
    records = [e for e in entries.values() if "/" not in e.key and len(e.key) <= MAX_ID]
    leases = agent.leases(NAMESPACE, [entry.key for entry in records])
    return [
        info_of(
            entry,
            card_of(entries.get(Keys(entry.key).card)) or Card("", ()),
            STATUSES[leases.get(entry.key)],
        )
        for entry in records
    ]


def info_of(newest: Entry, card: Card, status: RoomStatus) -> RoomInfo:
    project, listening = scope_ids(newest.scope).get("project"), status is RoomStatus.RUNNING
    return RoomInfo(
        newest.key, project, card.goal, card.seats, newest.version, newest.written_at,
        status, listening,
    )  # fmt: skip
