"""Which memories of a scope a judge compares. A notice must not quote what mem0 would not show."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from mem0.memory import main

from agentambit import Agent
from agentambit.adapting import DEFAULT, GROUP, Binding, Cache
from agentambit_mem0.stores import LABELS, MEM0


def group_of(payload: Mapping[str, Any], user: str | None) -> str | bool:
    """The group of a memory with this `payload`, written for Ambit's `user`. False if expired.

    A user's memories are one group, whatever their agent or run, since a search by user has them
    all. With no user, it is the run that keeps people apart.
    """
    if main._payload_is_expired(payload):
        return False
    if (user := payload.get("user_id") or user) not in (None, DEFAULT):
        return f"user {user}"
    return f"run {run}" if (run := payload.get("run_id")) else ""


class Expiries:
    """Takes the memories of a `binding` out of their groups once mem0 hides them as expired."""

    def __init__(self, binding: Binding) -> None:
        MEM0.require(main, "_payload_is_expired")
        self._binding = binding
        self._checked: Cache[object, date] = Cache()

    def follow(self, agent: Agent) -> None:
        """Check the scope of `agent`. Memories expire at midnight, so once a day is enough."""
        scope, rule = self._binding.membership(agent)
        today, namespace = datetime.now(UTC).date(), self._binding.namespace
        if not rule.compares_meaning or self._checked.get(scope) == today:
            return
        external = self._binding.external(agent, scope)
        ended = {
            entry.key: {GROUP: False}
            for entry in external.entries(namespace, peek=True)
            if entry.annotations.get(GROUP) is not False
            and main._payload_is_expired(entry.annotations.get(LABELS))
        }
        if ended:
            external.annotate(namespace, ended)
        self._checked.put(scope, today)
