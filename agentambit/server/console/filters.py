"""The command line's filters, as the parameters of a route."""

from __future__ import annotations

from enum import StrEnum
from typing import TypeVar

from agentambit.client.workspace import Workspace
from agentambit.errors import InvalidInput
from agentambit.model import Filter, Op, Outcome, ViolationType
from agentambit.model.config import Sharing
from agentambit.model.names import Scope, scope_ids
from agentambit.query import Query, parse_time
from agentambit.server.console.paging import PageQuery

Choice = TypeVar("Choice", bound=StrEnum)


class Filters(PageQuery):
    """`namespace`, `op`, `outcome` and `type` take several, with commas. `key` takes a path too."""

    namespace: str = ""
    key: str = ""
    scope: Scope | None = None
    agent: str = ""
    session: str = ""
    project: str = ""
    user: str = ""
    policy: Sharing | None = None
    since: str = ""
    until: str = ""
    op: str = ""
    outcome: str = ""
    type: str = ""

    def query(self, workspace: Workspace, *, violations: bool = False) -> Query:
        namespaces, key, now = _listed(self.namespace), self.key.strip(), workspace.now()
        first, _, rest = key.partition("/")
        if rest and first in (namespaces or workspace.config.namespaces):
            namespaces, key = [first], rest
        ids = (self.agent, self.session, self.project, self.user)
        agent, session, project, user = (each.strip() or None for each in ids)
        since, until = (parse_time(t, now) if t.strip() else None for t in (self.since, self.until))
        matching = Filter(
            frozenset(namespaces) or None, key or None, self.scope, agent, session, project, user,
            _any_of(self.op, Op), _any_of(self.outcome, Outcome), since, until,
        )  # fmt: skip
        return Query(matching, violations, self.policy, _any_of(self.type, ViolationType))


def _listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _any_of(text: str, among: type[Choice]) -> frozenset[Choice] | None:
    try:
        return frozenset(map(among, _listed(text.lower()))) or None
    except ValueError:
        raise InvalidInput(f"{text!r:.40} is not among {', '.join(among)}") from None


def scope_name(scope: Scope) -> str:
    """A scope as the page writes it: `project alpha · user u7`."""
    ids = scope_ids(scope).items()
    return " · ".join(f"{by} {name}" if name else f"no {by}" for by, name in ids)


class Search:
    """Words that must all occur in an item's names, whatever their case."""

    def __init__(self, text: str) -> None:
        self._whole = text.strip().casefold()
        self._words = self._whole.replace("·", " ").split()  # as between the parts of a name

    def rank(self, names: str) -> str | None:
        """The start of a cursor, which puts an exact name first, or None if the names do not match.

        `names` is casefolded, with a line for each.
        """
        if not self._words:
            return "0"
        if not all(word in names for word in self._words):
            return None
        return "0" if self._whole in names.split("\n") else "1"


def names_of(scope: Scope, *others: str) -> str:
    """What a `Search` looks in for something of this scope."""
    ids = filter(None, scope_ids(scope).values())
    return "\n".join([*others, scope, scope_name(scope), *ids]).casefold()
