"""A document's path, as models and people write it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from agentambit.errors import InvalidInput
from agentambit.model.names import MAX_KEY, check_name
from agentambit.model.values import quote

_ODD = re.compile(r"/\.{0,2}/|\\")


def normalised(path: str, *, folder: bool = False) -> str:
    """Spell a path the one way in which it is stored: `/plans//./q3.md` is `plans/q3.md`.

    Args:
        path: The path.
        folder: Whether it may be the root, which is the empty string.

    Returns:
        The key of its entry.

    Raises:
        InvalidInput: It is empty, too long, or has `..` in it.
    """
    if not (folder and path == ""):
        check_name("the path", path, MAX_KEY)
    if are_paths([key := path.removeprefix("/")]):
        return key
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts:
        raise InvalidInput(f"the path {quote(path)} has '..' in it: write it from the root")
    if not (parts or folder):
        raise InvalidInput(f"the path {quote(path)} names no file")
    return "/".join(parts)


def are_paths(keys: Iterable[str]) -> bool:
    """Whether all of these `keys` are spelt as `normalised` spells them. Others are not files."""
    return not _ODD.search(f"/{'/'.join(keys)}/")


def key_prefix(prefix: str) -> str:
    """The start of a path, as the start of a key."""
    key = normalised(prefix, folder=True)
    return f"{key}/" if key and prefix.endswith(("/", "\\")) else key


def folders_of(key: str) -> list[str]:
    """The folders that a file is in, outermost first."""
    return [key[: slash.start()] for slash in re.finditer("/", key)]
