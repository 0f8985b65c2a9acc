"""What the inference model is asked about two claims with one subject.

Asked plainly, it calls almost any two different things about a subject a contradiction. So that
answer counts only with a second piece of evidence, which is one of these:

- They answer the same question differently. Give one the other's names and numbers, and it says
  the same: "born in Oslo", "a native of Rome".
- They differ in one place, by words of a kind: "prefers dark mode", "prefers light mode".
- The model still objects when one is added to the other with "Also". It then accepts "likes tea"
  beside "likes chess", and not "is married" beside "is single".
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from agentambit.meaning import english
from agentambit.meaning.reading import Kind, Reading, Term
from agentambit.meaning.subjects import Claim, compete_for_a_role, differing_labels, holds_a_role

Ask = Callable[[str, str], "Odds"]
_SURE, _LIKELY = 0.9, 0.7
_MANY_OR_SOME = english.MANY | english.SOME
_WHEN = {"year", "quarter", "month", "day", "date", "weekday", "clock"}
_CLAUSE_END = re.compile(r"[:;—]| - |, (?:and|but|so|as)\b| because\b")


class Odds(NamedTuple):
    """How likely a premise is to entail a hypothesis, and to contradict it."""

    entails: float
    contradicts: float


class Comparison:
    """Two claims, and which evidence could show that they conflict. It is false if none could."""

    def __init__(self, first: Claim, second: Claim, similarity: float) -> None:
        self._first, self._second = first, second
        own, other = second.lacks(first.content), first.lacks(second.content)
        verbs = english.MANY if similarity >= 0.6 else _MANY_OR_SOME
        sides = (first, own), (second, other)
        is_single = any(holds_a_role(*side) for side in sides) or not any(
            _holds_many(*side, verbs) for side in sides
        )
        is_same_time = not differing_labels(first, second) & _WHEN
        self.swapped = None
        """The second claim with the first one's answer."""
        if own and other and compete_for_a_role(first, second):
            self.swapped = first.text
        elif is_single and len(own) < len(first.content):
            self.swapped = _swapped(first, own, second, other)
        self.changed = None
        """The words in which alone they differ."""
        if is_single and is_same_time:
            self.changed = _one_change(first, own, second, other, similarity)
        self.is_close = is_same_time and _is_close(first, own, second, other, similarity)
        self._differ_in_values = all(any(t.is_value for t in each) for each in (own, other))

    def __bool__(self) -> bool:
        return bool(self.swapped or self.changed or self.is_close)

    def contradicts(self, ask: Ask) -> bool:
        """Ask as little as it takes to tell."""
        first, second = self._first.text, self._second.text
        if self.swapped and self._answers_one_question(ask, self.swapped):
            forth = ask(first, second).contradicts
            if forth > _SURE or (forth > 0.02 and ask(second, first).contradicts > _SURE):
                return True
        if self.changed and self._are_alternatives(ask, *self.changed):
            return True
        is_exclusive = self.is_close and self._cannot_be_added(ask)
        return is_exclusive and ask(second, first).contradicts > 0.15

    def _are_alternatives(self, ask: Ask, own: str, other: str) -> bool:
        if self._first.is_fragment and self._second.is_fragment:
            # Nothing says that the two words are of a kind: they may be "apples" and "oranges".
            orders = (own, other), (other, own)
            if all(ask(f"It is {a}.", f"Also, it is {b}.").contradicts < 0.5 for a, b in orders):
                return False
        first, second = self._first.text, self._second.text
        return all(ask(*texts).contradicts > _SURE for texts in ((first, second), (second, first)))

    def _answers_one_question(self, ask: Ask, swapped: str) -> bool:
        first = self._first.text
        return swapped == first or any(
            ask(*texts).entails > _LIKELY for texts in ((first, swapped), (swapped, first))
        )

    def _cannot_be_added(self, ask: Ask) -> bool:
        forth = ask(self._first.text, _added(self._second)).contradicts
        if forth > (_SURE if self._differ_in_values else _LIKELY):
            return True
        return forth > 0.1 and forth + ask(self._second.text, _added(self._first)).contradicts > 1


def _added(claim: Claim) -> str:
    text = claim.text
    return f"Also, {text if claim.terms[0].is_value else text[0].lower() + text[1:]}"


def _is_close(
    first: Claim, own: list[Term], second: Claim, other: list[Term], similarity: float
) -> bool:
    """Whether they are alike enough to ask about. The more they differ, the nearer they must be."""
    shared = len(first.content) - len(own)
    fewest, most = sorted((len(own), len(other)))
    subjects = [{term.stem for term in each.subject} for each in (first, second)]
    are_names = all(term.is_value for term in first.subject + second.subject)
    if not most or (all(subjects) and are_names and not subjects[0] & subjects[1] and most > 2):
        return False
    if bool(first.negations) != bool(second.negations):
        return similarity >= (0.42 if most <= 4 else 0.55) and fewest <= shared + 3
    if most <= 4:
        return similarity >= (0.48 if fewest <= max(2, shared) else 0.65)
    return similarity >= 0.58 and fewest <= max(2, shared)


def _holds_many(claim: Claim, own: list[Term], verbs: frozenset[str]) -> bool:
    """Whether what only this claim says may be one of several: "speaks French", "has a dog"."""
    if not own or any(term.unit for term in own):
        return False
    start = claim.verb or 0
    if claim.is_fragment and start and re.search("[^sui]s$", claim.words[start - 1]):
        return claim.terms.index(own[0]) > start  # as in "Hobbies: chess"
    if _is_one_of_its_works(claim, own):
        return True
    last = claim.terms.index(own[-1])
    before = claim.terms[start : last if last >= start else None][:3]
    if any(term.stem in verbs for term in before):
        return True
    return not any(term.stem in english.ONE | english.SOME for term in before) and _is_object(
        claim, own[-1]
    )


def _is_object(claim: Claim, term: Term) -> bool:
    """Whether a term says what a verb is done to, and not where, when or how.

    Most verbs take many objects, as in "skips images" and "skips videos". The one report that
    a client "wants in euros" has one currency.
    """
    rest = claim.terms[claim.verb : claim.terms.index(term) + 1]
    if len(rest) > 2 and rest[0].word in english.AUXILIARIES - english.COPULAS:
        is_helping = rest[0].word in english.MODALS or re.search("e[dn]$", rest[1].word)
        rest = rest[1:] if is_helping else rest
    if len(rest) < 2 or rest[0].word in english.COPULAS or not rest[0].word.isalpha():
        return False
    verb, words = rest[0], [each.word for each in rest[1:]]
    if words[0] in ("a", "an"):
        return True
    if words[0] in english.PREPOSITIONS:
        return verb.stem in english.WISHES  # "wants to swim", and not "lives in Oslo"
    if claim.is_fragment or term.kind in (Kind.NUMBER, Kind.TIME) or term.word.endswith("ly"):
        return False
    return verb.word in ("has", "have") or english.CIRCUMSTANCES.isdisjoint(words)


def _is_one_of_its_works(claim: Claim, own: list[Term]) -> bool:
    """Whether a well-known name does something to a lesser one: "Sony released Gran Turismo"."""
    names = _runs(claim, [term for term in claim.content if term.is_value])
    if len(names) < 2 or claim.terms.index(names[0][0]) > 1 or own[-1] not in names[-1]:
        return False
    known, lesser = names[0], names[-1]
    if known[-1].kind is not Kind.NAME or lesser[0].kind is not Kind.NAME:
        return False
    link = claim.terms[claim.terms.index(lesser[0]) - 1]
    is_object = link.word == "of" or (link.kind is Kind.WORD and link.stem not in english.SOME)
    return is_object and claim.vocabulary.obscurity(lesser) > 3 * claim.vocabulary.obscurity(known)


def _runs(reading: Reading, terms: list[Term]) -> list[list[Term]]:
    """Groups the terms that stand next to each other."""
    runs: list[list[Term]] = []
    for term in terms:
        gap = reading.text[runs[-1][-1].end : term.start] if runs else None
        if gap in (" ", "-", ", ", " of ") and not term.unit:
            runs[-1].append(term)
        else:
            runs.append([term])
    return runs


def _swapped(first: Claim, own: list[Term], second: Claim, other: list[Term]) -> str | None:
    """The second claim with the first one's names and numbers, if each has some of its own."""
    ours, theirs = (
        [run for run in _runs(c, [t for t in c.content if t.is_value]) if set(run) & set(terms)]
        for c, terms in ((first, own), (second, other))
    )
    if bool(ours) != bool(theirs):  # "Toyota Yaris, by Toyota" and "by Fiat"
        ours, theirs = (
            runs or _runs(c, [t for t in c.content if t.is_value and t not in c.subject])[-1:]
            for c, runs in ((first, ours), (second, theirs))
        )
    if not ours or len(ours) != len(theirs) or _change_a_noun(first, own, second, other):
        return None
    if max(sum(not term.is_value for term in terms) for terms in (own, other)) > 4:
        return None
    kinds = {run[-1].kind for run in ours + theirs}
    if Kind.TIME in kinds and (len(kinds) > 1 or any(term.unit for term in first.content)):
        return None  # an amount at one time, and an amount at another
    if len(ours) > 1 and kinds != {Kind.TIME}:
        return None  # two things, each with its own value
    text = second.text
    for run, replaced in reversed(list(zip(ours, theirs, strict=True))):
        if run[-1].unit and replaced[-1].unit and run[-1].of != replaced[-1].of:
            return None
        value = first.text[run[0].start : run[-1].end]
        text = text[: replaced[0].start] + value + text[replaced[-1].end :]
    return text


def _change_a_noun(first: Claim, own: list[Term], second: Claim, other: list[Term]) -> bool:
    """Whether one word leads to another word in each, as in "per user" and "per team"."""
    ours, theirs = (
        {
            before.stem
            for before, term in pairwise(claim.terms[claim.verb or 0 :])
            if term in terms and not term.is_value and before.word not in english.AUXILIARIES
        }
        for claim, terms in ((first, own), (second, other))
    )
    return bool(ours & theirs)


def _one_change(
    first: Claim, own: list[Term], second: Claim, other: list[Term], similarity: float
) -> tuple[str, str] | None:
    """The word or two by which their first clauses differ, if they differ in one place."""
    is_named = any(term.is_value for term in first.subject)
    if similarity < (0.5 if is_named else 0.65) and not (first.is_fragment and second.is_fragment):
        return None
    changed = []
    for claim, terms in ((first, own), (second, other)):
        end = _CLAUSE_END.search(claim.text, terms[0].end if terms else 0)
        runs = _runs(claim, [term for term in terms if not end or term.start < end.start()])
        if len(runs) != 1 or len(runs[0]) > 2 or any(term.is_value for term in runs[0]):
            return None
        changed.append(" ".join(term.word for term in runs[0]))
    return changed[0], changed[1]


def says_the_same(first: Reading, second: Reading, ask: Ask) -> bool:
    """Whether each entails the other, with every name, number, negation and qualifier kept."""
    own, other = (
        [term for term in two.lacks(one.content) if term.is_value]
        for one, two in ((first, second), (second, first))
    )
    if not (first.is_english and second.is_english):
        return False
    if (own or other) and not (_shortens(first, own, other) or _shortens(second, other, own)):
        return False
    if first.negations != second.negations or _qualifiers(first) != _qualifiers(second):
        return False
    names = {t.word for c in (first, second) for t in c.content if t.kind is Kind.NAME}
    if not names <= set(first.words) & set(second.words) | {t.word for t in own + other}:
        return False  # Ann and Anne have one stem
    values, others = ([t.stem for t in each.content if t.is_value] for each in (first, second))
    if values != others and sorted(first.words) == sorted(second.words):
        return False  # the same words, with two names or numbers in each other's places
    return all(
        ask(one.text, two.text).entails > _SURE for one, two in ((first, second), (second, first))
    )


def _shortens(reading: Reading, short: list[Term], full: list[Term]) -> bool:
    """Whether one name is capitals taken from another, as "BTC" is from "Bitcoin"."""
    letters = reading.text[short[0].start : short[0].end] if len(short) == 1 else ""
    if not (letters.isalpha() and letters.isupper() and 1 < len(letters) < 6):
        return False
    name = " ".join(term.word for term in full)
    is_taken = re.match(".*?".join(letters.lower()), name) and len(name) > len(letters) + 1
    return bool(is_taken) and all(t.word[0] in letters.lower() and t.word.isalpha() for t in full)


def _qualifiers(reading: Reading) -> frozenset[str]:
    return english.OPERATORS.intersection(reading.words)
