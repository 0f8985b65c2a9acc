"""Open disputes and contradictions, and settling a dispute as it was shown."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentambit.client.entry import current_entry
from agentambit.errors import InvalidInput
from agentambit.knowledge import facts, layout
from agentambit.model import Address, Identity, Kind, Record, Version, values
from agentambit.model.names import Scope, digest, split_path
from agentambit.model.requests import Disputes
from agentambit.server.console.contradictions import DisplayContradiction, display_contradiction
from agentambit.server.console.display import DisplayValue, display, display_rivals
from agentambit.server.console.filters import Filters, Search
from agentambit.server.console.live import Live, OpenContradiction, OpenDispute
from agentambit.server.console.paging import Slice
from agentambit.server.console.parts import Part, combined, parts_of
from agentambit.server.endpoints import Call
from agentambit.server.memory import IDEMPOTENCY_KEY

_NO_VERSION = 2**31 - 1
_Open = OpenDispute | OpenContradiction


class DisplayClaim(Struct):
    id: str
    """Names the writer and the value, so it stays the same if the writer repeats itself."""
    agent_id: str
    session_id: str | None
    version: int
    at: datetime
    value: DisplayValue | None


class Option(Struct):
    """What some claims say in one part. It has no value if they lack the part."""

    claim: str
    agents: list[str]
    value: DisplayValue | None


class DisplayPart(Struct):
    id: str
    place: str
    options: list[Option]


class DisplayDispute(Struct, tag="dispute"):
    id: str
    stamp: str
    """Names the set of claims."""
    path: str
    scope: Scope
    title: str | None
    """For a key of a knowledge graph, the entity and its property."""
    claims: list[DisplayClaim]
    parts: list[str]
    """Where the claims differ. An empty string is the whole value. Equal claims have none."""
    choices: list[DisplayPart]
    """If it can be settled part by part, every part that needs a choice."""


class DisputesQuery(Filters):
    search: str = ""
    """Words from a path, a scope, an entity's name or an agent's."""


class ResolutionChoice(Struct, forbid_unknown_fields=True):
    """The value that settles a dispute: one of `claim` (its id), `parts`, `text` and `json`.

    `parts` has a claim's id for the id of each part.
    `stamp` is that of the dispute which the operator has seen.
    """

    path: str
    stamp: str
    scope: Scope = ""
    claim: str | None = None
    parts: dict[str, str] | None = None
    text: str | None = None
    json: str | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        if (self.claim, self.parts, self.text, self.json).count(None) != 3:
            raise InvalidInput("give one of `claim`, `parts`, `text` and `json`")


class Resolved(Struct):
    version: int | None
    readers: tuple[Identity, ...]
    """The sessions that read a losing claim."""


class DisputeRoutes:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._titles: dict[Address, str] = {}
        self._erasures = 0

    def list_disputes(
        self, call: Call, query: DisputesQuery
    ) -> Slice[DisplayDispute | DisplayContradiction]:
        """List open disputes and contradictions, newest first."""
        matching = query.query(call.workspace).narrowed(call.workspace)
        if not self._live.catch_up():
            return Slice([], caught_up=False)
        disputes, search = self._live.disputes(), Search(query.search)
        titles = self._titled(call, disputes)

        def names(each: OpenDispute) -> str:
            title = titles.get(each.record.address, "").casefold()
            return f"{each.names}\n{title}\n{title.partition(' · ')[0]}" if title else each.names

        def draw(each: _Open) -> DisplayDispute | DisplayContradiction:
            if isinstance(each, OpenContradiction):
                return display_contradiction(each)
            return _for_display(each, titles.get(each.record.address))

        ranked: dict[str, _Open] = {
            rank + each.cursor: each
            for each in disputes
            if (rank := search.rank(names(each)))
            and matching.admits_claims(each.record.address, each.claims)
        }
        across = self._live.contradictions()
        for pair in across:
            if (rank := search.rank(pair.names)) and pair.placed.matches(matching):
                ranked[rank + pair.cursor] = pair
        everything: list[_Open] = [*disputes, *across]
        return query.page(ranked, draw, {each.id: each for each in everything}.get)

    def _titled(self, call: Call, disputes: list[OpenDispute]) -> dict[Address, str]:
        """Name the disputed entities and properties, whose keys hold only a hash of the name."""
        erasures = self._live.revisions["erasures"]
        known = self._titles if erasures == self._erasures else {}
        titles, unnamed = {}, defaultdict(list)
        for address in (each.record.address for each in disputes):
            if address in known:
                titles[address] = known[address]
            elif address.key.startswith((layout.ENTITIES, layout.PROPERTIES)):
                unnamed[address.namespace, address.scope].append(address)
        for (namespace, scope), addresses in unnamed.items():
            person = call.workspace.operator(call.bearer.token.name, scope, session_id="console")
            owners = {each: layout.ENTITIES + layout.owner_of(each.key) for each in addresses}
            nodes = person.entries(namespace, keys=set(owners.values()), peek=True)
            names = {node.key: facts.name_of(node) for node in nodes}
            for each, owner in owners.items():
                part = "" if each.key == owner else f" · {layout.property_of(each.key)}"
                titles[each] = names[owner] + part if owner in names else ""
        self._titles, self._erasures = titles, erasures
        return titles


def resolve_dispute(call: Call, body: ResolutionChoice) -> Resolved:
    """Settle a dispute in the token's name. The answer is 409 if its claims have changed.

    An `Idempotency-Key` makes it safe to repeat.
    """
    namespace, key = split_path(body.path)
    found = call.workspace.runner.run(Disputes(namespace, (Address(namespace, body.scope, key),)))
    if found and _is_as_shown(found[0], body):
        (value, sources), version = _chosen(found[0], body), found[0].head.version
    else:  # this cannot land, so the engine gives a repeat its first answer and refuses any other
        value, sources, version = None, (), _NO_VERSION
    person = call.workspace.operator(call.bearer.token.name, body.scope, session_id="console")
    write = person.stage(body.path, value, Kind.RESOLVE, version, keep_ttl=True, reason=body.reason)
    write = replace(write, from_claims=sources)
    (receipt,) = person.commit([write], call.request.headers.get(IDEMPOTENCY_KEY))
    return Resolved(receipt.version, receipt.readers)


def _is_as_shown(record: Record, resolution: ResolutionChoice) -> bool:
    picks = resolution.parts
    return _stamp(record) == resolution.stamp and (
        picks is None or (bool(picks) and picks.keys() == {part.id for part in parts_of(record)})
    )


def _chosen(record: Record, resolution: ResolutionChoice) -> tuple[Any, tuple[int, ...]]:
    """Return the chosen value, and the versions of the claims that it is made from.

    What a claim says is taken from here, since the browser's copy may be cut.
    """
    if resolution.text is not None:
        return resolution.text, ()
    if resolution.json is not None:
        try:
            return values.decode(resolution.json), ()
        except (msgspec.MsgspecError, RecursionError) as error:
            raise InvalidInput(f"the value cannot be read: {error}") from None
    if resolution.parts is None:
        claim = record.claims[_index(record.claims, resolution.claim)]
        return values.decode(claim.value), (claim.version,)
    sides = record.sides
    picks = {part: _index(sides, claim) for part, claim in resolution.parts.items()}
    sources = {sides[index].version for index in picks.values()}
    return combined(record, picks), (*sources, *[record.head.version] * record.left_open)


def _index(claims: tuple[Version, ...], name: str | None) -> int:
    for index, claim in enumerate(claims):
        if _id(claim) == name:
            return index
    raise InvalidInput("the dispute has no such claim")


def _id(claim: Version) -> str:
    return digest(claim.agent_id, claim.project_id, claim.user_id, bytes(claim.value))


def _stamp(record: Record) -> str:
    return digest(*sorted(set(map(_id, record.claims))))


def _for_display(open_dispute: OpenDispute, title: str | None) -> DisplayDispute:
    record = open_dispute.record
    dispute, address = current_entry(record).dispute, record.address
    shown = display_rivals([claim.value for claim in record.claims])
    claims = [
        DisplayClaim(_id(c), c.agent_id, c.session_id, c.version, c.written_at, value)
        for c, value in zip(record.claims, shown, strict=True)
    ]
    parts = dispute.parts if dispute else []
    ids = {claim.version: claim.id for claim in claims}
    return DisplayDispute(
        open_dispute.id, _stamp(record), address.path, address.scope, title or None, claims, parts,
        [_part(each, ids) for each in parts_of(record)],
    )  # fmt: skip


def _part(part: Part, ids: dict[int, str]) -> DisplayPart:
    saying = defaultdict(list)
    for side, value in part.options:
        saying[bytes(value)].append(side)
    said = list(map(values.Json, saying))
    options = [
        Option(ids[sides[0].version], list(dict.fromkeys(side.agent_id for side in sides)), shown)
        for sides, shown in zip(
            saying.values(), display_rivals(said) if all(said) else map(display, said), strict=True
        )
    ]
    return DisplayPart(part.id, part.place, options)
