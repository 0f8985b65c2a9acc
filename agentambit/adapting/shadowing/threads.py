"""Recording who uses the conversations that a framework stores itself."""

from __future__ import annotations

from contextlib import suppress

from agentambit._util.caching import Cache
from agentambit._util.striped_locks import StripedLocks
from agentambit.adapting.binding import Binding
from agentambit.adapting.bleeds import refuse_foreign
from agentambit.adapting.conversations import key_of
from agentambit.adapting.owners import Owners, tag_of
from agentambit.adapting.uses import Uses
from agentambit.client.agent import Agent
from agentambit.errors import VersionConflict
from agentambit.model.config import THREAD_NOTE


class ThreadObserver:
    """What `Conversations` would record, given a `binding` in shadow. It gives nothing an owner."""

    def __init__(self, binding: Binding) -> None:
        self.binding, self._owners = binding, Owners(binding)
        self._uses = Uses(binding, self._owners)
        self._recorded: Cache[tuple[str, str], bool] = Cache()
        self._locks = StripedLocks()

    def read(self, agent: Agent, conversation: str, found: bool) -> None:
        """Record that `agent` has asked for a `conversation`, and whether it `found` one."""
        if found or self._uses.first(agent, conversation):
            self.use(agent, conversation)
        agent.read(self._path(conversation), own_scope_only=True)

    def wrote(self, agent: Agent, conversation: str) -> None:
        """Record that `agent` has changed a `conversation`."""
        with self._locks[conversation]:  # a run saves from several threads at once
            if self._recorded.get(own := (self.use(agent, conversation), conversation)):
                return
            if not agent.read(path := self._path(conversation), own_scope_only=True):
                with suppress(VersionConflict):  # another process was first
                    agent.set(path, {THREAD_NOTE: conversation}, expected_version=0)
            self._recorded.put(own, True)

    def use(self, agent: Agent, conversation: str, key: str | None = None) -> str:
        """Note that `agent` has used a `conversation`, and return its scope's tag.

        Raises:
            Blocked: It is another scope's. The bleed is recorded under `key`, if that is given.
        """
        namespace = self.binding.namespace
        tag = tag_of(namespace, self.binding.membership(agent)[0])
        first = self._uses.note(agent, tag, conversation)
        if first != tag:
            owner = self._owners.of(agent, [conversation]).get(conversation)
            if (first := owner.tag if owner else first) != tag:
                scope = self._owners.scope_of(namespace, first)
                refuse_foreign(agent, f"{namespace}/{key or key_of(conversation)}", scope)
        return tag

    def _path(self, conversation: str) -> str:
        return f"{self.binding.namespace}/{key_of(conversation)}"
