"""LangGraph's value filters and namespace patterns. Everything in them is compared as data."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from langgraph.store.base import MatchCondition

from agentambit import InvalidInput

Test = Callable[[Any], bool]
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def compile_filter(wanted: Mapping[str, Any]) -> Test:
    """A test of a dict's fields."""
    tests = [(name, _test(condition)) for name, condition in wanted.items()]

    def passes(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        for name, test in tests:  # noqa: SIM110  (a generator would double the time of a scan)
            if not test(_field(value, name)):
                return False
        return True

    return passes


def _field(value: Any, name: str) -> Any:
    if name in value or "." not in name:
        return value.get(name)
    for step in name.split("."):  # as in SqliteStore
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _test(condition: Any) -> Test:
    if isinstance(condition, dict):
        if not any(name.startswith("$") for name in condition):
            return compile_filter(condition)
        tests = [_operator(name, operand) for name, operand in condition.items()]
        return lambda value: all(test(value) for test in tests)
    if isinstance(condition, list):
        tests = [_test(item) for item in condition]
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    return _operator("$eq", condition)


def _operator(name: str, operand: Any) -> Test:
    if name in ("$eq", "$ne"):
        return lambda value: bool(value == operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise InvalidInput(f"a filter can use $eq, $ne, {', '.join(_ORDERINGS)}, but not {name!r}")
    compare = _ORDERINGS[name]

    def test(value: Any) -> bool:
        try:
            return bool(compare(float(value), float(operand)))
        except (TypeError, ValueError, OverflowError):
            return isinstance(value, str) and isinstance(operand, str) and compare(value, operand)

    return test


def matches(condition: MatchCondition, labels: tuple[str, ...]) -> bool:
    path = condition.path
    if condition.match_type not in ("prefix", "suffix"):
        raise InvalidInput(f"match_type is 'prefix' or 'suffix', not {condition.match_type!r}")
    if len(labels) < len(path):
        return False
    start = 0 if condition.match_type == "prefix" else len(labels) - len(path)
    return all(part in ("*", label) for part, label in zip(path, labels[start:], strict=False))
