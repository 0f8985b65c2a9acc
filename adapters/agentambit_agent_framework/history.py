"""Conversations, each kept for its own project and user."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from agent_framework import HistoryProvider, Message

from agentambit.adapting import (
    DEFAULT,
    IdSource,
    Settings,
    Stack,
    WorkspaceLike,
    as_id,
    joined,
    off_loop,
    shadows,
)
from agentambit_agent_framework.agents import BRIEFING, run_of
from agentambit_agent_framework.internals import new_messages
from agentambit_agent_framework.parts import Part
from agentambit_agent_framework.places import Place, at, here, restore_paths, save_paths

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
        shadow: True is refused, since it has no store of the app's to defer to.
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
        shadow: bool | None = None,
        **options: Any,
    ) -> None:
        shadows(self, shadow)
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
        await off_loop(lambda: self._log(self._key(session_id)).clear())

    def _key(self, session_id: str | None) -> str:
        return joined(as_id(session_id or DEFAULT), self.source_id)

    def _log(self, key: str) -> Stack:
        memory = self._part.memory()
        return Stack(memory, key, memory.binding.handle())

    def _load(self, key: str) -> list[Message]:
        items = self._log(key).latest()
        if items and (place := here()):
            restore_paths(place.standing, self._annotations(key), self._part.binding())
        return [Message.from_dict(item) for item in items]

    def _save(self, key: str, messages: list[Message]) -> None:
        log = self._log(key)
        # What is repeated can be no longer than the new messages.
        latest = [Message.from_dict(item) for item in log.latest(len(messages) + 1)]
        log.extend([msgspec.to_builtins(m.to_dict()) for m in new_messages(latest, messages)])
        if (place := here()) and place.standing:  # for the process that takes the next turn
            used: dict[str, Any] = {}
            save_paths(place.standing, used)
            if set(used["paths"]) != set(self._annotations(key).get("paths", ())):
                self._part.memory().annotate(key, used)

    def _annotations(self, key: str) -> Mapping[str, Any]:
        binding = self._part.binding()
        page = binding.handle().entries(binding.namespace, keys=[key], peek=True)
        return next((entry.annotations for entry in page), {})


async def _place_of(given: dict[str, Any]) -> Place:
    """History that is saved after each model call is saved from outside the run's place."""
    return (await run_of(given["agent"], given["session"], given["context"])).place
