"""What a workspace stores: records and their versions, audit events, and violations."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple, cast

from msgspec import Struct, field
from msgspec.structs import replace

from agentambit import values
from agentambit.errors import InvalidInput
from agentambit.names import MAX_KEY, RESERVED, Scope, check_name, split_path
from agentambit.values import NOTHING, NULL, Json


class Kind(StrEnum):
    """How a version was written."""

    SET = "set"
    APPEND = "append"
    RESOLVE = "resolve"
    DELETE = "delete"


class Op(StrEnum):
    """What an audit event records."""

    READ = "read"
    WRITE = "write"
    DELETE = "delete"
    LIST = "list"
    ASSERT = "assert"
    ANNOTATE = "annotate"
    EXPIRE = "expire"
    ARCHIVE = "archive"
    REPORT = "report"
    DECIDE = "decide"
    ERASE = "erase"


class Outcome(StrEnum):
    """How an operation ended. A violation's `action` is one of these too."""

    OK = "ok"
    MISS = "miss"
    CONFLICT = "conflict"
    EMITTED = "emitted"
    LOGGED = "logged"
    BLOCKED = "blocked"
    HELD = "held"
    OBSERVED = "observed"


LANDED = frozenset({Outcome.OK, Outcome.EMITTED, Outcome.LOGGED})
"""The outcomes of a write that took effect."""
ERASED = "erased"


class ViolationType(StrEnum):
    CONTENTION = "contention"
    BLEED = "bleed"
    ACCESS = "access"
    SPILL = "spill"


class Reason(StrEnum):
    """Which rule a violation broke."""

    STALE = "stale"
    UNREAD = "unread"
    WINDOW = "window"
    DISPUTED = "disputed"
    SIMILAR = "similar"
    OUT_OF_SCOPE = "out_of_scope"
    NOT_A_MEMBER = "not_a_member"
    COPIED = "copied"


class Role(StrEnum):
    WRITER = "writer"
    READER = "reader"


class Address(NamedTuple):
    """Where one record lives."""

    namespace: str
    scope: Scope
    key: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.key}"


Ids = tuple[str, str | None, str | None, str | None, str | None]
ID_NAMES = "agent_id", "session_id", "project_id", "user_id", "branch"


class Identity(Struct, frozen=True, omit_defaults=True):
    """Who acted. Two handles are the same writer exactly when all five ids are equal."""

    agent_id: str
    session_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    branch: str | None = None

    ids = cast("Ids", property(attrgetter(*ID_NAMES)))


class Version(Identity, frozen=True, kw_only=True, gc=False):
    """One write to a key. A log's items are its versions."""

    version: int
    written_at: datetime
    value: Json = NOTHING
    kind: Kind = Kind.SET
    reason: str | None = None
    spooled_at: datetime | None = None

    @property
    def erased(self) -> bool:
        return self.reason == ERASED and self.value in (NOTHING, NULL)


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """A key's present state within one scope."""

    address: Address
    head: Version
    created_at: datetime
    earlier_claims: tuple[Version, ...] = ()
    """Other writers' latest writes. One that agrees with the head leaves its value out."""
    cleared: int = 0
    """The version of the last delete or expiry; a log's items come after it."""
    expires_at: datetime | None = None
    annotations: Json = NOTHING
    pending: tuple[str, ...] = ()
    """Ids of the held writes that wait for a person."""
    retired: bool = False
    """Swept or erased. Only the version number is left, so that numbering never restarts."""

    @property
    def claims(self) -> tuple[Version, ...]:
        """Every standing claim with its value, oldest first."""
        head = self.head
        if not head.value:
            return ()
        earlier = (c if c.value else replace(c, value=head.value) for c in self.earlier_claims)
        return (*earlier, head)

    @property
    def disputed(self) -> bool:
        return bool(self.earlier_claims) and any(claim.value for claim in self.earlier_claims)


class Archived(Struct, frozen=True):
    """An expired entry, whole: every version, oldest first."""

    record: Record
    versions: tuple[Version, ...]
    archived_at: datetime


class Party(Identity, frozen=True, kw_only=True):
    """One side of a violation. Only contention keeps values."""

    role: Role
    at: datetime | None = None
    version: int | None = None
    scope: Scope | None = None
    path: str | None = None
    """Set when this side concerns another key than the violation does."""
    json: Json = field(default=NOTHING, name="value")

    @property
    def value(self) -> Any:
        return values.decode(self.json) if self.json else None


class Violation(Struct, frozen=True, omit_defaults=True):
    """A broken rule. The party that acted comes last."""

    id: str
    type: ViolationType
    reason: Reason
    action: Outcome
    at: datetime
    namespace: str
    key: str | None
    policy: str
    agent_id: str
    parties: tuple[Party, ...]

    @property
    def path(self) -> str:
        return self.namespace if self.key is None else f"{self.namespace}/{self.key}"

    @property
    def actor(self) -> Party:
        return self.parties[-1]


class Status(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"


class HeldWrite(Struct, frozen=True, omit_defaults=True):
    """A write that waits for a person."""

    address: Address
    attempt: Version
    """Numbered one past the version that the key had when it was held."""
    ttl_sec: float | None = None
    keep_ttl: bool = False
    annotations: Json = NOTHING
    current: Version | None = None
    """What the key holds now. Filled in for operators, and never stored."""

    @property
    def overtaken(self) -> bool:
        """Whether the key has changed since."""
        return self.current is not None and self.current.version >= self.attempt.version


class Approval(Identity, frozen=True, kw_only=True):
    """A decision asked of a person: held writes, or a question. The ids are the asker's."""

    id: str
    requested_at: datetime
    text: str
    writes: tuple[HeldWrite, ...] = ()
    status: Status
    decided_by: str | None = None
    decided_at: datetime | None = None
    note: str | None = None


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of the audit. It never holds a value."""

    id: str
    at: datetime
    op: Op
    outcome: Outcome
    namespace: str
    key: str | None
    agent_id: str
    session_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    branch: str | None = None
    scope: Scope = ""
    """The scope of the record touched, which under `observe` is not the caller's."""
    version: int | None = None
    first_version: int | None = None
    """Set when a range was read: every version from this one up to `version`."""
    told: bool = False
    """Whether the reader was told of a dispute."""
    versions: dict[str, int] | None = None
    """For an operation on many keys: the version of each."""
    told_of: tuple[str, ...] = ()
    """Which of those keys came with a dispute."""
    violation: str | None = None
    request: str | None = None
    cursor: str | None = None
    """Where this event stands in the audit. Stores fill it in when they read."""

    def versions_given(self, key: str) -> range:
        """The versions of a key that this event handed to its caller."""
        last = (self.versions or {}).get(key) if self.key is None else self.version
        was_read = self.op is Op.READ and self.outcome in (Outcome.OK, Outcome.OBSERVED)
        if last is None or self.key not in (None, key) or not (was_read or self.first_version):
            return range(0)
        return range(self.first_version or last, last + 1)


class Filter(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Which events or violations to return. A field left unset matches everything."""

    namespaces: frozenset[str] | None = None
    key: str | None = None
    scope: Scope | None = None
    agent_id: str | None = None
    session_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    ops: frozenset[Op] | None = None
    outcomes: frozenset[Outcome] | None = None
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        for name in ("key", "agent_id", "session_id", "project_id", "user_id"):
            if (given := getattr(self, name)) is not None:
                check_name(name, given, MAX_KEY)
        if any(isinstance(each, str) for each in (self.namespaces, self.ops, self.outcomes)):
            raise InvalidInput("a filter's namespaces, ops and outcomes are sets, not strings")
        for namespace in self.namespaces or ():
            check_name("the namespace", namespace)
        if any(time and time.utcoffset() is None for time in (self.since, self.until)):
            raise InvalidInput("a filter's times need a time zone")

    def admits_event(self, event: Event) -> bool:
        return (
            self._admits_occasion(event.namespace, event.outcome, event.at)
            and (self.ops is None or event.op in self.ops)
            and (self.key in (None, event.key) or self.key in (event.versions or ()))
            and self._admits_actor(event)
        )

    def admits_violation(self, violation: Violation) -> bool:
        """The ids and scope must all match one party, who need not be the one that acted."""
        return (
            self._admits_occasion(violation.namespace, violation.action, violation.at)
            and self.key in (None, violation.key)
            and any(map(self._admits_actor, violation.parties))
        )

    def _admits_occasion(self, namespace: str, outcome: Outcome, at: datetime) -> bool:
        return (
            (self.namespaces is None or namespace in self.namespaces)
            and (self.outcomes is None or outcome in self.outcomes)
            and (self.since is None or at >= self.since)
            and (self.until is None or at < self.until)
        )

    def _admits_actor(self, actor: Event | Party) -> bool:
        return (
            self.agent_id in (None, actor.agent_id)
            and self.session_id in (None, actor.session_id)
            and self.project_id in (None, actor.project_id)
            and self.user_id in (None, actor.user_id)
            and self.scope in (None, actor.scope)
        )


class Subject(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Whose values to erase. All that is given must match."""

    path: str | None = None
    user_id: str | None = None
    project_id: str | None = None

    def __post_init__(self) -> None:
        if self.path is self.user_id is self.project_id is None:
            raise InvalidInput("name what to erase: a path, a user or a project")
        if self.path is not None and split_path(self.path)[0].startswith(RESERVED):
            raise InvalidInput("Ambit's own state cannot be erased by path")
        for name in ("user_id", "project_id"):
            if (given := getattr(self, name)) is not None:
                check_name(name, given)


class Problem(Struct, frozen=True):
    """Something `check` found. One that is not `damage` still reads correctly."""

    where: str
    what: str
    damage: bool = True
