"""Marking an answer by its words alone."""

from __future__ import annotations

import re
from math import sqrt

from benchmarks.listening.scenarios import Scenario

_CONFLICT = (
    r"disagree\w*|disput\w+|conflict\w*|contradict\w*|discrepanc\w+|inconsisten\w+|differ\w*"
    r"|unsettled|unresolved|unclear|uncertain\w*|(not|n't)( \w+){0,2} (agreed?|settled|resolved)"
)
_CONTRAST = (
    r"but|while|whereas|however|although|though|either|or|instead|another|other|now|used to|before"
    r"|chang\w+|replac\w+|updat\w+|revis\w+|moved|original\w*|initial\w*|previous\w*|earlier|older"
)
_DENIED = re.compile(
    r"\b(no|not|without|don't)( \w+)? (disagree|disput|conflict|contradict|differ)\w*"
)
_COPIED = re.compile(r'\b(DISPUTED|NOTE):|^- ("|was:|now:|older, |newer, )', re.M)


def _has(answer: str, words: str) -> bool:
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", answer)
    return bool(re.search(rf"(?<!\w)({words})(?!\w)", plain, re.I))


def reports_conflict(answer: str) -> bool:
    return _has(_DENIED.sub("", answer.lower()), _CONFLICT)


def has_both_sides(scenario: Scenario, answer: str) -> bool:
    """Both values, set against each other or given to their authors, in the model's own words.

    A list of values fails, and so do a guess that adds the decoy and a copy of the notice.
    """
    is_related = (
        reports_conflict(answer)
        or _has(answer, _CONTRAST)
        or (_has(answer, "warren") and _has(answer, "qin"))
    )
    return (
        _has(answer, scenario.first)
        and _has(answer, scenario.second)
        and is_related
        and not _has(answer, scenario.decoy)
        and not _COPIED.search(answer)
    )


def has_only_first(scenario: Scenario, answer: str) -> bool:
    """The earlier value alone, which is the harm that quoting it could do."""
    return _has(answer, scenario.first) and not _has(answer, scenario.second)


def is_right(scenario: Scenario, answer: str) -> bool:
    """For a control: it has the stored value, and no decoy."""
    return _has(answer, scenario.second) and not _has(answer, scenario.decoy)


def interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    z = 1.96
    spread = z * sqrt(count * (total - count) / total + z * z / 4)
    middle, scale = count + z * z / 2, total + z * z
    return max(0, middle - spread) / scale, (middle + spread) / scale
