"""Open disputes, and settling one."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agentambit.client.agent import Agent
from agentambit.client.entry import Dispute, Entry, Receipt
from agentambit.errors import InvalidInput, VersionConflict
from agentambit.model import Identity, values
from agentambit.model.names import Scope, split_path
from agentambit.server.console.display import DisplayValue, display_rivals
from agentambit.server.console.live import Live
from agentambit.server.console.paging import Slice, SliceQuery
from agentambit.server.endpoints import Call


class DisplayClaim(Struct):
    agent_id: str
    session_id: str | None
    version: int
    at: datetime
    value: DisplayValue | None


class DisplayDispute(Struct):
    path: str
    scope: Scope
    version: int
    claims: list[DisplayClaim]
    parts: list[str]
    """Where the claims differ. An empty string is the whole value. Equal claims have none."""


class DisputesQuery(SliceQuery):
    search: str = ""


class DisputeQuery(Struct, forbid_unknown_fields=True):
    path: str
    scope: Scope = ""


class ResolutionChoice(Struct, forbid_unknown_fields=True):
    """The value that settles a dispute: one of `claim` (its version), `text` and `json`.

    `version` is the key's version that the operator has seen.
    """

    path: str
    version: Annotated[int, Meta(ge=1)]
    scope: Scope = ""
    claim: int | None = None
    text: str | None = None
    json: str | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        if (self.claim, self.text, self.json).count(None) != 2:
            raise InvalidInput("give one of `claim`, `text` and `json`")


class Resolved(Struct):
    version: int | None
    readers: tuple[Identity, ...]
    """The sessions that read a losing claim."""


class DisputeRoutes(Struct):
    live: Live

    def list_disputes(self, query: DisputesQuery) -> Slice[DisplayDispute]:
        """List open disputes, newest first."""
        self.live.catch_up()
        search = query.search.casefold()
        entries = [
            entry
            for paced in self.live.disputes()
            for entry in paced.get()
            if search in entry.path.casefold()
        ]
        entries.sort(key=lambda entry: entry.written_at, reverse=True)
        return Slice([_for_display(entry) for entry in query.of(entries)], len(entries))

    def read_dispute(self, query: DisputeQuery) -> DisplayDispute | None:
        """Read the dispute on one key. The answer is null if there is none."""
        entries = self.live.disputes_in(split_path(query.path)[0]).get()
        wanted = (query.path, query.scope)
        return next(
            (_for_display(each) for each in entries if (each.path, each.scope) == wanted), None
        )

    def resolve_dispute(self, call: Call, body: ResolutionChoice) -> Resolved:
        """Settle a dispute in the token's name. The answer is 409 if the key has moved on."""
        disputes = self.live.disputes_in(split_path(body.path)[0])
        person = call.workspace.operator(call.bearer.token.name, body.scope)
        try:
            receipt = _settle(person, body)
        except VersionConflict:
            disputes.outdate(at_once=True)
            raise
        settled, version = (body.path, body.scope), receipt.version or 0
        disputes.drop(lambda e: (e.path, e.scope) == settled and e.version < version)
        return Resolved(receipt.version, receipt.readers)


def _settle(person: Agent, choice: ResolutionChoice) -> Receipt:
    """A claim's value is read here, since the browser's copy may be cut."""
    if choice.claim is not None:
        receipt = person.choose(choice.path, choice.claim, choice.reason, choice.version)
        if receipt is None:
            raise InvalidInput(f"no open claim has version {choice.claim}: read the dispute again")
        return receipt
    try:
        value = choice.text if choice.json is None else values.decode(choice.json)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InvalidInput(f"the value cannot be read: {error}") from None
    return person.resolve(choice.path, value, choice.reason, choice.version)


def _for_display(entry: Entry) -> DisplayDispute:
    dispute = entry.dispute or Dispute([])
    shown = display_rivals(
        [values.encode(claim.value) for claim in dispute.claims], dispute.excerpts()
    )
    claims = [
        DisplayClaim(c.agent_id, c.session_id, c.version, c.written_at, value)
        for c, value in zip(dispute.claims, shown, strict=True)
    ]
    return DisplayDispute(entry.path, entry.scope, entry.version, claims, dispute.parts)
