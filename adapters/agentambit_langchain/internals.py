"""The private names of LangGraph, langchain-core and deepagents that the adapter relies on."""

from __future__ import annotations

from agentambit.adapting import Internals

LANGGRAPH = Internals("langgraph", "1.2.0", "1.3.6")
CORE = Internals("langchain-core", "1.4.0", "1.9.8")
DEEPAGENTS = Internals("deepagents", "0.7.32", "0.7.32")

RUNTIME = "__pregel_runtime"
CHECKPOINTER = "__pregel_checkpointer"
READ = "__pregel_read"
RESUMING = "__pregel_resuming"
CHECKPOINT_MAP = "checkpoint_map"
PUSH = "__pregel_push"
START, INTERRUPT = "__start__", "__interrupt__"
KEYS = RUNTIME, CHECKPOINTER, READ, RESUMING, CHECKPOINT_MAP, PUSH, INTERRUPT
"""The private keys that are read from configs and checkpoints."""
