"""The audit, newest first."""

from __future__ import annotations

from bisect import bisect_left

from msgspec import Struct
from msgspec.structs import replace

from agentambit.model import Event
from agentambit.server.console.filters import Filters
from agentambit.server.console.live import Live, deadline
from agentambit.server.console.paging import Slice
from agentambit.server.endpoints import Call

_MOST_KEYS_LISTED = 5


class AuditRow(Struct):
    id: str
    event: Event
    """Of an operation on many keys, `versions` and `basis.withheld` keep only the first few."""
    keys: int


class AuditRoutes(Struct):
    live: Live

    def list_audit_page(self, call: Call, query: Filters) -> Slice[AuditRow]:
        """List audit events, newest first."""
        matching, index = query.query(call.workspace).narrowed(call.workspace), self.live.index
        before = query.after_number
        with index.lock:
            if not index.catch_up(deadline()):
                return Slice([], len(index), caught_up=False)
            found = index.select(matching)
            end = len(found) if before is None else bisect_left(found, before)
            start = max(0, end - query.limit)
            rows = [_row(event) for event in reversed(index.events(found[start:end]))]
            return Slice(rows, len(found), str(found[start]) if start else None)


def _row(event: Event) -> AuditRow:
    if event.basis and event.basis.withheld:
        withheld = event.basis.withheld[:_MOST_KEYS_LISTED]
        event = replace(event, basis=replace(event.basis, withheld=withheld))
    if event.versions is None:
        return AuditRow(event.id, event, int(event.key is not None))
    first = dict(list(event.versions.items())[:_MOST_KEYS_LISTED])
    return AuditRow(event.id, replace(event, versions=first, told_of=()), len(event.versions))
