"""A runner that outlasts outages: reads come back empty, and writes wait in the spool."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, cast

from agentambit._util import forks
from agentambit.client.spool import Spool, Spooled, clock_lead, redated
from agentambit.client.workspace import Workspace
from agentambit.config.parse import nearest
from agentambit.engine import Runner
from agentambit.errors import Unavailable
from agentambit.model import Approval, Outcome, Status, Violation
from agentambit.model import requests as ask
from agentambit.model.names import new_id, split_path
from agentambit.model.requests import Answer, Request

log = logging.getLogger("agentambit")
_PATIENCE = 10
"""After a failed attempt to connect, wait this many times as long as it took."""


def _answer_in_outage(request: Request[Any]) -> Any:
    match request:
        case ask.Read():
            split_path(request.path)  # a mistake still raises
            # It found nothing, so a write built on that is stale if there was something.
            return ask.Found(Outcome.MISS, seen=0)
        case ask.Commit():
            return (ask.Written(cast(Outcome, None), 0),) * len(request.writes)
        case ask.RequestApproval() | ask.FindApproval():
            return Approval(
                *request.caller.ids,
                id=request.id,
                requested_at=datetime.now(UTC),
                text=getattr(request, "text", ""),
                status=Status.PENDING,
            )
    return _EMPTY[type(request)]


_EMPTY: dict[type, object] = {
    ask.Listing: ask.Listed(),
    ask.OwnViolations: ask.ViolationPage(()),
    ask.OwnApprovals: (),
    ask.AssertScope: ask.Admitted(""),
    ask.CloseSession: 0,
}


class SpoolingRunner:
    """A runner that answers even in an outage, and replays the spool as soon as it connects."""

    def __init__(self, location: str, token: str | None, searching: bool) -> None:
        self._origin = location
        self.location = _destination(location, searching)
        self._destinations = dict.fromkeys((location, self.location))
        self.listeners: list[Callable[[Violation], object]] = []
        self.workspace = Workspace(self)
        self._token, self._searching = token, searching
        self._runner: Runner | None = None
        self._lock = threading.RLock()
        self._retry_at = 0.0
        self._awaited: set[str] = set()
        """Namespaces that spooled writes still wait for, such as one that is not declared yet."""
        self._outage: Unavailable | None = None
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def run(self, request: Request[Answer]) -> Answer:
        if isinstance(request, ask.Commit) and request.id is None:
            request.id = new_id()  # it may land though its answer is lost
        try:
            return self._send(request)
        except Unavailable:
            if isinstance(request, Spooled):
                with self._lock:
                    Spool(self.location, self._token).add(request)
                    self._runner = None  # in case another thread has just reconnected
            answer: Answer = _answer_in_outage(request)
            return answer

    def _send(self, request: Request[Answer]) -> Answer:
        runner = self._runner or self._connect()
        try:
            if not (self._awaited and (named := self._awaited & _namespaces_of(request))):
                return runner.run(request)
            self._replay(runner)
            answer = runner.run(request)
            self._awaited -= named  # they exist, so what is still left will not go on a retry
            return answer
        except Unavailable as error:
            self._went_down(error, runner)
            raise

    def _replay(self, runner: Runner) -> None:
        workspace = Workspace(runner)
        lead = cache(lambda: clock_lead(workspace.now))

        def send(request: Request[Any]) -> object:
            if isinstance(request, ask.Commit):  # a handle's commit raises if it is refused
                return workspace.commit([redated(w, lead()) for w in request.writes], request.id)
            if isinstance(request, ask.RequestApproval):
                return runner.run(redated(request, lead()))
            return runner.run(request)

        spools = [Spool(each, self._token) for each in self._destinations]
        left = [each for spool in spools for each in spool.replay(send)]
        self._awaited = {name for request in left for name in _namespaces_of(request)}

    def _connect(self) -> Runner:
        with self._lock:
            if self._runner is not None:
                return self._runner
            started = time.monotonic()
            if self._outage is not None and started < self._retry_at:
                raise Unavailable(str(self._outage))
            runner = None
            try:
                runner = self._open()
                self._replay(runner)
            except Unavailable as error:
                took = time.monotonic() - started
                self._retry_at = started + took * _PATIENCE if took > 0.05 else 0
                self._went_down(error, runner)
                raise
            self._runner, self._outage = runner, None
            return runner

    def _open(self) -> Runner:
        # Once a workspace has been found, writes are meant for it and for no other further up.
        if self._searching and self.location == self._origin:
            self.location = _destination(self._origin, searching=True)
        workspace = Workspace.open(self.location, token=self._token, require_judge=False)
        self._destinations |= dict.fromkeys((self.location, workspace.location))
        self.location, self._searching = workspace.location, False
        return workspace.runner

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


def _namespaces_of(request: Request[Any]) -> set[str]:
    if isinstance(request, ask.Commit):
        return {split_path(write.path)[0] for write in request.writes}
    if isinstance(request, ask.Read):
        return {split_path(request.path)[0]}
    return {str(request.namespace)} if isinstance(request, ask.Listing) else set()


def _destination(location: str, searching: bool) -> str:
    return str(nearest(Path(location)) or location) if searching else location
