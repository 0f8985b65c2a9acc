"""Checking and building ids, paths and scopes. Names are exact text, and are never normalised."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from agentambit.errors import InvalidInput

MAX_ID = 256
MAX_KEY = 1024
RESERVED = "_"
"""Namespaces that start with this hold Ambit's own state, and only operators reach them."""
DERIVED = "_derived"
"""Reserved namespaces that start with this may quote stored values, so any erasure empties them."""
PREFERENCES = f"{DERIVED}-room-preferences"
"""The exception: each entry is one person's own words, and goes with them if it names a user."""
APP = "app"
"""The agent id of a call made outside any agent."""
EXTERNAL = "external"
"""The author of a change that was made behind Ambit's back."""
DEFAULT = "default"
"""The project or user of a caller that names none, in a namespace declared on first use."""
GROUP = "compared_within"
"""An annotation: under `compare: meaning`, an entry meets only those with the same text here."""
SHADOWED = "observed in shadow"
"""The reason of a version that was written in shadow, where the app's own store is the truth."""
MIRRORED = "mirrored"
"""An annotation: the version that a wrapped store is known to have held."""

Scope = str
"""Whose copy of a key this is, such as `project=alpha/agent=warren`. Empty when shared."""

_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_SCOPE_ESCAPES = str.maketrans({"%": "%25", "/": "%2F"})


def check_name(what: str, name: object, limit: int = MAX_ID) -> None:
    """Refuse a name that some store could not keep exactly."""
    if not isinstance(name, str):
        raise InvalidInput(f"{what} must be a string, not {type(name).__name__}")
    if not name:
        raise InvalidInput(f"{what} is empty")
    if len(name) > limit:
        raise InvalidInput(f"{what} has {len(name):,} characters; the limit is {limit:,}")
    if not name.isprintable() and _NOT_TEXT.search(name):
        raise InvalidInput(f"{what} {name!r:.60} holds a NUL or a lone surrogate")


def split_path(path: str) -> tuple[str, str]:
    """Split `namespace/key` at its first slash."""
    if not isinstance(path, str):
        raise InvalidInput(f"a path must be a string, not {type(path).__name__}")
    namespace, _, key = path.partition("/")
    if not namespace or not key:
        raise InvalidInput(f"a path is written namespace/key, and {path!r:.60} is not")
    if len(path) > MAX_ID or not path.isprintable():
        check_name("the namespace", namespace)
        check_name("the key", key, MAX_KEY)
    return namespace, key


def make_scope(ids: Mapping[str, str | None]) -> Scope:
    """Join ids by dimension. A caller outside any project has an empty `project`."""
    return "/".join(f"{by}={(name or '').translate(_SCOPE_ESCAPES)}" for by, name in ids.items())


def scope_ids(scope: Scope) -> dict[str, str | None]:
    """The inverse of `make_scope`: `{"project": "alpha", "agent": "warren"}`."""
    parts = (part.partition("=") for part in scope.split("/") if part)
    return {by: unquote(name) or None for by, _, name in parts}


def digest(*parts: object) -> str:
    """Hash the parts into an id of 20 hex digits, which is the same whenever they are."""
    from hashlib import blake2b

    return blake2b(repr(parts).encode(), digest_size=10).hexdigest()


_counter = itertools.count(1)
_process = ""


def _reseed() -> None:
    global _process
    _process = os.urandom(8).hex()


def new_id() -> str:
    """An id that no other process or call produces."""
    return f"{_process}-{next(_counter)}"


_reseed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)
