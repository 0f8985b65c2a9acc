"""Whether a write is contention: which earlier writes it clashes with, and for what reason."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.model import Comparison, Kind, Reason, Record, Source, Version
from agentambit.model.config import Rule
from agentambit.model.names import APP, EXTERNAL
from agentambit.model.positions import RunOrder, order_of
from agentambit.model.requests import Write
from agentambit.policy.edits import Past, only_quotes, same_writer
from agentambit.policy.remarks import are_plain_nodes

Clash = tuple[Reason | None, Sequence[Version]]


class Contest(NamedTuple):
    """A write, and the live record that it meets. It looks at no value but through `compared`."""

    rule: Rule
    record: Record
    write: Write
    attempt: Version
    compared: Comparison
    past: Past

    @property
    def differing(self) -> list[Version]:
        """The claims whose value is not the write's."""
        return [c for c in self.record.claims if c.version not in self.compared.agrees_with]

    @property
    def deliberate(self) -> bool:
        """Whether the writer has said that it means to replace whatever is there."""
        write = self.write
        return (
            write.kind is Kind.RESOLVE
            or write.caller.deliberate
            or write.expected_version is not None
        )

    @property
    def informed(self) -> bool:
        """Whether the writer has seen the stored value, or loses nothing of it that it has not."""
        write, head = self.write, self.record.head
        if write.seen == head.version:
            return True
        differs = write.kind is not Kind.APPEND and head.version not in self.compared.agrees_with
        has_read = write.fetched == head.version or (write.seen is not None and differs)
        has_read = has_read or self.compared.rebased
        return has_read and bool(head.value) and not self._unseen() and not self._unseen_claims()

    @property
    def _has_read(self) -> bool:
        return self.informed and not only_quotes(self.write)

    def clash(self) -> Clash:
        """The first reason for contention that holds, and the writes that this one clashes with."""
        write, head = self.write, self.record.head
        competes = write.kind is not Kind.APPEND
        if competes and write.spooled_at is not None and not self.compared.rebased:
            # However deliberate it was then, the writer could not know what came after.
            overwritten = self.differing if head.value else [head]
            newer = [c for c in overwritten if (c.spooled_at or c.written_at) > write.spooled_at]
            if newer:
                return Reason.STALE, newer
        if self.deliberate:
            return None, self.differing if write.kind is Kind.RESOLVE else ()
        if competes and (stale := self._stale()):
            return Reason.STALE, stale
        if write.caller.application:
            return None, ()
        if self.rule.require_read and head.value and self._is_rival(head) and not self._has_read:
            return Reason.UNREAD, (competes and self._rivals(self.differing)) or [head]
        recent = self._recent() if competes else ()
        return (Reason.WINDOW, recent) if recent else (None, ())

    def _stale(self) -> list[Version]:
        """What changed after the writer looked, and is lost by this write."""
        write, head = self.write, self.record.head
        if self.compared.same_step:
            return self._rivals([head])
        looked = self.write.fetched if self.write.seen is None else self.write.seen
        still_absent = write.seen is None and looked == 0 and not head.value
        if looked is None or looked == head.version or still_absent:
            return []
        lost = self._unseen() if head.value else self._rivals([head])
        lost = [each for each in lost if each.version > looked or self.write.seen is not None]
        return merged(lost, self._rivals(self._other_claims())) if lost else []

    def _recent(self) -> list[Version]:
        """The rivals that wrote beside this write, earlier in its run, or within the window."""
        write, attempt = self.write, self.attempt
        blind = write.seen is write.fetched is None
        replaced = self._rivals(self.differing if blind else self.authors(self.compared.replaces))
        beside = [
            c for c in replaced if self._order(c) is RunOrder.CONCURRENT and not self._adds_to(c)
        ]
        trusted = self.rule.trust_informed_writes or write.quotes
        if blind or not (trusted or self.rule.merge):
            replaced = self._rivals(self.differing)
        elif not trusted:  # under `merge`, only the parts that it replaces
            replaced = merged(replaced, self._unseen(), self._unseen_claims())
        else:
            replaced = merged(self._unseen(), self._unseen_claims())
        window = self.rule.contention_window_sec
        opened = attempt.written_at - timedelta(seconds=window)
        recent = [
            each
            for each in replaced
            if each.agent_id not in (attempt.agent_id, APP)
            # A starting value from outside is dated when it was found, not when it was written.
            and (each.agent_id, each.version) != (EXTERNAL, 1)
            and (
                (window and each.written_at >= opened)
                or (self._order(each) is RunOrder.IN_RUN and not self.informed)
            )
        ]
        return merged(beside, recent)

    def _unseen(self) -> list[Version]:
        """The rivals whose parts this write undoes without its writer having seen them."""
        lost = self.authors(self.compared.unseen)
        if self.write.seen is None:  # only a tool has read it, and a starting value is no opinion
            fetched = self.write.fetched or 0
            lost = [e for e in lost if e.agent_id not in (APP, EXTERNAL) or e.version > fetched]
        lost = [each for each in lost if not self._adds_to(each)]
        return self._rivals(merged(lost, [self.record.head] if self.compared.revives else []))

    def _unseen_claims(self) -> list[Version]:
        seen = self.write.seen or 0
        return self._rivals(claim for claim in self._other_claims() if claim.version > seen)

    def _other_claims(self) -> list[Version]:
        """The claims besides the head that differ from the write in a part that it changes."""
        touched = self.compared.disputes if self.record.disputed else self.compared.unseen
        return [c for c in self.differing if c is not self.record.head] if touched else []

    def _adds_to(self, earlier: Version) -> bool:
        """Whether code has just read a number and built on it, so that nothing is lost."""
        write, position = self.write, self.attempt.position
        is_node = position is not None and position.source is Source.NODE
        if (write.seen if is_node else write.fetched) != self.record.head.version:
            return False
        same_code = is_node or earlier.agent_id == self.attempt.agent_id
        return self.compared.counts or (self.compared.numeric and same_code)

    def authors(self, numbers: Iterable[int]) -> list[Version]:
        """Those versions, each with the value in which its parts now stand.

        One that was written for another project or user keeps its own, as an erasure goes by those.
        """
        head, found = self.record.head, []
        for each in (head if n == head.version else self.past[n] for n in numbers):
            alike = (each.project_id, each.user_id) == (head.project_id, head.user_id)
            found.append(replace(each, value=head.value) if alike else each)
        return found

    def _rivals(self, versions: Iterable[Version]) -> list[Version]:
        return list(filter(self._is_rival, versions))

    def _is_rival(self, earlier: Version) -> bool:
        """False for the writer's own write, and for one that this write only revises."""
        order = self._order(earlier)
        is_pipeline = order is RunOrder.IN_RUN and are_plain_nodes(earlier, self.attempt)
        return not (is_pipeline or order.may_revise or same_writer(earlier, self.attempt))

    def _order(self, earlier: Version) -> RunOrder:
        return order_of(earlier.position, self.attempt.position)


def merged(*lists: Sequence[Version]) -> list[Version]:
    """Each version of the lists once, oldest first."""
    by_number = {version.version: version for versions in lists for version in versions}
    return [by_number[number] for number in sorted(by_number)]
