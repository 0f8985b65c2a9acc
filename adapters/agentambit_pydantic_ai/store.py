"""The harness's `MemoryStore`, on documents."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic_ai.capabilities import WrapperCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import Model
from pydantic_ai_harness.memory import (
    Memory,
    MemoryFile,
    MemoryMutation,
    MemoryOperation,
    MemorySearchResult,
)

from agentambit import AmbitError, Blocked, InvalidInput
from agentambit.adapting import (
    Borrower,
    IdSource,
    JudgeLike,
    Settings,
    WorkspaceLike,
    collect_notices,
    off_loop,
    shadows,
)
from agentambit.tools import explain
from agentambit_pydantic_ai.files import Files
from agentambit_pydantic_ai.internals import (
    encode_metadata,
    get_current_run_context,
    is_harness_calling,
    lexical_search,
    validate_store_path,
    validate_store_prefix,
)
from agentambit_pydantic_ai.runs import Context, pass_on, run_of
from agentambit_pydantic_ai.settings import judge_of, new_lender

T = TypeVar("T")
_changing: ContextVar[object] = ContextVar("agentambit.changing", default=None)
"""The tool call that is about to change a file. What it reads to do so, no model sees."""


class AmbitMemoryStore:
    """A store for the harness's `Memory`, whose files are kept for each project and user.

    What is left out is taken from the run's `AmbitCapability`.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it and may take the `RunContext`.
            `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the files are kept. It is declared on first use.
        judge: Finds contradictions between statements. It may be a Pydantic AI `Model`.
        shadow: True is refused, since it has no store of the app's to defer to.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = "pydantic-ai",
        judge: JudgeLike | Model | None = None,
        shadow: bool | None = None,
    ) -> None:
        shadows(self, shadow)
        self.settings = Settings(workspace, project_id, user_id, judge_of(judge))
        self.lender = new_lender()
        self._files = Borrower(self.settings, partial(Files, namespace))
        if workspace is not None:
            self.lender(self.settings)  # so that a mistake is raised now

    def files(self) -> Files:
        """The files of the running call."""
        ctx = get_current_run_context()
        return self._files(run_of(ctx).around()) if ctx else self._files()

    async def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        notices: list[str] = []
        try:
            with collect_notices() as notices:
                return await off_loop(lambda: method(self.files(), *arguments))
        except AmbitError as error:
            if _tool_call() and is_harness_calling():
                raise ToolFailed(explain(error)) from error
            if isinstance(error, Blocked) and is_harness_calling():
                notices.append(explain(error))  # the harness drops a failed snapshot unsaid
            raise
        finally:
            if notices:
                pass_on(notices)

    async def read(self, path: str, *, max_chars: int) -> MemoryFile | None:
        """The first `max_chars` of the file at a `path`, or None if there is none."""
        validate_store_path(path)
        _require_positive("max_chars", max_chars)
        return await self._call(Files.read, path, max_chars, _is_changing())

    async def get_operation(self, operation: MemoryOperation) -> MemoryMutation | None:
        """The result of an `operation` that the caller's scope has already carried out, or None."""
        _changing.set(_tool_call())
        return await self._call(Files.replayed, operation)

    async def write(
        self,
        path: str,
        content: str,
        *,
        expected_version: str | None,
        operation: MemoryOperation | None = None,
    ) -> MemoryMutation:
        """Put `content` at a `path` that is at `expected_version`, once for each `operation`."""
        return await self.write_with_metadata(
            path, content, expected_version=expected_version, metadata=None, operation=operation
        )

    async def write_with_metadata(
        self,
        path: str,
        content: str,
        *,
        expected_version: str | None,
        metadata: Mapping[str, str] | None,
        operation: MemoryOperation | None = None,
    ) -> MemoryMutation:
        """`write` of `content` to a `path`, with `expected_version`, `operation` and `metadata`."""
        validate_store_path(path)
        encode_metadata(metadata)
        if not isinstance(content, str):
            raise InvalidInput(f"a memory file holds text, not {type(content).__name__}")
        return await self._call(Files.change, path, content, expected_version, operation, metadata)

    async def delete(
        self, path: str, *, expected_version: str | None, operation: MemoryOperation | None = None
    ) -> MemoryMutation:
        """Delete the file at a `path` that is at `expected_version`, once for each `operation`."""
        validate_store_path(path)
        return await self._call(Files.change, path, None, expected_version, operation, None)

    async def list_paths(self, prefix: str = "", *, limit: int) -> list[str]:
        """The first paths that start with a `prefix`, up to a `limit`."""
        validate_store_prefix(prefix)
        _require_positive("limit", limit)
        return await self._call(Files.paths, prefix, limit, False)

    async def list_child_paths(self, prefix: str, *, limit: int) -> list[str]:
        """As `list_paths`, with the same `prefix` and `limit`, but none in a folder below it."""
        validate_store_prefix(prefix)
        _require_positive("limit", limit)
        return await self._call(Files.paths, prefix, limit, True)

    async def search(
        self,
        prefix: str,
        query: str,
        *,
        limit: int,
        max_files: int,
        max_chars: int,
        max_file_chars: int,
    ) -> MemorySearchResult:
        """Search as the harness's own stores do. The hits count as read.

        Args:
            prefix: The folder to search.
            query: Words to look for.
            limit: The most hits.
            max_files: The most files to look at.
            max_chars: The room for all the snippets.
            max_file_chars: How much of each file to look at.
        """
        validate_store_prefix(prefix)
        if not query.split() or min(limit, max_files, max_chars, max_file_chars) <= 0:
            return MemorySearchResult([], 0, False)
        found, scanned, cut = await self._call(Files.scan, prefix, query, max_files, max_file_chars)
        result: MemorySearchResult = await lexical_search(
            found, query, limit=limit, max_files=max_files, max_chars=max_chars, score_prefix=prefix
        )
        if result.matches:
            await self._call(Files.show, [match.path for match in result.matches])
        return replace(result, scanned=scanned, truncated=cut or result.truncated)


def stores_of(ctx: Context) -> list[tuple[AmbitMemoryStore, str]]:
    """The stores of a run's `Memory` capabilities, each with the folder that it uses."""
    parts = (_unwrapped(each) for each in ctx.capabilities.values())
    scopes = (part.resolve_scope(ctx) for part in parts if isinstance(part, Memory))
    return [(store, folder) for store, folder in scopes if isinstance(store, AmbitMemoryStore)]


def _unwrapped(capability: object) -> object:
    while isinstance(capability, WrapperCapability):
        capability = capability.wrapped
    return capability


def _tool_call() -> object:
    ctx = get_current_run_context()
    return ctx and ctx.tool_call_id and (ctx.run_id, ctx.run_step, ctx.tool_call_id)


def _is_changing() -> bool:
    return bool(call := _tool_call()) and call == _changing.get()


def _require_positive(name: str, number: int) -> None:
    if number <= 0:
        raise InvalidInput(f"{name} must be positive")
