"""Who is calling. mem0's user, agent and run stand in for the ids that Ambit was not given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from mem0.memory import main

from agentambit import Agent, Entry
from agentambit.adapting import (
    APP,
    Binding,
    Cache,
    CallInfo,
    acting,
    as_id,
    current_strand,
    owner_of,
)
from agentambit.model.names import scope_ids
from agentambit_mem0.shelf import Mem0Shelf
from agentambit_mem0.stores import IDS, MEM0, ids_in


class Callers:
    """Makes the handle of a `binding` for each call, and asks the `shelf` whose a memory is."""

    def __init__(self, binding: Binding, shelf: Mem0Shelf) -> None:
        MEM0.require(main, "_validate_and_trim_entity_id")
        self._binding, self._shelf = binding, shelf
        self._last_read: Cache[object, tuple[Agent, dict[str, int]]] = Cache()

    def naming(self, named: Mapping[str, Any]) -> Agent:
        """The handle for a call that has `named` these of mem0's ids."""
        user, agent, run = (main._validate_and_trim_entity_id(named.get(n), n) for n in IDS)
        around = acting()
        agent, run = around.agent_id or agent, around.session_id or (run and as_id(run))
        handle = self._binding.handle(call=CallInfo(agent, run, user_id=user))
        self._binding.membership(handle)  # an outsider is refused before mem0's model is asked
        return handle

    def of_filters(self, filters: Mapping[str, Any]) -> Agent:
        """The handle for the ids that the `filters` require: at the top, or inside their AND."""
        parts = filters["AND"] if isinstance(filters.get("AND"), list) else []
        named = (ids_in(part).items() for part in (*parts, filters) if isinstance(part, Mapping))
        return self.naming({name: it for each in named for name, it in each if _is_one_id(it)})

    def of_memory(self, key: str) -> Agent:
        """The handle for a call that has only a memory's `key`.

        If nothing names a user, the memory's own does. The project is always the caller's.
        """
        binding, owners = self._binding, self._shelf.owners
        if binding.given_user() is not None:
            return self.naming({})
        agent = binding.handle()
        owner = owners.of(agent, [key]).get(key)
        if scope := owner and owners.scope_of(binding.namespace, owner.tag):
            return binding.handle(user_id=scope_ids(scope).get("user"))
        return binding.handle(user_id=self._shelf.label_user(f"{binding.namespace}/{key}"))

    def of_each_user(self) -> list[Agent]:
        """The caller's handle or, if nothing names a user, one for each user of its project."""
        caller, binding = self.naming({}), self._binding
        if binding.given_user() is not None:
            return [caller]
        rows = {str(row.native.id): row.slot.path for row in self._shelf.rows()}
        # Other projects' users are not to be named in this one's audit.
        owned = self._shelf.owners.of(caller, rows) if binding.is_operator else ()
        users = {self._shelf.label_user(path) for key, path in rows.items() if key not in owned}
        project = owner_of(caller)[0]
        for namespace in (binding.namespace, self._shelf.recent.namespace):
            named = map(scope_ids, binding.scopes(namespace))
            users.update(ids.get("user") for ids in named if ids.get("project") in (None, project))
        return [caller, *(binding.handle(user_id=user) for user in users if user)]

    def with_an_id(self, named: dict[str, Any]) -> dict[str, Any]:
        """mem0 insists on one of its ids. If none is `named`, Ambit's user stands in."""
        if any(named.get(name) is not None for name in IDS):
            return named
        user = self._binding.given_user()
        return named | {"user_id": user} if user else named

    def note(self, reader: Agent, entries: Iterable[Entry]) -> None:
        """Remember the `entries` that a `reader` was given, for `pass_on`."""
        self._last_read.put(self._place(reader), (reader, {e.key: e.version for e in entries}))

    def pass_on(self, writer: Agent) -> None:
        """Count what this thread or task last read as seen by a `writer` that follows there.

        mem0's apps search by user, and name the agent and the run only when they add.
        """
        reader, versions = self._last_read.pop(self._place(writer)) or (writer, {})
        if (
            versions
            and reader.caller != writer.caller
            and reader.agent_id in (APP, writer.agent_id)
        ):
            namespace = self._binding.namespace
            page = writer.entries(namespace, keys=versions, peek=True)
            writer.entries(namespace, keys=[e.key for e in page if e.version == versions[e.key]])

    def _place(self, agent: Agent) -> object:
        return current_strand(), self._binding.membership(agent)[0]


def _is_one_id(value: object) -> bool:
    return value != "*" and not isinstance(value, dict | list)
