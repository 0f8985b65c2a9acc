"""Which values of the state are known to models. Others, such as a tool's token, stay unquoted."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from google.genai.types import Content

from agentambit_adk.layout import plain


def texts_in(contents: Iterable[Content | None]) -> Iterator[str]:
    """What models have said or been told, with their tools' arguments and results."""
    for part in (part for content in contents if content for part in content.parts or ()):
        yield part.text or ""
        if part.function_call:
            yield from _strings(plain(part.function_call.args))
        if part.function_response:
            yield from _strings(plain(part.function_response.response))


def is_known(value: Any, heard: str) -> bool:
    """Whether a value's text is in what was `heard`. A blank may have replaced a secret."""
    return value not in (None, "", [], {}) and _is_in(value, heard)


def _is_in(value: Any, heard: str) -> bool:
    if isinstance(value, str):
        forms = value, repr(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]
        return any(form in heard for form in forms)
    if isinstance(value, list):  # one that models add to is theirs, whatever it began with
        return not value or _is_in(value[-1], heard)
    return not isinstance(value, dict) or all(_is_in(each, heard) for each in value.values())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
