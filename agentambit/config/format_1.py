"""Reading a policy of format 1, in which a namespace's kind followed from its name.

Such policies are in `ambit.yaml` files, databases and backups, which are never rewritten unasked.
These names are stored data: whoever declares a namespace now gives its `kind`, so none is added.
"""

from __future__ import annotations

from agentambit.model.config import NamespaceKind, Rule, Sharing

_STATE = frozenset({
    "agent-framework-checkpoints", "agent-framework-history", "agent-framework-state",
    "adk-state", "adk-state-app", "autogen-state", "crewai", "crewai-flows",
    "langchain-chat", "langchain-kv", "langgraph-threads",
    "openai-agents-sessions",
})  # fmt: skip


def kind_of(namespace: str, rule: Rule) -> NamespaceKind:
    """The kind of a namespace that states none."""
    if namespace in _STATE:
        return NamespaceKind.STATE
    if namespace == "langgraph":
        return NamespaceKind.STORE
    if namespace == "rooms" and rule.model_tools is False:
        return NamespaceKind.ROOM
    as_declared = (rule.policy, rule.contention_window_sec) == (Sharing.SHARED, 0)
    if as_declared and namespace.endswith("-row-owners"):
        return NamespaceKind.OWNERS
    return NamespaceKind.MEMORY
