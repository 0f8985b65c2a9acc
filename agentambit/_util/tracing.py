"""Showing up in the application's traces: the id for audit events, and events on its spans.

OpenTelemetry is never imported here. It is used if the application has imported it. Erasure cannot
reach a trace, so an event holds names and numbers and no stored value.
"""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from agentambit._util.caching import Cache
from agentambit.model import Identity, Violation, ViolationType

if TYPE_CHECKING:
    from agentambit.client.entry import Entry

T = TypeVar("T")
Attributes = dict[str, Any]
Sink = Callable[[str, Attributes], object]
Listener = Callable[[], Sink | None]
HEADER = "ambit-trace-id"
"""Not `traceparent`, which an instrumented client would overwrite when it replays a spool."""
_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_NOTICE_KIND = re.compile(r"\n([A-Z]+):")
log = logging.getLogger("agentambit")


class _Origin(NamedTuple):
    """Where a call was made, when that was another thread, process or time."""

    trace_id: str | None
    span: Any = None
    """None if it is out of reach, and so are the listeners."""


_origin: ContextVar[_Origin | None] = ContextVar("agentambit.trace", default=None)
_listeners: list[Listener] = []
_spilled: Cache[tuple[str, str | None], bool] = Cache()
_modules = sys.modules


def on_trace_event(listener: Listener) -> None:
    """Pass span events to a framework's own callbacks too, with or without a tracer.

    The `listener` returns what takes the running call's events, by name and attributes, or None.
    """
    _listeners.append(listener)


def _span() -> Any:
    try:
        if "opentelemetry.trace" in _modules and _modules["opentelemetry.context"].get_current():
            return _modules["opentelemetry.trace"].get_current_span()
    except (AttributeError, KeyError):  # another thread is still importing it
        pass
    return None


def trace_id() -> str | None:
    """The id of the trace that the running call belongs to, as 32 hex digits."""
    if (origin := _origin.get()) is not None:
        return origin.trace_id
    if (span := _span()) is None:
        return None
    number = span.get_span_context().trace_id
    return f"{number:032x}" if number else None


@contextmanager
def made_in(trace: str | None, span: Any = None) -> Iterator[None]:
    """Carry out calls that were made elsewhere, in this `trace`. A malformed id counts as none."""
    token = _origin.set(_Origin(trace if trace and _TRACE_ID.fullmatch(trace) else None, span))
    try:
        yield
    finally:
        _origin.reset(token)


def in_this_trace(function: Callable[..., T]) -> Callable[..., T]:
    """Keep a `function` in the caller's trace, for a thread that gets none of its context."""
    origin = _origin.get() or _Origin(trace_id(), _span())
    return made_in(*origin)(function) if origin.trace_id else function


def violated(violations: Sequence[Violation]) -> None:
    """Add an event for each of one request's new violations."""
    for each in violations:
        if each.type is ViolationType.SPILL:  # the private text may be the key itself
            _spilled.put((each.namespace, each.key), True)
    if not (sinks := _sinks()):
        return
    for each in violations:
        about = {
            "violation.id": each.id,
            "violation.type": str(each.type),
            "violation.reason": str(each.reason),
            "violation.action": str(each.action),
        }
        _add(sinks, "ambit.violation", each.agent_id, each.namespace, each.key, about)


def noticed(reader: Identity, entries: Iterable[Entry]) -> None:
    """Add an event for each of the entries that a reader is handed with a notice."""
    for entry in entries if (sinks := _sinks()) else ():
        if entry.notice:
            kinds = sorted({kind.lower() for kind in _NOTICE_KIND.findall(f"\n{entry.notice}")})
            about = {"notice.kinds": kinds, "version": entry.version}
            _add(sinks, "ambit.notice", reader.agent_id, entry.namespace, entry.key, about)


def is_watched() -> bool:
    """Whether an event would go anywhere."""
    return bool(_sinks())


def _sinks() -> list[Sink]:
    origin = _origin.get()
    span = origin.span if origin else _span()
    if span is None and origin:
        return []
    sinks = [sink for listener in _listeners if (sink := listener())]
    return sinks if span is None else [span.add_event, *sinks]


def _add(
    sinks: list[Sink], name: str, agent_id: str, namespace: str, key: str | None, about: Attributes
) -> None:
    about = {"agent_id": agent_id, "namespace": namespace, **about}
    if key is not None and not _spilled.get((namespace, key)):
        about["key"] = key
    for add in sinks:
        try:
            add(name, {f"ambit.{field}": value for field, value in about.items()})
        except Exception:
            log.exception("a trace event could not be recorded")
