"""mem0 behind Ambit: drop-ins for its `Memory` and `AsyncMemory`."""

from importlib.util import find_spec

from agentambit.errors import missing_extra

if find_spec("mem0") is None:
    raise ImportError(missing_extra("mem0", "agentambit_mem0"))

from agentambit_mem0.memory import AmbitMem0, AsyncAmbitMem0

__all__ = ["AmbitMem0", "AsyncAmbitMem0"]
