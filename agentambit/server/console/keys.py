"""Browsing a namespace: its scopes, their keys, and a key's history.

These show stored values, so they are audited like anyone's reads, and the console never polls them.
"""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct

from agentambit.client.agent import Agent
from agentambit.model import Kind, Remark, Version, View, values
from agentambit.model.names import Scope, split_path
from agentambit.model.requests import Read
from agentambit.server.console.display import DisplayValue, Piece, diff, display
from agentambit.server.console.paging import Limit, Position, Slice, SliceQuery
from agentambit.server.endpoints import Call

_LONGEST_PREVIEW = 160


class ScopesQuery(SliceQuery, kw_only=True):
    namespace: str
    search: str = ""


class KeyPageQuery(Struct, forbid_unknown_fields=True):
    namespace: str
    scope: Scope = ""
    prefix: str = ""
    after: str | None = None
    limit: Limit = 50


class KeyRow(Struct):
    key: str
    version: int
    agent_id: str
    at: datetime
    value: DisplayValue | None
    disputed: bool
    pending: bool
    remarked: bool
    """Its notice is a remark, and nothing about it waits for a person."""


class KeyPage(Struct):
    items: list[KeyRow]
    next: str | None


class HistoryQuery(Struct, forbid_unknown_fields=True):
    path: str
    scope: Scope = ""
    before: Position | None = None
    limit: Limit = 20


class DisplayRemark(Struct):
    """Says that a version replaced what `agent_id` wrote, after its writer had seen that."""

    agent_id: str
    was: list[str]
    more: int


class Revision(Struct):
    version: int
    kind: Kind
    agent_id: str
    session_id: str | None
    at: datetime
    reason: str | None
    value: DisplayValue | None
    changes: list[Piece] | None
    """The diff from the version before, if this one replaced its value."""
    remarks: list[DisplayRemark]
    """The remarks that readers are shown at present."""
    erased: bool = False
    retracted: str | None = None


class History(Struct):
    items: list[Revision]
    next: int | None
    disputed: bool = False
    erased: bool = False
    """The key has no versions because it was erased."""


def list_scopes(call: Call, query: ScopesQuery) -> Slice[Scope]:
    """List the scopes of a namespace that hold entries."""
    call.workspace.config.rule(query.namespace)
    search = query.search.casefold()
    scopes = [each for each in call.workspace.scopes(query.namespace) if search in each.casefold()]
    return Slice(query.of(scopes), len(scopes))


def list_keys(call: Call, query: KeyPageQuery) -> KeyPage:
    """List one scope's keys, last written first."""
    page = _person(call, query.namespace, query.scope).entries(
        query.namespace,
        query.prefix,
        newest_first=True,
        limit=query.limit,
        after=query.after,
        peek=True,
    )
    rows = [
        KeyRow(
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
    return KeyPage(rows, page.next)


def read_history(call: Call, query: HistoryQuery) -> History:
    """List a key's versions, newest first, each with what it changed."""
    namespace, key = split_path(query.path)
    person, before = _person(call, namespace, query.scope), query.before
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
    older = items[-1].version if len(versions) > len(items) else None
    return History(items, older, found.record is not None and found.record.disputed, found.erased)


def _person(call: Call, namespace: str, scope: Scope) -> Agent:
    call.workspace.config.rule(namespace)  # keeps Ambit's own state, such as tokens, off the page
    return call.workspace.operator(call.bearer.token.name, scope, session_id="console")


def _revision(v: Version, earlier: Version | None, remarks: tuple[Remark, ...]) -> Revision:
    changes = None
    if earlier is not None and earlier.value and v.value and v.kind is not Kind.APPEND:
        changes = diff(earlier.value, v.value)
    return Revision(
        v.version,
        v.kind,
        v.agent_id,
        v.session_id,
        v.written_at,
        v.reason,
        display(v.value),
        changes,
        [
            DisplayRemark(each.replaced.agent_id, [text for text, _ in each.parts], each.more)
            for each in remarks
            if each.by.version == v.version
        ],
        v.erased,
        v.retracted,
    )
