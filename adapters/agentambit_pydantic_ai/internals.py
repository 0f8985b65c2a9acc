"""The private names of Pydantic AI and its harness that the adapter relies on."""

import sys
from traceback import walk_stack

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
    "is_harness_calling",
    "lexical_search",
    "validate_store_path",
    "validate_store_prefix",
]


def is_harness_calling() -> bool:
    """Whether the harness's snapshot or one of its tools made this call, so a model is next."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    return any(name.startswith("pydantic_ai_harness.memory.") for name in modules)
