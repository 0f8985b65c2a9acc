"""Decisions that wait for a person, and the writes that are held for them."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from agentambit.model.records import Address, Identity, Version
from agentambit.model.values import NOTHING, Json


class Status(StrEnum):
    """Whether an approval is still pending, or how it was decided."""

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
    operator: bool = False
    """Whether an operator wrote it, who is a member of every namespace."""
    fresh: bool = False
    """Whether the key did not exist when it was held."""

    @property
    def ended(self) -> bool:
        """Whether the key has expired since, or its session has closed. `current` is then at 0."""
        return self.current is not None and self.current.version == 0

    @property
    def overtaken(self) -> bool:
        """Whether the key has changed or ended since."""
        return self.ended or bool(self.current and self.current.version >= self.attempt.version)


class Approval(Identity, frozen=True, kw_only=True):
    """A decision asked of a person: held writes, or a question. The ids are the asker's."""

    id: str
    requested_at: datetime
    text: str
    """The question, or a line that describes the held writes."""
    writes: tuple[HeldWrite, ...] = ()
    """The writes that land if it is approved. A question has none."""
    status: Status
    decided_by: str | None = None
    decided_at: datetime | None = None
    note: str | None = None
    """The comment of the person who decided."""
