"""What is recorded of a folder's calls in shadow."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentambit.adapting import Binding, Observer, Slot, normalised
from agentambit_langchain.files.access import Access
from agentambit_langchain.files.folder import FolderShelf, text_or_bytes
from agentambit_langchain.files.pages import PartialReads


class FolderWatch:
    """Makes each call that the folder has answered again, in Ambit alone."""

    def __init__(self, binding: Binding, root: Path) -> None:
        self._shelf, self._partial = FolderShelf(root, binding), PartialReads()
        self._observer = Observer(binding, self._shelf)

    def read(self, _: Any, file_path: str, offset: int = 0, limit: int = 2000) -> None:
        if access := self._having(key := normalised(file_path)):
            access.read(key, offset, limit)

    def download_files(self, _: Any, paths: list[str]) -> None:
        for key in map(normalised, paths):
            if access := self._having(key):
                access.download(key)

    def write(self, result: Any, file_path: str, content: str) -> None:
        if not result.error:
            self._access().write(normalised(file_path), content)

    def upload_files(self, results: Any, files: list[tuple[str, bytes]]) -> None:
        for result, (path, content) in zip(results, files, strict=True):
            if not result.error:
                self._access().write(normalised(path), text_or_bytes(content))

    def edit(self, result: Any, file_path: str, *change: object, **named: object) -> None:
        content = None if result.error else self._shelf.content(key := normalised(file_path), "")
        if content is not None:
            self._access().edit(key, lambda _: content.decode())

    def delete(self, result: Any, file_path: str) -> None:
        if not result.error:
            access, key = self._access(), normalised(file_path, folder=True)
            keys = access.agent.keys(self._observer.binding.namespace, key)
            access.delete([each for each in keys if not key or f"{each}/".startswith(f"{key}/")])

    def _access(self) -> Access:
        return Access(self._observer, self._partial)

    def _having(self, key: str) -> Access | None:
        access, path = self._access(), self._observer.path(key)
        [row] = self._shelf.fetch([Slot(path)])
        return access if self._observer.follow(access.agent, path, row) else None


_CALLS: dict[str, Callable[..., None] | None] = {
    name: getattr(FolderWatch, name, None)  # looking around counts as no read
    for name in "read write edit delete upload_files download_files ls glob grep".split()  # noqa: SIM905
}
WATCHERS = _CALLS | {f"a{name}": each for name, each in _CALLS.items()}
