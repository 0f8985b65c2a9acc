"""Requests that wait, in a private folder, for their workspace to be reachable again."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from agentambit._util import disk, tracing
from agentambit._util.locks import FileLock
from agentambit.errors import Blocked, Damaged, InvalidInput, VersionConflict
from agentambit.model import Identity
from agentambit.model.config import Permissions
from agentambit.model.names import digest
from agentambit.model.requests import CloseSession, Commit, RequestApproval, Write

log = logging.getLogger("agentambit")
Dated = TypeVar("Dated", Write, RequestApproval)
Spooled = Commit | RequestApproval | CloseSession
"""The requests that can be spooled. Each is harmless to repeat, so a replay may be cut short."""


def spool_root() -> Path:
    if named := os.environ.get("AMBIT_SPOOL_DIR"):
        return Path(named)
    state = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_STATE_HOME")
    return Path(state or Path.home() / ".local" / "state") / "agentambit" / "spool"


def discard_spooled(
    destination: str, unwanted: Callable[[str, Identity], bool], dry_run: bool
) -> tuple[int, list[Path]]:
    """Remove the waiting or refused requests with an unwanted path and author.

    Returns how many there were, and the files that could not be read.
    """
    count, damaged = 0, []
    with disk.as_unavailable():
        for folder in spool_root().glob(f"{_name(destination)}*"):
            with closing(lock := _lock_of(folder)), lock:  # a replay renames what is refused
                for draft in () if dry_run else folder.glob(".*.tmp"):  # of a killed process
                    draft.unlink()
                for file in sorted(folder.glob("[0-9]*")):
                    try:
                        origins = _origins(_request_in(file))
                    except msgspec.MsgspecError:
                        damaged.append(file)
                        continue
                    if any(unwanted(*origin) for origin in origins):
                        count += 1
                        if not dry_run:
                            file.unlink()
    return count, damaged


def clock_lead(their_time: Callable[[], datetime]) -> timedelta:
    """How far a workspace's clock is ahead of this host's, at the least. Negative if behind."""
    before, theirs, after = datetime.now(UTC), their_time(), datetime.now(UTC)
    return theirs - min(max(theirs, before), after)


def redated(spooled: Dated, lead: timedelta) -> Dated:
    """Shift a spooled time to the workspace's clock, which judges staleness, expiry and erasure."""
    return replace(spooled, spooled_at=spooled.spooled_at and spooled.spooled_at + lead)


def _origins(request: Spooled) -> list[tuple[str, Identity]]:
    if isinstance(request, Commit):
        return [(write.path, write.caller) for write in request.writes]
    return [("", request.caller)] if isinstance(request, RequestApproval) else []


def _request_in(file: Path) -> Spooled:
    request: Spooled = msgspec.json.decode(file.read_bytes(), type=Spooled)
    if isinstance(request, RequestApproval):
        request.spooled_at = datetime.fromtimestamp(int(file.stem[:20]) / 1e9, UTC)
    return request


def _name(destination: str) -> str:
    return digest(destination.rstrip("/"))


class Spool:
    """The requests that wait for one destination (a workspace's folder or URL), a file for each.

    A file's name is 20 digits that give the order, and then the request's trace id if it has one.

    A server decides by the token whose write it is, so each holder of tokens has its own spool. A
    token's text starts by naming its holder, which a rotation leaves as it is.
    """

    def __init__(self, destination: str, token: str | None = None) -> None:
        holder = f"-{digest(token.strip().rsplit('_', 2)[0])}" if token else ""
        self.folder = spool_root() / (_name(destination) + holder)
        self._destination = destination

    def add(self, request: Spooled) -> None:
        if isinstance(request, Commit):
            now = datetime.now(UTC)
            writes = tuple(replace(write, spooled_at=now) for write in request.writes)
            request = replace(request, writes=writes)
        with disk.as_unavailable():
            for folder in (self.folder.parent, self.folder):
                disk.make_folder(folder, Permissions.OWNER)
            with _lock_of(self.folder):
                if not (label := self.folder / "destination").exists():
                    disk.replace_durably(label, os.fsencode(self._destination), 0o600)
                # Numbered from the last, so the order holds even if the clock steps back.
                last = self.folder / "last"
                number = max(time.time_ns(), int(last.read_text() or 0) + 1 if last.exists() else 0)
                last.write_text(str(number))
                file = self.folder / f"{number:020}{tracing.trace_id() or ''}.json"
                disk.replace_durably(file, msgspec.json.encode(request), 0o600)

    def waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))

    def replay(self, send: Callable[[Spooled], object]) -> list[Spooled]:
        """Send everything in order, and return what is left for another try."""
        left: list[Spooled] = []
        if not self.waiting():
            return left
        with disk.as_unavailable(), _lock_of(self.folder):
            for file in self.waiting():
                try:
                    with tracing.made_in(file.stem[20:]):
                        send(request := _request_in(file))
                except (Blocked, VersionConflict, msgspec.MsgspecError) as error:
                    kept = file.rename(file.with_suffix(".refused"))
                    log.warning("a spooled write was refused, and is kept in %s: %s", kept, error)
                except (InvalidInput, Damaged) as error:  # such as a namespace not declared yet
                    if not left:
                        log.warning("a spooled write still waits in %s: %s", file, error)
                    left.append(request)
                else:
                    file.unlink()
        return left


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder / "lock", 60)
