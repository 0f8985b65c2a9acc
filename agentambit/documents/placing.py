"""Where a new file may go, and moving one there."""

from __future__ import annotations

from typing import Any

from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.documents.blame import renamed_from
from agentambit.documents.paths import folders_of
from agentambit.errors import InvalidInput
from agentambit.model import Kind
from agentambit.model.names import MAX_KEY
from agentambit.model.requests import Write
from agentambit.model.values import quote


def check_room(agent: Agent, namespace: str, key: str) -> None:
    """Refuse a new file that has a folder's name, or that would be inside a file."""

    def held(**wanted: Any) -> list[str]:
        page = agent.entries(namespace, peek=True, **wanted)
        return [*(entry.key for entry in page), *page.withheld, *page.damaged]

    files = held(keys=[key, *folders_of(key)])
    if key in files:  # a race can make both a file and a folder, and then each stays usable
        return
    if len(key) < MAX_KEY and held(prefix=f"{key}/", limit=1):
        problem = "it is a folder"
    elif files:
        problem = f"{quote(files[0])} is a file, and not a folder"
    else:
        return
    raise InvalidInput(f"cannot make the file {quote(key)}: {problem}")


def stage_move(agent: Agent, entry: Entry, to: str) -> list[Write]:
    """The two writes that give an entry another key, unless either key changes first."""
    if entry.dispute or entry.contradictions:  # either would end, or become the mover's
        raise InvalidInput(f"settle the dispute before you move the file.\n{entry.notice}")
    if entry.kind is Kind.APPEND:
        raise InvalidInput(f"{quote(entry.key)} is a log, which cannot be moved")
    ends = entry.expires_at
    ttl_sec = max((ends - agent.now()).total_seconds(), 0.001) if ends else None
    return [
        agent.stage(
            f"{entry.namespace}/{to}", entry.value, Kind.SET, 0, ttl_sec,
            reason=renamed_from(entry), made_from=0,
        ),
        agent.stage(entry.path, None, Kind.DELETE, entry.version, made_from=entry.version),
    ]  # fmt: skip
