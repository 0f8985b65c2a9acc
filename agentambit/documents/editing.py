"""Replacing a piece of a text, or saying what a model has to change in order to succeed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from agentambit.errors import InvalidInput
from agentambit.model.text_merge import merge_text
from agentambit.model.values import quote

_MOST_PLACES = 10


def replaced(text: str, old: str, new: str, path: str, replace_all: bool) -> str:
    """The `text` of the file at `path`, with `new` in place of `old`."""
    if not old:
        raise InvalidInput("the text to replace is empty: quote some of the file, or append to it")
    if (first := text.find(old)) < 0:
        raise InvalidInput(f"{quote(old)} is not in {quote(path)}. {_hint(text, old)}")
    if not replace_all and text.find(old, first + 1) >= 0:
        lines = list(islice(lines_with(text, old), _MOST_PLACES + 1))
        places = ", ".join(map(str, dict.fromkeys(lines[:_MOST_PLACES])))
        raise InvalidInput(
            f"{quote(old)} is in {quote(path)} {max(2, text.count(old))} times, at line {places}"
            f"{' and more' if len(lines) > _MOST_PLACES else ''}. Quote more of the text around "
            "the one that you mean, or set replace_all"
        )
    return text.replace(old, new)


def quotes_lines(text: str, old: str) -> bool:
    """Whether `old` is the whole of its lines in a `text`, so its writer must have seen those."""
    if not old.strip() or text.count(old) != 1:
        return False
    start = text.index(old) + len(old) - len(old.lstrip())
    end = start + len(old.strip())
    return not (text[:start].rpartition("\n")[2] + text[end:].partition("\n")[0]).strip()


def rebased(text: str, before: str, after: str) -> str:
    """A `text` with the change that was made to an older copy of it, from `before` to `after`."""
    return after if text == before else merge_text(before, text, after, lambda *lines: lines[2])


def with_lines(text: str, more: str) -> str:
    """A `text` with `more` after its last line, which gets an end if it has none."""
    if not text or not more or text.endswith("\n") or more.startswith(("\n", "\r\n")):
        return text + more
    return text + ("\r\n" if "\r\n" in text else "\n") + more


def lines_with(text: str, piece: str) -> Iterator[int]:
    """The line of a `text` at which each occurrence of a `piece` starts, even if they overlap."""
    line, counted, at = 1, 0, text.find(piece)
    while at >= 0:
        line, counted = line + text.count("\n", counted, at), at
        yield line
        at = text.find(piece, at + 1)


def _hint(text: str, old: str) -> str:
    with_lf = old.replace("\r\n", "\n")
    if with_lf.replace("\n", "\r\n") in text:
        return r"The file's lines end in CRLF: write each line end as \r\n, or edit within one line"
    if with_lf in text:
        return r"The file's lines end in LF: write each line end as \n"
    if (words := " ".join(old.split())) and words in " ".join(text.split()):
        return "It is there with other spacing or line ends: copy those exactly from the file"
    return "The file may have changed: read it again, and copy the text exactly"
