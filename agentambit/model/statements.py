"""The statements in a value: the units that `compare: meaning` compares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice, pairwise, takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from agentambit.model.markdown import paragraphs
from agentambit.model.names import digest
from agentambit.model.values import MAX_DEPTH, Json, decode

MOST_STATEMENTS = 2000
"""Of one value. Any further ones are not compared."""
MOST_READ = 250_000
"""Characters of one value that are searched for statements."""
LONGEST = 1000
"""A longer sentence is divided at its semicolons. A part that is still longer is not compared."""
SHORT = 120
"""A text of one line and at most this many characters is one statement."""
BETWEEN = " > "
"""Joins the parts of a context."""
_MOST_PARTS, _LONGEST_PART = 4, 60

_SENTENCE_END = re.compile(r"""[.!?]["'”’)*]{0,2}\s+(?=[^a-z\s])|[。！？]""")
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|No|Inc|Ltd|Co|vs|e\.g|i\.e|approx)$")
_PRONOUN = re.compile(r"(?:He|She|It|They|His|Her|Its|Their)\b")
_OPENING = re.compile(
    r"(?:\w+ \w+, (?=[A-Z]))?((?:The|Our|An?) [\w-]+|[A-Z][\w-]*(?: [A-Z\d][\w-]*)*)"
)
"""What a sentence is about, after any opening such as "Last week, "."""
_WORD = re.compile(r"[^\W\d_]+(?:[-'’][^\W\d_]+){0,2}")
_ENCODED = re.compile(r"[A-Za-z0-9+/=]{30}")

# The names of fields, in snake case.
_TEXT = re.compile(r"contents?|text|data|memor(y|ies)|notes?|facts?|value|parts|message|body|items")
_SUBJECT = re.compile(
    r"name|title|subject|about|topic|entity|ticker|symbol|user(_?name)?|(first|last|full)_name"
    r"|(person|customer|client|patient|employee|company|vendor|product|service|account|order"
    r"|ticket|invoice|task|project)(_name|_id|_number)?"
)
_BOOKKEEPING = re.compile(
    r"\$.*|(.*_)?(ids?|uuid|hash|metadata|at|timestamp|type|url|uri|path|lemmatized|signature)"
    r"|kind|role|scope|namespace|key|author|agent|source|attributed_to|categories|tags|version"
    r"|embedding|vector|image|bytes|(inline|file)_data|function_(call|response)|tool_calls"
    r"|executable_code|code|branch|project|user|created|updated"
)

Context = tuple[str, ...]


class Statement(NamedTuple):
    """A short text, a sentence of a longer one, a line, or a text field."""

    text: str
    context: str = ""
    """What the value says it is about, such as the headings above it, outermost first."""

    @property
    def fingerprint(self) -> str:
        return digest(self.text, self.context)


def statements(value: Json) -> dict[str, Statement]:
    """A value's statements by fingerprint, in order. It takes bounded time."""
    if not value:
        return {}
    read = decode(value) if len(value) <= MOST_READ else _start_of(decode(value))
    return {each.fingerprint: each for each in islice(_within(read, (), 0), MOST_STATEMENTS)}


def _start_of(whole: Any) -> Any:
    """The first `MOST_READ` characters of a value, not counting encoded data."""
    left = MOST_READ

    def cut(value: Any) -> Any:
        nonlocal left
        left -= 4
        if type(value) is list:
            return [cut(item) for item in takewhile(lambda _: left > 0, value)]
        if type(value) is dict:
            return {name: cut(item) for name, item in takewhile(lambda _: left > 0, value.items())}
        if type(value) is not str:
            return value
        if len(value) > LONGEST and _ENCODED.search(value, 0, 100) and " " not in value:
            return ""
        left -= len(value)
        return value if left >= 0 else value[:left]

    if type(whole) is str and whole.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return cut(decode(whole))
    return cut(whole)


def sentences(text: str, context: Context = ()) -> Iterator[Statement]:
    """The sentences of a paragraph. One that opens with a pronoun is about the one before it."""
    return _in_order(_split(text), context)


def _in_order(texts: Iterable[str], context: Context) -> Iterator[Statement]:
    about = context
    for sentence in texts:
        parts = sentence.split("; ") if len(sentence) > LONGEST else [sentence]
        if not (refers_back := _PRONOUN.match(sentence)):
            opening = _OPENING.match(sentence, 0, _LONGEST_PART)
            about = _under(context, opening[1]) if opening else context
        for part in filter(_says_something, parts):
            yield Statement(part, BETWEEN.join(about if refers_back else context))


def _split(text: str) -> Iterator[str]:
    ends = [
        end.end()
        for end in _SENTENCE_END.finditer(text)
        if not _ABBREVIATION.search(text, max(0, end.start() - 8), end.start())
    ]
    return (text[start:end].strip() for start, end in pairwise([0, *ends, len(text)]))


def _says_something(text: str) -> bool:
    """False for ids, times, paths, media types and encoded data, and for what is too long."""
    if len(text) > LONGEST:
        return False
    words = (word.strip("\"'“”()[]*_.,:;!?") for word in text.split())
    return any(
        (_WORD.fullmatch(word) and len(word) > 1 and not _ENCODED.match(word))
        or any(char >= "\u0900" and char.isalpha() for char in word[:3])  # marks, or no spaces
        for word in words
    )


def _under(context: Context, *parts: str) -> Context:
    return (*context, *(part[:_LONGEST_PART] for part in parts if part))[-_MOST_PARTS:]


def _within(value: Any, context: Context, depth: int) -> Iterator[Statement]:
    if depth > MAX_DEPTH:
        return
    if type(value) is str:
        yield from _in_text(value.strip(), context, depth)
    elif type(value) is list:
        for item in value:
            yield from _within(item, context, depth + 1)
    elif type(value) is dict and not _is_kept_back(value):
        yield from _in_fields(value, context, depth + 1)


def _is_kept_back(record: dict[str, Any]) -> bool:
    """A model's thought, or a memory that is marked as private."""
    return record.get("thought") is True or ("content" in record and record.get("private") is True)


def _in_text(text: str, context: Context, depth: int) -> Iterator[Statement]:
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):  # agents often store JSON as text
            yield from _within(decode(text), context, depth + MAX_DEPTH // 2)
            return
    is_short = len(text) <= SHORT and "\n" not in text
    for headings, section in groupby(paragraphs(text), itemgetter(0)):
        about, texts = _under(context, *headings), map(itemgetter(1), section)
        if is_short:
            yield from (Statement(t, BETWEEN.join(about)) for t in texts if _says_something(t))
        else:
            yield from _in_order(chain.from_iterable(map(_split, texts)), about)


def _in_fields(record: dict[str, Any], context: Context, depth: int) -> Iterator[Statement]:
    fields = {_snake(name): item for name, item in record.items()}
    if "role" in fields and "content" in fields:  # a chat message, whose name is its speaker's
        fields.pop("name", None)
    triple = [fields.get(name) for name in ("subject", "predicate", "object")]
    if all(type(part) is str for part in triple):
        text = " ".join(map(str, triple)).replace("_", " ")
        yield from _in_text(text, context, depth)
        return
    subjects = {n: _label(n, item) for n, item in fields.items() if _SUBJECT.fullmatch(n)}
    said = {
        name: item
        for name, item in fields.items()
        if not subjects.get(name) and not _BOOKKEEPING.fullmatch(name)
    }
    context = _under(context, *subjects.values())
    for name, item in said.items():
        if _TEXT.fullmatch(name):
            yield from _within(item, context, depth)
            continue
        # A bare "open" beside other fields is the state of something that the value does not name.
        is_clear = bool(context) or len(fields) == 1
        for found in _within(item, _under(context, name.replace("_", " ")), depth):
            if is_clear or type(item) is dict or " " in found.text or not found.text.isascii():
                yield found


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name[:_LONGEST_PART]).lower()


def _label(field: str, item: Any) -> str:
    """What a field such as `name` or `order_id` says that its record is about."""
    names = item[:_MOST_PARTS] if type(item) is list else [item]
    if not all(type(name) in (str, int) and len(str(name)) <= _LONGEST_PART for name in names):
        return ""
    label = ", ".join(map(str, names))
    if field in ("project_id", "task_id"):  # where a memory was made, and not what it is about
        return ""
    return f"{field.partition('_')[0]} {label}" if label.isdigit() else label
