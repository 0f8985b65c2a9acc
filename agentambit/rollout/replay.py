"""Making a decision again: the policy's arguments, rebuilt from an event's basis.

The audit holds no value, so every value is the same stand-in, and the basis says how they compared.
Whatever needs a fact that was not recorded raises `Unknown`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.errors import InvalidInput
from agentambit.model import (
    LANDED,
    Address,
    Basis,
    Comparison,
    Event,
    Kind,
    Outcome,
    Reason,
    Record,
    RecordState,
    Role,
    Side,
    Version,
    View,
)
from agentambit.model.config import Compare, Rule
from agentambit.model.requests import Caller, Read, Report, Write
from agentambit.model.values import NOTHING, encode
from agentambit.policy import (
    Finding,
    Membership,
    Proposal,
    contradictions,
    decide_commit,
    decide_read,
    findings,
    membership,
    reading,
    reports,
)
from agentambit.policy.scope import fits
from agentambit.rollout.authors import Authors, Unknown

_STAND_IN = encode("?")
_NO_BASIS = Basis()
_MOVED = "its caller would have other ids or another scope"


class Verdict(NamedTuple):
    """How an operation would end, and why. With no outcome, `reason` says why that is unknown."""

    outcome: Outcome | None
    reason: str | None = None


class Rejected(Exception):
    """The call would fail before the policy is asked. The message says why."""


class Replay:
    """Decides events again under `rules`, each in the state that it met."""

    def __init__(self, rules: Mapping[str, Rule], authors: Authors) -> None:
        self.rules, self._authors = rules, authors

    def membership(self, event: Event) -> Membership:
        """The membership of an event's caller."""
        return self._who(event)[1]

    def _who(self, event: Event) -> tuple[Caller, Membership]:
        """The caller as it named itself, and its membership."""
        if (rule := self.rules.get(event.namespace)) is None:
            raise Rejected("the namespace is not declared")
        basis, same_division = event.basis or _NO_BASIS, fits(rule, event.scope)
        ids = event.agent_id, event.session_id, event.project_id, event.user_id, event.branch
        scope = event.scope if basis.operator and same_division else None
        caller = Caller(*ids, basis.operator, scope, basis.deliberate, basis.application)
        if basis.defaulted:
            caller = replace(caller, **{f"{by}_id": None for by in basis.defaulted})
        try:
            who = membership(event.namespace, rule, caller)
        except InvalidInput:
            raise Rejected("the caller lacks an id that the scope needs") from None
        if who.member and not (same_division and who.caller.ids == ids):
            raise Unknown(_MOVED)
        return caller, who if event.key is None else who.for_key(event.key)

    def _record(
        self, event: Event, address: Address, state: RecordState | None, authored: bool
    ) -> Record | None:
        """The record that an event met. Its real authors are looked up only if `authored`."""
        if state is None:
            return None
        scope = state.scope or address.scope

        def version(number: int, has_value: bool) -> Version:
            value = _STAND_IN if has_value else NOTHING
            if authored and not state.retired:
                author = self._authors.of(event, scope, address.key, number)
                return author.as_version(number, value)
            return Version("?", version=number, written_at=event.at, value=value)

        head = version(state.version, not state.deleted)
        claims = sorted((*state.agreeing, *state.differing))
        return Record(
            address._replace(scope=scope),
            head,
            head.written_at,
            tuple([version(number, number in state.differing) for number in claims]),
            expires_at=state.expires_at,
            retired=state.retired,
            left_open=state.left_open,
            restated_from=state.restated_from,
        )

    # Reading

    def read(self, event: Event) -> Verdict:
        """Decide the read of one key."""
        (caller, who), basis, key = self._who(event), event.basis or _NO_BASIS, event.key or ""
        address, ages = (
            Address(event.namespace, who.scope, key),
            who.rule.retention_days is not None,
        )
        met = (basis.found, basis.holder) if who.member else (None, None)
        stored, holder = (self._record(event, address, state, ages) for state in met)
        options = basis.seen, basis.view, basis.after, basis.own_scope_only, basis.per_user
        request = Read(caller, "", *options, upto=basis.upto)
        decision = decide_read(who, key, request, stored, event.at, holder)
        if who.member and decision.needs_holder and holder is None and not _sought_holder(event):
            raise Unknown("nobody looked for the key in other scopes")
        if decision.outcome is Outcome.OK and stored and basis.view is not View.VALUE:
            if event.outcome is Outcome.OK:
                return Verdict(Outcome.OK)
            newest = stored.head.version
            if decision.after >= (newest if basis.upto is None else min(newest, basis.upto)):
                return Verdict(Outcome.MISS)
        return _verdict(decision.outcome, decision.finding)

    def admission(self, event: Event) -> Verdict:
        """Decide an operation on a whole scope, which any member may perform."""
        who = self.membership(event)
        if not who.member:
            found = findings.outsider(who, Role.READER, event.at)
            return _verdict(found.action, found)
        if event.outcome is Outcome.BLOCKED:
            raise Unknown("it was refused before anything was looked up")
        return Verdict(event.outcome)

    def listed(self, event: Event) -> Iterator[tuple[str, Outcome, Verdict]]:
        """Decide each key that a member's listing gave or withheld. Yields also how it ended."""
        who, basis, given = self.membership(event), event.basis or _NO_BASIS, event.versions or {}
        days, then = who.rule.retention_days, basis.retention_days
        is_shorter = days is not None and (then is None or days < then)
        has_unnamed = not given and event.outcome is Outcome.OK
        if days != then and (not is_shorter or has_unnamed or basis.withheld):
            raise Unknown("a listing does not record the age of every key")
        disputed = {*event.told_of, *basis.disputed, *basis.withheld}
        for key in given if is_shorter else sorted(disputed):
            state = RecordState(given.get(key, 1))
            record = self._record(event, Address(who.namespace, who.scope, key), state, is_shorter)
            if record and key in disputed:
                record = replace(record, earlier_claims=(record.head,))
            outcome = reading.own_outcome(who.for_key(key), record, event.at)
            was = Outcome.BLOCKED if key in basis.withheld else Outcome.OK
            yield (
                key,
                was,
                Verdict(outcome, Reason.DISPUTED if outcome is Outcome.BLOCKED else None),
            )

    # Writing

    def commit(self, events: Sequence[Event], copied: Sequence[Address] = ()) -> list[Verdict]:
        """Decide the writes of one commit, as if each also held text that was read at `copied`."""
        proposals: list[Proposal] = []
        stored: dict[Address, Record | None] = {}
        for event in events:
            basis = event.basis or _NO_BASIS
            proposals.append(proposal := self._proposal(event, copied))
            who, address = proposal.who, proposal.address
            if address in stored and basis.kind is not Kind.APPEND:
                raise Unknown("its commit writes one key several times")
            if who.member and who.rule.merge and _lacks_merge(basis, who.rule):
                raise Unknown("nothing tried to merge it")
            record = self._record(event, address, basis.found if who.member else None, True)
            # Values were compared only if several writers had a part in the record.
            mixed = record and basis.comparison and replace(record, mixed_from=1)
            stored.setdefault(address, mixed or record)
        decided = decide_commit(proposals, stored, events[0].at, self.rules).writes
        return [
            _with_meaning(event, each.proposal.who, _verdict(each.outcome, *each.findings[:1]))
            for event, each in zip(events, decided, strict=True)
        ]

    def _proposal(self, event: Event, copied: Sequence[Address]) -> Proposal:
        (caller, who), basis = self._who(event), event.basis or _NO_BASIS
        address = Address(event.namespace, who.scope, event.key or "")
        others = [each for each in copied if each.namespace != event.namespace]
        write = Write(
            caller, "", NOTHING if basis.kind is Kind.DELETE else _STAND_IN, basis.kind,
            basis.seen, basis.expected_version, basis.ttl_sec, basis.keep_ttl,
            spooled_at=basis.spooled_at, copied_from=(*basis.copied_from, *others),
            position=basis.position, fetched=basis.fetched, made_from=basis.made_from,
            quotes=basis.quotes,
        )  # fmt: skip
        compared = basis.comparison or Comparison()
        rebased = (basis.merge and basis.merge.comparison) or compared
        newest = basis.found.version if basis.found and who.member else 0
        past = {
            number: self._authors.of(event, who.scope, address.key, number).as_version(number)
            for number in {*compared.replaces, *rebased.replaces, *rebased.unseen}
            if number < newest
        }
        opposed = _opposed(event, who.rule)
        return Proposal(write, who, address, past, compared, basis.merge, opposed=opposed)

    # Findings across keys

    def report(self, event: Event) -> Verdict:
        """Decide a layer's report, or the report of a contradiction."""
        basis = event.basis or _NO_BASIS
        if basis.reported is None:
            return self.admission(event)
        caller, who = self._who(event)
        if not who.member:
            return self.admission(event)
        if basis.opposed is None:
            asked = Report(caller, basis.reported, "", refused=basis.refused)
            found = reports.finding(who, asked, (), event.at)
        elif opposed := _opposed(event, who.rule):
            # If the judge was asked first and it still landed, it would land again.
            landed = basis.judged or not contradictions.refuses(who.rule)
            found = contradictions.finding(who.rule, who.namespace, who.scope, opposed, landed)
        else:
            return Verdict(Outcome.OK)
        return _verdict(found.action, found)


def _verdict(outcome: Outcome, finding: Finding | None = None) -> Verdict:
    return Verdict(outcome, finding.reason if finding else None)


def _sought_holder(event: Event) -> bool:
    """Whether a read found nothing of its own, and so looked in the other scopes."""
    basis = event.basis or _NO_BASIS
    if event.outcome is Outcome.MISS and basis.view is not View.VALUE and (found := basis.found):
        # A live log with no new items is a miss too.
        ended = found.retired or (found.expires_at is not None and found.expires_at <= event.at)
        return ended or (found.deleted and basis.view is View.ITEMS)
    return event.outcome is not Outcome.OK and not event.told


def _lacks_merge(basis: Basis, rule: Rule) -> bool:
    """Whether others' work had overtaken a write's base, and no merge was tried."""
    if basis.merge and (
        basis.merge.comparison or basis.retention_days in (None, rule.retention_days)
    ):
        return False
    found, is_plain = basis.found, basis.kind is Kind.SET and basis.expected_version is None
    if found is None or found.deleted or basis.deliberate or not (is_plain and basis.comparison):
        return False
    return not {basis.seen, basis.fetched} <= {None, found.version}


def _opposed(event: Event, rule: Rule) -> list[contradictions.Opposed]:
    """A stand-in for the contradiction that an event records, if the rule would look for it."""
    reason = event.basis and event.basis.opposed
    if not (reason is Reason.SIMILAR or (reason and rule.compare is Compare.MEANING)):
        return []
    earlier, later = (_side(name, event.at) for name in ("earlier", "later"))
    return [contradictions.Opposed(earlier, later, reason is Reason.SIMILAR, False, False)]


def _side(agent_id: str, at: datetime) -> Side:
    return Side("", "", Version(agent_id, version=0, written_at=at))


def _with_meaning(event: Event, who: Membership, verdict: Verdict) -> Verdict:
    """A write's verdict, once what a judge said or was never asked is taken into account."""
    basis, rule, scope = event.basis or _NO_BASIS, who.rule, who.scope
    if not who.member or verdict.outcome is Outcome.CONFLICT:
        return verdict
    is_compared = basis.kind in (Kind.SET, Kind.RESOLVE) and not basis.deliberate
    if is_compared and contradictions.group(rule, event.key or "", NOTHING) is not None:
        newly_lands = verdict.outcome is Outcome.OK and event.outcome not in LANDED
        if not basis.judged or (newly_lands and not basis.opposed):
            raise Unknown("no judge compared its meaning")
    elif basis.reworded:
        raise Unknown("it was compared only by meaning")
    if verdict.outcome is Outcome.OK and (opposed := _opposed(event, rule)):
        found = contradictions.finding(rule, who.namespace, scope, opposed, landed=True)
        return _verdict(found.action, found)
    return verdict
