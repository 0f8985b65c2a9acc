"""The memory tool's commands on `Documents`.

Claude is trained on what the SDK's own tool answers, so the answers here are worded to match it.
"""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Hashable, Iterable
from itertools import islice

from anthropic.tools import ToolError

from agentambit import Blocked, Entry, InvalidInput, Kind
from agentambit.adapting import (
    Cache,
    Documents,
    lines_with,
    normalised,
    rebased,
    tell,
    withheld_notices,
)
from agentambit.model.values import printable, quote

ROOT = "/memories"
_MOST_LINES = 999_999
_MOST_NOTICES = 10
_MOST_PLACES = 2000
_FOLDER_SIZE = "4K"

Copies = Cache[Hashable, str]
"""By session and file, the text whose line numbers a model knows."""


def view(files: Documents, copies: Copies, path: str, view_range: list[int] | None) -> str:
    key, wanted, shown = _key(path), slice(0, None), None
    if key and view_range and len(view_range) == 2:
        first, last = view_range
        wanted = slice(max(1, first) - 1, None if last == -1 else last)
        if entry := files.read(key, peek=True):
            shown = range(1, len(_lines(entry, path)) + 1)[wanted]
    if not key or (entry := files.read(key, shown=shown)) is None:
        return _listing(files, key, path)
    tell(entry.notice)
    numbered = _numbered(_lines(entry, path)[wanted], wanted.start + 1)
    copies.put((files.agent.caller, key), entry.value)
    return f"Here's the content of {path} with line numbers:\n{numbered}"


def create(files: Documents, copies: Copies, path: str, file_text: str) -> str:
    def made(before: str | None) -> str:
        if before is not None:
            raise _fault("already exists", path)
        return file_text

    try:
        files.update(_key(path), made)
    except (InvalidInput, Blocked):
        _free(files, path)  # where the reference has words for it
        raise
    copies.put((files.agent.caller, _key(path)), file_text)
    return f"File created successfully at: {path}"


def str_replace(files: Documents, copies: Copies, path: str, old_str: str, new_str: str) -> str:
    snippet = ""

    def replaced(text: str) -> str:
        nonlocal snippet
        if (count := text.count(old_str)) == 0:
            raise ToolError(
                f"No replacement was performed, old_str `{old_str}` did not appear verbatim in "
                f"{path}."
            )
        if count > 1:
            places = ", ".join(map(str, islice(lines_with(text, old_str), _MOST_PLACES)))
            raise ToolError(
                f"No replacement was performed. Multiple occurrences of old_str `{old_str}` in "
                f"lines: {places}. Please ensure it is unique"
            )
        line, text = next(lines_with(text, old_str)), text.replace(old_str, new_str)
        first = max(1, line - 2)
        snippet = _numbered(text.split("\n")[first - 1 : line + 2], first)
        return text

    copies.put((files.agent.caller, _key(path)), _edit(files, path, replaced, old_str))
    return (
        "The memory file has been edited. Here is the snippet showing the change (with line "
        f"numbers):\n{snippet}"
    )


def insert(files: Documents, copies: Copies, path: str, insert_line: int, insert_text: str) -> str:
    """The line is the one that the model saw, wherever teammates' edits have put it since."""
    name = files.agent.caller, _key(path)
    known, copy = copies.get(name), ""

    def inserted(text: str) -> str:
        nonlocal copy
        before = text if known is None or insert_line > len(_ended_lines(known)) else known
        if not 0 <= insert_line <= len(lines := _ended_lines(before)):
            copies.pop(name)  # it is about to be told the file's own numbers
            raise ToolError(
                f"Invalid `insert_line` parameter: {insert_line}. It should be within the range "
                f"[0, {len(_ended_lines(text))}]."
            )
        lines.insert(insert_line, insert_text.rstrip("\n"))
        copy = "\n".join(lines).removesuffix("\n") + "\n"
        return rebased(text, before, copy)

    _edit(files, path, inserted)
    copies.put(name, copy)
    return f"The file {path} has been edited."


def delete(files: Documents, copies: Copies, path: str) -> str:
    if not (key := _key(path)):
        raise _fault("not a path this module accepts", path)
    inside = [key]
    if not files.delete(key):
        if not (inside := files.list(f"{key}/")):
            _check_folders(files, path)
            raise ToolError(f"The path {path} does not exist")
        paths = (f"{files.namespace}/{each}" for each in inside)
        files.commit([files.agent.stage(each, kind=Kind.DELETE) for each in paths])
    for each in inside:
        copies.pop((files.agent.caller, each))
    return f"Successfully deleted {path}"


def rename(files: Documents, copies: Copies, old_path: str, new_path: str) -> str:
    _relative(old_path), _relative(new_path)  # the reference checks both prefixes first
    if not (old := _key(old_path)):
        raise _fault("not a path this module accepts", old_path)
    is_file = _is_file(files, old)
    if not (is_file or _is_folder(files, old)):
        _check_folders(files, old_path)
        raise _fault("no such file or directory", old_path)
    new = _free(files, new_path)
    moved = [old] if is_file else files.list(f"{old}/")
    if is_file:
        files.rename(old, new)
    elif new.startswith(f"{old}/"):
        raise _fault("file system error (EINVAL)", new_path)
    else:
        files.rename_folder(old, new)
    for key in moved:
        copies.pop(target := (files.agent.caller, new + key.removeprefix(old)))
        if (copy := copies.pop((files.agent.caller, key))) is not None:
            copies.put(target, copy)
    return f"Successfully renamed {old_path} to {new_path}"


# Paths


def _key(path: str) -> str:
    """The key of a path, which is empty for the root."""
    key = posixpath.normpath(_relative(path))
    if key.partition("/")[0] == "..":
        raise _fault("path leads outside the root", path)
    return normalised(key, folder=True)


def _relative(path: str) -> str:
    if not path.startswith(ROOT):
        raise ToolError(f"Path must start with {ROOT}, got: {path}")
    return path.removeprefix(ROOT).lstrip("/")


def _is_file(files: Documents, *keys: str) -> bool:
    page = files.agent.entries(files.namespace, keys=keys, peek=True)
    return bool(page or page.withheld)


def _is_folder(files: Documents, key: str) -> bool:
    return not key or bool(files.list(f"{key}/"))


def _check_folders(files: Documents, path: str) -> None:
    names = _key(path).split("/")
    if len(names) > 1 and _is_file(files, *("/".join(names[:n]) for n in range(1, len(names)))):
        raise _fault("not a directory", path)


def _free(files: Documents, path: str) -> str:
    """The key of a path at which something can be made."""
    key = _key(path)
    if _is_folder(files, key) or _is_file(files, key):
        raise _fault("already exists", path)
    _check_folders(files, path)
    return key


def _fault(what: str, path: str) -> ToolError:
    return ToolError(f"memory: {what}: {quote(_relative(path), 1300)}")


def _missing(path: str) -> ToolError:
    return ToolError(f"The path {path} does not exist. Please provide a valid path.")


# Contents


def _edit(files: Documents, path: str, change: Callable[[str], str], quoted: str = "") -> str:
    """Change a file, and return its new text."""
    edited = ""

    def changed(text: str | None) -> str:
        nonlocal edited
        if text is None:
            raise _fault("not a regular file", path) if _is_folder(files, key) else _missing(path)
        edited = change(text)
        return edited

    if not (key := _key(path)):
        raise _fault("not a regular file", path)
    files.update(key, changed, quoted=quoted)
    for entry in files.agent.entries(files.namespace, keys=[key], peek=True):
        tell(entry.notice)
    return edited


def _ended_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _lines(entry: Entry, path: str) -> list[str]:
    if not isinstance(entry.value, str):
        raise _fault("not a text file", path)
    if len(lines := entry.value.split("\n")) > _MOST_LINES:
        raise ToolError(f"File {path} exceeds maximum line limit of {_MOST_LINES:,} lines.")
    return lines


def _numbered(lines: Iterable[str], first: int) -> str:
    return "\n".join(
        [f"{str(number).rjust(6)}\t{line}" for number, line in enumerate(lines, first)]
    )


def _listing(files: Documents, key: str, path: str) -> str:
    prefix = key and f"{key}/"
    entries = files.entries(prefix)
    if key and not (entries or entries.withheld):
        raise _missing(path)
    rows = {}  # by their names joined with NUL, so that a folder's files sort right after it
    for entry in entries:
        name, slash, rest = entry.key[len(prefix) :].partition("/")
        inner, deeper, _ = rest.partition("/")
        if name[0] != ".":
            rows[name] = _row(prefix + name, None if slash else entry)
            if slash and inner[0] != ".":
                rows[f"{name}\0{inner}"] = _row(
                    f"{prefix}{name}/{inner}", None if deeper else entry
                )
    notices = [*dict.fromkeys(e.notice for e in entries if e.dispute or e.contradictions)]
    notices += withheld_notices(files.namespace, entries.withheld)
    notices += [f"DAMAGED: {quote(each)} cannot be read." for each in entries.damaged]
    for notice in notices[:_MOST_NOTICES]:
        tell(notice)
    if len(notices) > _MOST_NOTICES:
        tell(
            f"({len(notices) - _MOST_NOTICES} more files have notices: view a file to see its own)"
        )
    heading = f"Here're the files and directories up to 2 levels deep in {path}, excluding hidden"
    lines = [f"{heading} items:", f"{_FOLDER_SIZE}\t{path}", *map(rows.__getitem__, sorted(rows))]
    return "\n".join(lines)


def _row(key: str, file: Entry | None) -> str:
    if file is None:
        return f"{_FOLDER_SIZE}\t{ROOT}/{printable(key)}/"
    data = file.value.encode() if isinstance(file.value, str) else file.value
    return f"{_size(len(data))}\t{ROOT}/{printable(key)}"


def _size(size: float) -> str:
    units = "BKM"
    while size >= 1024 and units[1:]:
        size, units = size / 1024, units[1:]
    return f"{int(size)}{units[0]}" if size == int(size) else f"{size:.1f}{units[0]}"
