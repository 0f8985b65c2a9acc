"""Claude's memory tool, beside the SDK's own, which keeps plain files and no history."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from agentambit_anthropic import AmbitMemoryTool
from benchmarks.harness import Bench, Row, race

FILES = 100
TEXT = "".join(f"- note {number}: momentum is confirmed\n" for number in range(50))


def _path(number: int) -> str:
    return f"/memories/notes/{number % FILES}.md"


COMMANDS: dict[str, Callable[[int], dict[str, Any]]] = {
    "View a file": lambda n: {"command": "view", "path": _path(n)},
    f"View a directory of {FILES}": lambda _: {"command": "view", "path": "/memories/notes"},
    "Edit a file": lambda n: {
        "command": "str_replace",
        "path": _path(n),
        "old_str": "note 7:",
        "new_str": f"note 7: {n}",
    },
    "Create a file": lambda n: {"command": "create", "path": f"/memories/{n}", "file_text": TEXT},
}


def _call(tool: Any, command: Callable[[int], dict[str, Any]], number: int) -> None:
    tool.call(command(number))


def memory_tool(bench: Bench) -> Iterator[Row]:
    tools: dict[str, Any] = {
        s: AmbitMemoryTool("a", bench.workspace(s)) for s in ("file", "sqlite")
    }
    tools["sdk"] = BetaLocalFilesystemMemoryTool(str(bench.folder()))
    for tool in tools.values():
        for number in range(FILES):
            tool.call({"command": "create", "path": _path(number), "file_text": TEXT})
    for work, command in COMMANDS.items():
        times = race({name: partial(_call, tool, command) for name, tool in tools.items()}, 10, 20)
        for store in ("file", "sqlite"):
            yield Row(f"{work} ({store})", "the SDK's tool", times[store], times["sdk"], 1, 2)
