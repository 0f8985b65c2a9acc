"""Violations: which rule was broken, by whom, and what was done about it."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from agentambit.model import values
from agentambit.model.names import Scope
from agentambit.model.records import Identity, Origin
from agentambit.model.values import NOTHING, Json


class Outcome(StrEnum):
    """How an operation ended. A violation's `action` is one of these too."""

    OK = "ok"
    MISS = "miss"
    """There was nothing to read or delete."""
    CONFLICT = "conflict"
    """`expected_version` did not match."""
    EMITTED = "emitted"
    """A rule was broken and a violation recorded, but the call was not refused."""
    LOGGED = "logged"
    """A rule was broken, and only an audit event records it."""
    BLOCKED = "blocked"
    """The policy refused."""
    HELD = "held"
    """The write waits for a person's approval."""
    OBSERVED = "observed"
    """The reader was given another scope's value, under `on_bleed: observe`."""


LANDED = frozenset({Outcome.OK, Outcome.EMITTED, Outcome.LOGGED})
"""The outcomes of a write that took effect."""


class ViolationType(StrEnum):
    """The kind of rule that a violation broke."""

    CONTENTION = "contention"
    """Writers disagree about a key."""
    BLEED = "bleed"
    """A read asked for a key that only another scope holds."""
    ACCESS = "access"
    """The caller is not a member of the namespace."""
    SPILL = "spill"
    """A write carried text out of a scope that `on_spill` guards."""


class Reason(StrEnum):
    """Which rule a violation broke."""

    STALE = "stale"
    """Someone else wrote a different value after the writer last read the key."""
    UNREAD = "unread"
    """The namespace has `require_read`, and the writer has not read the current version."""
    WINDOW = "window"
    """Another agent wrote a different value within `contention_window_sec`."""
    DISPUTED = "disputed"
    """A disputed value was withheld from a reader."""
    SIMILAR = "similar"
    """Another agent stored something similar but different, and no judge has compared them."""
    MEANING = "meaning"
    """A statement contradicts another agent's, which its writer had not seen."""
    OUT_OF_SCOPE = "out_of_scope"
    NOT_A_MEMBER = "not_a_member"
    COPIED = "copied"
    """The write holds text that was read in a guarded scope."""


class Role(StrEnum):
    """Whether a party to a violation wrote or read."""

    WRITER = "writer"
    READER = "reader"


class Party(Identity, frozen=True, kw_only=True):
    """One side of a violation. Only contention keeps values.

    If `cut` is true, `value` is not what was written, but text that quotes where it differs.
    """

    role: Role
    at: datetime | None = None
    """When this side wrote or read."""
    version: int | None = None
    """The version that this side wrote, if it landed."""
    scope: Scope | None = None
    path: str | None = None
    """Set when this side concerns another key than the violation does."""
    json: Json = field(default=NOTHING, name="value")
    """The value that this side wrote, as JSON text. `value` decodes it."""
    cut: bool = False
    """The value was too long to keep, so `value` is an excerpt of where it differs."""
    deleted: bool = False
    """This side is a delete, and so never had a value."""
    erased: bool = False
    """This side's value has been erased."""
    origins: tuple[Origin, ...] = ()
    """As for a version: whose value it is, if it is a copy."""

    @property
    def value(self) -> Any:
        return values.decode(self.json) if self.json else None


class Repeats(Struct, frozen=True):
    """The later bleeds that are counted on a violation, and have only audit events of their own."""

    count: int
    latest_at: datetime
    project_tags: tuple[str, ...]
    """A short digest for each of their projects, up to 1,000."""

    @property
    def projects(self) -> int:
        """How many projects they came from."""
        return len(self.project_tags)


class Violation(Struct, frozen=True, omit_defaults=True):
    """A broken rule. The party that acted comes last."""

    id: str
    type: ViolationType
    reason: Reason
    action: Outcome
    """What the policy did about it."""
    at: datetime
    namespace: str
    key: str | None
    """None when the operation was on a whole namespace, such as a listing."""
    policy: str
    """The namespace's `policy` at the time: `shared` or `isolated`."""
    agent_id: str
    """The agent that acted."""
    parties: tuple[Party, ...]
    repeats: Repeats | None = None
    """Set once a bleed in an adapter's own namespace has happened again. For operators only."""
    dismissed_by: str | None = None
    """The person who said that its statements do not conflict."""
    shadow: bool = False
    """The `action` is only what Ambit would have done: the app's own store answered the call."""

    @property
    def path(self) -> str:
        return self.namespace if self.key is None else f"{self.namespace}/{self.key}"

    @property
    def actor(self) -> Party:
        return self.parties[-1]
