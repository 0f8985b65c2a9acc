"""The drop-in for classic LangChain's `ConversationBufferMemory`."""

from __future__ import annotations

from typing import Any

from langchain_classic.memory import ConversationBufferMemory

from agentambit.adapting import APP, IdSource, WorkspaceLike, acting, fresh_session
from agentambit_langchain import keys
from agentambit_langchain.history import AmbitChatMessageHistory


class AmbitMemory(ConversationBufferMemory):
    """A `ConversationBufferMemory` whose messages are an `AmbitChatMessageHistory`.

    Args:
        session_id: The conversation. By default, a new one.
        agent_id: Who adds messages. By default, the agent that is running.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where conversations are kept. It is declared on first use.
        shadow: True is refused, since it has no store of the app's to defer to.
        **stock: The stock class's own arguments.
    """

    def __init__(
        self,
        session_id: str | None = None,
        agent_id: str | None = None,
        project_id: IdSource = None,
        workspace: WorkspaceLike = None,
        *,
        user_id: IdSource = None,
        namespace: str = keys.CHAT,
        shadow: bool | None = None,
        **stock: Any,
    ) -> None:
        session = session_id or acting().session_id or fresh_session(agent_id or APP)
        history = AmbitChatMessageHistory(
            session,
            agent_id,
            project_id,
            workspace,
            user_id=user_id,
            namespace=namespace,
            shadow=shadow,
        )
        super().__init__(chat_memory=history, **stock)
