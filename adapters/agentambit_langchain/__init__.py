"""Policy-checked memory for LangChain and LangGraph.

Importing it hooks LangChain's models and tools and LangGraph's runs. Names load on first use, so
that the chat history works with langchain-core alone.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from agentambit.adapting import collect_notices
from agentambit.errors import missing_extra

if TYPE_CHECKING:
    from agentambit_langchain.checkpointer import AmbitCheckpointer
    from agentambit_langchain.classic import AmbitMemory
    from agentambit_langchain.files.backend import AmbitBackend
    from agentambit_langchain.history import AmbitChatMessageHistory
    from agentambit_langchain.key_value import AmbitKeyValueStore
    from agentambit_langchain.middleware import AmbitMiddleware
    from agentambit_langchain.retrofit import guard
    from agentambit_langchain.seats import as_assistant, as_seat
    from agentambit_langchain.store import AmbitStore
    from agentambit_langchain.tools import knowledge_tools, memory_tools

__all__ = [
    "AmbitBackend",
    "AmbitChatMessageHistory",
    "AmbitCheckpointer",
    "AmbitKeyValueStore",
    "AmbitMemory",
    "AmbitMiddleware",
    "AmbitStore",
    "as_assistant",
    "as_seat",
    "collect_notices",
    "guard",
    "knowledge_tools",
    "memory_tools",
]

_MODULES = {
    "AmbitBackend": "files.backend",
    "AmbitChatMessageHistory": "history",
    "AmbitCheckpointer": "checkpointer",
    "AmbitKeyValueStore": "key_value",
    "AmbitMemory": "classic",
    "AmbitMiddleware": "middleware",
    "AmbitStore": "store",
    "as_assistant": "seats",
    "as_seat": "seats",
    "guard": "retrofit",
    "knowledge_tools": "tools",
    "memory_tools": "tools",
}

for _package, _hooks in (("langchain_core", "model_hooks"), ("langgraph", "graph_hooks")):
    if find_spec("langchain_core") and find_spec(_package):
        import_module(f"{__name__}.{_hooks}").install()


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith(("langchain", "langgraph", "deepagents")):
            raise
        extra = "deepagents" if name == "AmbitBackend" else "langchain"
        raise ImportError(missing_extra(extra, name)) from None
