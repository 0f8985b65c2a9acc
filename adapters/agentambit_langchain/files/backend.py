"""deepagents' backend, with every file attributed, merged and checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import (
    FILE_NOT_FOUND,
    INVALID_PATH,
    IS_DIRECTORY,
    BackendProtocol,
    DeleteResult,
    EditResult,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)

from agentambit import AmbitError, Entry, InvalidInput
from agentambit.adapting import (
    DOCUMENT_OPTIONS,
    Adoption,
    Binding,
    Ids,
    IdSource,
    Memory,
    Shadow,
    WorkspaceLike,
    is_off_loop,
    normalised,
    off_loop,
    shadow_of,
    shadows,
)
from agentambit_langchain import keys
from agentambit_langchain.caller import current_call
from agentambit_langchain.files import answers
from agentambit_langchain.files.access import Access
from agentambit_langchain.files.answers import Rejected, said
from agentambit_langchain.files.folder import FolderShelf, as_bytes, text_or_bytes
from agentambit_langchain.files.globs import matching
from agentambit_langchain.files.listing import FolderListing, Listing
from agentambit_langchain.files.pages import PartialReads
from agentambit_langchain.files.shadowing import WATCHERS, FolderWatch
from agentambit_langchain.judging import JudgeSource, judge_of
from agentambit_langchain.notices import pending
from agentambit_langchain.tenants import StrayCalls

T = TypeVar("T")
# What the middleware offloads is nobody's opinion, and its name may be used again.
_OFFLOADED = {
    f"*{folder}/*": {"on_contention": "log", "merge": False, "compare": "value"}
    for folder in ("large_tool_results", "conversation_history")
}


class AmbitBackend(BackendProtocol):
    """A deepagents backend in which agents' edits are merged, and clashes are told to models.

    Args:
        wraps: A `FilesystemBackend`, whose files stay plain files that people can edit.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the files are kept. It is declared on first use.
        judge: Finds contradictions between lines: a chat model, or any judge of Ambit's.
        shadow: Let `wraps` answer by itself, and only record. By default, as `AMBIT_SHADOW` says.
    """

    def __init__(
        self,
        wraps: FilesystemBackend | None = None,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = keys.FILES,
        judge: JudgeSource = None,
        shadow: bool | None = None,
    ) -> None:
        _check_wrappable(wraps)
        self.wraps = wraps

        def bind(workspace: WorkspaceLike) -> Binding:
            return Binding(
                *(namespace, workspace, project_id, user_id),
                current_call=current_call,
                notices=pending,
                wraps=wraps is not None,
                judge=judge_of(judge),
                keys=_OFFLOADED,
                **DOCUMENT_OPTIONS,
            )

        if shadows(self, shadow, wraps) and wraps is not None:
            self._shadow = Shadow(
                self,
                workspace,
                lambda shadowed: FolderWatch(bind(shadowed), wraps.cwd),
                lambda live: AmbitBackend(
                    wraps, live, project_id, user_id, namespace=namespace, shadow=False
                ),
                lambda backend: backend._memory.guard,
            )
            self._shadow.relay(self, wraps, WATCHERS)
            return
        self.binding = binding = bind(workspace)
        self._strays, self._partial = StrayCalls(binding), PartialReads()
        self._shelf = shelf = None if wraps is None else FolderShelf(wraps.cwd, binding)
        self._memory = Memory(binding, shelf)
        guard = self._memory.guard
        self._listing = (
            FolderListing(binding, guard, shelf) if guard and shelf else Listing(binding)
        )

    def _access(self) -> Access:
        if not is_off_loop():
            self._strays.check()
        return Access(self._memory, self._partial)

    # Files

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        try:
            key = normalised(file_path, folder=True)
            result = self._access().read(key, offset, limit) if key else None
        except AmbitError as error:
            return ReadResult(error=said(error))
        return result or ReadResult(error=f"File '{file_path}' not found")

    def write(self, file_path: str, content: str) -> WriteResult:
        try:
            self._access().write(normalised(file_path), content)
        except AmbitError as error:
            return WriteResult(error=said(error))
        return WriteResult(path=file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        result = EditResult(path=file_path)

        def change(text: str | None) -> str:
            if text is None:
                raise Rejected(f"Error: File '{file_path}' not found")
            text, result.occurrences = answers.replaced(text, old_string, new_string, replace_all)
            return text

        try:
            self._access().edit(normalised(file_path), change, old_string)
        except AmbitError as error:
            return EditResult(error=said(error))
        return result

    def delete(self, file_path: str) -> DeleteResult:
        try:
            access, key = self._access(), normalised(file_path, folder=True)
            if not (file_path and (doomed := self._listing.under(access.agent, key))):
                raise Rejected(f"Error: File '{file_path}' not found")
            access.delete(sorted(doomed))
        except AmbitError as error:
            return DeleteResult(error=said(error))
        return DeleteResult(path=file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [FileUploadResponse(path, self._upload(path, content)) for path, content in files]

    def _upload(self, path: str, content: bytes) -> str | None:
        if not (key := _key_of(path)):
            return INVALID_PATH
        try:
            self._access().write(key, text_or_bytes(content))
        except AmbitError as error:
            return said(error)
        return None

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [FileDownloadResponse(path, *self._download(path)) for path in paths]

    def _download(self, path: str) -> tuple[bytes | None, str | None]:
        if not (key := _key_of(path)):
            return None, INVALID_PATH
        try:
            access = self._access()
            if entry := access.download(key):
                return as_bytes(entry.value), None
            is_folder = self.wraps and self._listing.leading(access.agent, key).keys() - {key}
        except AmbitError as error:
            return None, said(error)
        return None, IS_DIRECTORY if is_folder else FILE_NOT_FOUND

    # Looking around, which counts as no read

    def ls(self, path: str) -> LsResult:
        try:
            folder = normalised(path, folder=True)
            files = self._listing.leading(self._access().agent, folder)
        except AmbitError as error:
            return LsResult(error=said(error))
        if self._shelf and folder in files:
            return LsResult(error=f"Path '{path}': not_a_directory")
        if self._shelf and folder and not (files or self._shelf.is_empty(folder)):
            return LsResult(error=f"Path '{path}': path_not_found")
        return LsResult(entries=answers.children(folder, files))

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        try:
            folder = normalised(path or "", folder=True)
            files = self._listing.under(self._access().agent, folder)
            found, is_cut = matching(pattern, folder, sorted(files))
        except AmbitError as error:
            return GlobResult(error=said(error))
        if self.wraps is None:
            found.sort(key=lambda key: files[key].modified_at, reverse=True)
        matches = [answers.info(key, files[key]) for key in found]
        return GlobResult(None, matches, is_cut, "budget" if is_cut else None)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        most = None if max_count is None else max(max_count, 0)
        try:
            access, folder = self._access(), normalised(path or "", folder=True)
            names, is_cut = sorted(self._listing.under(access.agent, folder)), False
            if glob:
                names, is_cut = matching(glob, folder, names)
            lines = self._lines(access, names, pattern)
            found = list(islice(lines, most))
            is_cut = is_cut or next(lines, None) is not None
            access.show_lines({entry.key: entry for entry, _ in found}.values())
        except AmbitError as error:
            return GrepResult(error=said(error))
        return GrepResult(matches=[match for _, match in found], truncated=is_cut)

    def _lines(
        self, access: Access, names: list[str], text: str
    ) -> Iterator[tuple[Entry, GrepMatch]]:
        for some in self._listing.having(access.agent, names, text):
            for entry in access.glance(some):
                for match in answers.lines_having(entry, text):
                    yield entry, match

    # The wrapped folder

    def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        by: Callable[[str], Ids | None] | None = None,
        dry_run: bool = False,
        observed: bool = False,
    ) -> Adoption:
        """Give the wrapped folder's files from before Ambit to a project and user.

        Args:
            project_id: The project. By default, the caller's.
            user_id: The user, likewise.
            by: Given a file's path, such as `/notes/q3.md`, returns its `project_id`, `user_id` or
                both in a dict, or None to leave it unassigned.
            dry_run: Only say what would be done.
            observed: Give each to the one scope that used it in shadow.
        """
        by_row = None if by is None else lambda row: by(row.native)
        memory: Memory = (self._shadow.enforcing if shadow_of(self) else self)._memory
        return memory.adopt(project_id, user_id, None, dry_run, by_row, observed)

    def purge(self) -> int:
        """Remove erased and expired files from the wrapped folder now. Returns how many."""
        return self._shadow.purge_adopted() if shadow_of(self) else self._memory.purge()

    # The async twins. The inherited ones would lose track of which task is calling.

    async def _off_loop(self, method: Callable[..., T], *args: Any, **options: Any) -> T:
        self._strays.check()
        return await off_loop(method, *args, **options)

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return await self._off_loop(self.read, file_path, offset, limit)

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await self._off_loop(self.write, file_path, content)

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        return await self._off_loop(self.edit, file_path, old_string, new_string, replace_all)

    async def adelete(self, file_path: str) -> DeleteResult:
        return await self._off_loop(self.delete, file_path)

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await self._off_loop(self.upload_files, files)

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await self._off_loop(self.download_files, paths)

    async def als(self, path: str) -> LsResult:
        return await self._off_loop(self.ls, path)

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await self._off_loop(self.glob, pattern, path)

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        return await self._off_loop(self.grep, pattern, path, glob, max_count=max_count)


def _key_of(path: str) -> str | None:
    try:
        return normalised(path)
    except InvalidInput:
        return None


def _check_wrappable(wraps: object) -> None:
    if wraps is None:
        return
    if not isinstance(wraps, FilesystemBackend) or isinstance(wraps, SandboxBackendProtocol):
        raise InvalidInput(
            f"wraps takes a FilesystemBackend, not {type(wraps).__name__}. Put any other backend "
            "beside this one, in a CompositeBackend"
        )
    if not wraps.virtual_mode:
        raise InvalidInput("wraps needs virtual_mode=True, so that no path can leave the root")
