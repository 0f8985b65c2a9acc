"""Which keys of ADK's state are governed, and where their entries are."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from google.adk.auth import AuthCredential
from google.adk.sessions import Session, State
from pydantic_core import to_jsonable_python

from agentambit.adapting import joined
from agentambit.model.names import digest

NAMESPACE = "adk-state"
_SHORT = 500
_FINITE = json.JSONDecoder(parse_constant=lambda _: None)


def split(key: str) -> tuple[str, str]:
    """A key's prefix, which is empty for the session's own state, and the rest."""
    for prefix in (State.APP_PREFIX, State.USER_PREFIX, State.TEMP_PREFIX):
        if key.startswith(prefix):
            return prefix, key.removeprefix(prefix)
    return "", key


def is_governed(key: str, value: Any = None) -> bool:
    """Not what is temporary or private, nor ADK's own bookkeeping, nor its cached credentials."""
    prefix, name = split(key)
    if prefix == State.TEMP_PREFIX or not name or name.startswith(("_", "adk_")):
        return False
    dumped = isinstance(value, dict) and ("auth_type" in value or "authType" in value)
    return not (dumped or isinstance(value, AuthCredential) or name.endswith("_token_cache"))


def governed(state: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of the governed values, in the form that a database session service keeps."""
    return {key: plain(value) for key, value in state.items() if is_governed(key, value)}


def plain(value: Any) -> Any:
    if type(value) in (str, int, bool):
        return value

    def named(other: object) -> str:
        return f"<{type(other).__name__}>"

    converted = to_jsonable_python(value, bytes_mode="base64", fallback=named)
    return _FINITE.decode(json.dumps(converted))


def fingerprint(value: Any) -> str:
    """Of a plain value. It survives a session service that reorders keys or turns 1 into 1.0."""
    text = json.dumps(value)
    return (_remembered if len(text) <= _SHORT else _fingerprint)(text)


def _fingerprint(text: str) -> str:
    return digest(json.dumps(json.loads(text, parse_int=float), sort_keys=True))


_remembered = lru_cache(maxsize=16_384)(_fingerprint)
"""Every run starts by comparing its whole state, most of which is as it was."""


def app_namespace(namespace: str) -> str:
    return f"{namespace}-app"


def memories_namespace(namespace: str) -> str:
    return f"{namespace}-memories"


class Section(NamedTuple):
    """Where one kind of state is kept. An entry's key is `folder` and then the state's key."""

    namespace: str
    folder: str
    prefix: str


def home_of(app_name: str, adk_user: str, user_id: str | None) -> str:
    """The folder for one of ADK's users. If Ambit's user is another, several may be in a scope."""
    app = f"{joined(app_name)}/"
    return app if user_id == adk_user else f"{app}users/{joined(adk_user)}/"


class Layout:
    def __init__(self, namespace: str, session: Session, user_id: str | None) -> None:
        app, home = (
            f"{joined(session.app_name)}/",
            home_of(session.app_name, session.user_id, user_id),
        )
        self.sections = {
            "": Section(namespace, f"{home}sessions/{joined(session.id)}/", ""),
            State.USER_PREFIX: Section(namespace, home, State.USER_PREFIX),
            State.APP_PREFIX: Section(app_namespace(namespace), app, State.APP_PREFIX),
        }

    def section(self, key: str) -> Section:
        return self.sections[split(key)[0]]

    def path(self, key: str) -> str:
        section = self.section(key)
        return f"{section.namespace}/{section.folder}{key}"
