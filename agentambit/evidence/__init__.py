"""Answers for a post-mortem: tracing a value, sealing the audit, and erasing on request."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from agentambit.agent import Agent
from agentambit.engine import Runner
from agentambit.model import Event, Filter, Violation


class Audited(Protocol):
    """The part of a `Workspace` that evidence is drawn from."""

    runner: Runner

    def events(self, after: str | None = ..., matching: Filter = ...) -> Iterator[Event]: ...

    def violation(self, violation_id: str) -> Violation | None: ...

    def operator(self, name: str = ...) -> Agent: ...
