"""One object for a script: `from agentambit.sdk import ambit`.

It has a handle's methods, and differs in one way: a missing or unreachable workspace never
crashes the agent. Reads come back empty, and writes wait in a spool.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from agentambit import disk, forks
from agentambit.agent import Agent
from agentambit.config import FILE_NAME
from agentambit.config.parse import nearest
from agentambit.engine import Runner
from agentambit.entry import Entry, Page, Receipt
from agentambit.errors import InvalidInput, Unavailable
from agentambit.identity import acting, fresh_session
from agentambit.model import Kind, Violation
from agentambit.names import new_id, split_path
from agentambit.requests import Answer, Caller, Request, Write
from agentambit.spool import Spool
from agentambit.values import decode, encode
from agentambit.workspace import Location, Workspace, is_url

T = TypeVar("T")
log = logging.getLogger("agentambit")
_SPOOLED = Receipt(None, outcome=None)
_PATIENCE = 10
"""After a failed attempt to connect, wait this many times as long as it took."""


class _Link:
    """A runner that connects when it can, and replays the spool before anything else."""

    def __init__(self, location: str, token: str | None, searching: bool) -> None:
        self._origin = location
        self.location = _destination(location, searching)
        self.listeners: list[Callable[[Violation], object]] = []
        self.workspace = Workspace(self)
        self._token, self._searching = token, searching
        self._runner: Runner | None = None
        self._lock = threading.RLock()
        self._retry_at = 0.0
        self._outage: Unavailable | None = None
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def run(self, request: Request[Answer]) -> Answer:
        runner = self._runner or self._connect()
        try:
            return runner.run(request)
        except Unavailable as error:
            self._went_down(error, runner)
            raise

    def commit(self, writes: Sequence[Write], request_id: str | None = None) -> list[Receipt]:
        request_id = request_id or new_id()
        try:
            return self.workspace.commit(writes, request_id)
        except Unavailable:
            with self._lock:
                Spool(self.location, self._token).add(writes, request_id)
                self._runner = None  # in case another thread has just reconnected
            return [_SPOOLED] * len(writes)

    def _connect(self) -> Runner:
        with self._lock:
            if self._runner is not None:
                return self._runner
            started = time.monotonic()
            if self._outage is not None and started < self._retry_at:
                raise Unavailable(str(self._outage))
            workspace = None
            destinations = [self._origin, self.location]
            try:
                workspace = self._open()
                for destination in dict.fromkeys((*destinations, self.location)):
                    Spool(destination, self._token).replay(workspace.commit)
            except Unavailable as error:
                took = time.monotonic() - started
                self._retry_at = started + took * _PATIENCE if took > 0.05 else 0
                self._went_down(error, workspace.runner if workspace else None)
                raise
            self._runner, self._outage = workspace.runner, None
            return workspace.runner

    def _open(self) -> Workspace:
        # Once a workspace has been found, writes are meant for it and for no other further up.
        if self._searching and self.location == self._origin:
            self.location = _destination(self._origin, searching=True)
        workspace = Workspace.open(self.location, token=self._token)
        self.location, self._searching = workspace.location, False
        return workspace

    def _went_down(self, error: Unavailable, runner: Runner | None) -> None:
        with self._lock:
            if self._outage is None:
                log.warning(
                    "%s. Until it is back, reads return nothing and writes wait in %s",
                    error,
                    Spool(self.location, self._token).folder,
                )
            self._outage = error
            if runner is self._runner:
                self._runner = None
        if runner is not None:
            runner.close()

    def close(self) -> None:
        with self._lock:
            runner, self._runner = self._runner, None
        if runner is not None:
            runner.close()


class _Setup(NamedTuple):
    caller: Caller
    link: _Link


class Ambit:
    """`configure` it once in each thread or task that is a different agent."""

    def __init__(self) -> None:
        self._here: ContextVar[_Setup | None] = ContextVar("agentambit.sdk", default=None)
        self._links: dict[tuple[str, str | None, bool], _Link] = {}
        self._first: tuple[object, _Setup] | None = None
        self._ambiguous = False

    def configure(
        self,
        agent_id: str,
        session_id: str | None = None,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        workspace: Location | None = None,
        token: str | None = None,
    ) -> None:
        """Say who this is. Without `workspace`, it is found as `Workspace.open()` finds it."""
        session = session_id or fresh_session(agent_id)
        caller = Caller(agent_id, session, project_id or None, user_id or None)
        named = workspace or os.environ.get("AMBIT_WORKSPACE")
        token = token or os.environ.get("AMBIT_TOKEN") if is_url(named) else None
        key = (str(named) if is_url(named) else _folder(Path(named or ".")), token, not named)
        setup = _Setup(caller, self._links.get(key) or self._links.setdefault(key, _Link(*key)))
        self._here.set(setup)
        given = agent_id, session_id or None, caller.project_id, caller.user_id, setup.link
        if self._first is None:
            self._first = given, setup
        self._ambiguous |= self._first[0] != given

    def close(self) -> None:
        """Close the workspaces and forget the configuration."""
        for link in self._links.values():
            link.close()
        self._here = ContextVar("agentambit.sdk", default=None)
        self._links, self._first, self._ambiguous = {}, None, False

    def _setup(self) -> _Setup:
        if (setup := self._here.get()) is not None:
            return setup
        # A thread that configured nothing can only mean the one identity there is.
        if self._first is None or self._ambiguous:
            place = " in this thread or task: the process has several agents" * self._ambiguous
            raise InvalidInput(f"call ambit.configure(agent_id=...) first{place}")
        return self._first[1]

    def _agent(self) -> Agent:
        (caller, link), around = self._setup(), acting()
        return link.workspace.agent(
            around.agent_id or caller.agent_id,
            around.session_id or caller.session_id,
            around.project_id or caller.project_id,
            around.user_id or caller.user_id,
        )

    def _or(self, fallback: T, call: Callable[[Agent], T]) -> T:
        try:
            return call(self._agent())
        except Unavailable:
            return fallback

    def _read(self, path: str, fallback: T, call: Callable[[Agent], T]) -> T:
        split_path(path)  # a mistake raises even during an outage
        return self._or(fallback, call)

    def _write(self, path: str, value: Any, kind: Kind, *args: Any, **options: Any) -> Receipt:
        return self.commit([self._agent().stage(path, value, kind, *args, **options)])[0]

    def get(self, path: str, default: Any = None) -> Any:
        return self._read(path, default, lambda agent: agent.get(path, default))

    def read(self, path: str) -> Entry | None:
        return self._read(path, None, lambda agent: agent.read(path))

    def items(self, path: str, after: int = 0) -> list[Entry]:
        return self._read(path, [], lambda agent: agent.items(path, after))

    def history(self, path: str) -> list[Entry]:
        return self._read(path, [], lambda agent: agent.history(path))

    def keys(self, namespace: str, prefix: str = "") -> list[str]:
        return self._or([], lambda agent: agent.keys(namespace, prefix))

    def entries(self, namespace: str, prefix: str = "", **options: Any) -> Page:
        return self._or(Page([]), lambda agent: agent.entries(namespace, prefix, **options))

    def violations(
        self, namespace: str | None = None, since_hours: float | None = None
    ) -> list[Violation]:
        return self._or([], lambda agent: agent.violations(namespace, since_hours))

    def assert_scope(self, namespace: str) -> None:
        self._or(None, lambda agent: agent.assert_scope(namespace))

    def close_session(self) -> int:
        return self._or(0, Agent.close_session)

    def set(
        self,
        path: str,
        value: Any,
        expected_version: int | None = None,
        ttl_sec: float | None = None,
    ) -> Receipt:
        return self._write(path, value, Kind.SET, expected_version, ttl_sec)

    def set_many(self, items: Mapping[str, Any]) -> list[Receipt]:
        agent = self._agent()
        return self.commit([agent.stage(path, value) for path, value in items.items()])

    def append(self, path: str, item: Any, expected_version: int | None = None) -> Receipt:
        return self._write(path, item, Kind.APPEND, expected_version, keep_ttl=True)

    def delete(self, path: str, expected_version: int | None = None) -> Receipt:
        return self._write(path, None, Kind.DELETE, expected_version)

    def resolve(
        self, path: str, value: Any, reason: str = "", expected_version: int | None = None
    ) -> Receipt:
        return self._write(
            path, value, Kind.RESOLVE, expected_version, keep_ttl=True, reason=reason
        )

    def update(self, path: str, fn: Callable[[Any], Any], default: Any = None) -> Receipt:
        """In an outage `fn` sees the default, so its result lands only if the key is still new."""
        try:
            return self._agent().update(path, fn, default, send=self.commit)
        except Unavailable:
            return self._write(path, fn(decode(encode(default))), Kind.SET, 0)

    def commit(self, writes: Sequence[Write], request_id: str | None = None) -> list[Receipt]:
        return self._setup().link.commit(writes, request_id)


def _destination(location: str, searching: bool) -> str:
    return str(nearest(Path(location)) or location) if searching else location


def _folder(path: Path) -> str:
    path = disk.expand(path).resolve()
    return str(path.parent if path.name == FILE_NAME else path)


ambit = Ambit()
