"""Browsing a namespace: its scopes, their keys, and a key's history.

These show stored values, so they are audited. The console asks again only after a write.
"""

from __future__ import annotations

from datetime import datetime
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from agentambit.client.agent import Agent
from agentambit.model import Kind, Remark, Version, View, values
from agentambit.model.names import Scope, digest, split_path
from agentambit.model.requests import Read
from agentambit.server.console.display import DisplayValue, display
from agentambit.server.console.filters import Search, names_of
from agentambit.server.console.marks import Marked, diff
from agentambit.server.console.paging import PageQuery, Slice
from agentambit.server.endpoints import Call

_LONGEST_PREVIEW = 160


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
    disputed: bool
    pending: bool
    remarked: bool
    """Its notice is a remark, and nothing about it waits for a person."""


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
    retracted: str | None = None


class History(Slice[Revision]):
    disputed: bool = False
    erased: bool = False
    """The key has no versions because it was erased."""


def list_scopes(call: Call, query: ScopesQuery) -> Slice[ScopeRow]:
    """List the scopes of a namespace that hold entries."""
    call.workspace.config.rule(query.namespace)
    search, scopes = Search(query.search), call.workspace.scopes(query.namespace)
    ranked = {
        rank + scope: scope
        for scope in scopes
        if (rank := search.rank(names_of(scope) if query.search else ""))
    }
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
            entry.dispute is not None,
            bool(entry.pending),
            bool(entry.notice and not entry.dispute and not entry.pending),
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
    remarks = found.record.remarks if found.record else ()
    items = [_revision(version, earlier, remarks) for version, earlier in pairs]
    older = items[-1].id if len(versions) > len(items) else None
    disputed = found.record is not None and found.record.disputed
    return History(items, next=older, disputed=disputed, erased=found.erased)


def _person(call: Call, namespace: str, scope: Scope) -> Agent:
    call.workspace.config.rule(namespace)  # keeps Ambit's own state, such as tokens, off the page
    return call.workspace.operator(call.bearer.token.name, scope, session_id="console")


def _revision(v: Version, earlier: Version | None, remarks: tuple[Remark, ...]) -> Revision:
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
            for each in remarks
            if each.by.version == v.version
        ],
        v.retracted,
    )
