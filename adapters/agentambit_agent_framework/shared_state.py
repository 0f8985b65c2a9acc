"""A workflow's shared state, as Ambit sees it: the keys that several executors set in one step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from agentambit.adapting import Binding, CallInfo, Memory, as_id, collect_notices, joined
from agentambit_agent_framework.internals import DELETED

READ = object()


class Use(NamedTuple):
    """An executor's read or write of one key."""

    call: CallInfo
    value: Any
    """What it set, `DELETED` or `READ`."""


class Change(NamedTuple):
    """One key's value before a superstep, and its uses in that step, in order."""

    key: str
    before: Any
    uses: list[Use]


class Superstep:
    """Collects what executors do to the state. Ambit stores only what could be contention."""

    def __init__(self) -> None:
        self.uses: defaultdict[str, list[Use]] = defaultdict(list)

    def changes(self, before: dict[str, Any], stored: Collection[str]) -> list[Change]:
        """The keys that had several writers, and those that had one and are `stored` already."""
        return [
            Change(str(key), before.get(key, DELETED), uses)
            for key, uses in self.uses.items()
            if len({use.call.agent_id for use in uses if use.value is not READ})
            > (str(key) not in stored)
        ]


def key_of(workflow: str, key: str) -> str:
    return joined(workflow, as_id(key) or "%")


def replay(binding: Binding, workflow: str, change: Change, is_stored: bool) -> None:
    """Make each read and write of a `change` in Ambit, as the executor that made it."""
    memory, key = Memory(binding), key_of(workflow, change.key)
    with collect_notices():  # models are told how the entry stands when they are next called
        if not is_stored and change.before is not DELETED:
            memory.put(key, _as_json(change.before), binding.handle(branch="", call=CallInfo()))
        for call, value in change.uses:
            agent = binding.handle(call=call)
            if value is READ:
                agent.read(memory.path(key), own_scope_only=True)
            elif value is DELETED:
                memory.delete(key, agent)
            else:
                memory.put(key, _as_json(value), agent)


def _as_json(value: Any) -> Any:
    """State may hold any object. Ambit needs only enough to compare it and to show it."""
    try:
        return from_json(
            to_json(value, fallback=_fields, bytes_mode="base64", inf_nan_mode="strings")
        )
    except ValueError:
        return ascii(value)


def _fields(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return getattr(value, "__dict__", None) or repr(value)
