"""Telling contention over bookkeeping, such as who wrote last and when, from a disagreement."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from agentambit.model import Party, Reason, Role, Violation, ViolationType

_MOST_KEYS = 100_000
_NEAR_SEC = 120
_NAME = re.compile(
    r"(?:^|[/:.])_*(?:heartbeat|(?:updated|modified|touched|accessed|seen)[_-]?(?:at|by)"
    r"|last[_-]?(?:seen|active|activity|access|accessed|updated|modified|ping|heartbeat|tick"
    r"|step|turn|agent|speaker|writer|tool)(?:[_-]?(?:at|by|id|time))?"
    r"|(?:request|trace|span|invocation)[_-]?id)$",
    re.IGNORECASE,
)


def noisy_keys(violations: Iterable[Violation]) -> set[tuple[str, str]]:
    """The namespace and name of each key whose contention was all over bookkeeping."""
    noise: dict[tuple[str, str], bool] = {}
    for each in violations:
        if each.type is ViolationType.CONTENTION and each.reason is not Reason.DISPUTED:
            place = each.namespace, each.key or ""
            if noise.get(place, len(noise) < _MOST_KEYS):
                noise[place] = _is_noise(each)
    return {place for place, is_noise in noise.items() if is_noise}


def _is_noise(violation: Violation) -> bool:
    writers = [each for each in violation.parties if each.role is Role.WRITER]
    if violation.reason in (Reason.MEANING, Reason.SIMILAR):
        return False
    if not all(each.json and not each.cut for each in writers):
        return False
    if all(_is_about_its_write(each.value, each) for each in writers):
        return True
    # A name is weaker evidence, so it covers neither a lost update nor anything like a sentence.
    is_named = violation.reason is not Reason.STALE and _NAME.search(violation.key or "")
    return bool(is_named) and all(_is_token(each.value) for each in writers)


def _is_about_its_write(value: Any, by: Party) -> bool:
    """Whether a value says only who wrote it, or when."""
    if isinstance(value, dict):
        return bool(value) and all(_is_about_its_write(each, by) for each in value.values())
    if isinstance(value, str) and value == by.session_id:
        return True
    return by.at is not None and any(
        abs(time - by.at.timestamp()) <= _NEAR_SEC for time in _as_times(value)
    )


def _as_times(value: Any) -> list[float]:
    """The Unix times that a value could stand for."""
    if type(value) in (int, float):
        return [value, value / 1000] if abs(value) < 1e15 else []
    try:
        time = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return []
    return [time.replace(tzinfo=time.tzinfo or UTC).timestamp()]


def _is_token(value: Any) -> bool:
    is_word = isinstance(value, str) and len(value) <= 64 and " " not in value
    return is_word or type(value) in (int, float) or bool(_as_times(value))
