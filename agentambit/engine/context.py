"""What every operation works with: the policy in force, the clock and the store."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import product
from typing import Any, TypeVar

from msgspec.structs import replace

from agentambit._util import tracing
from agentambit._util.caching import Cache, cached_per
from agentambit.engine.events import basis, event, violation
from agentambit.engine.policy_file import PolicyFile
from agentambit.errors import InvalidInput
from agentambit.meaning.panel import Panel
from agentambit.model import (
    Address,
    Event,
    Op,
    Outcome,
    Record,
    Role,
    Version,
    Violation,
)
from agentambit.model.config import Rule, Sharing
from agentambit.model.names import RESERVED, check_name, split_path
from agentambit.model.requests import Caller
from agentambit.model.statements import Statement
from agentambit.model.values import Json
from agentambit.policy import Finding, disclosure, findings
from agentambit.policy.scope import Membership, membership
from agentambit.stores import Batch, Change, Store, Transaction

T = TypeVar("T")
Clock = Callable[[], datetime]
Records = Mapping[Address, Record | None]
log = logging.getLogger("agentambit")

_MOST_STATEMENTS = 500_000
STATE_RULE = Rule(Sharing.SHARED, contention_window_sec=0)
"""The rule of every reserved namespace."""


class Context:
    """The policy source, clock, store, judges and violation listeners of one open workspace."""

    def __init__(
        self,
        policy_source: PolicyFile,
        store: Store,
        clock: Clock | None,
        judges: Panel | None = None,
    ) -> None:
        self.policy_source = policy_source
        self.judges = judges or Panel()
        self.indexes: Cache[object, Any] = Cache(_MOST_STATEMENTS, lambda index: len(index) + 100)
        """Each scope's statements, for finding candidates."""
        self.statements: Cache[object, dict[str, Statement]] = Cache(
            20_000, lambda some: len(some) + 1
        )
        """The statements of the versions that were looked at last."""
        self.store = store
        self.now: Clock = store.now if clock is None else lambda: _in_utc(clock())
        self.listeners: list[Callable[[Violation], object]] = []
        self.locate = cached_per(policy_source.current, self._locate)

    def rule(self, namespace: str) -> Rule:
        return STATE_RULE if namespace[:1] == RESERVED else self.policy_source.rule(namespace)

    def membership(self, namespace: str, caller: Caller) -> Membership:
        if type(namespace) is not str:
            check_name("the namespace", namespace)
        if namespace[:1] != RESERVED:
            return membership(namespace, self.policy_source.rule(namespace), caller)
        if not caller.operator:
            raise InvalidInput(f"namespace {namespace!r} is reserved for Ambit's own state")
        return membership(namespace, STATE_RULE, caller)

    def _locate(self, caller: Caller, path: str) -> tuple[Membership, Address]:
        """A caller's membership of a path's namespace, and the address of its own copy."""
        namespace, key = split_path(path)
        who = self.membership(namespace, caller)
        return who.for_key(key), Address(namespace, who.scope, key)

    def audit(self, event: Event) -> None:
        if _is_audited(event):
            self.store.audit(event)

    def transact(self, addresses: Sequence[Address], decide: Transaction[T]) -> T:
        """Commit what `decide` returns, then tell the listeners of its new violations."""

        def audited(records: dict[Address, Record | None]) -> tuple[Batch, tuple[Batch, T]]:
            batch, answer = decide(records)
            for each in batch.events:
                if each.namespace[0] == RESERVED:
                    batch.events = list(filter(_is_audited, batch.events))
                    break
            return batch, (batch, answer)

        batch, answer = self.store.transact(addresses, audited)
        if batch.violations:
            new = {each.violation for each in batch.events}
            notify(self.listeners, [each for each in batch.violations if each.id in new])
        return answer

    def record(self, who: Membership, finding: Finding, audited: Event) -> Violation:
        """Audit an event with its finding, which is stored unless it is known already.

        Returns what the caller may see of the violation.
        """
        new = violation(who, finding, audited.key, audited.at)

        def once(_: object) -> tuple[Batch, Violation]:
            if (known := self.store.violation(new.id)) is None:
                return Batch(events=[replace(audited, violation=new.id)], violations=[new]), new
            if not finding.counted:
                return Batch(events=[audited]), known
            counted = findings.with_repeat(known, who.caller.project_id, audited.at)
            # The caller is shown its own finding: the stored one may be another project's.
            return Batch(events=[audited], violations=[counted]), new

        if not finding.counted and (known := self.store.violation(new.id)):
            self.audit(audited)
        else:
            known = self.transact([Address(who.namespace, "", new.id)], once)
        return disclosure.redacted(who, known)

    def refuse_outsider(self, who: Membership, op: Op, key: str | None = None) -> Violation:
        """Record that a caller who is not a member tried an operation on many keys."""
        now, role = self.now(), Role.READER if op in (Op.READ, Op.LIST, Op.ASSERT) else Role.WRITER
        audited = event(who, op, Outcome.BLOCKED, key, now, basis=basis(who))
        return self.record(who, findings.outsider(who, role, now), audited)


def own_state(
    address: Address,
    stored: Record | None,
    value: Json,
    now: datetime,
    ends: datetime | None = None,
) -> Change:
    """The change that replaces an entry of the engine's own, and keeps no history of it."""
    number = stored.head.version + 1 if stored else 1
    head = Version("ambit", version=number, written_at=now, value=value)
    return Change(Record(address, head, now, expires_at=ends), (head,), reset=True)


def _is_audited(event: Event) -> bool:
    """Whether an event belongs in the audit.

    Ambit's own bookkeeping is left out, or reading the audit would add to it for ever.
    """
    if event.namespace[0] != RESERVED:
        return True
    return event.op in (Op.DECIDE, Op.RETRACT) or (event.op is Op.ERASE and event.key is None)


def notify(listeners: Sequence[Callable[[Violation], object]], new: Sequence[Violation]) -> None:
    """Tell the application's trace and its listeners of one request's new violations."""
    tracing.violated(new)
    for found, listener in product(new, listeners):
        try:
            listener(found)
        except Exception:
            log.exception("an on_violation callback failed")


def _in_utc(time: datetime) -> datetime:
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise InvalidInput("the clock must return a datetime that has a time zone")
    return time.astimezone(UTC)
