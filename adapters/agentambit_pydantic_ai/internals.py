"""The private names of Pydantic AI and its harness that the adapter relies on."""

from agentambit.adapting import Internals

try:
    from pydantic_ai._run_context import get_current_run_context
    from pydantic_ai_harness.memory._store import (
        encode_metadata,
        is_direct_child,
        lexical_search,
        validate_store_path,
        validate_store_prefix,
    )
except ImportError as error:
    raise Internals("pydantic-ai-harness", "0.81", "0.81").missing(
        f"{error.name} as it was tested"
    ) from error

__all__ = [
    "encode_metadata",
    "get_current_run_context",
    "is_direct_child",
    "lexical_search",
    "validate_store_path",
    "validate_store_prefix",
]
