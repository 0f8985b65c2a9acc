"""ADK's memory service, kept apart by scope, with its contradictions told to whoever searches."""

from __future__ import annotations

from typing import Any, NamedTuple

from google.adk.memory import BaseMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.sessions import Session

from agentambit.adapting import off_loop
from agentambit_adk.callers import Caller
from agentambit_adk.hooks import call_stock
from agentambit_adk.partitions import MEMORY, Partition
from agentambit_adk.statements import Statements, said_during, said_in


class _Access(NamedTuple):
    users: list[str]
    """As `Partition.users`."""
    statements: Statements | None
    """None if memories are not compared."""


class ScopedMemory(BaseMemoryService):
    """Passes each call on to the application's service, under the calling scope's user id."""

    kind = MEMORY
    methods = (
        "add_session_to_memory",
        "add_events_to_memory",
        "add_memory",
        "search_memory",
        "delete_memory",
    )

    def __init__(self, service: BaseMemoryService, caller: Caller) -> None:
        self.service, self._caller = service, caller

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "service"), name)

    async def add_session_to_memory(self, session: Session) -> None:
        as_stored = await off_loop(self._added, session, f"add_session_to_memory {session.id}")
        await call_stock(self.service, MEMORY, "add_session_to_memory", as_stored)

    async def add_events_to_memory(self, *, app_name: str, user_id: str, **rest: Any) -> None:
        events = list(rest["events"])
        # Batches that name no session are not one conversation.
        name = rest.get("session_id") or (events and events[0].invocation_id) or "events"
        source = Session(id=name, app_name=app_name, user_id=user_id, events=events)
        as_stored = await off_loop(self._added, source, "add_events_to_memory")
        rest["events"] = as_stored.events
        await self._call("add_events_to_memory", app_name, as_stored.user_id, rest)

    async def add_memory(self, *, app_name: str, user_id: str, **rest: Any) -> None:
        users, statements = await off_loop(self._access, app_name, user_id, "add_memory")
        if statements and _implements(self.service, "add_memory"):
            memories = list(rest["memories"])
            refused = await off_loop(statements.add, said := said_in(memories))
            rest["memories"] = [m for m, s in zip(memories, said, strict=True) if s not in refused]
            if refused and not rest["memories"]:
                return
        await self._call("add_memory", app_name, users[0], rest)

    async def search_memory(
        self, *, app_name: str, user_id: str, **rest: Any
    ) -> SearchMemoryResponse:
        (own, *adopted), statements = await off_loop(self._access, app_name, user_id)
        found: SearchMemoryResponse = await self._call("search_memory", app_name, own, rest)
        for user in adopted:
            found.memories += (await self._call("search_memory", app_name, user, rest)).memories
        if statements and found.memories:
            found.memories += await off_loop(statements.notices, found.memories)
        return found

    async def delete_memory(self, *, app_name: str, user_id: str, **rest: Any) -> None:
        users, statements = await off_loop(self._access, app_name, user_id, "delete_memory")
        for user in users:
            await self._call("delete_memory", app_name, user, rest)
        if statements and rest.get("memory_id"):
            await off_loop(statements.remove, [rest["memory_id"]])

    def _added(self, session: Session, change: str) -> Session:
        """Judge a session's new events. Returns it as the service is to have it."""
        users, statements = self._access(session.app_name, session.user_id, change, session)
        events = session.events
        if statements:
            said, undone = said_during(session)
            statements.remove(undone)
            refused = {each.id for each in statements.add(said, session.id)}
            # Older services would keep what a rewind undid. Newer ones need its id.
            events = [
                event.model_copy(update={"content": None}) if event.id in undone else event
                for event in events
                if event.id not in refused
            ]
        return session.model_copy(update={"user_id": users[0], "events": events})

    def _access(
        self, app_name: str, user: str, change: str | None = None, source: Session | None = None
    ) -> _Access:
        scopes, agent = self._caller.identify(user, source)
        users = Partition(scopes, agent, MEMORY, app_name, user).users(change)
        if not scopes.compares_memories():
            return _Access(users, None)
        return _Access(users, Statements(scopes.memories, agent, app_name, users[0]))

    async def _call(self, method: str, app_name: str, user: str, rest: dict[str, Any]) -> Any:
        return await call_stock(
            self.service, MEMORY, method, app_name=app_name, user_id=user, **rest
        )


def _implements(service: BaseMemoryService, method: str) -> bool:
    """The base class's own only raises."""
    return getattr(type(service), method, None) is not getattr(BaseMemoryService, method, None)
