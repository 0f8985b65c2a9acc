"""The audit: one JSON line per event, in a file per UTC day.

Events only ever go to the newest file, even if the clock steps back, so their order is fixed
and a day with an offset is a cursor.
"""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path

import msgspec
from msgspec.structs import force_setattr

from agentambit import disk
from agentambit.errors import InvalidInput
from agentambit.locks import FileLock
from agentambit.model import Event, Filter, Problem
from agentambit.stores.files.layout import Layout, children
from agentambit.stores.files.shared_state import SharedState

log = logging.getLogger("agentambit")
Position = tuple[str, int]

_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.jsonl")
_CURSOR = re.compile(r"(\d{4}-\d\d-\d\d):(\d{1,18}):(\d{1,18}):(.*)")
_START = "0000-00-00"
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def render(event: Event) -> tuple[bytes, bytes]:
    """An event's day and its line."""
    return date.isoformat(event.at).encode(), _encode(event) + b"\n"


def _id_of(line: bytes) -> bytes:
    return line.rpartition(b"\0")[2].partition(b'",')[0]


class AuditLog:
    def __init__(self, layout: Layout, state: SharedState, timeout: float) -> None:
        self._folder = layout.audit
        self._state = state
        self._lock = FileLock(Path(layout.run, "audit.lock"), timeout, fair=False)
        self._fd = -1
        self._day = b""

    def path(self, day: str) -> str:
        return f"{self._folder}/{day}.jsonl"

    def days(self) -> list[str]:
        names = (child.name for child in children(self._folder))
        return sorted(name[:10] for name in names if _DAY_FILE.fullmatch(name))

    def resume(self) -> None:
        """Trust the files over the shared state, which a restart or a checkout outdates."""
        with self._lock:
            self._state.set_audit(max(self.days(), default=_START).encode(), 0)

    def append(self, day: bytes, lines: bytes) -> None:
        with self._lock:
            newest, expected = self._state.audit
            if day < newest:
                day = newest
            status = os.fstat(self._fd) if day == self._day else None
            if status is not None and status.st_size == expected and status.st_nlink:
                size = expected
            else:
                day, size = self._reopen(day)
            disk.write_all(self._fd, lines)
            self._state.set_audit(day, size + len(lines))

    def _reopen(self, day: bytes) -> tuple[bytes, int]:
        """A new day, a file replaced by a checkout, or a line torn by a crash or a full disk."""
        self.close()
        day = max(day, max(self.days(), default=_START).encode())
        self._state.set_audit(day, 0)
        if not os.path.isdir(self._folder):
            os.mkdir(self._folder)
        path = self.path(day.decode())
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | disk.BINARY, 0o666)
        self._day = day
        start, last = self._last_line(path)
        if last and not last.endswith(b"\n"):
            if _event_in(last) is None:
                os.ftruncate(self._fd, start)
            else:
                disk.write_all(self._fd, b"\n")
        return day, os.fstat(self._fd).st_size

    @staticmethod
    def _last_line(path: str, end: int | None = None) -> tuple[int, bytes]:
        with open(path, "rb") as file:
            end = file.seek(0, os.SEEK_END) if end is None else end
            span = 1024
            while True:
                start = file.seek(max(0, end - span))
                tail = file.read(end - start)
                cut = tail.rfind(b"\n", 0, -1) + 1
                if cut or start == 0:
                    return start + cut, tail[cut:]
                span *= 8

    def position(self) -> Position:
        """A place that every later event comes after."""
        day, size = self._state.audit
        return day.decode(), size

    def end(self) -> str:
        for day in reversed(self.days()):
            start, line = self._last_line(self.path(day))
            while line:
                if line.endswith(b"\n") and (event := _event_in(line)):
                    return f"{day}:{start}:{start + len(line)}:{event.id}"
                start, line = self._last_line(self.path(day), start)
        return f"{_START}:0:0:"

    def lines(self, after: Position) -> Iterator[tuple[str, int, bytes]]:
        """Whole lines with their day and offset."""
        # Listed first: once a newer file exists, nothing more is added to an older one.
        for day in self.days():
            if day >= after[0]:
                with open(self.path(day), "rb") as file:
                    offset = file.seek(after[1] if day == after[0] else 0)
                    for line in file:
                        if line[-1] != 10:
                            break
                        yield day, offset, line
                        offset += len(line)

    def events(self, matching: Filter, after: str | None, needle: bytes = b"") -> Iterator[Event]:
        """`needle` is text that every wanted line holds, which spares decoding the others."""
        start = self._resolve(after)
        if matching.since is not None:
            start = max(
                start, (date.fromordinal(max(matching.since.toordinal() - 1, 1)).isoformat(), 0)
            )
        needle = needle or _needle(matching)
        everything = matching == Filter()
        for day, offset, line in self.lines(start):
            if needle not in line:
                continue
            event = _event_in(line)
            if event is None:
                if _is_damage(line):
                    log.warning("skipped a damaged line of %s; run `ambit check`", self.path(day))
            elif everything or matching.admits_event(event):
                force_setattr(event, "cursor", f"{day}:{offset}:{offset + len(line)}:{event.id}")
                yield event

    def _resolve(self, cursor: str | None) -> Position:
        if cursor is None:
            return _START, 0
        parts = _CURSOR.fullmatch(cursor)
        if parts is None:
            raise InvalidInput(f"{cursor!r:.60} is not a cursor of this workspace's audit")
        day, start, end, event_id = parts[1], int(parts[2]), int(parts[3]), parts[4]
        if not os.path.exists(self.path(day)):
            return day, 0
        with open(self.path(day), "rb") as file:
            file.seek(start)
            line = file.readline()
        event = _event_in(line)
        # A power cut or a checkout can shorten the file. Repeating events beats skipping them.
        unmoved = event is not None and event.id == event_id and start + len(line) == end
        return day, end if unmoved else 0

    def absent(self, lines: Collection[bytes], after: Position) -> list[bytes]:
        """Those of these lines, due at or after a position, that the files do not hold."""
        missing = {_id_of(line): line for line in lines}
        for start in (after, (after[0], 0)):
            for _, _, line in self.lines(start) if missing else ():
                if (key := _id_of(line)) in missing and _event_in(line):
                    del missing[key]
                    if not missing:
                        break
        return list(missing.values())

    def of_request(self, request: str, count: int, after: Position) -> list[Event]:
        needle = b'"request":' + _encode(request)
        for start in (after, (after[0], 0)):
            found = []
            for _, _, line in self.lines(start):
                if needle in line and (event := _event_in(line)) and event.request == request:
                    found.append(event)
                    if len(found) == count:
                        return found
        return []

    def check(self) -> Iterator[Problem]:
        number, current = 0, ""
        for day, _, line in self.lines((_START, 0)):
            number, current = number + 1 if day == current else 1, day
            if _event_in(line) is None and _is_damage(line):
                yield Problem(f"{self.path(day)}, line {number}", "is not an audit event")

    def close(self) -> None:
        fd, self._fd, self._day = self._fd, -1, b""
        if fd >= 0:
            os.close(fd)

    __del__ = close


def _event_in(line: bytes) -> Event | None:
    try:
        # A power cut can leave zeros where unsynced lines were.
        return _decode(line.rpartition(b"\0")[2] if b"\0" in line else line)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        return None


def _is_damage(line: bytes) -> bool:
    return bool(line.strip()) and b"\0" not in line


def _needle(matching: Filter) -> bytes:
    namespace, *others = matching.namespaces or [None]
    text = matching.key or matching.session_id or matching.agent_id or (not others and namespace)
    return _encode(text) if text else b""
