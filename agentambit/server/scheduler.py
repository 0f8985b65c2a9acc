"""The daily jobs. A lease in the workspace lets one server run each, and makes up a missed run."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from agentambit.client.workspace import Workspace
from agentambit.errors import AmbitError, VersionConflict
from agentambit.knowledge import briefing, consolidate
from agentambit.knowledge.sleep import MissingExtra
from agentambit.server.routing import Server

log = logging.getLogger("agentambit")

LEASE = timedelta(minutes=10)
"""How long a server may be silent before another takes over, and the pause after a failure."""
_CHECK_SEC = 20
_RENEW_SEC = 60.0


def add_to(server: Server) -> None:
    server.every(_CHECK_SEC, lambda: run_due(server.workspace))


def run_due(ws: Workspace) -> list[str]:
    """Run the jobs whose hour has come since they last ran, and return their names."""
    schedule = ws.config.schedule
    if not schedule.enabled:
        return []
    zone, ran = ZoneInfo(schedule.timezone), []
    jobs: list[tuple[str, int, Callable[[Workspace], object]]] = [
        ("sweep", schedule.sleep_hour, Workspace.sweep),
        ("sleep", schedule.sleep_hour, _sleep),
        *([("scan", schedule.sleep_hour, Workspace.scan)] if _can_scan(ws) else []),
        ("briefing", schedule.briefing_hour, briefing.issue),
    ]
    for name, hour, work in jobs:
        lease = _Lease(ws, name)
        try:
            if lease.take(last_due(ws.now(), hour, zone)):
                with lease.held():
                    work(ws)
                ran.append(name)
        except AmbitError as error:  # the other jobs do not depend on this one
            log.error("the daily %s failed, and will be tried again: %s", name, error)
    return ran


def _sleep(ws: Workspace) -> None:
    try:
        consolidate(ws)
    except MissingExtra as reason:  # a graph works without it, and trying again would not help
        log.info("the sleep cycle was skipped: %s", reason)


def _can_scan(ws: Workspace) -> bool:
    compared = [name for name, rule in ws.config.namespaces.items() if rule.compares_meaning]
    return bool(compared) and not any(map(ws.lacks_judge, compared))


def last_due(now: datetime, hour: int, zone: ZoneInfo) -> datetime:
    """Return when that local hour last began: once a day, even across a clock change."""
    today = now.astimezone(zone).date()
    days = (today - timedelta(days=back) for back in range(3))
    moments = (datetime.combine(day, time(hour), zone).astimezone(UTC) for day in days)
    return next(moment for moment in moments if moment <= now)


class _Lease:
    """One server's exclusive right to run a job, stored as an entry that it keeps renewing."""

    def __init__(self, ws: Workspace, job: str) -> None:
        self._ws, self._path = ws, f"_schedule/{job}"
        self._operator = ws.operator("scheduler")
        self._version = 0
        self._due = ""

    def take(self, due: datetime) -> bool:
        """Take the lease, unless this run is done or another server holds it."""
        if entry := self._operator.read(self._path):
            if entry.value["done"]:
                if datetime.fromisoformat(entry.value["due"]) >= due:
                    return False
            elif self._ws.now() < entry.written_at + LEASE:
                return False
            self._version = entry.version
        self._due = due.isoformat()
        return self._write(done=False)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Renew the lease while the block runs, and record the run as done if it succeeds."""
        finished = threading.Event()

        def renew() -> None:
            while not finished.wait(_RENEW_SEC):
                with suppress(AmbitError):  # the next attempt is still well within the lease
                    self._write(done=False)

        renewing = threading.Thread(target=renew, name="ambit-lease", daemon=True)
        renewing.start()
        try:
            yield
        finally:
            finished.set()
            renewing.join()
        self._write(done=True)

    def _write(self, *, done: bool) -> bool:
        try:
            receipt = self._operator.set(
                self._path, {"due": self._due, "done": done}, self._version
            )
        except VersionConflict:
            return False
        self._version = receipt.version or 0
        return True
