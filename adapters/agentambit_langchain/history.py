"""A conversation as an Ambit log. This needs only langchain-core."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage, messages_from_dict
from langchain_core.runnables.config import var_child_runnable_config

from agentambit import Agent, AmbitError, Entry, InvalidInput, Unavailable
from agentambit.adapting import (
    Binding,
    Cache,
    IdSource,
    Memory,
    WorkspaceLike,
    shadows,
)
from agentambit_langchain import keys
from agentambit_langchain.caller import current_call
from agentambit_langchain.codec import pack, unpack
from agentambit_langchain.notices import pending

_unsaved: Cache[tuple[str | None, ...], str] = Cache()


class AmbitChatMessageHistory(BaseChatMessageHistory):
    """A chat history for `RunnableWithMessageHistory`, and as a classic memory's `chat_memory=`.

    A conversation belongs to a project and user, and each message to the agent that added it.

    Args:
        session_id: The conversation.
        agent_id: Who adds messages. By default, the agent that is running.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where conversations are kept. It is declared on first use.
        shadow: True is refused, since it has no store of the app's to defer to.
    """

    def __init__(
        self,
        session_id: str,
        agent_id: str | None = None,
        project_id: IdSource = None,
        workspace: WorkspaceLike = None,
        *,
        user_id: IdSource = None,
        namespace: str = keys.CHAT,
        shadow: bool | None = None,
    ) -> None:
        shadows(self, shadow)
        if session_id is None or session_id == "":
            raise InvalidInput("a chat history needs a session_id")
        self.session_id = str(session_id)
        self.agent_id = agent_id
        ids = namespace, workspace, project_id, user_id
        self.binding = Binding(
            *ids, current_call=current_call, notices=pending, short_lived=True, kind="state"
        )
        self._memory = Memory(self.binding)
        self._pruned: Cache[tuple[str | None, ...], int] = Cache()

    @property
    def messages(self) -> list[BaseMessage]:
        agent = self._caller()
        conversation = self._conversation(agent)
        # RunnableWithMessageHistory only logs a failed write, but it does raise a failed read.
        if var_child_runnable_config.get():
            self.binding.membership(agent)
            if cause := _unsaved.pop(conversation):
                raise Unavailable(f"the last turn of this conversation was not saved: {cause}")
        entries = self._memory.items(self.session_id, agent, self._pruned.get(conversation) or 0)
        return _Messages(entries, lambda version: self._pruned.put(conversation, version))

    @messages.setter
    def messages(self, messages: Sequence[BaseMessage]) -> None:
        self._memory.append(self.session_id, map(_stored, messages), self._caller(), afresh=True)

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        """Add all of the `messages`, or none."""
        agent = self._caller()
        try:
            self._memory.append(self.session_id, map(_stored, messages), agent)
        except AmbitError as error:
            _unsaved.put(self._conversation(agent), str(error))
            raise
        _unsaved.pop(self._conversation(agent))

    def clear(self) -> None:
        self.messages = []

    def _caller(self) -> Agent:
        return self.binding.handle(self.agent_id, self.session_id, branch="")

    def _conversation(self, agent: Agent) -> tuple[str | None, ...]:
        return self.binding.workspace.location, self.binding.namespace, *agent.caller.ids


def _stored(message: BaseMessage) -> Any:
    if not isinstance(message, BaseMessage):
        raise InvalidInput(f"a chat history holds messages, not {type(message).__name__}")
    fields = message.model_dump(exclude_defaults=True)
    return pack({**fields, "type": message.type, "id": message.id})


class _Messages(list[BaseMessage]):
    """Classic token and summary buffers prune by popping the first message off this list.

    The history that made it then leaves those out. The log keeps them.
    """

    def __init__(self, entries: list[Entry], prune_through: Callable[[int], object]) -> None:
        fields = [unpack(entry.value) for entry in entries]
        super().__init__(messages_from_dict([{"type": f["type"], "data": f} for f in fields]))
        self._versions = {id(m): entry.version for m, entry in zip(self, entries, strict=True)}
        self._prune_through = prune_through

    def pop(self, index: SupportsIndex = -1) -> BaseMessage:
        message = super().pop(index)
        if index == 0 and id(message) in self._versions:
            self._prune_through(self._versions[id(message)])
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
