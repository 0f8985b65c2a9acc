"""Files in the form, and errors in the words, that deepagents' own backends use."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from deepagents.backends import utils
from deepagents.backends.protocol import FileData, FileInfo, GrepMatch, ReadResult

from agentambit import AmbitError, Entry, InvalidInput
from agentambit.tools import explain
from agentambit_langchain.files.folder import as_bytes
from agentambit_langchain.files.listing import File, Files
from agentambit_langchain.internals import DEEPAGENTS

DEEPAGENTS.require(utils, "_get_backend_read_file_type")
_file_type = lru_cache(maxsize=4096)(utils._get_backend_read_file_type)
_as_text = lru_cache(maxsize=4096)(datetime.isoformat)
_OTHER_ENDS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"


class Rejected(InvalidInput):
    """A mistake for which the stock backends have their own words."""


def said(error: AmbitError) -> str:
    """An error for a model to act on."""
    return str(error) if isinstance(error, Rejected) else explain(error)


def window(entry: Entry, offset: int, limit: int, is_on_disk: bool) -> ReadResult:
    """Some lines of a text file, or all of any other."""
    content, is_text = entry.value, _file_type(entry.key) == "text"
    data: FileData = {
        "content": content,
        "encoding": "utf-8",
        "created_at": _as_text(entry.created_at or entry.written_at),
        "modified_at": _as_text(entry.written_at),
    }
    if isinstance(content, bytes) or (is_on_disk and not is_text):
        data["content"], data["encoding"] = base64.b64encode(as_bytes(content)).decode(), "base64"
    elif is_text:
        if offset or not 0 < (count := _plain_lines(content)) <= limit:
            return utils.slice_read_response(data, offset, limit)
        return ReadResult(file_data=data, total_lines=count, start_line=1, end_line=count)
    return ReadResult(file_data=data)


def _plain_lines(text: str) -> int:
    """How many lines a text has, without splitting it. It is 0 if it is blank or has odd ends."""
    for end in _OTHER_ENDS:
        if end in text:
            return 0
    return 0 if not text or text.isspace() else text.count("\n") + (text[-1] != "\n")


def replaced(text: str, old: str, new: str, replace_all: bool) -> tuple[str, int]:
    """The edited text, and how often `old` was in it.

    A model is shown every line end as LF, so that stands for the file's own.
    """
    if "\r" in text and "\r" not in old + new:
        end = "\r\n" if "\r\n" in text else "\r"
        if (text.count(end) >= text.count("\n")) or old not in text:
            old, new = old.replace("\n", end), new.replace("\n", end)
    result = utils.perform_string_replacement(text, old, new, replace_all)
    if isinstance(result, str):
        raise Rejected(result)
    return result


def lines_having(entry: Entry, piece: str) -> Iterator[GrepMatch]:
    """The lines of a text file that have a `piece` in them."""
    if not isinstance(text := entry.value, str) or "\n" in piece:
        return
    number, start, end = 1, 0, -1
    while (at := text.find(piece, end + 1)) >= 0:
        number += text.count("\n", start, at)
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
        end = len(text) if end < 0 else end
        yield {"path": f"/{entry.key}", "line": number, "text": text[start:end].removesuffix("\r")}


def info(key: str, file: File) -> FileInfo:
    return {"path": f"/{key}", "is_dir": False, "size": file.size, "modified_at": file.modified_at}


def children(folder: str, files: Files) -> list[FileInfo]:
    """What is directly in a `folder`, given the `files` under it."""
    start = len(folder) + 1 if folder else 0
    found: dict[str, FileInfo] = {}
    for key, file in files.items():
        if (end := key.find("/", start) + 1) == 0:
            found[key] = info(key, file)
        elif (name := key[:end]) not in found:
            found[name] = {"path": f"/{name}", "is_dir": True, "size": 0, "modified_at": ""}
    return [found[name] for name in sorted(found) if name != folder]
