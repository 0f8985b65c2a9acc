"""The small classes of English words that the local judge's rules refer to."""

from __future__ import annotations


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def stem(word: str) -> str:
    """Strip a lower-case word's ending. Forms need only agree, so a stem may be no word."""
    for ending in ("ing", "ied", "ies", "ed", "ly", "s"):
        if word.endswith(ending) and len(word) > len(ending) + 2 and not word.endswith("ss"):
            word = word.removesuffix(ending)
            break
    word = word[:3] + word[3:].rstrip("ey")
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


COPULAS = _set("am is are was were be been being looks seems remains appears")
MODALS = _set("can cannot could may might must shall should will would")
AUXILIARIES = COPULAS | MODALS | _set("has have had do does did")
PRONOUNS = _set("i we you he she it they there me us him them")
PREPOSITIONS = _set("of for in on at to from by with as into per about")
CIRCUMSTANCES = _set("in at by as into from per")
"""These end a verb's object, and go on to say where, when or how."""
FILLER = (
    AUXILIARIES
    | PRONOUNS
    | PREPOSITIONS
    | _set("a an the this that these those my our your his her its their and or so which who")
    | _set("now currently still yet just also very really actually each every all any")
)
NEGATIONS = _set("no not never none nothing nobody neither nor without cannot")
OPERATORS = (MODALS - {"will", "cannot"}) | _set(
    """all some most few only always often sometimes usually or if unless before after until since
    more less least over under above below within up down + < > = ≤ ≥ ≠ ?"""
)
"""Words that a restatement keeps, and that an inference model may overlook."""

VERBS = _set(
    """became began bought brought built came chose cut drove fell found gave got grew held hit
    kept led left lost made met paid put ran rose said sat saw sent set sold spent stood took told
    went won wrote cannot"""
)
"""Those that their ending does not give away."""
OPENING_VERBS = AUXILIARIES | _set(
    """lives works likes loves hates dislikes prefers wants needs enjoys owns speaks eats drinks
    drives plays uses studies lived worked moved born based located allergic"""
)
"""A note that starts with one leaves out its subject, as in "Lives in Paris"."""
ROLES = "leads|owns|heads|chairs|manages|won|wrote|is (?:in charge of|responsible for)"
"""Usually one subject does this to a given thing."""
MANY = _stems(
    """like love enjoy hate dislike appreciate value interested allergic speak fluent know learn
    visit travel trip attend join met play read watch try support accept include contain offer
    sell sold buy bought own recommend suggest mention discuss add integrate depend friend member
    partner cover available compatible serve teach study invest export import cite affect fix"""
)
"""One subject can do this to many things, and in many places."""
WISHES = _stems("want need ask require")
"""One subject can do this to many things, but to each in one way."""
ONE = _stems("prefer choose chose chosen pick select run marry become became turn stay go went")
"""What follows one of these is one of a kind, or a state."""
SOME = _stems("use uses used")
"""One subject can do this to many things, but seldom to two of a kind."""
RECORDS = _stems(
    """invoice order ticket issue bug case claim request pr account customer user patient employee
    contract shipment package parcel item task job batch transaction payment booking #"""
)
"""A number after one of these says which, and is never the answer to a question."""
THINGS = _stems(
    """user customer client patient employee contact account project product service server company
    vendor supplier invoice order ticket shipment booking"""
)
"""In a key, what follows one of these says which."""

REQUESTS = _set(
    """if unless whether suppose please check verify confirm find investigate determine ask tell
    what why how who which let's"""
)
"""A sentence that starts with one asserts nothing."""
HEDGES = _set("might maybe perhaps possibly whether")
PAST = _set("previously formerly initially")

GENERAL = _stems(
    """note memory fact finding summary update result answer final info information detail context
    general misc other background overview status log entry item data content text value message
    doc document file md txt json shared team agent assistant manager researcher analyst reviewer
    research report draft new old latest earlier later current first second third last next
    correction decision observation insight key episode kg view opinion important today"""
)
"""As a heading, a key or a label, one of these does not say what a note is about."""
FOREIGN = _set(
    """der das und ist nicht ein eine mit für auf wird sind im le les est et une des du dans pas
    pour sur el los las es una del por que en y está il di che è não uma em é het een niet och är
    inte på og er ikke jest nie się w na yang dan tidak ve bir"""
)
"""Frequent words of other languages that are written in Latin letters."""

MONTHS = "january february march april may june july august september october november december"
TIMES = (
    {month[:size]: ("month", month) for month in MONTHS.split() for size in (3, 9)}
    | {
        f"{day}day{plural}": ("weekday", day)
        for day in ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun")
        for plural in ("", "s")
    }
    | {day: ("day", day) for day in ("yesterday", "today", "tomorrow")}
    | {f"q{number}": ("quarter", str(number)) for number in (1, 2, 3, 4)}
)
ORDINALS = {"first": "1", "second": "2", "third": "3", "fourth": "4"}
_COUNTING = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
    ninety"""
NUMBERS = dict(zip(_COUNTING.split(), [*range(20), *range(20, 100, 10)], strict=True))
SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9}

_UNITS: dict[str, dict[str, float]] = {
    "time": {
        "ms millisecond": 0.001,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "day": 86400,
        "week": 604800,
        "month": 2629800,
        "year": 31557600,
    },
    "mass": {"mg": 0.001, "g gram": 1, "kg kilogram": 1e3, "tonne ton": 1e6, "lb pound": 453.6},
    "length": {
        "mm": 0.001,
        "cm": 0.01,
        "m metre meter": 1,
        "km kilometre kilometer": 1e3,
        "inch inche": 0.0254,
        "ft foot feet": 0.3048,
        "mile": 1609.3,
    },
    "data": {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    "share": {"% percent": 1},
    "dollars": {"$ usd dollar": 1},
    "euros": {"€ eur euro": 1},
    "sterling": {"£ gbp": 1},
    "celsius": {"°c celsius": 1},
    "fahrenheit": {"°f fahrenheit": 1},
}
UNITS = {
    name + plural: (measure, size)
    for measure, units in _UNITS.items()
    for names, size in units.items()
    for name in names.split()
    for plural in ("", "s")
    if name + plural != "ms" or measure == "time"
}
"""What each measures, and its size."""
