"""A folder of plain files behind the guard."""

from __future__ import annotations

import errno
import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from agentambit import Entry, InvalidInput, Workspace
from agentambit.adapting import (
    Binding,
    Owners,
    Row,
    Shelf,
    Slot,
    as_file,
    normalised,
    outage,
    stored,
)
from agentambit.model.values import MAX_BYTES, Json, quote

_OWN = ".ambit"
"""Names that start with this are Ambit's own, and no model reaches them."""
COPIES = f"{_OWN}-copies"
"""Has a folder for each scope that uses a path which another used first."""
_LONGEST_NAME = 255
_ABSENT = errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG
Stats = dict[str, os.stat_result]


class FolderShelf(Shelf):
    """It follows no link, since one could lead out of the root or to another scope's file."""

    edited_by_people = True

    def __init__(self, root: Path, binding: Binding) -> None:
        self.root, self._binding, self._owners = root, binding, Owners(binding)
        self._is_closed = re.compile("|".join(_files_of(binding.workspace)) or "(?!)").match
        if self._is_closed(_folded(str(root))):
            raise InvalidInput(f"{root} is among the workspace's own files: wrap another folder")

    def _is_open(self, name: str, place: str) -> bool:
        return not (name.casefold().startswith(_OWN) or self._is_closed(_folded(place)))

    def place(self, key: str, tag: str = "") -> Path | None:
        """Where a file or folder is, or None if that is closed to models."""
        if key and not _is_plain(key):
            return None
        place = str(self.root / COPIES / tag if tag else self.root)
        for name in key.split("/") if key else ():
            place = os.path.join(place, name)
            is_alias = os.name == "nt" and (":" in name or "~" in name or name[-1] in ". ")
            if is_alias or not self._is_open(name, place) or os.path.islink(place):
                return None
        return Path(place)

    def check(self, path: str, value: Json) -> None:
        key = _key(path)
        if (file := self.place(key)) is None:
            raise InvalidInput(f"{quote(key)} is a link, or a name that Ambit keeps for itself")
        if any(len(os.fsencode(name)) > _LONGEST_NAME for name in key.split("/")):
            raise InvalidInput(f"a name in {quote(key)} is longer than {_LONGEST_NAME} bytes")
        if not os.access(next(filter(os.path.exists, (file, *file.parents))), os.W_OK):
            raise InvalidInput(f"{quote(key)} is read-only")

    def put(self, slot: Slot, entry: Entry) -> None:
        key = _key(slot.path)
        if (file := self.place(key, slot.tag)) is None:
            raise InvalidInput(f"{quote(key)} cannot be a file's path")
        content = as_bytes(as_file(entry).value)
        draft = file.with_name(f"{_OWN}-{uuid4().hex}")
        try:
            with _created(draft) as out:
                with suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(file.stat().st_mode))
                out.write(content)
                out.flush()
                os.fsync(out.fileno())  # a file cut short would pass for a person's edit
            os.utime(draft, (entry.written_at.timestamp(),) * 2)
            draft.replace(file)
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            raise InvalidInput(f"a file or folder is in the way of {quote(key)}") from None
        finally:
            with suppress(OSError):
                draft.unlink()

    def fetch(self, slots: Sequence[Slot]) -> list[Row | None]:
        contents = (self.content(_key(slot.path), slot.tag) for slot in slots)
        return [
            None if content is None else Row(slot, _value(content))
            for slot, content in zip(slots, contents, strict=True)
        ]

    def content(self, key: str, tag: str) -> bytes | None:
        """What a file holds, or None if there is none."""
        if (file := self.place(key, tag)) is None:
            return None
        try:
            if not stat.S_ISREG((found := file.stat()).st_mode):
                return None
            if found.st_size > MAX_BYTES:
                raise InvalidInput(f"{quote(key)} is larger than {MAX_BYTES:,} bytes")
            return file.read_bytes()
        except PermissionError:
            raise InvalidInput(f"there is no permission to open {quote(key)}") from None
        except OSError as error:
            if error.errno not in _ABSENT:
                raise outage(error) from error
            return None

    def remove(self, slot: Slot) -> None:
        if (file := self.place(_key(slot.path), slot.tag)) is None:
            return
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            raise outage(error) from error
        with suppress(OSError):  # a folder's name may tell as much as its files did
            for folder in file.parents[: len(file.relative_to(self.root).parts) - 1]:
                folder.rmdir()

    def scan(self, folder: str, tag: str = "") -> tuple[Stats, list[str]]:
        """The files and the folders that are directly in a `folder`."""
        files: Stats = {}
        folders = []
        if (place := self.place(folder, tag)) is not None:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                for each in list(os.scandir(place)):
                    key = f"{folder}/{each.name}" if folder else each.name
                    if not (self._is_open(each.name, each.path) and _is_plain(key)):
                        continue
                    if each.is_dir(follow_symlinks=False):
                        folders.append(key)
                    elif each.is_file(follow_symlinks=False):
                        with suppress(FileNotFoundError):
                            files[key] = each.stat()
        return files, folders

    def is_empty(self, folder: str) -> bool:
        """Whether there is such a folder with nothing in it, which only a person leaves behind."""
        with suppress(OSError):
            return bool(place := self.place(folder)) and not os.listdir(place)
        return False

    def walk(self, folder: str, tag: str = "") -> Iterator[Stats]:
        """The files under a `folder`, one folder's at a time."""
        folders = [folder]
        while folders:
            files, below = self.scan(folders.pop(), tag)
            folders += below
            yield files

    def rows(self) -> Iterable[Row]:
        return self._rows(self._slots())

    def removable(self) -> Iterable[Row]:
        """Only files that have an owner are opened, since a root may hold a whole repository."""
        slots, operator = self._slots(), self._binding.workspace.operator()
        owned = self._owners.of(operator, (self.address(slot.path) for slot in slots))
        return self._rows(slot for slot in slots if slot.tag or self.address(slot.path) in owned)

    def _slots(self) -> list[Slot]:
        tags = ["", *(each.name for each in (self.root / COPIES).glob("*"))]
        return [
            Slot(f"{self._binding.namespace}/{key}", tag)
            for tag in tags
            for files in self.walk("", tag)
            for key, found in files.items()
            if found.st_size <= MAX_BYTES
        ]

    def _rows(self, slots: Iterable[Slot]) -> list[Row]:
        rows = filter(None, self.fetch(list(slots)))
        return [row._replace(native=f"/{_key(row.slot.path)}") for row in rows]

    def could_be_copy(self, row: Row, entry: Entry) -> bool:
        """`put` dates a file as its version is, as nearly as the file system can."""
        with suppress(OSError):
            if file := self.place(_key(row.slot.path), row.slot.tag):
                dated = file.stat().st_mtime
                return abs(dated - entry.written_at.timestamp()) < (1e-4 if dated % 1 else 2)
        return False

    def copy_of(self, entry: Entry) -> Any:
        value = entry.value
        return value if isinstance(value, str) else _value(as_bytes(as_file(entry).value))

    def address(self, path: str) -> str:
        """Paths that some file systems take for the same one have one owner."""
        return _folded(_key(path))


def _files_of(workspace: Workspace) -> Iterator[str]:
    """Patterns for where a local workspace keeps its policy and every scope's data."""
    if "://" in workspace.location:
        return

    def pattern(name: str) -> str:
        place = Path(workspace.location, Path(os.path.expandvars(name)).expanduser())
        return re.escape(_folded(str(place.resolve())))

    storage, reports = workspace.config.storage, workspace.config.violations.output_dir
    for name in filter(None, ("ambit.yaml", storage.data_dir, reports)):
        yield rf"{pattern(name)}($|[/\\])"
    if storage.db_path:  # its journals and locks have names that start with its own
        yield pattern(storage.db_path)


def _created(file: Path) -> BinaryIO:
    """Open a new file. Another call may remove its folder while that is still empty."""
    for _ in range(3):
        with suppress(FileNotFoundError):
            file.parent.mkdir(parents=True, exist_ok=True)
            return file.open("xb")
    return file.open("xb")


def _key(path: str) -> str:
    return path.partition("/")[2]


def _is_plain(key: str) -> bool:
    """Whether it is a document's path as stored. A file, or another client's key, may not be."""
    try:
        return normalised(key) == key
    except InvalidInput:
        return False


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _value(content: bytes) -> Any:
    return stored(text_or_bytes(content))


def text_or_bytes(content: bytes) -> str | bytes:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
