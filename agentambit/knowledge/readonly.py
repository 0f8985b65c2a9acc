"""Which Cypher may run. The engine's own read-only mode still opens files, so this decides."""

from __future__ import annotations

import re

from agentambit.errors import InvalidInput

MAX_QUERY = 20_000
_OPENINGS = ("MATCH", "OPTIONAL", "UNWIND", "WITH", "RETURN")
_REFUSED = frozenset({"CALL", "LOAD", "CREATE", "MERGE", "SET", "REMOVE", "DELETE", "DETACH"})
"""The clauses that can follow one of those openings and do more than read the graph."""
_TOKEN = re.compile(
    r"""
    (?P<gap> \s+ | //[^\r\n]* | /\*.*?\*/ )
    | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `[^`]*`
    | (?P<word> [A-Za-z_]\w* )
    | \d+ (?:\.\d+)? (?:[eE]-?\d+)? (?! \w | \.(?!\.) )
    | (?P<unclear> ["'`] | /\* | \d )
    | .
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def checked(query: str) -> str:
    """The query without comments, so that the engine cannot take any part of it differently."""
    if len(query) > MAX_QUERY:
        raise InvalidInput(f"the query has {len(query):,} characters; the limit is {MAX_QUERY:,}")
    spelt, tokens = [], []
    for token in _TOKEN.finditer(query):
        if token["unclear"]:
            raise InvalidInput(f"the query cannot be read from {query[token.start() :]!r:.40}")
        spelt.append(" " if token["gap"] else token[0])
        if not token["gap"]:
            tokens.append(token[0].upper())
    if tokens[-1:] == [";"]:
        tokens.pop()
    if ";" in tokens:
        raise InvalidInput("run one statement at a time")
    if not tokens or tokens[0] not in _OPENINGS:
        raise InvalidInput(f"queries only read the graph, and start with {', '.join(_OPENINGS)}")
    for before, word, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        # After a dot or a colon, or before a colon, it names a property, a type or a variable.
        if word in _REFUSED and before not in (".", ":") and after != ":":
            raise InvalidInput(f"{word} is not allowed: queries only read the graph")
    return "".join(spelt)
