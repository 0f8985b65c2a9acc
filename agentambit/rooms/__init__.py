"""Rooms: agents and people share one record, and nobody speaks over what they have not read."""

from agentambit.rooms.door import Door, NoSuchRoom
from agentambit.rooms.info import RoomInfo, RoomStatus, Roster, list_rooms
from agentambit.rooms.members import Attention, Budget, Failure, Person, Seat
from agentambit.rooms.messages import Closing, Message, MessageKind, Missed
from agentambit.rooms.room import Room
from agentambit.rooms.summaries import Assistant
from agentambit.rooms.turns import SummaryTurn, Turn, TurnOver
from agentambit.rooms.visits import Visit

__all__ = [
    "Assistant",
    "Attention",
    "Budget",
    "Closing",
    "Door",
    "Failure",
    "Message",
    "MessageKind",
    "Missed",
    "NoSuchRoom",
    "Person",
    "Room",
    "RoomInfo",
    "RoomStatus",
    "Roster",
    "Seat",
    "SummaryTurn",
    "Turn",
    "TurnOver",
    "Visit",
    "list_rooms",
]
