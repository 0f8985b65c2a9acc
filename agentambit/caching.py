"""Remembering what follows from the policy, for as long as that policy is in force."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

Compute = TypeVar("Compute", bound=Callable[..., Any])
MOST_KEYS = 100_000
"""How many keys a process remembers anything about."""


def cached_per(policy: Callable[[], object], compute: Compute) -> Compute:
    """`compute`, with a fresh cache whenever `policy` returns another object."""
    known: tuple[object, Callable[..., Any]] = None, compute

    def cached(*arguments: object) -> Any:
        nonlocal known
        seen, look_up = known
        if seen is not (current := policy()):
            known = _, look_up = current, lru_cache(maxsize=MOST_KEYS)(compute)
        return look_up(*arguments)

    return cast("Compute", cached)
