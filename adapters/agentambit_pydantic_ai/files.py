"""The store's work, in a thread: documents, with the harness's versions and operations."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice

from pydantic_ai_harness.memory import (
    MemoryConflictError,
    MemoryFile,
    MemoryMutation,
    MemoryOperation,
    MemoryOperationConflictError,
)

from agentambit import Agent, Entry, Kind, VersionConflict
from agentambit.adapting import (
    DOCUMENT_OPTIONS,
    Binding,
    Cache,
    Memory,
    ScopeCaches,
    Settings,
    Write,
    tell,
    withheld_notices,
)
from agentambit.model.names import digest
from agentambit.model.values import encode
from agentambit_pydantic_ai.internals import (
    get_current_run_context,
    is_direct_child,
    validate_store_path,
)
from agentambit_pydantic_ai.messages import last_response, text_of
from agentambit_pydantic_ai.runs import Context, current_call

_ANNOTATION = "pydantic_ai"
_CACHE_BYTES = 64 * 1024 * 1024
_MANY_FILES = 64
_OPERATIONS_KEPT_SEC = 30 * 86_400


class _Texts:
    """A `ScopeView` that has each file's text, and its path and text in lower case."""

    def __init__(self) -> None:
        self.texts: dict[str, tuple[str, str]] = {}
        self.bytes = 0

    def put(self, entry: Entry) -> None:
        if _is_valid(entry.key):
            text = _text(entry)
            self.texts[entry.key] = text, f"{entry.key} {text}".lower()
            self.bytes += 2 * len(text)

    def drop(self, key: str) -> None:
        self.bytes -= 2 * len(self.texts.pop(key, ("", ""))[0])


class Files:
    """The documents of a namespace, for whoever is calling."""

    def __init__(self, namespace: str, settings: Settings) -> None:
        self.binding = settings.bind(
            namespace, current_call=current_call, kind="store", **DOCUMENT_OPTIONS
        )
        self._memory = Memory(self.binding)
        self._texts = ScopeCaches(_Texts, _CACHE_BYTES)
        self._large: Cache[object, bool] = Cache()
        self._operations = Binding(f"{namespace}-operations", self.binding.workspace, kind="state")

    def read(self, path: str, max_chars: int, peek: bool) -> MemoryFile | None:
        if (entry := self._memory.documents().read(path, peek=peek)) is None:
            return None
        if not peek:
            tell(entry.notice)
        text, note = _text(entry), entry.annotations.get(_ANNOTATION) or {}
        # Annotations outlast a write from elsewhere, and these describe one version.
        after = note.get("after")
        if entry.version != (after + 1 if after else entry.created_version):
            note = {}
        cut = len(text) > max_chars
        version = str(entry.version)
        return MemoryFile(text[:max_chars], version, note.get("id"), cut, note.get("metadata"))

    def paths(self, prefix: str, limit: int, children_only: bool) -> list[str]:
        """A large folder is listed from memory, since each run's snapshot lists it again."""
        agent, namespace = self.binding.handle(), self.binding.namespace
        folder = agent.project_id, agent.user_id, prefix
        if children_only and self._large.get(folder):
            cache = self._texts.current(agent, namespace, *self.binding.membership(agent), prefix)
            with cache.view() as view:
                paths = sorted([*view.texts, *cache.withheld])
                self._large.put(folder, view.bytes < _CACHE_BYTES / 8)
        else:
            paths = self._memory.documents(agent).list(prefix)
            if len(paths) >= _MANY_FILES:
                self._large.put(folder, True, replace=False)
        wanted = (path for path in paths if not children_only or is_direct_child(prefix, path))
        return list(islice(filter(_is_valid, wanted), limit))

    def scan(
        self, prefix: str, query: str, max_files: int, max_chars: int
    ) -> tuple[list[tuple[str, str]], int, bool]:
        """The files that have a word of the query, how many were tried, and if any were cut."""
        agent, namespace = self.binding.handle(), self.binding.namespace
        cache = self._texts.current(agent, namespace, *self.binding.membership(agent), prefix)
        with cache.view() as view:
            paths = sorted(path for path in view.texts if is_direct_child(prefix, path))
            files = [(path, *view.texts[path]) for path in paths[:max_files]]
            withheld = sorted(path for path in cache.withheld if is_direct_child(prefix, path))
        self.binding.notices.tell(*withheld_notices(namespace, withheld))
        words = query.lower().split()
        found = [
            (path, text[:max_chars])
            for path, text, lowered in files
            if any(map(lowered.__contains__, words))
        ]
        cut = len(paths) > max_files or any(len(text) > max_chars for _, text, _ in files)
        return found, len(files), cut

    def show(self, paths: list[str]) -> None:
        """Count these files as read."""
        self._memory.entries(keys=paths)

    def replayed(self, operation: MemoryOperation) -> MemoryMutation | None:
        namespace, key = self._operations.namespace, digest(operation.id)
        for entry in self.binding.handle().entries(namespace, keys=[key], peek=True):
            fingerprint, version, existed = entry.value
            if fingerprint != digest(operation.fingerprint):
                raise MemoryOperationConflictError(
                    f"operation id {operation.id!r} was reused with different arguments"
                )
            return MemoryMutation(version, True, existed)
        return None

    def change(
        self,
        path: str,
        text: str | None,
        version: str | None,
        operation: MemoryOperation | None,
        metadata: Mapping[str, str] | None,
    ) -> MemoryMutation:
        """Write a file or, with no text, delete it. The same commit records its operation."""
        agent, expected = self.binding.handle(), _number(version)
        planned = MemoryMutation(None if text is None else str(expected + 1), False, bool(expected))
        staged = [self._staged(agent, path, text, expected, operation, metadata)]
        staged += [self._record(agent, operation, planned, 0)] if operation else []
        try:
            receipt = self._memory.commit([(agent, write) for write in staged])[0]
        except VersionConflict:
            if operation and (first := self.replayed(operation)):
                return first
            raise MemoryConflictError(f"memory path {path!r} changed meanwhile") from None
        done = MemoryMutation(planned.version and str(receipt.version), False, planned.existed)
        if operation and done != planned:  # a file that was deleted goes on from its last version
            agent.commit([self._record(agent, operation, done, 1)])
        return done

    def _record(
        self, agent: Agent, operation: MemoryOperation, result: MemoryMutation, expected: int
    ) -> Write:
        path = f"{self._operations.namespace}/{digest(operation.id)}"
        value = [digest(operation.fingerprint), result.version, result.existed]
        unplaced = self.binding.workspace.agent(*agent.caller.ids[:4])  # no prompt holds it
        return unplaced.stage(path, value, expected_version=expected, ttl_sec=_OPERATIONS_KEPT_SEC)

    def _staged(
        self,
        agent: Agent,
        path: str,
        text: str | None,
        expected: int,
        operation: MemoryOperation | None,
        metadata: Mapping[str, str] | None,
    ) -> Write:
        note = {"after": expected, "id": operation and operation.id}
        notes = {_ANNOTATION: note | {"metadata": dict(metadata) if metadata else None}}
        kind = Kind.DELETE if text is None else Kind.SET
        stage = partial(agent.stage, self._memory.path(path), text, kind, annotations=notes)
        if (ctx := get_current_run_context()) is None:
            return stage(expected)
        # In a run it is code that has just read the expected version, and not the model.
        write = stage(fetched=expected, made_from=expected)
        if ctx.tool_call_id and write.seen == expected != 0 and not self._had(ctx, path, text):
            write.seen = None
        return write

    def _had(self, ctx: Context, path: str, text: str | None) -> bool:
        """Whether the model had each line that goes. A snapshot or a hit may be part of a file."""
        before = self._memory.documents().read(path, peek=True)
        gone = set(_text(before).splitlines() if before else ()) - set((text or "").splitlines())
        had = text_of(ctx.messages[: last_response(ctx.messages)]) if gone else ""
        return all(
            line.strip() in had or json.dumps(line, ensure_ascii=False)[1:-1] in had
            for line in gone
        )


def _number(version: str | None) -> int:
    """The version to expect. One that this store never gave out matches no file."""
    if version is None:
        return 0
    is_ours = version.isascii() and version.isdigit() and version[0] != "0" and len(version) < 18
    return int(version) if is_ours else 2**61


def _text(entry: Entry) -> str:
    """Others can store any value in the namespace."""
    value = entry.value if isinstance(entry.value, str | bytes) else encode(entry.value)
    return value if isinstance(value, str) else str(value, "utf-8", "replace")


@lru_cache(maxsize=10_000)
def _is_valid(path: str) -> bool:
    with suppress(ValueError):
        validate_store_path(path)
        return True
    return False
