"""Conversations, each kept for its own project and user."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
from agent_framework import HistoryProvider, Message

from agentambit import Kind
from agentambit.adapting import DEFAULT, IdSource, WorkspaceLike, as_id, joined, off_loop
from agentambit_agent_framework.agents import BRIEFING, run_of
from agentambit_agent_framework.internals import new_messages
from agentambit_agent_framework.parts import Part
from agentambit_agent_framework.places import Place, Settings, at, here, restore_paths, save_paths

NAMESPACE = "agent-framework-history"


class AmbitHistoryProvider(HistoryProvider):
    """Keeps each session's messages as a log. One session id in two scopes is two conversations.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, that of another Ambit
            part of the run, or else the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the logs are kept. It is declared on first use.
        source_id: The provider's name in the framework. Each name has logs of its own.
        skip_excluded: Leave out the messages that compaction has marked as excluded.
        **options: Those of `HistoryProvider`, such as `store_context_messages`.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = NAMESPACE,
        source_id: str = "ambit_history",
        skip_excluded: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(source_id, **options)
        self._part = Part(namespace, Settings(workspace, project_id, user_id), kind="state")
        self.skip_excluded = skip_excluded

    async def before_run(self, **given: Any) -> None:
        """Load the history as the running agent. What is `given` is the framework's."""
        with at(await _place_of(given)):
            await super().before_run(**given)

    async def after_run(self, **given: Any) -> None:
        """Save the new messages as the running agent. What is `given` is the framework's."""
        with at(await _place_of(given)):
            await super().after_run(**given)

    async def get_messages(self, session_id: str | None, **_: Any) -> list[Message]:
        """The caller's messages under a `session_id`, oldest first."""
        messages = await off_loop(self._load, self._key(session_id))
        skipping = self.skip_excluded
        return [m for m in messages if not (skipping and m.additional_properties.get("_excluded"))]

    async def save_messages(
        self, session_id: str | None, messages: Sequence[Message], **_: Any
    ) -> None:
        """Add to a `session_id` those `messages` that do not only repeat its latest."""
        if said := [each for each in messages if BRIEFING not in each.additional_properties]:
            await off_loop(self._save, self._key(session_id), said)

    async def clear(self, session_id: str | None) -> None:
        """Delete the caller's messages under a `session_id`."""
        await off_loop(lambda: self._part.memory().append(self._key(session_id), [], afresh=True))

    def _key(self, session_id: str | None) -> str:
        return joined(as_id(session_id or DEFAULT), self.source_id)

    def _load(self, key: str) -> list[Message]:
        memory, place = self._part.memory(), here()
        items = memory.items(key)
        if items and place:
            restore_paths(place.standing, items[-1].annotations, memory.binding)
        return [Message.from_dict(item.value) for item in items]

    def _save(self, key: str, messages: list[Message]) -> None:
        memory = self._part.memory()
        agent, path = memory.binding.handle(), memory.path(key)
        for last in agent.entries(memory.binding.namespace, keys=[key], peek=True):
            # What is repeated can be no longer than the new messages.
            tail = memory.items(key, agent, max(0, last.version - len(messages) - 1))
            messages = new_messages([Message.from_dict(item.value) for item in tail], messages)
        used: dict[str, Any] = {}
        if (place := here()) and place.standing:  # for the process that takes the next turn
            save_paths(place.standing, used)
        plain = msgspec.json.decode(msgspec.json.encode([each.to_dict() for each in messages]))
        writes = (
            agent.stage(path, item, Kind.APPEND, keep_ttl=True, annotations=used or None)
            for item in plain
        )
        memory.commit([(agent, write) for write in writes])


async def _place_of(given: dict[str, Any]) -> Place:
    """History that is saved after each model call is saved from outside the run's place."""
    return (await run_of(given["agent"], given["session"], given["context"])).place
