"""Writes that wait, in a private folder, for their workspace to be reachable again."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentambit import disk
from agentambit.config import Permissions
from agentambit.errors import AmbitError, Blocked, Unavailable, VersionConflict
from agentambit.locks import FileLock
from agentambit.names import digest
from agentambit.requests import Commit, Write

log = logging.getLogger("agentambit")
Send = Callable[[Sequence[Write], str | None], object]


def spool_root() -> Path:
    if named := os.environ.get("AMBIT_SPOOL_DIR"):
        return Path(named)
    state = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_STATE_HOME")
    return Path(state or Path.home() / ".local" / "state") / "agentambit" / "spool"


def discard_spooled(destination: str, unwanted: Callable[[Write], bool], dry_run: bool) -> int:
    """Remove a destination's waiting and refused commits that hold such a write."""
    count = 0
    with disk.as_unavailable():
        for file in spool_root().glob(f"{_name(destination)}*/[0-9]*"):
            with suppress(FileNotFoundError, msgspec.MsgspecError):
                if any(map(unwanted, msgspec.json.decode(file.read_bytes(), type=Commit).writes)):
                    count += 1
                    if not dry_run:
                        file.unlink()
    return count


def _name(destination: str) -> str:
    return digest(destination.rstrip("/"))


class Spool:
    """One file per commit, in a folder for one destination: a workspace's folder or URL.

    A server decides by the token whose write it is, so each token has a spool of its own.
    """

    def __init__(self, destination: str, token: str | None = None) -> None:
        self.folder = spool_root() / (_name(destination) + (f"-{digest(token)}" if token else ""))
        self._destination = destination

    def add(self, writes: Sequence[Write], request_id: str) -> None:
        now = datetime.now(UTC)
        commit = Commit(tuple(replace(write, spooled_at=now) for write in writes), request_id)
        with disk.as_unavailable():
            for folder in (self.folder.parent, self.folder):
                disk.make_folder(folder, Permissions.OWNER)
            with self._lock():
                if not (label := self.folder / "destination").exists():
                    disk.replace_durably(label, os.fsencode(self._destination), 0o600)
                # Numbered from the last, so the order holds even if the clock steps back.
                last = self.folder / "last"
                number = max(time.time_ns(), int(last.read_text() or 0) + 1 if last.exists() else 0)
                last.write_text(str(number))
                file = self.folder / f"{number:020}.json"
                disk.replace_durably(file, msgspec.json.encode(commit), 0o600)

    def waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))

    def replay(self, send: Send) -> None:
        """Send everything in order. Request ids make a repeat after a crash harmless."""
        if not self.waiting():
            return
        with disk.as_unavailable(), self._lock():
            for file in self.waiting():
                try:
                    commit = msgspec.json.decode(file.read_bytes(), type=Commit)
                    send(commit.writes, commit.id)
                except Unavailable:
                    raise
                except (AmbitError, msgspec.MsgspecError) as error:
                    kept = file.rename(file.with_suffix(".refused"))
                    by_policy = isinstance(error, Blocked | VersionConflict)
                    how = "was refused" if by_policy else "could not be replayed"
                    log.warning("a spooled write %s, and is kept in %s: %s", how, kept, error)
                else:
                    file.unlink()

    def _lock(self) -> FileLock:
        return FileLock(self.folder / "lock", 60, fair=False)
