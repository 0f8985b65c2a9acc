"""The thread that a checkpointer's call is about, and who makes that call."""

from __future__ import annotations

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from agentambit import Agent
from agentambit.adapting import Binding
from agentambit.model.names import MAX_ID


def thread_of(config: RunnableConfig | None) -> str | None:
    thread = (config or {}).get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)


def caller_of(binding: Binding, config: RunnableConfig | None) -> tuple[Agent, str]:
    """The handle and the thread. Outside a node, an id function would find no config."""
    name, thread = (config or {}).get("metadata", {}).get("lc_agent_name"), thread_of(config)
    token = var_child_runnable_config.set(config or var_child_runnable_config.get())
    try:
        return binding.handle(name, thread and thread[:MAX_ID]), str(thread)
    finally:
        var_child_runnable_config.reset(token)
