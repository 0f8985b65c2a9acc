"""The namespaces that this adapter declares on first use."""

from agentambit.names import digest

MEMORIES = "crewai"
FLOWS = "crewai-flows"
NOTES = "crewai-notes"
_OTHER_STORE = "crewai-store-"
STOCK_STORE = "lancedb"


def for_store(spec: str) -> str:
    """`Memory(storage="a")` and `Memory(storage="b")` are two stores, and stay two."""
    return MEMORIES if spec == STOCK_STORE else _OTHER_STORE + digest(spec)[:10]


def is_ours(namespace: str) -> bool:
    """Whether it holds memories or Flow state, in a form that only this adapter should write."""
    return namespace in (MEMORIES, FLOWS) or namespace.startswith(_OTHER_STORE)
