"""Putting a notice into a result's text, and taking it out of whatever is fed back."""

from __future__ import annotations

import re
from typing import Any

_OPEN, _CLOSE = "<ambit-notice>", "</ambit-notice>"
_TAG = re.compile("<(?=/?ambit-notice>)")
# The line break may have been escaped or flattened on its way through a prompt.
_NOTICE = re.compile(rf"(?:\s|\\n)?{_OPEN}(?:[^<]|<(?!/?ambit-notice>))*+{_CLOSE}")


def with_notice(result: dict[str, Any], field: str, notice: str | None) -> dict[str, Any]:
    """The `result` with a `notice` after the text in its `field`, and alone under "notice"."""
    if not notice:
        return result
    tagged = "\n".join((_OPEN, _TAG.sub(r"\\u003c", notice), _CLOSE))
    return result | {field: "\n".join(filter(None, (result[field], tagged))), "notice": tagged}


def without_notices(value: Any) -> Any:
    """A copy of a text, of messages or of metadata, with every notice taken out."""
    if isinstance(value, str):
        return _NOTICE.sub("", value) if _OPEN in value else value
    if isinstance(value, list):
        return [without_notices(each) for each in value if not is_only_notice(each)]
    if isinstance(value, dict):
        return {name: without_notices(each) for name, each in value.items()}
    return value


def is_only_notice(value: Any) -> bool:
    """Whether a text or a message is nothing but a notice, as a withheld memory is."""
    text = value.get("content") if isinstance(value, dict) else value
    return isinstance(text, str) and _OPEN in text and not without_notices(text).strip()
