"""Reading a room, and speaking in it, from outside the process that runs it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from agentambit import Agent
from agentambit.cli.exits import Exit, fail
from agentambit.cli.options import (
    acting_agent,
    given,
    identity_options,
    json_option,
    open_workspace,
    workspace_options,
)
from agentambit.cli.output import json_array, json_text, say, table, tell
from agentambit.rooms import Door, Message, Missed, NoSuchRoom, RoomStatus, list_rooms
from agentambit.rooms.keys import NAMESPACE
from agentambit.rooms.prompts import line

_NUMBER = click.IntRange(0, 2**61)
_RECENT = 10
_STATUSES = {
    RoomStatus.RUNNING: "The room is running, and listening.",
    RoomStatus.STOPPED: "Nobody is listening: the room has stopped.",
    RoomStatus.UNRESPONSIVE: "Nobody is listening: the room's process has crashed or hangs.",
}


@click.group()
@workspace_options
def room() -> None:
    """Read a room, speak in it, and follow it. Without --agent you act as an operator."""


@room.command()
@click.argument("name", required=False)
@click.option("--after", type=_NUMBER, default=0, metavar="N", help="Only messages after number N.")
@identity_options
@json_option
@workspace_options
def show(name: str | None, after: int, as_json: bool) -> None:
    """Print a room's record, or without NAME list the project's rooms."""
    if name is None:
        return _list(as_json)
    with _door(name) as door:
        info, messages = door.info(), door.read(after)
    if as_json:
        return json_array(messages)
    seats = ", ".join(seat.name for seat in info.seats)
    tell(f"Goal: {info.goal or '-'}", f"Seats: {seats or '-'}", _STATUSES[info.status])
    say(*map(_line, messages))


@room.command("say")
@click.argument("name")
@click.argument("text")
@click.option("--to", metavar="NAME", help="Address one seat or person.")
@click.option("--event", is_flag=True, help="Report it as a timer or another system does.")
@click.option("--after", type=_NUMBER, metavar="N", help="Refuse if anything came after number N.")
@identity_options
@workspace_options
def say_(name: str, text: str, to: str | None, event: bool, after: int | None) -> None:
    """Speak in a room, and print the message's number."""
    with _door(name) as door:
        try:
            say(str((door.post if event else door.say)(text, to, after=after)))
        except Missed as missed:
            tell(*map(_line, missed.messages))
            fail(Exit.REFUSED, str(missed))
        _tell_if_unheard(door)


@room.command()
@click.argument("name")
@click.argument("text", required=False)
@identity_options
@workspace_options
def preferences(name: str, text: str | None) -> None:
    """Tell the assistant how you like your summaries, or without TEXT print what it knows."""
    with _door(name) as door:
        if text is None:
            return say(door.preferences())
        door.set_preferences(text)


@room.command()
@click.argument("name")
@click.option("--after", type=_NUMBER, metavar="N", help=f"Start after N.  [the last {_RECENT}]")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object per line.")
@identity_options
@workspace_options
def follow(name: str, after: int | None, as_json: bool) -> None:
    """Print messages as they come, until Ctrl-C."""
    with _door(name) as door:
        recent = max(0, door.info().last - _RECENT)
        _tell_if_unheard(door)
        for message in door.follow(recent if after is None else after):
            say(json_text(message) if as_json else _line(message))
            sys.stdout.flush()


def _list(as_json: bool) -> None:
    agent = _member()
    rooms = list_rooms(agent) if agent else []
    if as_json:
        return json_array(rooms)
    rows = (
        (r.name, r.status, ",".join(s.name for s in r.seats), r.last, r.at, r.goal) for r in rooms
    )
    table(("room", "status", "seats", "messages", "latest", "goal"), rows, "There are no rooms.")


def _tell_if_unheard(door: Door) -> None:
    if (status := door.status()) is not RoomStatus.RUNNING:
        tell(f"{_STATUSES[status]} Messages wait until it starts again.")


def _member() -> Agent | None:
    """Return the acting agent, or None if no room has ever been started."""
    ws = open_workspace()
    agent = acting_agent(ws, operator=not given("agent"))
    return agent if NAMESPACE in ws.config.namespaces else None


@contextmanager
def _door(name: str) -> Iterator[Door]:
    if (agent := _member()) is None:
        fail(Exit.NOT_FOUND, f"there is no room {name!r:.60}")
    try:
        yield Door(agent, name)
    except NoSuchRoom as error:
        fail(Exit.NOT_FOUND, str(error))


def _line(message: Message) -> str:
    return f"#{message.number} {message.at:%Y-%m-%d %H:%M:%S} {line(message)}"
