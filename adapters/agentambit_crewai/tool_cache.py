"""CrewAI's cache of tool results, divided by project and user."""

from __future__ import annotations

from typing import Any

from crewai.agents.cache import CacheHandler
from crewai.utilities.string_utils import sanitize_tool_name

from agentambit_crewai import installed
from agentambit_crewai.installed import Tenant
from agentambit_crewai.internals import Method, around
from agentambit_crewai.notices import is_any_enforcing
from agentambit_crewai.runtime import current_activity

# A cached search would miss a dispute, and a cached save would skip a teammate's.
_NEVER_CACHED = frozenset({"search_memory", "save_to_memory"})


@around(CacheHandler, "read", "add")
def _divided(
    method: Method, cache: CacheHandler, tool: str, input: str, *args: Any, **kwargs: Any
) -> Any:
    call = current_activity()
    if call.agent_id is None:  # `@CrewBase` keeps its agents and tasks in such a cache
        return method(cache, tool, input, *args, **kwargs)
    if sanitize_tool_name(tool) in _NEVER_CACHED and is_any_enforcing():
        return None
    if installed.binding is not None:
        if (tenant := Tenant.known(installed.binding, call.info)) is None:
            return None
        tool = f"{tenant.tag} {tool}"
    return method(cache, tool, input, *args, **kwargs)
