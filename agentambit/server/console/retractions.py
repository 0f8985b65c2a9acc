"""Retracting writes: a preview, and then the retraction that it showed."""

from __future__ import annotations

import threading
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from agentambit.model import Address, Identity
from agentambit.model.names import digest
from agentambit.model.retractions import ChangedEntry, Retracted, Selection, Stage
from agentambit.server.endpoints import Call

_MOST_LISTED = 50


class Preview(Struct):
    """What a retraction would do, or did. Each list is cut at 50, and `totals` has its length."""

    stamp: str
    """Names the versions and the held writes that go, and what becomes of each entry."""
    at: datetime
    entries: list[ChangedEntry]
    suspects: list[Address]
    sessions: list[Identity]
    unreadable: list[str]
    totals: dict[str, int]
    audit_pruned: bool


class Confirmation(Struct, forbid_unknown_fields=True):
    """A retraction, with the `stamp` and the time of the preview that the operator has seen."""

    selection: Selection
    stamp: str
    at: Annotated[datetime, Meta(tz=True)]
    reason: str


class Confirmed(Struct):
    id: str | None
    """The retraction's. Null if nothing was done, because `preview` is no longer the one seen."""
    preview: Preview | None
    """Null for a repeat."""


class RetractionRoutes:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    def preview_retraction(self, call: Call, query: Selection) -> Preview:
        """Show what a retraction would do. Nothing is changed."""
        at = call.workspace.now()
        return _preview(call.workspace.retract(**asdict(query), reason="preview", dry_run=True), at)

    def retract_as_previewed(self, call: Call, body: Confirmation) -> Confirmed:
        """Retract in the token's name, if that does what its preview showed. Safe to repeat."""
        workspace, by, named = call.workspace, call.bearer.token.name, asdict(body.selection)
        asked = body.selection, body.reason, by
        with self._lock:
            stages = {
                each.stage: each.id
                for each in workspace.retractions()
                if (each.selection, each.reason, each.by) == asked
                and (each.at >= body.at or each.stage is Stage.UNFINISHED)
            }
            if Stage.UNFINISHED not in stages:
                preview = self.preview_retraction(call, body.selection)
                if preview.stamp != body.stamp:
                    done = stages.get(Stage.DONE)
                    return Confirmed(done, None if done else preview)
            result = workspace.retract(**named, reason=body.reason, by=by)
            return Confirmed(result.id, _preview(result, workspace.now()))


def _preview(result: Retracted, at: datetime) -> Preview:
    listed = ("entries", "suspects", "sessions", "unreadable")
    totals = {name: len(getattr(result, name)) for name in (*listed, "rejected")}
    totals["versions"] = sum(len(each.versions) for each in result.entries)
    return Preview(
        digest(result.entries, result.rejected),
        at,
        **{name: getattr(result, name)[:_MOST_LISTED] for name in listed},
        totals=totals,
        audit_pruned=result.audit_pruned,
    )
