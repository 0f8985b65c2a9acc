"""The audit's events, and filters over events and violations."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from agentambit.errors import InvalidInput
from agentambit.model.config import Dimension
from agentambit.model.names import MAX_KEY, Scope, check_name
from agentambit.model.positions import Position
from agentambit.model.records import Address, Kind, Version, View
from agentambit.model.violations import Outcome, Party, Reason, Violation, ViolationType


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
    DISMISS = "dismiss"
    ERASE = "erase"
    RETRACT = "retract"


class RecordState(Struct, frozen=True, omit_defaults=True, gc=False):
    """A record as a decision found it, without values. Each version's own event has its author."""

    version: int
    agreeing: tuple[int, ...] = ()
    """The earlier claims that hold the same value as `version`."""
    differing: tuple[int, ...] = ()
    left_open: bool = False
    deleted: bool = False
    retired: bool = False
    expires_at: datetime | None = None
    scope: Scope | None = None
    """Set when it is not the caller's."""
    restated_from: int = 0


class Comparison(Struct, frozen=True, omit_defaults=True, gc=False):
    """All that a write's outcome takes from values. Versions are given by number."""

    agrees_with: tuple[int, ...] = ()
    """The claims that hold the same value. A writer's own, when it is the only one, is left out."""

    # The rest is worked out only for a writer that has read the key.
    replaces: tuple[int, ...] = ()
    """The versions that wrote the parts which it changes or removes."""
    unseen: tuple[int, ...] = ()
    """Those of them whose part was not in the version that the writer had seen."""
    revives: bool = False
    """It puts back a part that has been removed since then, or that version is gone."""
    disputes: bool = False
    """It changes a part that is in dispute."""
    numeric: bool = False
    """Every part that it replaces is a number, and stays one."""
    counts: bool = False
    """And each of those goes up or down by one."""
    same_step: bool = False
    """It makes the very change to a number that the head made, from the same version."""
    rebased: bool = False
    """It is of the write as merged with the head, so `unseen` holds only those that clash."""


class Merge(Struct, frozen=True, omit_defaults=True, gc=False):
    """All that a write's outcome takes from merging it."""

    comparison: Comparison | None = None
    """Of the merged value. None if the write had no base, or nothing had changed since."""
    combined: bool = False
    """The merged value has another writer's change, which the write lacked."""


class Basis(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a decision depended on besides the rule, the time and the ids, so it can be replayed."""

    operator: bool = False
    defaulted: tuple[Dimension, ...] = ()
    """The event's ids that the namespace supplied, because the caller named none."""
    seen: int | None = None
    """The version that the caller had last read."""
    found: RecordState | None = None
    """The record in the caller's scope. For a write, as it was before the whole commit."""
    position: Position | None = None

    # A read
    view: View = View.VALUE
    after: int = 0
    upto: int | None = None
    own_scope_only: bool = False
    per_user: bool = False
    holder: RecordState | None = None
    """The newest copy in any scope, if the caller's own had none and a bleed was possible."""
    withheld: tuple[str, ...] = ()
    """The disputed keys that a listing left out."""
    disputed: tuple[str, ...] = ()
    """Those whose values it gave only to filter or rank by. `Event.told_of` has those it read."""
    retention_days: float | None = None
    """The rule's, for a listing or a merge, which pass over what has expired."""
    guarded: bool = False
    """The rule had `on_spill`, so the caller's later writes were searched for what it was given."""

    # A write
    kind: Kind = Kind.SET
    deliberate: bool = False
    expected_version: int | None = None
    application: bool = False
    fetched: int | None = None
    made_from: int | None = None
    quotes: bool = False
    comparison: Comparison | None = None
    """Of the value as it was sent, whether or not it was then merged."""
    merge: Merge | None = None
    """None if the rule did not merge, so that what merging would have done is unknown."""
    judged: bool = False
    """The rule had `compare: meaning`. On a report: it also had writes judged before they land."""
    reworded: bool = False
    """`comparison` takes some texts to be equal because a judge said so."""
    ttl_sec: float | None = None
    keep_ttl: bool = False
    spooled_at: datetime | None = None
    copied_from: tuple[Address, ...] = ()
    commit: str | None = None
    """Shared by the events of a commit that has several writes."""
    approval: str | None = None
    """The approval that landed the write, or under which the same write was already held."""
    retraction: str | None = None
    """The retraction that made the change. No rule was asked."""

    # A layer's report
    reported: ViolationType | None = None
    refused: bool = False
    opposed: Reason | None = None
    """Set if a statement contradicted another agent's: on a refused write, or the report of one."""

    terms: str = ""
    """`Membership.terms`. Under equal terms the decision stands, with no need to make it again."""


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of the audit. It never holds a value."""

    id: str
    at: datetime
    op: Op
    outcome: Outcome
    namespace: str
    key: str | None
    """None for an operation on many keys."""
    agent_id: str
    session_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    branch: str | None = None
    scope: Scope = ""
    """The scope of the record touched, which under `observe` is not the caller's."""
    version: int | None = None
    """The version that was read or written. For a refused write, the current one."""
    first_version: int | None = None
    """Set when a range was read: every version from this one up to `version`."""
    told: bool = False
    """Whether the reader was told of a dispute."""
    versions: dict[str, int] | None = None
    """For an operation on many keys: the version of each."""
    told_of: tuple[str, ...] = ()
    """Which of those keys came with a dispute."""
    violation: str | None = None
    """The id of the violation that this event recorded."""
    request: str | None = None
    """A digest of the writer and the commit's request id, if it had one."""
    cursor: str | None = None
    """Where this event stands in the audit. Stores fill it in when they read."""
    basis: Basis | None = None
    """What the decision depended on. None if nothing was decided, and in older events."""
    trace_id: str | None = None
    """The OpenTelemetry trace in which the call was made, if there was one."""
    shadow: bool = False
    """The outcome is only what Ambit would have done: the app's own store answered the call."""

    @property
    def by_operator(self) -> bool:
        """Whether a person or one of Ambit's jobs acted, and no agent."""
        return self.basis is not None and self.basis.operator

    def versions_given(self, key: str) -> range:
        """Work out which versions of a key this event handed to its caller.

        Args:
            key: The key, without its namespace.

        Returns:
            The version numbers, of which there may be none.
        """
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
    """Applies to events only."""
    outcomes: frozenset[Outcome] | None = None
    """An event's `outcome`, or a violation's `action`."""
    since: datetime | None = None
    """At this time or later. It needs a time zone."""
    until: datetime | None = None
    """Before this time. It needs a time zone."""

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
        """Test an event against the filter.

        Args:
            event: The event.

        Returns:
            True if it matches every field that is set.
        """
        return (
            self._admits_occasion(event.namespace, event.outcome, event.at)
            and (self.ops is None or event.op in self.ops)
            and (self.key in (None, event.key) or self.key in (event.versions or ()))
            and self._admits_actor(event)
        )

    def admits_violation(self, violation: Violation) -> bool:
        """Test a violation against the filter.

        Args:
            violation: The violation.

        Returns:
            True if it matches. The ids and scope must all match one party, who need not be the one
            that acted.
        """
        return (
            self._admits_occasion(violation.namespace, violation.action, violation.at)
            and self.key in (None, violation.key)
            and any(map(self._admits_actor, violation.parties))
        )

    def admits_claims(self, address: Address, claims: Sequence[Version]) -> bool:
        """Test a dispute against the filter. It has no operation or outcome.

        Args:
            address: The disputed key.
            claims: Its claims, oldest first.

        Returns:
            True if it matches. The ids must all match one claim, and the period the newest.
        """
        return (
            self._admits_occasion(address.namespace, None, claims[-1].written_at)
            and self.key in (None, address.key)
            and self.scope in (None, address.scope)
            and any(map(self._admits_ids, claims))
        )

    def _admits_occasion(self, namespace: str, outcome: Outcome | None, at: datetime) -> bool:
        return (
            (self.namespaces is None or namespace in self.namespaces)
            and (self.outcomes is None or outcome in self.outcomes)
            and (self.since is None or at >= self.since)
            and (self.until is None or at < self.until)
        )

    def _admits_actor(self, actor: Event | Party) -> bool:
        return self.scope in (None, actor.scope) and self._admits_ids(actor)

    def _admits_ids(self, actor: Event | Party | Version) -> bool:
        return (
            self.agent_id in (None, actor.agent_id)
            and self.session_id in (None, actor.session_id)
            and self.project_id in (None, actor.project_id)
            and self.user_id in (None, actor.user_id)
        )
