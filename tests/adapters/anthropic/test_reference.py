"""The same commands, given to the SDK's own tool and to ours, get the same answers."""

import random
import re

import pytest
from anthropic.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from agentambit_anthropic import AmbitMemoryTool

PATHS = [
    *("", "/", "/a.md", "/a.md/", "/a.md/x", "/B.md", "/d", "/d/", "/d.md", "/d/b.md", "/d/e/f.md"),
    *("/.hidden", "/d/.h/i", "//z", "/./é", "/..", "/../x", "/d/../y", "x"),
]
TEXTS = ["", "\n", "one", "one\ntwo\n", "one\r\ntwo\r\n", "o\n\n" * 4, "é" * 1500, "x" * 1024]


def answer(tool, command):
    try:
        text = tool.call(command)
    except ToolError as error:
        return f"error: {error}"
    # The size of a folder depends on the file system.
    return re.sub(r"(?m)^\S+\t(.*/)$", r"\1", re.sub(r"(items:\n)\S+", r"\1", text))


def commands(chance):
    def path():
        return "/etc/passwd" if chance.random() < 0.03 else f"/memories{chance.choice(PATHS)}"

    def number():
        return chance.randrange(-3, 6)

    def piece():
        return chance.choice(["", "o", "one", "two", "e\nt", "\n", "new\n\n"])

    return [
        {"command": "create", "path": path(), "file_text": chance.choice(TEXTS)},
        {"command": "view", "path": path()},
        {"command": "view", "path": path(), "view_range": [number(), number()]},
        {"command": "str_replace", "path": path(), "old_str": piece(), "new_str": piece()},
        {"command": "insert", "path": path(), "insert_line": number(), "insert_text": piece()},
        chance.choice(
            [
                {"command": "delete", "path": path()},
                {"command": "rename", "old_path": path(), "new_path": path()},
            ]
        ),
    ]


def drop_empty_folders(root):
    """Ambit has a folder only while there is a file in it."""
    for folder in sorted((each for each in root.rglob("*") if each.is_dir()), reverse=True):
        if not any(folder.iterdir()):
            folder.rmdir()


@pytest.mark.parametrize("seed", range(4))
def test_random_commands(file_ws, tmp_path, seed):
    theirs, ours = BetaLocalFilesystemMemoryTool(str(tmp_path)), AmbitMemoryTool("qin", file_ws)
    chance = random.Random(seed)
    for _ in range(100):
        for command in commands(chance):
            assert answer(ours, command) == answer(theirs, command), command
            drop_empty_folders(theirs.memory_root)
    assert ours.to_dict() == theirs.to_dict()
    assert ours.clear_all_memory() == theirs.clear_all_memory()
    assert file_ws.violations() == []


@pytest.mark.parametrize(
    "command",
    [
        {"command": "format"},
        {"command": "view"},
        {"command": "create", "path": "/memories/a"},
        {"command": "create", "path": "/memories/a\\..\\..\\b", "file_text": ""},
        {"command": "create", "path": "/memories/a\0", "file_text": ""},
        {"command": "create", "path": "/memories/a", "file_text": "\ud800"},
        {"command": "insert", "path": "/memories/a", "insert_line": "top", "insert_text": ""},
        {},
        "view",
    ],
)
def test_a_malformed_command_is_an_error_for_the_model(file_ws, command):
    with pytest.raises(ToolError):
        AmbitMemoryTool("qin", file_ws).call(command)
