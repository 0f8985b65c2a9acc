"""Rooms: list them, read and follow a record, and post to it. Some other process runs the seats."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from agentambit.client.agent import Agent
from agentambit.client.read_versions import ReadVersions
from agentambit.engine import Runner
from agentambit.model import Kind, values
from agentambit.model.config import NamespaceKind
from agentambit.model.names import digest, split_path
from agentambit.model.requests import Write
from agentambit.rooms import (
    Door,
    Message,
    Missed,
    NoSuchRoom,
    RoomInfo,
    RoomStatus,
    Roster,
    list_rooms,
)
from agentambit.rooms.keys import NAMESPACE, Keys, Watch
from agentambit.server.authentication import Ids
from agentambit.server.console.filters import Search, names_of
from agentambit.server.console.paging import PageQuery, Slice
from agentambit.server.endpoints import Access, Call
from agentambit.server.failures import NotFound, json_response
from agentambit.server.memory import IDEMPOTENCY_KEY
from agentambit.server.protected_namespaces import Allowance
from agentambit.server.routing import Server
from agentambit.server.tokens import Token


def add_to(server: Server) -> None:
    server.route("GET", "/rooms", read_rooms, Access.AGENT)
    server.route("GET", "/rooms/{name}", read_room, Access.AGENT)
    server.route("POST", "/rooms/{name}", post_message, Access.AGENT)
    server.route("GET", "/rooms/{name}/roster", read_roster, Access.AGENT)
    server.route("GET", "/rooms/{name}/preferences", read_preferences)
    server.route("POST", "/rooms/{name}/preferences", set_preferences)
    server.route("GET", "/console/rooms", list_room_page)
    server.allowances[NamespaceKind.ROOM] = Allowance("speak", _is_speech)


def _is_speech(runner: Runner, _: Token, write: Write) -> bool:
    """Whether a write only posts a message in its caller's own name."""
    namespace, name = split_path(write.path)
    is_item = write.kind is Kind.APPEND and write.keep_ttl and not write.annotations
    if namespace != NAMESPACE or not is_item or "/" in name:
        return False
    door = Door(Agent(runner, ReadVersions(), write.caller), name)
    return door.would_post(values.decode(write.value), write.expected_version)


class RecordQuery(Ids):
    after: int = 0
    cursor: str | None = None


class RoomRecord(Struct):
    """A room and its messages. `room` is null when nothing has happened since `cursor`."""

    room: RoomInfo | None
    messages: list[Message]
    cursor: str
    status: RoomStatus


class NewMessage(Struct, forbid_unknown_fields=True):
    """A message to post. An agent gives the last number that it has read as `after`."""

    text: str
    to: str | None = None
    kind: Literal["said", "event"] = "said"
    after: int | None = None


class Posted(Struct):
    number: int


class Preferences(Struct, forbid_unknown_fields=True):
    preferences: str


class RoomsQuery(PageQuery, kw_only=True):
    search: str = ""


class RoomRow(Struct):
    id: str
    room: RoomInfo


def read_rooms(call: Call, query: Ids) -> list[RoomInfo]:
    """List a project's rooms. An operator who names no project or agent gets every project's."""
    ws, member = call.workspace, _member(call, query)
    if NAMESPACE not in ws.config.namespaces:
        return []
    if call.bearer.token.operator and query == Ids():
        readers = [ws.operator(call.bearer.token.name, scope) for scope in ws.scopes(NAMESPACE)]
        return [room for reader in readers for room in list_rooms(reader)]
    return list_rooms(member)


def list_room_page(call: Call, query: RoomsQuery) -> Slice[RoomRow]:
    """List the rooms of the projects that `search` finds, reading only those on the page."""
    ws, search, after = call.workspace, Search(query.search), query.after or ""
    scopes = ws.scopes(NAMESPACE) if NAMESPACE in ws.config.namespaces else ()
    rows: dict[str, RoomRow] = {}
    for start, scope in sorted((f"{scope}/", scope) for scope in scopes):
        if len(rows) > query.limit:
            break
        if start >= after[: len(start)] and search.rank(names_of(scope)):
            for room in list_rooms(ws.operator(call.bearer.token.name, scope)):
                if (cursor := start + room.name) > after:
                    rows[cursor] = RoomRow(digest(cursor), room)
    return replace(query.page(rows, lambda row: row), total=None, shown=None)


def read_room(call: Call, name: str, query: RecordQuery) -> RoomRecord:
    """Read the messages after a number.

    To follow a room, ask again with the newest number and the answer's `cursor`. While nothing
    happens, that adds nothing to the audit.
    """
    with _door(call, name, query) as (door, member):
        watch = Watch(member, query.cursor)
        if query.cursor is not None and not watch.changed(Keys(name).record):
            return RoomRecord(None, [], watch.cursor, door.status())
        info = door.info()
        return RoomRecord(info, door.read(query.after), watch.cursor, info.status)


def read_roster(call: Call, name: str, query: Ids) -> Roster:
    """List the people and the agents that have been in a room."""
    with _door(call, name, query) as (door, _):
        door.info()
        return door.roster()


def read_preferences(call: Call, name: str, query: Ids) -> Preferences:
    """Read how the token's holder likes their summaries."""
    with _door(call, name, query) as (door, _):
        return Preferences(door.preferences())


def set_preferences(call: Call, name: str, query: Ids, body: Preferences) -> Preferences:
    """Tell the room's assistant how the token's holder likes their summaries."""
    with _door(call, name, query) as (door, _):
        door.set_preferences(body.preferences)
        return body


def post_message(
    call: Call, name: str, query: Ids, body: NewMessage
) -> Annotated[Response, Posted]:
    """Speak or report an event, in the token's name.

    If anything came after `after`, the answer is 409 and its `messages` are what was missed. A
    repeat with the same `Idempotency-Key` header posts nothing, and gets the same number.
    """
    once = call.request.headers.get(IDEMPOTENCY_KEY)
    with _door(call, name, query) as (door, _):
        send = door.say if body.kind == "said" else door.post
        try:
            number = send(body.text, body.to, after=body.after, request_id=once)
            return json_response(Posted(number))
        except Missed as missed:
            refusal = {"error": "Missed", "message": str(missed), "messages": missed.messages}
            return json_response(refusal, 409)


def _member(call: Call, ids: Ids) -> Agent:
    token = call.bearer.token
    if token.operator and ids.agent is None:
        # A request id counts within a session, so each call cannot have a new one.
        session = ids.session or f"rooms-{digest(token.name)[:8]}"
        named = {"session_id": session, "project_id": ids.project, "user_id": ids.user}
        return call.workspace.operator(token.name, None, **named)
    return call.bearer.agent(ids)


@contextmanager
def _door(call: Call, name: str, ids: Ids) -> Iterator[tuple[Door, Agent]]:
    member = _member(call, ids)
    if NAMESPACE not in call.workspace.config.namespaces:
        raise NotFound(f"there is no room {name!r:.60}")
    try:
        yield Door(member, name), member
    except NoSuchRoom as error:
        raise NotFound(str(error)) from None
