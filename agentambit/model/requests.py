"""The requests that the engine takes, and their answers.

Everything here is serialisable, so this is also the boundary to a remote workspace. An
`AgentRequest` names its caller and is judged by the policy. Any other request is an operator's.
"""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from agentambit.errors import InvalidInput
from agentambit.model import (
    ID_NAMES,
    Address,
    Approval,
    Contradiction,
    Event,
    Filter,
    Identity,
    Kind,
    Outcome,
    Position,
    Problem,
    Record,
    Status,
    Subject,
    Version,
    View,
    Violation,
    ViolationType,
)
from agentambit.model.config import Config, OnSpill, Rule
from agentambit.model.names import MAX_KEY, Scope, check_name, digest, new_id
from agentambit.model.retractions import Retracted, Retraction, Selection
from agentambit.model.values import NOTHING, Json

Answer = TypeVar("Answer")
MOST_NEAR = 20
MAX_TTL_SEC = 100 * 365 * 86_400


class Caller(Identity, frozen=True, cache_hash=True, forbid_unknown_fields=True):
    """Who is asking."""

    operator: bool = False
    """An operator is a member everywhere, causes no bleed, and reaches reserved namespaces."""
    scope: Scope | None = None
    """The scope an operator works in, when not the one that its ids give."""
    deliberate: bool = False
    """Its writes are never contention."""
    application: bool = False
    """It is the application, outside any agent. Its writes are contention only when stale."""
    shadow: bool = False
    """It only observes a call that the app's own store answered, so no write of its can wait."""

    def __post_init__(self) -> None:
        check_name("agent_id", self.agent_id)
        for name in ID_NAMES[1:]:
            if (value := getattr(self, name)) is not None:
                check_name(name, value)


def _check_count(name: str, count: object) -> None:
    if type(count) is not int or not 0 <= count < 2**62:
        raise InvalidInput(f"{name} must be a whole number, 0 or more, not {count!r:.40}")


def _check_ttl(ttl_sec: object) -> None:
    is_number = isinstance(ttl_sec, int | float) and not isinstance(ttl_sec, bool)
    if not (is_number and 0 < ttl_sec <= MAX_TTL_SEC):  # type: ignore[operator]
        raise InvalidInput(f"ttl_sec must be above 0 and at most 100 years, not {ttl_sec!r:.40}")


def _check_keys(keys: tuple[str, ...]) -> None:
    if len(keys) > MOST_NEAR:
        raise InvalidInput(f"a write names at most {MOST_NEAR} near and similar keys")
    for key in keys:
        check_name("the key", key, MAX_KEY)


class Request(
    Struct,
    Generic[Answer],
    tag=str.lower,
    tag_field="do",
    omit_defaults=True,
    forbid_unknown_fields=True,
):
    """Something to ask the engine. Its type argument is the type of the answer."""


class AgentRequest(Request[Answer]):
    caller: Caller


# Reading


class Found(Struct, omit_defaults=True, gc=False):
    outcome: Outcome
    record: Record | None = None
    seen: int | None = field(default=None, name="mark")
    """The version that the handle has now seen. None leaves what it remembers as it is."""
    versions: tuple[Version, ...] = ()
    violation: Violation | None = None
    on_spill: OnSpill | None = None
    """Set when the handle should watch for this text in what it writes elsewhere."""
    erased: bool = False
    """For a history that is a miss: the caller's own copy of the key was erased."""


class Read(AgentRequest[Found], gc=False):
    path: str
    seen: int | None = field(default=None, name="mark")
    """The version that the handle last read."""
    view: View = View.VALUE
    after: int = 0
    own_scope_only: bool = False
    """A miss is just a miss, never a bleed."""
    per_user: bool = False
    """Each user is meant to have a copy, so another user's in the same project is no bleed."""
    position: Position | None = None
    upto: int | None = None
    """The last version of a history to give. Such a page is not a read of the value."""

    def __post_init__(self) -> None:
        if self.after != 0:
            _check_count("after", self.after)
        if self.upto is not None:
            _check_count("upto", self.upto)
            if self.view is not View.HISTORY:
                raise InvalidInput("only a history can be read up to a version")


class Order(StrEnum):
    KEY = "key"
    NEWEST = "newest"


class Detail(StrEnum):
    KEYS = "keys"
    PEEK = "peek"
    """Values to filter or rank by. They do not count as read."""
    READ = "read"


class Listed(Struct, omit_defaults=True):
    keys: tuple[str, ...] = ()
    records: tuple[Record, ...] = ()
    next: str | None = None
    withheld: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()
    violation: Violation | None = None
    on_spill: OnSpill | None = None


class Listing(AgentRequest[Listed]):
    """A page of the caller's own scope, or the given keys of it, as one audit event."""

    namespace: str
    prefix: str = ""
    detail: Detail = Detail.READ
    order: Order = Order.KEY
    limit: int | None = None
    offset: int = 0
    after: str | None = None
    keys: tuple[str, ...] | None = None
    position: Position | None = None

    def __post_init__(self) -> None:
        _check_count("offset", self.offset)
        _check_count("limit", 0 if self.limit is None else self.limit)
        if self.prefix != "":
            check_name("the prefix", self.prefix, 1024)


class Changed(Struct):
    keys: tuple[str, ...]
    cursor: str
    violation: Violation | None = None


class Changes(AgentRequest[Changed]):
    """Which keys of the caller's scope changed after a cursor. Without one: just a cursor."""

    namespace: str
    after: str | None = None


class Renew(AgentRequest[None]):
    """Take or extend the lease on a key, or with 0 seconds give it up."""

    path: str
    seconds: int

    def __post_init__(self) -> None:
        _check_count("seconds", self.seconds)


class Leased(Struct):
    live: dict[str, bool]
    """By key. A lease that was never taken, or was given up, is left out."""
    violation: Violation | None = None


class Leases(AgentRequest[Leased]):
    namespace: str
    keys: tuple[str, ...]


class Admitted(Struct):
    scope: Scope
    rule: Rule | None = None
    violation: Violation | None = None


class AssertScope(AgentRequest[Admitted]):
    namespace: str


class ViolationPage(Struct):
    violations: tuple[Violation, ...]
    next: str | None = None


class Sighting(Struct, omit_defaults=True):
    """A version that was handed to a caller or, with none, a write of its that landed."""

    agent_id: str
    branch: str | None
    path: str
    version: int | None
    position: Position | None


class OwnReads(AgentRequest[tuple[Sighting, ...]]):
    """What the caller's agent, and plain nodes, have read in its session. Oldest first."""

    since: datetime


class OwnViolations(AgentRequest[ViolationPage]):
    namespace: str | None = None
    since_hours: float | None = None
    after: str | None = None


# Writing


class Write(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One staged write, which `Agent.stage` makes and a commit lands."""

    caller: Caller
    path: str
    value: Json = NOTHING
    kind: Kind = Kind.SET
    seen: int | None = field(default=None, name="mark")
    """The version this handle last read: 0 if it found nothing, None if it never looked."""
    expected_version: int | None = None
    ttl_sec: float | None = None
    keep_ttl: bool = False
    reason: str | None = None
    annotations: Json = NOTHING
    spooled_at: datetime | None = None
    copied_from: tuple[Address, ...] = ()
    """Entries guarded by `on_spill` whose text the handle found in this value."""
    position: Position | None = None
    fetched: int | None = None
    """The version that the tool call itself read, which its model has not seen."""
    near: tuple[str, ...] = ()
    """Keys that an adapter's own vectors put close to the value, for the judge to look at too."""
    similar: tuple[str, ...] = ()
    """Those that are so close that, until they are judged, they are taken to conflict."""
    in_place: bool = False
    """The value is known to have been made from the `fetched` version."""
    made_from: int | None = None
    """For an edit in place, the version that the key must still be at, or 0 for none.

    Unlike `expected_version`, it does not make the write deliberate, and a conflict shows the
    writer nothing.
    """
    quotes: bool = False
    """It is an edit that names what it replaces, so its writer knew of those parts."""
    quotes_lines: bool = False
    """It names them in full, so its writer knew of them as they are now, whenever it last read."""

    def __post_init__(self) -> None:
        if bool(self.value) == (self.kind is Kind.DELETE):
            raise InvalidInput("a delete has no value, and every other write has one")
        if self.expected_version is not None:
            _check_count("expected_version", self.expected_version)
        if self.made_from is not None:
            _check_count("made_from", self.made_from)
        if self.ttl_sec is not None:
            _check_ttl(self.ttl_sec)
        if self.reason is not None:
            check_name("the reason", self.reason, 4096)
        if self.near or self.similar:
            _check_keys((*self.near, *self.similar))


class Written(Struct, omit_defaults=True, gc=False):
    outcome: Outcome
    version: int
    """The new version if the write landed, else the current one."""
    seen: int | None = field(default=None, name="mark")
    """The version that the handle has now seen. None leaves what it remembers as it is."""
    violation: Violation | None = None
    missed: tuple[Version, ...] = ()
    guarded: Address | None = None
    """Where `missed` comes from, if that namespace has `on_spill`."""
    readers: tuple[Identity, ...] = ()
    """For a resolve: the sessions that read a claim which it overruled."""
    merged: bool = False


class Commit(Request[tuple[Written, ...]], gc=False):
    """Writes that land together or not at all. Each names its own caller.

    Repeating a commit that has an `id` returns the first outcome and changes nothing.
    """

    writes: tuple[Write, ...]
    id: str | None = None

    def __post_init__(self) -> None:
        if self.id is not None:
            check_name("the request id", self.id)


class Touched(Struct):
    keys: tuple[str, ...] = ()
    violation: Violation | None = None


class Annotate(AgentRequest[Touched]):
    """Merge annotations into entries, by key, and restart their lifetime if `ttl_sec` is set."""

    namespace: str
    annotations: dict[str, dict[str, Any]]
    ttl_sec: float | None = None

    def __post_init__(self) -> None:
        if self.ttl_sec is not None:
            _check_ttl(self.ttl_sec)


class Expire(AgentRequest[Touched]):
    """End entries now. One whose version is given ends only if it is still at that version."""

    namespace: str
    keys: dict[str, int | None]
    sweep: bool = False
    """Also archive or delete them now, as the next sweep would."""


class CloseSession(AgentRequest[int]):
    """End what the caller's session holds. An operator's unnamed ids match every scope."""

    any_agent: bool = False


class Reported(Struct):
    outcome: Outcome
    violation: Violation | None = None


class Report(AgentRequest[Reported]):
    """A finding that a layer made across keys, handled under the namespace's policy."""

    type: ViolationType
    path: str
    others: tuple[tuple[str, Scope | None], ...] = ()
    """The other side: keys, each with its scope, or None for the caller's own."""
    value: Json = NOTHING
    once: str | None = None
    """Findings in one scope with the same `once` are recorded as one violation."""
    refused: bool = False
    """The layer refuses this whatever the policy says, so it is recorded as blocked."""
    per_user: bool = False
    """As for a read: all scopes' findings with this `once` are counted on one violation."""


class RequestApproval(AgentRequest[Approval]):
    """Repeating it returns the approval that it made."""

    text: str
    id: str = field(default_factory=lambda: digest(new_id()))
    spooled_at: datetime | None = None

    def __post_init__(self) -> None:
        if not (len(self.id) == 20 and self.id.isascii() and self.id.isalnum()):
            raise InvalidInput("an approval's id is 20 letters and digits")
        check_name("the request's text", self.text, 65_536)


class FindApproval(AgentRequest[Approval]):
    """One that the caller asked for; an operator may look at any."""

    id: str


class OwnApprovals(AgentRequest[tuple[Approval, ...]]):
    """All that the caller asked for, oldest first."""

    namespace: str | None = None


# The operator's requests


class Approvals(Request[tuple[Approval, ...]]):
    status: Status | None = Status.PENDING


class Decide(Request[Approval]):
    """Approve or reject. The answer is still pending if a held key has changed meanwhile.

    It then names what the key holds now, and `over` can accept overwriting exactly that.
    """

    id: str
    approve: bool
    by: str
    note: str | None = None
    over: dict[str, int] = {}
    request_id: str | None = None
    """Repeating a decision with the same id returns the decided approval, and changes nothing."""

    def __post_init__(self) -> None:
        check_name("the approver's name", self.by)
        if self.request_id is not None:
            check_name("the request id", self.request_id)
        if self.note is not None:
            check_name("the note", self.note, 4096)


class Mode(StrEnum):
    """What `Declare` does with a namespace that exists, or does not."""

    MERGE = "merge"
    """Create it, or set the options on it."""
    CREATE = "create"
    """Refuse if it exists with other options."""
    CHANGE = "change"
    """Refuse if it does not exist."""
    IF_ABSENT = "if_absent"
    """Leave it as it is if it exists."""


class Declare(Request[Rule]):
    namespace: str
    options: dict[str, Any]
    mode: Mode = Mode.MERGE


class Apply(Request[tuple[str, ...]]):
    """Put `ambit.yaml` in force. The answer describes each change."""

    dry_run: bool = False
    prune: bool = False


class Describe(Request[Config]):
    """The configuration in force. With `fresh`, after looking for edits to it."""

    fresh: bool = False


class Now(Request[datetime]):
    """The workspace's time."""


class EventPage(Struct):
    events: tuple[Event, ...]
    more: bool


class Events(Request[EventPage]):
    filter: Filter = Filter()
    after: str | None = None
    limit: int = 5000


class AuditEnd(Request[str]):
    """A cursor after everything recorded so far."""


class Authorship(Request[Version | None]):
    """Who wrote a version and when, without its value. None if it is gone or erased."""

    address: Address
    version: int


class DropEvents(Request[None]):
    """Remove the audit's events up to a cursor. `verify` names any that no pruning accounts for."""

    upto: str


class Violations(Request[ViolationPage]):
    filter: Filter = Filter()
    after: str | None = None
    limit: int = 1000


class FindViolation(Request[Violation | None]):
    id: str


class Scopes(Request[tuple[Scope, ...]]):
    namespace: str
    prefix: str = ""
    """If given, only scopes that have a key which starts with it."""


class Disputes(Request[tuple[Record, ...]]):
    namespace: str | None = None
    among: tuple[Address, ...] | None = None
    """If given, only these keys are looked at."""


class Placed(Struct, frozen=True):
    namespace: str
    scope: Scope
    contradiction: Contradiction


class Contradictions(Request[tuple[Placed, ...]]):
    """Those that stand, oldest first."""

    namespace: str | None = None


class Dismiss(Request[None]):
    """End a contradiction, and never raise it again. Repeating it changes nothing."""

    id: str
    by: str

    def __post_init__(self) -> None:
        check_name("the id", self.id)
        check_name("the name of who dismisses", self.by)


class Scanned(Struct):
    judged: int = 0
    """How many statements were judged."""
    waiting: int = 0
    """How many entries are known to have more."""


class Scan(Request[Scanned]):
    """Judge some of what one scope has stored and not yet judged."""

    namespace: str
    scope: Scope


class Swept(Struct):
    archived: int = 0
    deleted: int = 0
    trimmed: int = 0
    """How many entries lost old versions under `keep_versions`."""
    violations: int = 0
    events: int = 0
    """How many of each were dropped under `audit_retention_days`."""


class Sweep(Request[Swept]):
    dry_run: bool = False


class Checked(Struct):
    entries: int
    problems: tuple[Problem, ...]


class Check(Request[Checked]):
    """Examine the stored data."""


class ErasedEntry(Struct):
    address: Address
    versions: int
    whole: bool
    """False when others' versions of the key stay."""


class Erased(Struct):
    """What an erasure removed values from, or would. Falsy when that is nothing."""

    entries: list[ErasedEntry] = []
    archived: int = 0
    violations: int = 0
    approvals: int = 0
    spooled: int = 0
    wrapped: int = 0
    old_stores: int = 0
    """How many of the stores that migrations left held some of the values."""
    unreadable: list[str] = []
    """Damaged entries, old stores and wrapped stores, from which it could not be erased."""
    retractions: int = 0
    """How many retractions of its values lost their reason."""

    def __bool__(self) -> bool:
        counts = self.archived, self.violations, self.approvals, self.spooled, self.old_stores
        return bool(self.entries or self.retractions) or any(counts)


class Erase(Request[Erased]):
    subject: Subject
    by: str
    dry_run: bool = False

    def __post_init__(self) -> None:
        check_name("the name of who erases", self.by)


class Retract(Request[Retracted]):
    """Repeating it finishes one that was interrupted, and takes nothing back twice."""

    selection: Selection
    reason: str
    by: str
    dry_run: bool = False

    def __post_init__(self) -> None:
        check_name("the reason", self.reason, 1000)
        check_name("the name of who retracts", self.by)


class UndoRetraction(Request[Retracted]):
    id: str
    by: str
    dry_run: bool = False

    def __post_init__(self) -> None:
        check_name("the name of who undoes", self.by)


class Retractions(Request[tuple[Retraction, ...]]):
    """All of them, oldest first."""


class ClearSuspicion(Request[tuple[Address, ...]]):
    """End the notices that retractions left on a path, or that the one with an id left."""

    target: str
    by: str
    project_id: str | None = None
    user_id: str | None = None
    scope: Scope | None = None

    def __post_init__(self) -> None:
        check_name("the path or id", self.target, 2 * MAX_KEY)
        check_name("the name of who clears", self.by)


class Failure(Struct):
    """What a server sends in place of an answer."""

    error: str
    message: str
