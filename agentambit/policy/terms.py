"""A rule's terms: a few characters in each event, which tell whether another rule differs."""

from __future__ import annotations

from functools import lru_cache

from msgspec import json

from agentambit.model.config import Rule
from agentambit.model.names import digest

_ACTIONS = "on_contention", "on_bleed", "on_contested_read"
_LEFT_OUT = "agents", "keep_versions", "model_tools", "on_expire"
_CONDITIONS = [name for name in Rule.__struct_fields__ if name not in _ACTIONS + _LEFT_OUT]
_DIGITS = 10


@lru_cache(maxsize=4096)
def terms_of(rule: Rule, member: bool) -> str:
    """A digest of when a caller breaks a rule, and then the initial of each of its actions."""
    conditions = json.encode([getattr(rule, name) for name in _CONDITIONS])
    return digest(conditions, member)[:_DIGITS] + "".join(getattr(rule, a)[0] for a in _ACTIONS)


def other_actions(then: str, now: str) -> frozenset[str] | None:
    """The names of the actions in which two terms differ. None if more than actions do."""
    if then[:_DIGITS] != now[:_DIGITS] or len(then) != len(now):
        return None
    initials = zip(_ACTIONS, then[_DIGITS:], now[_DIGITS:], strict=True)
    return frozenset(name for name, one, other in initials if one != other)
