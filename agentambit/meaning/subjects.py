"""Whether two statements are about the same thing.

An inference model assumes that they are, and so finds "Ann lives in Oslo" at odds with "Bo lives
in Rome". These rules run first. They need no model, so they also spare most of its work.
"""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import islice

from agentambit.meaning import english
from agentambit.meaning.judges import Pair
from agentambit.meaning.reading import Kind, Reading, Term, Vocabulary
from agentambit.model.statements import BETWEEN, Statement, sentences

_MOST_SENTENCES = 5
_RELAYED = re.compile(
    r"According to [^,]{1,40}, |(?:[\w'-]+ ){1,3}(?:"
    r"(?:reports|reported|found|finds|confirms|confirmed|concluded)(?: that|:)"
    r"|(?:says|said|thinks|believes)(?: that|:)?) (?=\S+ \S+ \S)",
    re.IGNORECASE,
)
_LABEL = re.compile(r"([\w ]{1,30}): +")
_PRONOUN = re.compile(r"(?:(He|She|It|They)|His|Her|Its|Their)\b")
_USED_TO = re.compile(r"(?<!is )(?<!are )(?<!be )\bused to\b")
_THING = re.compile(r"\b([a-z]+)(?:(?<=s)/|[-_](?=\d))([\w-]{1,24})(?![\w-])")
_KEY_WORD, _NUMBERED = re.compile(r"[^\W\d_]{2,}"), re.compile(r"[-_][\d_-]+$")
_ROLE = re.compile(rf"(?:{english.ROLES}) (?!(?:a|an|on|in|at|for|to|by|every) )")


class Claim(Reading):
    """A sentence without who relayed it, and with the subject that its context gives it."""

    def __init__(self, statement: Statement, vocabulary: Vocabulary) -> None:
        text = statement.text.replace("**", "")
        if (label := _LABEL.match(text)) and not _telling(label[1]):
            text = text[label.end() :]
        if relayed := _RELAYED.match(text):
            text = text[relayed.end() :]
        super().__init__(text, vocabulary)
        parts = [part for part in statement.context.split(BETWEEN) if _telling(part)]
        self.about = _telling(" ".join(parts))
        pronoun = _PRONOUN.match(text)
        self.is_fragment = self.verb is None or self.words[self.verb] in (":", "—")
        self.is_bare = bool(pronoun) or self.verb == 0 or self.is_fragment
        """It does not name its subject."""
        self.is_assertion = bool(self.words) and not (
            text.rstrip("\"') ").endswith("?")
            or self.words[0] in english.REQUESTS
            or not english.HEDGES.isdisjoint(self.words)
        )
        self.is_past = bool(_USED_TO.search(text) or english.PAST.intersection(self.words))
        names = [part for part in parts if vocabulary.is_name(part.split()[0])] or parts[:1]
        if parts and pronoun:
            owner = parts[-1] if pronoun[1] else f"{parts[-1]}'s"
            super().__init__(owner + text[pronoun.end() :], vocabulary)
        elif parts and self.verb == 0:
            super().__init__(f"{names[-1]} {text[0].lower()}{text[1:]}", vocabulary)
        elif parts and self.is_fragment:
            super().__init__(f"{' '.join(parts)}: {text}", vocabulary)


@lru_cache(maxsize=256)
def claims(statement: Statement, vocabulary: Vocabulary) -> list[Claim]:
    """The English assertions in a statement. A short text may hold several."""
    context = tuple(filter(None, statement.context.split(BETWEEN)))
    first = islice(sentences(statement.text, context), _MOST_SENTENCES)
    found = (Claim(sentence, vocabulary) for sentence in first)
    return [claim for claim in found if claim.is_english and claim.is_assertion]


def have_one_subject(pair: Pair, first: Claim, second: Claim) -> bool:
    """False if the sentences, their contexts or their keys name different things."""
    if first.is_past != second.is_past or _are_filed_apart(pair, first, second):
        return False
    labels = differing_labels(first, second)
    if labels & english.RECORDS or (labels and first.verb is None and second.verb is None):
        return False  # "invoice 7 is paid" and "invoice 8 is not", or just "note 1" and "note 2"
    if _is_verdict(first) and _is_verdict(second):
        return True
    own, other = ({t.stem for t in each.subject if t.is_value} for each in (first, second))
    if own and own == other:  # "the birthplace of Ada", and "Ada's home town"
        return True
    if second.lacks(first.subject) and first.lacks(second.subject):
        return compete_for_a_role(first, second)
    # Each may mention the other's name: "the capital of Paris Commune", "Paris is the capital of".
    is_alike = {t.stem for t in first.subject} & {t.stem for t in second.subject}
    return not (is_alike and own - other and other - own)


def _is_verdict(claim: Claim) -> bool:
    """Whether it may be one word and a reason, as in "Bullish: momentum is confirmed"."""
    kinds = [term.kind for term in claim.subject]
    return claim.is_fragment and not claim.about and kinds == [Kind.WORD]


def compete_for_a_role(first: Claim, second: Claim) -> bool:
    """Whether both say who alone does one thing, as in "Ann leads the redesign"."""
    rests = [[t for t in each.content if t not in each.subject] for each in (first, second)]
    if second.lacks(rests[0]) and first.lacks(rests[1]):
        return False
    if any(t.is_value for t in second.lacks(rests[0]) + first.lacks(rests[1])):
        return False
    return all(map(_has_role, (first, second)))


def holds_a_role(claim: Claim, own: list[Term]) -> bool:
    """Whether what only this claim says is who alone does a thing: "Ann leads the redesign"."""
    return bool(own) and all(term in claim.subject for term in own) and _has_role(claim)


def _has_role(claim: Claim) -> bool:
    rest = " ".join(claim.words[claim.verb or 0 :])
    return bool(_ROLE.match(rest)) and not any(term.of for term in claim.subject)


def differing_labels(first: Reading, second: Reading) -> set[str]:
    """What both give another number or time to, such as "invoice" or "year"."""

    def labels(terms: list[Term]) -> set[str]:
        return {term.of for term in terms if term.of and not term.unit}

    return labels(second.lacks(first.content)) & labels(first.lacks(second.content))


def _are_filed_apart(pair: Pair, first: Claim, second: Claim) -> bool:
    is_bare = first.is_bare or second.is_bare
    shared = [term for term in first.subject if not second.lacks([term])]
    if not is_bare and any(term.kind is Kind.NAME for term in shared):
        return False
    if (is_bare or len(shared) < 2) and _differ(first.about, second.about, first, second):
        return True
    things, others = map(_things_in, pair.keys)
    if any(things[kind] != others[kind] for kind in things.keys() & others.keys()):
        return True
    # Other words in a key often name an author or an occasion, so they are a last resort.
    authors = _telling(" ".join(_KEY_WORD.findall(" ".join(pair.authors))))
    own, other = (
        _key_words(key, claim) - authors
        for key, claim in zip(pair.keys, (first, second), strict=True)
    )
    return is_bare and _differ(own, other, first, second)


def _differ(own: set[str], other: set[str], first: Claim, second: Claim) -> bool:
    """Whether each has a word that is neither among the other's nor in its sentence."""
    stems = [{term.stem for term in each.content} for each in (first, second)]
    return bool(own - other - stems[1] and other - own - stems[0])


def _things_in(key: str) -> dict[str, str]:
    """What a key such as `users/ada` or `invoice-2291` says its entry is about, by kind."""
    found = {
        english.stem(kind): which for kind, which in _THING.findall(key.lower()) if _telling(which)
    }
    return {kind: found[kind] for kind in found.keys() & english.THINGS}


def _key_words(key: str, claim: Claim) -> set[str]:
    """The words of a key that may be a claim's subject. Ids and numbers are not."""
    parts = (_NUMBERED.sub("", part) for part in key.split("/"))
    named = " ".join(part for part in parts if not re.search(r"\d|^[a-f-]{8,}$", part))
    words = [word for word in _KEY_WORD.findall(named) if word.lower() not in english.NUMBERS]
    return _telling(" ".join(w for w in words if claim.is_fragment or claim.vocabulary.is_name(w)))


def _telling(title: str) -> set[str]:
    """The words of a heading or a label that may say what is under it. Dates do not."""
    words = re.findall(r"\w+", re.sub(r"\d{4}-\d\d-\d\d\S*|^\d+[.)]", "", title.lower()))
    if any(word in english.TIMES and len(word) > 3 for word in words):
        words = [word for word in words if word not in english.TIMES and not word.isdigit()]
    stems = {english.stem(word) for word in words if word not in english.FILLER or len(word) == 1}
    telling = stems - english.GENERAL
    return set() if stems != telling and all(map(str.isdigit, telling)) else telling
