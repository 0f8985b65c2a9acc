"""Retractions: which writes one takes back, and what it did about them."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from agentambit.errors import InvalidInput
from agentambit.model.events import Event
from agentambit.model.names import RESERVED, Scope, check_name, scope_ids, split_path
from agentambit.model.records import Address, Identity, Version


class Selection(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Which writes to take back. All that is given must match."""

    path: str | None = None
    version: int | None = None
    agent_id: str | None = None
    session_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    since: datetime | None = None
    scope: Scope | None = None

    def __post_init__(self) -> None:
        if (self.path is None) != (self.version is None):
            raise InvalidInput("a path and a version go together: give both, or neither")
        if self.path is self.agent_id is self.session_id is None:
            raise InvalidInput("name what to retract: an agent, a session, or a path and a version")
        if self.path is not None and split_path(self.path)[0].startswith(RESERVED):
            raise InvalidInput("Ambit's own state cannot be retracted")
        if self.version is not None and not (type(self.version) is int and self.version > 0):
            raise InvalidInput(f"version must be a whole number above 0, not {self.version!r:.40}")
        for name in ("agent_id", "session_id", "project_id", "user_id"):
            if (given := getattr(self, name)) is not None:
                check_name(name, given)
        since = self.since
        if since is not None and not (isinstance(since, datetime) and since.tzinfo):
            raise InvalidInput("since must be a datetime that has a time zone")

    def repeats(self, earlier: Selection) -> bool:
        """Whether it asks for an `earlier` one again. A time such as "an hour ago" has moved on."""
        return replace(self, since=earlier.since) == earlier

    def matches(self, address: Address, write: Version | Event) -> bool:
        """Whether it takes in a `write` to an `address`, as a version or as an event."""
        ids = scope_ids(address.scope)
        at = write.at if isinstance(write, Event) else write.written_at
        return (
            self.path in (None, address.path)
            and self.scope in (None, address.scope)
            and self.version in (None, write.version)
            and self.agent_id in (None, write.agent_id)
            and self.session_id in (None, write.session_id)
            and self.project_id in (None, write.project_id, ids.get("project"))
            and self.user_id in (None, write.user_id, ids.get("user"))
            and (self.since is None or at >= self.since)
        )


class Stage(StrEnum):
    """How far a retraction has got."""

    UNFINISHED = "unfinished"
    """It is running, or was interrupted. Asking for it again finishes it."""
    DONE = "done"
    UNDOING = "undoing"
    UNDONE = "undone"


class Retraction(Struct, frozen=True, omit_defaults=True):
    """A retraction, as `Workspace.retractions` lists it."""

    id: str
    selection: Selection
    reason: str | None
    """None once it has been erased."""
    by: str
    at: datetime
    stage: Stage


class Action(StrEnum):
    """What a retraction, or undoing one, does to an entry."""

    RESTORED = "restored"
    """It has an earlier value again."""
    DELETED = "deleted"
    """It had no earlier value that may come back."""
    CLEANED = "cleaned"
    """Others have edited it since. Their changes stay, and the retracted parts are out."""
    FLAGGED = "flagged"
    """Retracted parts could not be taken out of others' edits, so its readers are warned."""
    ITEMS = "items"
    """It is a log, and the retracted items are left out of it, or are back."""
    KEPT = "kept"
    """Its value is a later one, and stays."""


class ChangedEntry(Struct, frozen=True, omit_defaults=True):
    """An entry that has versions which are retracted, or no longer are."""

    address: Address
    versions: tuple[int, ...]
    action: Action
    restored_from: int | None = None
    """The version whose value it has again."""


class Retracted(Struct):
    """What a retraction or its undoing did, or would do. Falsy when that is nothing."""

    id: str | None = None
    """The retraction's. None with nothing to do, and for a dry run of one that has not begun."""
    entries: list[ChangedEntry] = []
    suspects: list[Address] = []
    """The entries that were written after reading a retracted version, and get a notice."""
    sessions: list[Identity] = []
    """Those that read a retracted version or such an entry, and may need to be run again."""
    rejected: list[str] = []
    """The ids of the approvals under which retracted writes were held."""
    unreadable: list[str] = []
    """Damaged entries and wrapped stores that it could not reach."""
    audit_pruned: bool = False
    """The audit no longer goes back to the first retracted write, so readers may be missing."""

    def __bool__(self) -> bool:
        return bool(self.entries or self.suspects or self.sessions or self.rejected)
