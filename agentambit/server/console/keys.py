"""Browsing a namespace: its scopes, their keys, and a key's history and blame.

These show stored values, so they are audited. The console asks again only after a write.
"""

from __future__ import annotations

from datetime import datetime
from functools import partial
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.documents.blame import Line, blame
from agentambit.model import Kind, Record, Suspicion, Version, View, values
from agentambit.model.names import Scope, digest, split_path
from agentambit.model.requests import Read
from agentambit.server.console.display import DisplayValue, display
from agentambit.server.console.filters import Search
from agentambit.server.console.live import Live
from agentambit.server.console.marks import Marked, diff
from agentambit.server.console.paging import PageQuery, Slice
from agentambit.server.endpoints import Call

_LONGEST_PREVIEW = 160
_LINES_PER_PAGE, _LONGEST_LINE = 500, 2000


class ScopesQuery(PageQuery, kw_only=True):
    namespace: str
    search: str = ""


class ScopeRow(Struct):
    id: str
    scope: Scope


class KeyPageQuery(PageQuery, kw_only=True):
    namespace: str
    scope: Scope = ""
    prefix: str = ""


class KeyRow(Struct):
    id: str
    key: str
    version: int
    agent_id: str
    at: datetime
    value: DisplayValue | None
    states: list[str]
    """What readers are told of: `disputed`, `contradicted`, `pending`, `suspect` or a `remark`."""


class HistoryQuery(PageQuery, kw_only=True):
    path: str
    scope: Scope = ""


class DisplayRemark(Struct):
    """Says that a version replaced what `agent_id` wrote, after its writer had seen that."""

    agent_id: str
    was: list[str]
    more: int


class Revision(Struct):
    id: str
    version: int
    kind: Kind
    erased: bool
    agent_id: str
    session_id: str | None
    at: datetime
    reason: str | None
    value: DisplayValue | None
    changes: Marked | None
    """The diff from the version before, if this one replaced its value."""
    remarks: list[DisplayRemark]
    """The remarks that readers are shown at present."""
    retracted: str | None
    """The id of the retraction that has taken it back."""
    restores: str | None
    """The id of the retraction that wrote it."""
    suspicions: list[Suspicion]
    """If it is the newest, the retractions of what it was built on."""


class History(Slice[Revision]):
    disputed: bool = False
    erased: bool = False
    """The key has no versions because it was erased."""


class BlameQuery(PageQuery, kw_only=True):
    path: str
    scope: Scope = ""


class Run(Struct):
    """Lines that come from one write. It has no agent if the history that would say is gone."""

    first: int
    lines: list[str]
    agent_id: str | None
    session_id: str | None
    path: str
    version: int
    at: datetime


class Blame(Struct):
    runs: list[Run]
    total: int | None = None
    """The number of lines. Null if the key has no value."""
    next: str | None = None
    states: list[str] = []


class ScopeRoutes(Struct):
    live: Live

    def list_scopes(self, call: Call, query: ScopesQuery) -> Slice[ScopeRow]:
        """List the scopes of a namespace that hold entries."""
        call.workspace.config.rule(query.namespace)
        search, scopes = Search(query.search), self.live.scopes(query.namespace).items()
        ranked = {rank + scope: scope for scope, names in scopes if (rank := search.rank(names))}
        return replace(query.page(ranked, lambda scope: ScopeRow(digest(scope), scope)), shown=None)


def list_keys(call: Call, query: KeyPageQuery) -> Slice[KeyRow]:
    """List one scope's keys: last written first or, with a prefix, by name."""
    prefix = query.prefix.strip()
    person = _person(call, query.namespace, query.scope)
    read = partial(person.entries, query.namespace, prefix, newest_first=not prefix, peek=True)
    page = read(limit=query.limit, after=query.after)
    has_more = page.next is not None and read(limit=1, after=page.next).entries
    rows = [
        KeyRow(
            digest(entry.key),
            entry.key,
            entry.version,
            entry.agent_id,
            entry.written_at,
            display(values.encode(entry.value), _LONGEST_PREVIEW),
            _states(entry),
        )
        for entry in page
    ]
    return Slice(rows, next=page.next if has_more else None)


def read_history(call: Call, query: HistoryQuery) -> History:
    """List a key's versions, newest first, each with what it changed."""
    namespace, key = split_path(query.path)
    person, before = _person(call, namespace, query.scope), query.after_number
    if before is None:
        newest = person.entries(namespace, keys=[key], peek=True).entries
        before = newest[0].version + 1 if newest else None
    # One more than a page, to compare the page's oldest version with.
    after = max(0, (before or 0) - query.limit - 2)
    found = call.workspace.runner.run(
        Read(person.caller, query.path, None, View.HISTORY, after, own_scope_only=True)
    )
    versions = [v for v in found.versions if before is None or v.version < before][::-1]
    pairs = zip(versions[: query.limit], [*versions[1:], None], strict=False)
    items = [_revision(version, earlier, found.record) for version, earlier in pairs]
    older = items[-1].id if len(versions) > len(items) else None
    disputed = found.record is not None and found.record.contended
    return History(items, next=older, disputed=disputed, erased=found.erased)


def read_blame(call: Call, query: BlameQuery) -> Blame:
    """List the lines of a key's value, or its fields, each with the write that it comes from."""
    namespace, key = split_path(query.path)
    person, start = _person(call, namespace, query.scope), query.after_number or 0
    for entry in person.entries(namespace, keys=[key], peek=True):
        lines, end = blame(person, entry), start + _LINES_PER_PAGE
        writes = groupby(lines[start:end], lambda line: (line.path, line.version, line.agent_id))
        runs = [_run(namespace, list(some)) for _, some in writes]
        return Blame(runs, len(lines), str(end) if end < len(lines) else None, _states(entry))
    return Blame([])


def _run(namespace: str, lines: list[Line]) -> Run:
    number, _, agent_id, session_id, version, at, key = lines[0]
    texts = [
        each.text[:_LONGEST_LINE] + " … cut short" * (len(each.text) > _LONGEST_LINE)
        for each in lines
    ]
    return Run(number, texts, agent_id, session_id, f"{namespace}/{key}", version, at)


def _states(entry: Entry) -> list[str]:
    states = {
        "disputed": entry.dispute,
        "contradicted": any(each.disputed for each in entry.contradictions),
        "pending": entry.pending,
        "suspect": entry.suspicions,
    }
    return [name for name, holds in states.items() if holds] or ["remark"] * bool(entry.notice)


def _person(call: Call, namespace: str, scope: Scope) -> Agent:
    call.workspace.config.rule(namespace)  # keeps Ambit's own state, such as tokens, off the page
    return call.workspace.operator(call.bearer.token.name, scope, session_id="console")


def _revision(v: Version, earlier: Version | None, record: Record | None) -> Revision:
    changes = None
    is_replacement = v.value and v.kind is not Kind.APPEND and not v.erased
    if is_replacement and earlier is not None and earlier.value and not earlier.erased:
        changes = diff(earlier.value, v.value)
    return Revision(
        str(v.version),
        v.version,
        v.kind,
        v.erased,
        v.agent_id,
        v.session_id,
        v.written_at,
        v.reason,
        display(v.value),
        changes,
        [
            DisplayRemark(each.replaced.agent_id, [text for text, *_ in each.parts], each.more)
            for each in (record.remarks if record else ())
            if each.by.version == v.version
        ],
        v.retracted,
        v.restores,
        list(record.suspicions) if record and record.head.version == v.version else [],
    )
