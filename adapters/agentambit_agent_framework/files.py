"""The framework's file store, on `Documents`."""

from __future__ import annotations

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from agent_framework import AgentFileStore, FileSearchResult, FileStoreEntry

from agentambit import Blocked, InvalidInput, VersionConflict
from agentambit.adapting import (
    DOCUMENT_OPTIONS,
    Documents,
    IdSource,
    Settings,
    WorkspaceLike,
    off_loop,
    shadows,
    tell,
    withheld_notices,
)
from agentambit.tools import explain
from agentambit_agent_framework.internals import (
    bounded_pattern,
    is_index_or_sidecar,
    matches_glob,
    relative_path,
    within_search_time,
)
from agentambit_agent_framework.parts import AnyJudge, Part
from agentambit_agent_framework.places import current_call, here

NAMESPACE = "agent-framework-files"
_FOLDER = ".ambit-folder"
"""An empty file that keeps a folder which was created by name. No listing shows it."""
# The index repeats the sidecars, and a sidecar its file, so a judge would find each thing thrice.
_NOT_JUDGED = {name: {"compare": "value"} for name in ("*/memories.md", "*_description.md")}
# A folder may be one session's or user's, and a `store` compares no file with another folder's.
_OPTIONS: dict[str, Any] = DOCUMENT_OPTIONS | {"kind": "store", "keys": _NOT_JUDGED}
_REPEAT = re.compile(r"(?s)(?=(.)(?:\+|\{([\d\s]+)))")
_COMMENT = re.compile(r"#.*\n")
_MOST_REPEATS = 10_000


class AmbitFileStore(AgentFileStore):
    """Files for `FileMemoryProvider`, `FileAccessProvider` and `create_harness_agent`.

    Each project and user has files of its own. Agents' edits of one file are merged, and a model
    that holds a file's text is told of any dispute over it. Names are case-sensitive.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, that of another Ambit
            part of the run, or else the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the files are kept. It is declared on first use.
        judge: Finds contradictions between files. It may be a chat client.
        shadow: True is refused, since it has no store of the app's to defer to.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = NAMESPACE,
        judge: AnyJudge = None,
        shadow: bool | None = None,
    ) -> None:
        shadows(self, shadow)
        settings = Settings(workspace, project_id, user_id)
        self._part = Part(namespace, settings, judge, **_OPTIONS)

    async def write(self, path: str, content: str, *, overwrite: bool = True) -> None:
        """Store the `content` at a `path`. Without `overwrite`, there must be no file there."""
        await off_loop(self._write, _file(path), content, overwrite)

    async def read(self, path: str) -> str | None:
        """The text at a `path`, or None."""
        return await off_loop(self._read, _file(path))

    async def delete(self, path: str) -> bool:
        """Remove the file at a `path`, and return whether there was one."""
        return await off_loop(self._delete, _file(path))

    async def file_exists(self, path: str) -> bool:
        """Whether there is a file at a `path`."""
        key = _file(path)
        return await off_loop(lambda: bool(_present(self._documents(), [key])))

    async def list_children(self, directory: str = "") -> list[FileStoreEntry]:
        """The folders and then the files directly in a `directory`."""
        prefix = _prefix(directory)
        keys = await off_loop(lambda: self._documents().list(prefix))
        names = [key.removeprefix(prefix).partition("/") for key in keys]
        folders = dict.fromkeys(name for name, slash, _ in names if slash)
        files = [name for name, slash, _ in names if not slash and name != _FOLDER]
        return [
            *(FileStoreEntry(name, FileStoreEntry.DIRECTORY) for name in folders),
            *(FileStoreEntry(name, FileStoreEntry.FILE) for name in files),
        ]

    async def create_directory(self, path: str) -> None:
        """Make sure that there is a folder at a `path`."""
        if prefix := _prefix(path):
            await off_loop(self._create_directory, prefix)

    async def delete_directory(self, path: str) -> bool:
        """Remove the folder at a `path` if it is empty, and return whether it was."""
        prefix = _prefix(path)

        def delete() -> bool:
            marker = prefix + _FOLDER
            return self._documents().list(prefix) == [marker] and self._delete(marker)

        return await off_loop(delete)

    async def search(
        self,
        directory: str,
        regex_pattern: str,
        glob_pattern: str | None = None,
        *,
        recursive: bool = False,
    ) -> list[FileSearchResult]:
        """Find lines, within the framework's time limit. The files do not count as read.

        Args:
            directory: Where to look.
            regex_pattern: What to look for, in either case.
            glob_pattern: Only in files whose path from `directory` matches this.
            recursive: Also look in the folders below.
        """
        search = off_loop(self._search, _prefix(directory), regex_pattern, glob_pattern, recursive)
        found: list[FileSearchResult] = await within_search_time(search)
        return found

    def _documents(self, key: str = "") -> Documents:
        memory = self._part.memory()
        agent = memory.binding.handle()
        if _is_bookkeeping(key):
            ids = agent.agent_id, agent.session_id, agent.project_id, agent.user_id
            agent = memory.binding.workspace.agent(*ids, deliberate=True)
        return memory.documents(agent)

    def _read(self, key: str) -> str | None:
        is_bookkeeping = _is_bookkeeping(key)
        entry = self._documents(key).read(key, peek=is_bookkeeping, shown=_lines_asked_for())
        if entry is None:
            return None
        if not isinstance(entry.value, str):
            raise ValueError(f"File {key!r} is not UTF-8 text and cannot be read.")
        if not is_bookkeeping:
            tell(entry.notice)
        return entry.value

    def _write(self, key: str, content: str, overwrite: bool) -> None:
        documents = self._documents(key)
        if overwrite and _is_bookkeeping(key) and _present(documents, [key]).get(key) == content:
            return
        try:
            with _explained():
                documents.write(key, content, None if overwrite else 0)
        except VersionConflict:
            raise _error(errno.EEXIST, key) from None
        except InvalidInput:  # the providers tell these two apart by their class
            if _present(documents, _with_folders(key)[:-1]):
                raise _error(errno.ENOTDIR, key) from None
            if documents.list(f"{key}/"):
                raise _error(errno.EISDIR, key) from None
            raise

    def _delete(self, key: str) -> bool:
        with _explained():
            return bool(self._documents(key).delete(key))

    def _create_directory(self, prefix: str) -> None:
        folders = _with_folders(prefix[:-1])
        markers = [f"{folder}/{_FOLDER}" for folder in folders]
        documents = self._documents(_FOLDER)
        present = _present(documents, [*folders, *markers])
        if present.keys() & set(folders):
            raise _error(errno.EEXIST, prefix[:-1])
        for marker in (marker for marker in markers if marker not in present):
            documents.write(marker, "")

    def _search(
        self, prefix: str, regex: str, glob: str | None, recursive: bool
    ) -> list[FileSearchResult]:
        pattern, documents, found = _compiled(regex), self._documents(), []
        page = documents.entries(prefix)
        for notice in withheld_notices(documents.namespace, page.withheld):
            tell(notice)
        for entry in page:
            name = entry.key.removeprefix(prefix)
            is_file = isinstance(entry.value, str) and name.rpartition("/")[2] != _FOLDER
            wanted = is_file and (recursive or "/" not in name) and matches_glob(name, glob)
            if wanted and (result := self.scan_content(name, entry.value, pattern)):
                found.append(result)
                if (on_use := current_call().on_use) and not _is_bookkeeping(entry.key):
                    on_use(self._part.binding(), documents.agent, entry.path)
        return found


def _is_bookkeeping(key: str) -> bool:
    """`FileMemoryProvider` rewrites its index and sidecars at will, and they are nobody's view."""
    name, tool = key.rpartition("/")[2], place.tool if (place := here()) else None
    by_the_provider = tool is None or tool.function.name.startswith("file_memory_")
    return name == _FOLDER or (by_the_provider and is_index_or_sidecar(name))


def _lines_asked_for() -> range | None:
    """The tool that shows a model some lines reads the whole file from its store."""
    tool = place.tool if (place := here()) else None
    if tool is None or tool.function.name != "file_access_read_lines":
        return None
    arguments = dict(tool.arguments)
    return range(arguments["start_line"], (arguments.get("end_line") or sys.maxsize - 1) + 1)


def _compiled(pattern: str) -> Any:
    """The framework's deadline covers matching, but not compiling, which unrolls each repeat."""
    own, of_groups = 1, 1
    for before, least in _REPEAT.findall(_COMMENT.sub(" ", pattern[:1000])):
        count = int("".join(least.split()) or 1) + 1
        if before == ")" or before.isspace():
            of_groups *= count
        else:
            own = max(own, count)
    if own * of_groups > _MOST_REPEATS:
        raise ValueError(
            "The pattern repeats too much. Use smaller counts, or fewer nested groups."
        )
    return bounded_pattern(pattern)


def _file(path: str) -> str:
    key: str = relative_path(path)
    if _FOLDER in key.split("/"):
        raise ValueError(f"Invalid path: {path!r}. The name {_FOLDER} is reserved.")
    return key


def _prefix(directory: str) -> str:
    folder = relative_path(directory, is_directory=True)
    return f"{_file(folder)}/" if folder else ""


def _with_folders(key: str) -> list[str]:
    return list(accumulate(key.split("/"), "{}/{}".format))


def _present(documents: Documents, keys: list[str]) -> dict[str, object]:
    """The files that exist among some `keys`, with their texts unless those are withheld."""
    page = documents.agent.entries(documents.namespace, keys=keys, peek=True)
    return dict.fromkeys(page.withheld) | {entry.key: entry.value for entry in page}


def _error(code: int, key: str) -> OSError:
    return OSError(code, os.strerror(code), key)


@contextmanager
def _explained() -> Iterator[None]:
    """The stock providers pass on a refusal's first line, and not what the model had missed."""
    try:
        yield
    except Blocked as error:
        tell(explain(error), or_log=False)
        raise
