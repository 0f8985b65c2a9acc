"""A shallow reading of an English sentence: its subject, and the names, numbers and times in it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from agentambit.meaning import english
from agentambit.meaning.english import stem

_TOKEN = re.compile(
    r"(?P<clock>\d{1,2}(?::\d\d)?\s?[ap]m\b|\d{1,2}:\d\d)|(?P<date>\d{4}-\d\d-\d\d|\d+/\d+/\d+)"
    r"|(?P<currency>[$€£])?(?P<amount>(?:(?<![\w-])-)?\d+(?:,\d{3})*(?:\.\d+)?)"
    r"(?P<suffix>st|nd|rd|th|[a-z]{1,2}|[kmgt]b)?(?!\w|\.\d)"
    r"|\w+(?:-\w*\d\w*|[.@/]\w+)*(?:\+\+|#)?(?:['’]\w+)?|°[cf]|[^\w\s*\"“”`]",
    re.IGNORECASE,
)
_LITERAL = re.compile(r"\d|\w[_.@/]\w")
"""Marks an id, an address, a path or a name in code."""
_CONTRACTED = {"can't": "cannot", "won't": "will not", "n't": " not"}
_CONTRACTION = re.compile("|".join(_CONTRACTED), re.IGNORECASE)
_FAMILIAR = 30_000


class Vocabulary:
    """Tells names and foreign words by a tokenizer's vocabulary, where frequent words are first."""

    def __init__(self, ranks: Mapping[str, int]) -> None:
        self._ranks = ranks

    def is_name(self, word: str) -> bool:
        lower = self._ranks.get(word.lower())
        return lower is None or self._ranks.get(word.capitalize(), math.inf) < lower

    def is_familiar(self, word: str) -> bool:
        return self._ranks.get(word.lower(), _FAMILIAR) < _FAMILIAR


class Kind(Enum):
    FILLER = auto()
    WORD = auto()
    NAME = auto()
    NUMBER = auto()
    TIME = auto()


class Term(NamedTuple):
    """A word, or a number with its unit. `start` and `end` place it in the sentence."""

    kind: Kind
    word: str
    stem: str
    start: int
    end: int
    of: str = ""
    """What a number measures or labels, or which part of a date a time is."""
    amount: float = 0
    unit: float = 0

    @property
    def is_value(self) -> bool:
        return self.kind not in (Kind.FILLER, Kind.WORD)

    def is_as_much(self, other: Term) -> bool:
        """Whether two amounts are equal, allowing for a conversion between units being rounded."""
        sizes = self.amount * self.unit, other.amount * other.unit
        rounding = 1e-12 if self.unit == other.unit else 0.03
        return self.of == other.of and math.isclose(*sizes, rel_tol=rounding)


class Reading:
    """A sentence's terms, and the facts about them that rules ask for."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        plain = text.replace("’", "'")
        self.text = _CONTRACTION.sub(lambda found: _CONTRACTED[found[0].lower()], plain)
        self.terms = list(_terms(self.text, vocabulary))
        self.words = [term.word for term in self.terms]
        self.content = [term for term in self.terms if term.kind is not Kind.FILLER]
        self.negations = sum(word in english.NEGATIONS for word in self.words)
        self.verb = _verb(self.terms)
        """Where the subject ends. It is None in a fragment, such as "Bullish"."""
        self.subject = _subject(self.terms, self.verb or 0)
        common = [t.word for t in self.terms if t.word.isalpha() and not t.is_value]
        foreign = sum(word in english.FOREIGN for word in common)
        familiar = sum(w not in english.FOREIGN and vocabulary.is_familiar(w) for w in common)
        letters = [char for char in text if char.isalpha()]
        self.is_english = (
            2 * familiar >= len(common) + 2 * foreign
            or (len(common) == 1 and not vocabulary.is_name(common[0]))
        ) and 2 * sum(map(str.isascii, letters)) > len(letters)

    def lacks(self, terms: list[Term]) -> list[Term]:
        """Those of another sentence's terms that are not in this one."""
        stems = {term.stem for term in self.content}
        amounts = [term for term in self.content if term.unit]
        return [
            term
            for term in terms
            if not (any(map(term.is_as_much, amounts)) if term.unit else term.stem in stems)
        ]


def _terms(text: str, vocabulary: Vocabulary) -> Iterator[Term]:
    tokens = list(_TOKEN.finditer(text))
    words = [token[0].lower().removesuffix("'s") for token in tokens]
    last = Term(Kind.FILLER, "", "", 0, 0)
    for at, (token, word) in enumerate(zip(tokens, words, strict=True)):
        if token.start() < last.end:  # a number took it as its unit
            continue
        following, span = words[at + 1] if at + 1 < len(words) else "", token.span()
        is_capital = token[0] != token[0].lower()
        if token["clock"] or token["date"]:
            part = "clock" if token["clock"] else "date"
            last = Term(Kind.TIME, word, _clock(word) if token["clock"] else word, *span, part)
        elif token["amount"] or token[0].lower() in english.NUMBERS:
            last = _number(tokens[at : at + 4], last)
        elif word in english.ORDINALS and following == "quarter":
            end = tokens[at + 1].end()
            last = Term(
                Kind.TIME, word, f"quarter {english.ORDINALS[word]}", span[0], end, "quarter"
            )
        elif word in english.TIMES and (is_capital or english.TIMES[word][0] != "month"):
            part, which = english.TIMES[word]
            last = Term(Kind.TIME, word, f"{part} {which}", *span, part)
        elif _LITERAL.search(word):
            last = Term(Kind.NAME, word, word, *span, _label(last))
        else:
            last = Term(_kind(tokens, at, vocabulary), word, stem(word), *span)
        yield last


def _kind(tokens: list[re.Match[str]], at: int, vocabulary: Vocabulary) -> Kind:
    written = tokens[at][0].removesuffix("'s")
    word = written.lower()
    opens = at == 0 or tokens[at - 1][0] in ":.—"
    if word in english.NEGATIONS:
        return Kind.WORD
    if not word[:1].isalnum() or (
        word in english.FILLER and (opens or written in (word, "I", "The"))
    ):
        return Kind.FILLER
    if not opens or written[1:] != word[1:]:
        return Kind.WORD if written == word else Kind.NAME
    goes_on = at + 1 < len(tokens) and tokens[at + 1][0].istitle()
    return Kind.NAME if written != word and (goes_on or vocabulary.is_name(word)) else Kind.WORD


def _clock(word: str) -> str:
    hour, _, minute = word.rstrip("apm ").partition(":")
    hours = int(hour) % 12 + 12 * word.endswith("pm") if word.endswith("m") else int(hour)
    return f"{hours}:{minute or '00'}"


def _label(before: Term) -> str:
    return before.stem if before.kind in (Kind.WORD, Kind.NAME) or before.word == "#" else ""


def _number(tokens: list[re.Match[str]], before: Term) -> Term:
    """The number that the first token starts, with the scale and unit that follow it."""
    first, end = tokens[0], tokens[0].end()
    word, suffix = first[0].lower(), (first["suffix"] or "").lower()
    digits = (first["amount"] or str(english.NUMBERS[word])).replace(",", "")
    amount, unit = float(digits), english.UNITS.get(first["currency"] or suffix)
    amount *= 1e6 if suffix == "m" and first["currency"] else english.SCALES.get(suffix, 1)
    after = [token[0].lower() for token in tokens[1:]]
    for token, following in zip(tokens[1:], after, strict=True):
        if following in english.SCALES:
            amount *= english.SCALES[following]
        elif following in english.UNITS and not unit:
            unit = english.UNITS[following]
        else:
            break
        end = token.end()
    span = first.start(), end
    if unit:
        return Term(Kind.NUMBER, word, f"{amount:.15g}", *span, unit[0], amount, unit[1])
    if re.fullmatch(r"(19|20)\d\d", word) and _label(before) not in english.RECORDS:
        return Term(Kind.TIME, word, word, *span, "year")
    if "month" in (before.of, english.TIMES.get(after[0] if after else "", " ")[0]):
        return Term(Kind.TIME, word, f"day {digits}", *span, "day")
    # Version 3.10 is not version 3.1, and an id may be too long for a float.
    exact = digits if amount == float(digits) else f"{amount:.15g}"
    is_known = suffix in ("", "st", "nd", "rd", "th") or suffix in english.SCALES
    return Term(Kind.NUMBER, word, exact if is_known else word, *span, _label(before))


def _subject(terms: list[Term], verb: int) -> list[Term]:
    """What a sentence is about. "Oslo is the capital of Norway" is about the capital of Norway."""
    before, after = (
        [term for term in part if term.kind is not Kind.FILLER]
        for part in (terms[:verb], terms[verb:])
    )
    if verb and terms[0].word == "there":
        return [term for term in after if term.kind in (Kind.WORD, Kind.NAME)]
    opening = [term.word for term in terms[verb : verb + 2]]
    is_role = opening[:1] in (["is"], ["was"]) and opening[1:] in (["the"], ["our"])
    return after if is_role and before and all(t.kind is Kind.NAME for t in before) else before


def _verb(terms: list[Term]) -> int | None:
    """Where the main verb probably is."""
    if terms and terms[0].word in english.OPENING_VERBS:
        return 0
    if len(terms) > 1 and terms[0].word in english.PRONOUNS:
        return 1
    guess = None
    for at, (before, term) in enumerate(pairwise(terms), 1):
        if term.kind is Kind.FILLER and (term.word in english.AUXILIARIES or term.word in ":—"):
            return at if guess is None or term.word.isalpha() else guess
        if guess is None:
            guess = at if _may_be_verb(before, term) else None
        elif term.kind is Kind.FILLER and term.word not in ("of", "for", "-"):
            break  # or else the guess was wrong, as in "the supported version is"
    return guess


def _may_be_verb(before: Term, term: Term) -> bool:
    is_owned = before.end - before.start == len(before.word) + len("'s")
    follows_noun = before.kind is not Kind.FILLER or before.word in (",", ")", "now", "still")
    is_inflected = re.search("(ed|[^su]s)$", term.word) or term.word in english.VERBS
    follows_plural = before.kind is Kind.WORD and re.search("[^sui]s$", before.word)
    is_verb = term.kind is Kind.WORD and bool(is_inflected or follows_plural)
    return is_verb and follows_noun and not is_owned
