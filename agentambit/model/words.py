"""The words that text is found by."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
_WORD = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_FILLER_TEXT = """
    a about all am an and any anything are as at be been but by can could did do does for from had
    has have he her him his how i if in is it its know me my of on or our s she so t tell that the
    their them there they this to us was we were what when where which who why will with you your
"""
_FILLER = frozenset(_FILLER_TEXT.split())
_LONGEST_NAME = 6
_AROUND_A_NAME = re.compile(r"""^[("'“‘¿¡]+|(?:['’]s)?[)"'”’.,;:!?。？]{0,4}$""")


def words_of(value: Any) -> set[str]:
    """The words of any JSON value, without case, accents, plural endings or English filler."""
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return {word for part in parts for word in words_of(part)}
    if value is None or isinstance(value, bool):
        return set()
    words: set[str] = set()
    for unspaced, word in _WORD.findall(_plain(str(value))):
        if unspaced:
            words.update(unspaced[at : at + 2] for at in range(len(unspaced) - 1 or 1))
        elif word not in _FILLER:
            words.add(_singular(word))
    return words


def beginnings_of(query: str) -> dict[str, tuple[str, ...]]:
    """For each word of a query that is being typed, how the words that it may become begin.

    The last word counts even if it is filler, since "the" may become "theatre".
    """
    last = "".join(["", *_WORD.findall(_plain(query))][-1])
    words = words_of(query) | ({_singular(last)} if last else set())
    return {w: (w, f"{w[:-1]}y") if len(w) > 3 and w[-1] == "i" else (w,) for w in words}


def _plain(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(char for char in letters if unicodedata.category(char)[0] != "M")


def _singular(word: str) -> str:
    """Strip a plural ending. Forms need only agree, so `box`, `boxes` and `boxe` are one word."""
    if len(word) <= 3:
        return word
    stem = word if word.endswith("ss") else word.removesuffix("s")
    if stem.endswith("ie"):
        return f"{stem[:-2]}y"
    return stem[:-1] if stem.endswith(("xe", "che", "she", "sse")) else stem


def possible_names(query: str) -> Iterator[str]:
    """The query, and each short run of its words, with and without punctuation around it.

    Filler is a name only where a capital says so, as in "about Will" or "The Who".
    """
    yield query
    yield _AROUND_A_NAME.sub("", query.strip())
    parts = query.split()
    for start in range(len(parts)):
        for end in range(start + 1, min(start + _LONGEST_NAME, len(parts)) + 1):
            run = " ".join(parts[start:end])
            if words_of(run) or _has_telling_capital(run, start == 0):
                yield run
                yield _AROUND_A_NAME.sub("", run)


def _has_telling_capital(run: str, opens_the_query: bool) -> bool:
    return run != "I" and any(map(str.isupper, run[1:] if opens_the_query else run))
