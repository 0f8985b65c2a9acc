"""What counts as a statement, in text, in Markdown and in the records that frameworks store."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentambit.model.statements import LONGEST, MOST_STATEMENTS, statements
from agentambit.model.values import NOTHING, encode

NOTE = "The launch is on Friday."
ID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
TIME = "2026-06-26T07:45:12Z"
PADDING = "This sentence is here only so that the text is too long to be taken as one statement."


def found(value):
    return [tuple(each) for each in statements(encode(value)).values()]


def texts(value):
    return [text for text, _ in found(value)]


@pytest.mark.parametrize(
    "text",
    ["Bullish", "Bullish. Momentum is confirmed.", "Budget:", "会议在星期一举行。", "बैठक कल है"],
)
def test_a_short_text_is_one_statement(text):
    assert found(text) == [(text, "")]


@pytest.mark.parametrize(
    "value",
    [ID, TIME, "text/plain", "https://example.com/a", "aGVsbG8" * 9, "42", "", "---", 7, None, {}],
)
def test_what_says_nothing_is_no_statement(value):
    assert found(value) == found({"note": value}) == []


def test_a_delete_has_none():
    assert statements(NOTHING) == {}


def test_a_long_text_is_split_into_sentences_but_not_at_abbreviations():
    parts = ["Dr. Lee met J. R. Smith, e.g. on v2.1 of the plan.", PADDING, "Is it ready?", "Yes!"]
    assert texts(" ".join(parts)) == parts


def test_a_pronoun_is_about_the_sentence_before():
    assert ("She lives in Paris.", "Ada Lee") in found(
        f"{PADDING} Ada Lee joined in May. She lives in Paris."
    )
    lines = "Last week, Ada joined.\nShe lives in Paris.\n# Bo\nHe lives in Rome."
    assert found(lines)[1:] == [("She lives in Paris.", "Ada"), ("He lives in Rome.", "Bo")]


@pytest.mark.parametrize(
    "record",
    [
        {"content": NOTE},
        {"kind": "Memory", "content": {"content": NOTE}},
        {"content": NOTE, "scope": "/crew/launch plans", "created_at": TIME, "source": "qin"}
        | {"categories": ["product launch"], "metadata": {"task": "Plan the launch"}},
        {"content": NOTE, "$mime_type": "text/plain", "metadata": {"name": "first"}},
        {"content": {"role": "model", "parts": [{"text": NOTE}]}, "author": "qin", "id": ID}
        | {"timestamp": TIME, "customMetadata": {"topic": "the launch"}},
        {"parts": [{"text": "Let me think.", "thought": True}, {"text": NOTE}]},
        {"data": NOTE, "hash": "ab" * 16, "user_id": "ada", "text_lemmatized": "launch be friday"}
        | {"role": "user", "attributed_to": "user", "updated_at": TIME},
        {"text": NOTE, "about": [], "importance": 0.5},
        {"role": "assistant", "name": "qin", "content": NOTE},
        json.dumps({"content": NOTE}),
    ],
)
def test_a_frameworks_own_fields_are_neither_statements_nor_subjects(record):
    assert found(record) == [(NOTE, "")]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"name": "Ada", "note": "Lives in Paris"}, [("Lives in Paris", "Ada")]),
        ({"name": "Ada", "homeCity": "Paris"}, [("Paris", "Ada > home city")]),
        ({"ada": {"city": "Paris"}}, [("Paris", "ada > city")]),
        ({"order_id": 17, "status": "open"}, [("open", "order 17 > status")]),
        ({"id": 17, "status": "open"}, []),
        ({"view": "Bullish"}, [("Bullish", "view")]),
        ({"text": NOTE, "about": ["Apollo", "Ada"]}, [(NOTE, "Apollo, Ada")]),
        (
            {"subject": "Ada", "predicate": "lives_in", "object": "Rome"},
            [("Ada lives in Rome", "")],
        ),
    ],
)
def test_a_record_says_what_its_fields_are_about(record, expected):
    assert found(record) == expected


def test_markdown():
    page = """---
name: people
---
# People
## Ada
- [x] Lives in Paris
```python
print("not a statement")
```
Hobbies:
1. Plays chess

## Bo
> He wrote a sentence that is long enough for an editor to have wrapped
it onto a second line.

| Pet | Colour |
|---|---|
| Rex | brown |
"""
    assert found(page) == [
        ("Lives in Paris", "People > Ada"),
        ("Plays chess", "People > Ada > Hobbies"),
        (
            "He wrote a sentence that is long enough for an editor to have wrapped it onto a "
            "second line.",
            "People > Bo",
        ),
        ("brown", "People > Bo > Rex > Colour"),
    ]


def test_one_text_under_two_headings_is_two_statements():
    assert len(found("## Ada\nLives in Paris\n## Bo\nLives in Paris")) == 2


def test_an_overlong_sentence_is_compared_by_its_clauses():
    assert texts(f"{'word ' * LONGEST}; the launch is on Friday") == ["the launch is on Friday"]


def test_statements_past_the_limit_are_left_out():
    lines = [f"Order {number} has shipped." for number in range(MOST_STATEMENTS + 5)]
    assert texts("\n".join(lines)) == texts(lines) == lines[:MOST_STATEMENTS]


@pytest.mark.parametrize("unit", [" ", ".", ". ", "[", "`", "> ", "#", "a", "A. ", "|", "x:\n"])
def test_repetitive_text_is_survived(unit):
    """A pattern that backtracks would take hours on these."""
    assert texts([NOTE, f"---\n{unit * 100_000}x`"])[0] == NOTE


@settings(max_examples=50)
@given(
    st.recursive(
        st.text() | st.text('ab A.#|-:*`\n[]{}"') | st.integers() | st.none(),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["name", "a", ""]), inner),
        max_leaves=8,
    )
)
def test_any_value_gives_bounded_statements(value):
    assert all(0 < len(text) <= LONGEST and len(about) < 300 for text, about in found(value))
