"""The adapter's own namespaces, and any text as one segment of an Ambit key."""

from __future__ import annotations

import re

STORE = "langgraph"
NOTES = "langgraph-notes"
THREADS = "langgraph-threads"
CHAT = "langchain-chat"
FILES = "deepagents"
KEY_VALUE = "langchain-kv"

_EMPTY = "%00"
_ESCAPES = {"/": "%2F", "%": "%25"}
_UNESCAPES = {"%2F": "/", "%25": "%", _EMPTY: ""}
# A percent sign is left alone unless it would read as an escape, so most names stay as they are.
_SPECIAL = re.compile("/|%(?=2F|25|00)")
_ESCAPED = re.compile("%(?:2F|25|00)")


def escape(text: str) -> str:
    if "/" in text or "%" in text:
        return _SPECIAL.sub(lambda found: _ESCAPES[found[0]], text)
    return text or _EMPTY


def unescape(segment: str) -> str:
    return _ESCAPED.sub(lambda found: _UNESCAPES[found[0]], segment) if "%" in segment else segment
