"""A running room's access to the store. One thread makes every call, so the loop never waits."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

import msgspec

from agentambit import Agent, Filter, InvalidInput, Op, Unavailable, Workspace
from agentambit._util.tracing import in_this_trace
from agentambit.client.identity import acting, fresh_session
from agentambit.model.config import Dimension, NamespaceKind
from agentambit.model.requests import Mode
from agentambit.rooms.keys import NAMESPACE, OPTIONS, Card, Keys, Watch
from agentambit.rooms.messages import ROOM, Item, Message, Missed
from agentambit.rooms.state import State

T = TypeVar("T")
_REMOVING = frozenset({Op.DELETE, Op.ERASE, Op.EXPIRE, Op.ARCHIVE, Op.RETRACT})


class RoomStorage:
    """Reads and appends to a room's record.

    `state` follows the record, and `on_message` is called with each message once, in order.
    """

    def __init__(
        self,
        workspace: Workspace,
        keys: Keys,
        project_id: str | None,
        on_message: Callable[[Message], None],
    ) -> None:
        self.keys = keys
        self.state = State()
        self.context = copy_context()
        """Where the room was started. A visitor's `acting_as` must not reach seats or handles."""
        self.workspace = workspace
        self._ids: dict[str, Any] = {
            "session_id": acting().session_id or fresh_session(ROOM),
            "project_id": project_id,
        }
        self.host = self.official(ROOM)
        self._on_message = on_message
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "ambit-room")
        self._fetched = 0
        self._scope = self._checked = ""
        self._preferences: dict[str, str] = {}

    def member(self, name: str, user_id: str | None = None) -> Agent:
        """Make a member's handle.

        A person's name is their `user_id`, so that erasure finds them.
        """
        return self.context.copy().run(self.workspace.agent, name, user_id=user_id, **self._ids)

    def official(self, name: str, user_id: str | None = None) -> Agent:
        """Make an operator's handle, for the room itself or its assistant."""
        return self.context.copy().run(self.workspace.operator, name, user_id=user_id, **self._ids)

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await self._loop.run_in_executor(self._thread, in_this_trace(function), *arguments)

    async def declare(self) -> None:
        await self.call(lambda: self.workspace.declare(NAMESPACE, mode=Mode.IF_ABSENT, **OPTIONS))
        self._scope, rule = await self.call(self.host.membership, NAMESPACE)
        self._checked = await self.call(self.workspace.audit_end)
        for by in rule.dimensions:
            if by is not Dimension.PROJECT:
                raise InvalidInput(
                    f"namespace {NAMESPACE!r} is scoped by {by}, so its members cannot share a room"
                )
        # If it was declared by hand, a tool or a token could write over the record.
        if rule.kind is not NamespaceKind.ROOM or rule.model_tools:
            closed = partial(self.workspace.declare, NAMESPACE, kind="room", model_tools=None)
            await self.call(closed)

    async def admit(self, name: str, user_id: str | None = None) -> Agent:
        """Make a member's handle, and check that the policy admits it.

        Members read the room's copy of the record, so the policy has to be asked as they enter.
        """
        handle = self.member(name, user_id)
        await self.call(handle.assert_scope, NAMESPACE)
        return handle

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def catch_up(self) -> None:
        await self.call(self._fetch)

    async def poll(self, watch: Watch) -> set[str]:
        """Catch up if the record or the knock was written, and return which were."""

        # One call, since a write of the room's own between the two would cost another read.
        def poll() -> set[str]:
            if changed := watch.changed(self.keys.record, self.keys.knock):
                self._fetch()
            return changed

        return await self.call(poll)

    async def append(
        self, author: Agent, item: Item, after: int | None = None, card: Card | None = None
    ) -> Message:
        """Append a message. With `after`, raise `Missed` unless that is still the newest number."""

        def append() -> list[Message]:
            beside = [self.host.stage(self.keys.card, msgspec.to_builtins(card))] if card else []
            try:
                number = self.keys.append(author, item, after, *beside)
            except Missed:
                self._fetch()
                raise
            return [message for message in self._fetch() if message.number == number]

        if landed := await self.call(append):
            return landed[0]
        raise Unavailable(f"the record of room {self.keys.name!r} was removed during a write")

    def _fetch(self) -> list[Message]:
        # Handed over from here, so that a cancelled caller loses nothing.
        if messages := self.keys.read(self.host, self._fetched):
            self._fetched = messages[-1].number
            self._loop.call_soon_threadsafe(self._absorb, messages)
        return messages

    def _absorb(self, messages: list[Message]) -> None:
        for message in messages:
            self.state.apply(message)
            self._on_message(message)

    async def drop_removed(self) -> None:
        """Forget messages that were erased, retracted or deleted, so that no prompt has them."""

        def drop() -> None:
            cursor, key = self.workspace.audit_end(), self.keys.name
            removals = Filter(frozenset({NAMESPACE}), scope=self._scope, key=key, ops=_REMOVING)
            if next(self.workspace.events(self._checked, removals), None):
                kept = {message.number for message in self.keys.read(self.host, 0)}
                self._loop.call_soon_threadsafe(self.state.keep_only, kept)
            self._checked = cursor

        await self.call(drop)

    # Preferences are stored where no agent can read, to outlive a crash as an owed summary does.

    async def preferences(self, name: str) -> str:
        """The stored ones come first, since a `Door` can change them."""
        path, known = self.keys.preferences(self._scope, name), self._preferences.get(name, "")
        return str(await self.call(self.host.get, path, known))

    async def keep_preferences(self, name: str, preferences: str) -> None:
        if await self.preferences(name) != preferences:
            path = self.keys.preferences(self._scope, name)
            await self.call(self.official(ROOM, user_id=name).resolve, path, preferences)
        self._preferences[name] = preferences
