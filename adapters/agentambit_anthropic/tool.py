"""The SDK's two memory tool classes, which run each command as one agent and add its notices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from anthropic.tools import ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
from anthropic.types.beta import BetaCacheControlEphemeralParam

from agentambit import AmbitError, Blocked, Outcome
from agentambit.adapting import (
    APP,
    DOCUMENT_OPTIONS,
    Binding,
    Cache,
    IdSource,
    JudgeLike,
    Memory,
    WorkspaceLike,
    acting,
    collect_notices,
    off_loop,
    shadows,
)
from agentambit.tools import explain
from agentambit_anthropic import commands

NAMESPACE = "anthropic-memory"
_UNNAMED = "claude"
_COPIED_CHARACTERS = 32_000_000
_COMMANDS: dict[str, tuple[Callable[..., str], dict[str, Any]]] = {
    "view": (commands.view, {"path": str, "view_range": list[int] | None}),
    "create": (commands.create, {"path": str, "file_text": str}),
    "str_replace": (commands.str_replace, {"path": str, "old_str": str, "new_str": str}),
    "insert": (commands.insert, {"path": str, "insert_line": int, "insert_text": str}),
    "delete": (commands.delete, {"path": str}),
    "rename": (commands.rename, {"old_path": str, "new_path": str}),
}


class _Files:
    """What the two classes share."""

    def __init__(
        self,
        agent_id: str | None = None,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = NAMESPACE,
        judge: JudgeLike | None = None,
        cache_control: BetaCacheControlEphemeralParam | None = None,
        shadow: bool | None = None,
    ) -> None:
        shadows(self, shadow)
        super().__init__(cache_control=cache_control)  # type: ignore[call-arg]
        self._agent_id = agent_id
        self._copies: commands.Copies = Cache(_COPIED_CHARACTERS, lambda text: 300 + len(text))
        self._memory = Memory(
            Binding(namespace, workspace, project_id, user_id, judge=judge, **DOCUMENT_OPTIONS)
        )

    def _run(self, command: object) -> str:
        if (name := _field(command, "command", str)) not in _COMMANDS:
            raise ToolError(f"Unknown command: {name}")
        function, fields = _COMMANDS[name]
        arguments = [_field(command, field, kind) for field, kind in fields.items()]

        def run() -> str:
            agent = self._memory.binding.handle(self._agent_id or acting().agent_id or _UNNAMED)
            return function(self._memory.documents(agent), self._copies, *arguments)

        return _answer(run)

    def _clear(self) -> str:
        def clear() -> str:
            self._memory.clear(self._memory.binding.handle(APP, branch=""))
            self._copies.clear()
            return "All memory cleared"

        return _answer(clear)


def _field(command: object, name: str, kind: Any) -> Any:
    """The SDK does not check what a model sent."""
    given = command.get(name) if isinstance(command, Mapping) else getattr(command, name, None)
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"Invalid `{name}` parameter: {error}") from None


def _answer(run: Callable[[], str]) -> str:
    with collect_notices() as notices:
        try:
            return "\n\n".join([run(), *notices])
        except AmbitError as error:
            held = isinstance(error, Blocked) and error.violation.action is Outcome.HELD
            raise ToolError(str(error) if held else explain(error)) from error


class AmbitMemoryTool(_Files, BetaAbstractMemoryTool):
    """Claude's memory tool, on files that a team shares. Its answers carry their notices.

    Args:
        agent_id: Whom its reads and writes are attributed to. By default, the agent that
            `acting_as` names, or else `claude`.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the files are kept. It is declared on first use.
        judge: Finds contradictions between statements, which turns `compare: meaning` on.
        cache_control: As for the SDK's own tool.
        shadow: True is refused, since it has no store of the app's to defer to.
    """

    def execute(self, command: Any) -> str:
        return self._run(command)

    view = create = str_replace = insert = delete = rename = execute

    def clear_all_memory(self) -> str:
        """Delete the files of the calling project and user, whoever wrote them."""
        return self._clear()


class AsyncAmbitMemoryTool(_Files, BetaAsyncAbstractMemoryTool):
    """`AmbitMemoryTool` for `AsyncAnthropic`.

    It takes the same `agent_id`, `workspace`, `project_id`, `user_id`, `namespace`, `judge`,
    `cache_control` and `shadow`.
    """

    async def execute(self, command: Any) -> str:
        return await off_loop(self._run, command)

    view = create = str_replace = insert = delete = rename = execute

    async def clear_all_memory(self) -> str:
        """Delete the files of the calling project and user, whoever wrote them."""
        return await off_loop(self._clear)
