"""The private names of Pydantic AI and its harness that the adapter relies on."""

import sys
from collections.abc import Callable
from traceback import walk_stack
from typing import Any

from pydantic_ai import RunContext

from agentambit.adapting import Internals

_private = Internals("pydantic-ai-harness", "0.81", "0.81").private
_STORE = "pydantic_ai_harness.memory._store"
get_current_run_context: Callable[[], RunContext[Any] | None] = _private(
    "pydantic_ai._run_context", "get_current_run_context"
)
encode_metadata = _private(_STORE, "encode_metadata")
is_direct_child = _private(_STORE, "is_direct_child")
lexical_search = _private(_STORE, "lexical_search")
validate_store_path = _private(_STORE, "validate_store_path")
validate_store_prefix = _private(_STORE, "validate_store_prefix")


def is_harness_calling() -> bool:
    """Whether the harness's snapshot or one of its tools made this call, so a model is next."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    return any(name.startswith("pydantic_ai_harness.memory.") for name in modules)
