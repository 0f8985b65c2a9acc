"""Being shown a part of a file, which is audited and may not amount to having read it."""

from __future__ import annotations

from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.documents.content import as_file
from agentambit.documents.lines import as_lines
from agentambit.model.matching import changed_lines


def glimpse(agent: Agent, path: str, version: int) -> Entry | None:
    """Load one version. Traces and `on_spill` follow it, but no later write has thereby seen it."""
    found = agent.history(path, after=version - 1, upto=version, own_scope_only=True)
    return found[0] if found else None


def hides_news(agent: Agent, entry: Entry, shown: range) -> bool:
    """Whether anything that changed since the agent's last read is outside the lines `shown`."""
    if not isinstance(text := as_file(entry).value, str):
        return False
    lines = as_lines(text)
    if shown.start <= 1 and shown.stop > len(lines):
        return False
    base = glimpse(agent, entry.path, seen) if (seen := agent.seen(entry.path)) else None
    news = changed_lines(as_lines(base.value) if base else [], lines)
    return any(each.new_start + 1 < shown.start or each.new_end >= shown.stop for each in news)
