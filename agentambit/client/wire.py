"""The engine's requests and answers as JSON, for both ends of `POST /run`.

All of it is derived from the request classes, so a new request needs no change here.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, Union, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from agentambit.engine import REQUEST_TYPES
from agentambit.errors import InvalidInput
from agentambit.model import Violation, values
from agentambit.model import requests as ask
from agentambit.model.requests import Answer, Events, Request, Violations, Write
from agentambit.model.values import Json

PATH = "/run"
MAX_PAGE = 100_000
CHANGES = (
    ask.Commit, ask.Annotate, ask.Expire, ask.CloseSession, ask.Report, ask.RequestApproval,
    ask.Decide, ask.Declare, ask.Apply, ask.Sweep, ask.DropEvents, ask.Erase, ask.Scan,
    ask.Dismiss, ask.Retract, ask.UndoRetraction, ask.ClearSuspicion, ask.Renew,
)  # fmt: skip
"""The requests that write."""

if TYPE_CHECKING:
    AnyRequest = Request[Any]
else:
    AnyRequest = Union[REQUEST_TYPES]  # noqa: UP007

Rewrites = Mapping[type, Callable[[Any], Any]]
_UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)
_NOT_A_STRING = re.compile(r"Expected `str( \| null)?`, got `(?P<got>\w+)` - at `\$\.(?P<at>.+)`")
_PLAIN = frozenset({type(None), str, bool})
encode = msgspec.json.Encoder().encode


class Reply(Struct, Generic[Answer], omit_defaults=True):
    """The engine's answer, and the violations that the request added to the record."""

    answer: Answer
    violations: tuple[Violation, ...] = ()


def answer_type(request_type: type) -> Any:
    """The type argument in `class Read(AgentRequest[Found])`."""
    (base,) = request_type.__orig_bases__  # type: ignore[attr-defined]
    return get_args(base)[0]


@cache
def reply_decoder(request_type: type) -> msgspec.json.Decoder[Reply[Any]]:
    return msgspec.json.Decoder(Reply[answer_type(request_type)])  # type: ignore[misc]


def decode(decoder: Callable[[Any], Answer], text: bytes | Json) -> Answer:
    try:
        return decoder(text)
    except UnicodeError:
        raise InvalidInput("the request cannot be read: it is not valid UTF-8") from None
    except _UNREADABLE as error:
        if wrong := _NOT_A_STRING.fullmatch(str(error)):  # worded as a local workspace words it
            raise InvalidInput(f"{wrong['at']} must be a string, not {wrong['got']}") from None
        raise InvalidInput(f"the request cannot be read: {error!s:.300}") from None


def encode_request(request: Request[Any]) -> bytes:
    """Encode a request, refusing what JSON would silently change, such as a set or NaN."""
    try:
        return encode(rewritten(request, _OUTGOING))
    except (TypeError, UnicodeError, msgspec.MsgspecError) as error:
        raise InvalidInput(f"the request cannot be sent: {error!s:.300}") from None


def vetted(request: Request[Answer]) -> Request[Answer]:
    """Check and normalise a decoded request, as a handle in this process would have."""
    checked: Request[Answer] = rewritten(request, _INCOMING)
    return checked


def rewritten(value: Any, rewrites: Rewrites) -> Any:
    """Apply each function to the parts of its type, innermost first. Text is left as it is."""
    kind = type(value)
    if isinstance(value, Struct):
        changes = {}
        for name, part in zip(value.__struct_fields__, astuple(value), strict=True):
            if type(part) not in _PLAIN and (new := rewritten(part, rewrites)) is not part:
                changes[name] = new
        if changes:
            value = replace(value, **changes)
    elif kind is tuple and value:
        value = tuple([rewritten(part, rewrites) for part in value])
    rewrite = rewrites.get(kind)
    return value if rewrite is None else rewrite(value)


def _json(text: Json) -> Json:
    return values.encode(decode(values.decode, text)) if text else values.NOTHING


def _mapping(mapping: dict[Any, Any]) -> dict[Any, Any]:
    for key, item in mapping.items():
        if not isinstance(key, str):
            raise InvalidInput(f"a key must be a string, not {type(key).__name__}")
        values.encode(item)
    return mapping


def _time(time: datetime) -> datetime:
    if time.utcoffset() is None:
        raise InvalidInput(f"the time {time.isoformat()} needs a time zone")
    try:
        return time.astimezone(UTC)
    except OverflowError:
        raise InvalidInput(f"the time {time.isoformat()} is out of range") from None


def _count(number: int) -> int:
    if not 0 <= number < 2**62:
        raise InvalidInput(f"a version or count must be 0 or more, and not {number!s:.40}")
    return number


def _number(number: float) -> float:
    if math.isnan(number):
        raise InvalidInput("a number is needed, and nan is not one")
    return number


def _write(write: Write) -> Write:
    if write.annotations and not bytes(write.annotations).startswith(b"{"):
        raise InvalidInput("annotations must be a JSON object")
    return write


def _page(request: Events | Violations) -> Events | Violations:
    if not 0 < request.limit <= MAX_PAGE:
        raise InvalidInput(f"limit must be from 1 to {MAX_PAGE:,}")
    return request


_OUTGOING: Rewrites = {dict: _mapping, float: _number}
_INCOMING: Rewrites = {
    Json: _json,
    dict: _mapping,
    datetime: _time,
    int: _count,
    Write: _write,
    Events: _page,
    Violations: _page,
}
