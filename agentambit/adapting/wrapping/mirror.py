"""Keeping one entry and its row in a wrapped store in agreement.

Ambit commits first. Once the row is written, the entry is annotated with that version. So an
entry ahead of its annotation has yet to be copied, and any other difference was made from outside.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from agentambit._util.caching import MOST_KEYS, Cache
from agentambit._util.striped_locks import StripedLocks
from agentambit.adapting.binding import Binding, inherits
from agentambit.adapting.heirs import Heirs
from agentambit.adapting.owners import Owner, Owners, tag_of
from agentambit.adapting.uses import KEPT, Uses, is_shadow_copy
from agentambit.adapting.wrapping.shelf import Row, Shelf, Slot
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.errors import Blocked, InvalidInput, Unavailable, VersionConflict
from agentambit.model import Kind, values
from agentambit.model.names import EXTERNAL, MIRRORED, SHADOWED, Scope, split_path

FOUND = "found in the wrapped store"
_UNDONE = "the wrapped store refused the write before this"
Listed = Mapping[Slot, Row] | None
_LATE_COPY = timedelta(seconds=30)


class NotCopied(Unavailable):
    """The wrapped store did not take a version that Ambit has committed."""


class Refused(NotCopied):
    """The wrapped store will never take that version. Its own error is the cause."""


class Settled(NamedTuple):
    """A key on which Ambit and the wrapped store agree."""

    entry: Entry | None = None
    hidden: bool = False
    """An unassigned row has this name, and is not this scope's to read."""


class MirroredScope(NamedTuple):
    """One scope of one namespace."""

    namespace: str
    scope: Scope
    external: Agent
    """The handle that adopts outside changes. What it reads does not count as the caller's."""

    def peek(self, key: str) -> Entry | None:
        return next(iter(self.external.entries(self.namespace, keys=[key], peek=True)), None)

    @property
    def tag(self) -> str:
        return tag_of(self.namespace, self.scope)


def not_copied(error: Exception) -> str:
    return (
        f"Ambit has the write, but the wrapped store failed ({error!r:.200}). "
        "It is brought up to date at the next access"
    )


def behind(entry: Entry) -> bool:
    """Whether this version has yet to reach the wrapped store."""
    return bool(entry.annotations.get(MIRRORED) != entry.version)


def _hash(row: Row) -> int:
    return hash((row.version, bytes(values.encode(row.value))))


class Mirror:
    """Copies entries to a shelf, and takes in what was changed there from outside."""

    def __init__(self, binding: Binding, shelf: Shelf, owners: Owners) -> None:
        self._binding = binding
        self._shelf = shelf
        self._owners = owners
        self.heirs = Heirs(binding, owners)
        self.uses = Uses(binding, owners)
        self._copied: Cache[tuple[str, str, int], bool] = Cache()
        self._agreed: Cache[tuple[str, str], tuple[Slot, int, int]] = Cache(MOST_KEYS)
        """By tag and path: the slot, the version, and a hash of the row, when they last agreed."""
        self._locks = StripedLocks()

    def unedited(self, place: MirroredScope, path: str) -> int | None:
        """The version that a path's row copies, if nobody has touched it since it was settled."""
        if (agreed := self._agreed.get((place.tag, path))) is None:
            return None
        slot, version, before = agreed
        [row] = self._shelf.fetch([slot])
        return version if row and _hash(row) == before else None

    def agree(self, entry: Entry | None, row: Row | None) -> bool:
        if entry is None or row is None:
            return False
        if row.version is not None:
            return row.version == entry.version
        return values.same(values.encode(self._shelf.copy_of(entry)), values.encode(row.value))

    def inherits(self, place: MirroredScope, path: str, owner: Owner | None) -> bool:
        """Whether the row at a `path`, which is not the scope's yet, falls to it as the heir."""
        user = self._shelf.label_user(path)
        if not self._binding.is_heir(place.scope, user):
            return False
        if owner and not (self._binding.is_operator and self.is_unassigned(path, owner)):
            return False
        return self.heirs.inherits(place.external, place.namespace, place.scope, user)

    def is_unassigned(self, path: str, owner: Owner | None) -> bool:
        """Whether `adopt` could assign the row at a `path` that has this `owner`."""
        if owner is None:
            return True
        reader = self.reader_of(path, owner)
        # Without an entry it was erased or has expired, and only waits to be purged.
        return reader is not None and reader.peek(split_path(path)[1]) is not None

    def reader_of(self, path: str, owner: Owner) -> MirroredScope | None:
        """The `owner`'s scope, if it has only read the row, and is the default or this heir."""
        if not owner.inherited:
            return None
        namespace, labelled = split_path(path)[0], self._shelf.label_user(path)
        project_id, user_id = self._binding.heir
        readers = (None, labelled), (project_id, labelled or user_id)
        if self._binding.is_operator:
            scope = self._owners.scope_of(namespace, owner.tag)
            if scope is None or not any(inherits(scope, *ids) for ids in readers):
                return None
            return MirroredScope(
                namespace, scope, self._binding.workspace.operator(EXTERNAL, scope)
            )
        for ids in readers:
            with suppress(InvalidInput):  # the token is not for these ids
                if (place := self.place(self._binding.app_of(*ids), namespace)).tag == owner.tag:
                    return place
        return None

    def place(self, agent: Agent, namespace: str) -> MirroredScope:
        scope = self._binding.membership(agent, namespace)[0]
        return MirroredScope(namespace, scope, self._binding.external(agent, scope))

    def owners_of(self, agent: Agent, rows: Sequence[Row]) -> list[Owner | None]:
        """The owner of each row. A tagged one names its own."""
        names = [self._shelf.address(row.slot.path) for row in rows]
        plain = [name for name, row in zip(names, rows, strict=True) if not row.slot.tag]
        owners = self._owners.of(agent, plain)
        return [
            Owner(row.slot.tag) if row.slot.tag else owners.get(name)
            for name, row in zip(names, rows, strict=True)
        ]

    def slots(self, place: MirroredScope, paths: Iterable[str]) -> list[Slot]:
        """Where the scope's copies are."""
        names = {path: self._shelf.address(path) for path in paths}
        owners = self._owners.of(place.external, names.values())
        own = {name for name, owner in owners.items() if owner.tag == place.tag}
        return [Slot(path, "" if name in own else place.tag) for path, name in names.items()]

    def settle(self, place: MirroredScope, key: str, listed: Listed = None) -> Settled:
        """Make the two agree about a key.

        `listed` holds every row as it was a moment ago, which spares the store two queries.
        """
        with self._locks[key]:
            while True:
                with suppress(VersionConflict):
                    return self._settle(place, key, listed)

    def _settle(self, place: MirroredScope, key: str, listed: Listed) -> Settled:
        # The entry is looked at before the row, so that a write in between fails `_adopt`.
        page = place.external.entries(place.namespace, keys=[key], peek=True)
        if page.withheld or page.damaged:
            return Settled()
        entry, path = next(iter(page), None), f"{place.namespace}/{key}"
        if entry and is_shadow_copy(entry):
            entry = self.leave_shadow(place, entry)
        if self._shelf.append_only:
            if entry and behind(entry):
                self._copy(place, Slot(path, place.tag), entry)
            return Settled(entry)

        slot, row, owner, hidden = self._locate(place, path, entry, listed)
        self._agreed.pop((place.tag, path))
        if entry and behind(entry):
            if row and self._shelf.edited_by_people:
                entry = self._with_outside_edit(place, row, entry, bool(owner or slot.tag))
            self._copy(place, slot, entry)
        elif entry and not self.agree(entry, row):
            if self._is_late_copy(place, path, row):
                self._copy(place, slot, entry)
            else:
                self._adopt(place, path, row, entry.version)
                entry = place.peek(key)
        elif row and not entry:
            if slot.tag or (owner and owner.tag == place.tag):
                self._settle_orphan(place, row)
            else:
                self.assign(place, row, owner, Owner(place.tag, inherited=True))
            entry = place.peek(key)
        elif row and entry and owner and not (owner.inherited or hidden):
            self._agreed.put((place.tag, path), (slot, entry.version, _hash(row)))
        return Settled(entry, hidden)

    def leave_all(self, place: MirroredScope, common: Collection[str] = ()) -> None:
        """`leave_shadow` for each entry that a scope has from shadow.

        What it wrote under a name that it has in `common` with others stays, to be copied over.
        """
        for entry in filter(is_shadow_copy, place.external.entries(place.namespace, peek=True)):
            with self._locks[entry.key], suppress(VersionConflict):
                if common and self._shelf.written_as(entry) in common:
                    place.external.annotate(place.namespace, {entry.key: {KEPT: entry.version}})
                else:
                    self.leave_shadow(place, entry)

    def leave_shadow(self, place: MirroredScope, entry: Entry) -> Entry | None:
        """Make an `entry` from shadow follow its row, which is the truth. Returns what is left.

        The row is the scope's if it was adopted, if it holds what the scope wrote, or if no other
        scope has used it. Where the store chooses the keys, a later writer has only edited the row
        of the scope that used it first.
        """
        agent, path = place.external, entry.path
        if self._shelf.append_only:  # the row has a name of its own, under which it is adopted
            agent.expire(place.namespace, {entry.key: entry.version})
            return place.peek(entry.key)
        row, tagged = self._shelf.fetch([Slot(path), Slot(path, place.tag)])
        name = self._shelf.address(path)
        owner = self._owners.of(agent, [name]).get(name)
        is_written = entry.agent_id != EXTERNAL and (
            self.uses.first(agent, name) == place.tag
            if self._shelf.chooses_keys
            else self.agree(entry, row)
        )
        if owner and not (owner.inherited and is_written):
            claim = owner if owner.tag == place.tag else None
        elif is_written or self.uses.by_key(agent, [name]).get(name) == [place.tag]:
            claim = Owner(place.tag, inherited=entry.agent_id == EXTERNAL)
        else:
            claim = Owner(place.tag, True) if row and self.inherits(place, path, None) else None
        if row and claim:
            self.assign(place, row, owner, claim)
        elif is_written and not self._shelf.chooses_keys:
            self._copy(place, Slot(path, place.tag), entry)  # another scope has the plain row
        elif tagged or claim:
            self._adopt(place, path, tagged, entry.version)
        else:
            agent.expire(place.namespace, {entry.key: entry.version})
        return place.peek(entry.key)

    def _locate(
        self, place: MirroredScope, path: str, entry: Entry | None, listed: Listed
    ) -> tuple[Slot, Row | None, Owner | None, bool]:
        """The scope's slot and its row, the plain slot's owner, and `Settled.hidden`.

        The row may be left out if the `entry` is about to replace it.
        """
        name, agent = self._shelf.address(path), place.external
        plain, tagged = Slot(path), Slot(path, place.tag)
        if not listed and (owner := self._owners.remembered(name)):
            slot = plain if owner.tag == place.tag else tagged
            is_doomed = entry and behind(entry) and not self._shelf.edited_by_people
            row = None if is_doomed else self._shelf.fetch([slot])[0]
            return slot, row, owner, False
        # Rows before owners: a row is written only once it has been claimed.
        slots = [plain, tagged]
        plain_row, tagged_row = map(listed.get, slots) if listed else self._shelf.fetch(slots)
        owner = self._owners.of(agent, [name]).get(name)
        if owner and owner.tag == place.tag:
            ours = True
        elif tagged_row or (owner and (entry or not plain_row)):
            ours = False
        else:
            ours = plain_row is None or self.inherits(place, path, owner)
        if ours and entry and behind(entry):
            ours = self._owners.claim(agent, name, Owner(place.tag)).tag == place.tag
        if ours:
            return plain, plain_row, owner, False
        return tagged, tagged_row, owner, bool(plain_row) and self.is_unassigned(path, owner)

    def _with_outside_edit(
        self, place: MirroredScope, row: Row, entry: Entry, is_owned: bool
    ) -> Entry:
        """Take in an edit of a row that was out of date, as a write from the version it copied."""
        agent, base = place.external, entry.annotations.get(MIRRORED) or 0
        since = agent.history(entry.path, after=max(base - 1, 0), own_scope_only=True)
        kept = {each.version: each for each in since if each.value is not None}
        # Without its base, an edit cannot be told from the copy of a version that was erased.
        if (is_owned and base not in kept) or any(self.agree(each, row) for each in kept.values()):
            return entry
        try:
            agent.commit(
                [agent.stage(entry.path, row.value, keep_ttl=True, reason=FOUND, seen=base)]
            )
        except Blocked:  # a person cannot be refused, and the history has the other side
            self._adopt(place, entry.path, row, entry.version)
        return place.peek(entry.key) or entry

    def _settle_orphan(self, place: MirroredScope, row: Row) -> None:
        """The scope has a row, and no live entry."""
        path, agent = row.slot.path, place.external
        name = self._shelf.address(path)
        last = next(iter(agent.history(path, own_scope_only=True)), None)
        if last and not last.deleted:
            raise VersionConflict("it was written meanwhile")
        removed = last and (
            last.reason == SHADOWED or self._owners.removal(agent, name, place.tag) == last.version
        )
        if last and removed and not self._is_late_copy(place, path, row):
            self._adopt(place, path, row, last.version)
            return
        # Deleted, expired or erased. What was erased must never come back from here.
        self._shelf.remove(row.slot)
        if last:
            self._owners.note_removal(agent, name, place.tag, last.version)
            self._copied.put((place.tag, path, last.version), True)

    def assign(self, place: MirroredScope, row: Row, former: Owner | None, owner: Owner) -> bool:
        """Make an unassigned row the scope's. Returns False if another scope was faster."""
        path, agent = row.slot.path, place.external
        name, key = self._shelf.address(path), split_path(path)[1]
        reader = self.reader_of(path, former) if former and former.tag != place.tag else None
        with self._locks[key]:
            # The entry comes first, since an owned row without one counts as erased.
            with suppress(VersionConflict):
                if not (copy := place.peek(key)) or not is_shadow_copy(copy):
                    self._adopt(place, path, row, 0)
                elif self.agree(copy, row):  # so it keeps its author, and any dispute
                    notes = self._shelf.annotations(row) | {MIRRORED: copy.version}
                    agent.annotate(place.namespace, {key: notes})
                else:
                    self._adopt(place, path, row, copy.version)
            take_over = not owner.inherited or reader is not None
            if self._owners.claim(agent, name, owner, take_over=take_over).tag != place.tag:
                agent.expire(place.namespace, [key])
                return False
        if reader and (entry := reader.peek(key)) and entry.reason == FOUND:
            reader.external.expire(reader.namespace, {key: entry.version})
        return True

    def undo(self, place: MirroredScope, key: str, version: int, before: Entry | None) -> None:
        """Put back what a key held `before` a `version`, unless it has been written since."""
        agent = place.external
        if before is None:
            agent.expire(place.namespace, {key: version})
        elif before.version != version:
            ends = before.expires_at
            left = max((ends - agent.now()).total_seconds(), 1) if ends else None
            notes = {name: note for name, note in before.annotations.items() if name != MIRRORED}
            write = agent.stage(
                before.path,
                before.value,
                Kind.SET,
                version,
                left,
                reason=_UNDONE,
                annotations=notes,
            )
            with suppress(VersionConflict):
                agent.commit([write])

    def _is_late_copy(self, place: MirroredScope, path: str, row: Row | None) -> bool:
        """Whether another process has just written an older version over a newer one's row."""
        since = self._binding.workspace.now() - _LATE_COPY
        versions = place.external.history(path, own_scope_only=True)
        return any(
            not self._copied.get((place.tag, path, older.version))
            and (older.deleted if row is None else self.agree(older, row))
            and (row is None or self._shelf.could_be_copy(row, older))
            for newer, older in pairwise(versions)
            if newer.written_at >= since and older.reason != SHADOWED  # which was never copied
        )

    def _copy(self, place: MirroredScope, slot: Slot, entry: Entry) -> None:
        try:
            self._shelf.put(slot, entry)
        except Exception as error:
            failure = Refused if self._shelf.is_refusal(error) else NotCopied
            raise failure(not_copied(error)) from error
        place.external.annotate(place.namespace, {entry.key: {MIRRORED: entry.version}})
        self._copied.put((place.tag, slot.path, entry.version), True)

    def _adopt(self, place: MirroredScope, path: str, row: Row | None, over: int) -> None:
        agent = place.external
        if row is None:
            write = agent.stage(path, None, Kind.DELETE, over, reason="gone from the wrapped store")
        else:
            kept = self._shelf.annotations(row) | {MIRRORED: over + 1}
            write = agent.stage(
                path, row.value, Kind.SET, over, keep_ttl=True, reason=FOUND, annotations=kept
            )
        version = agent.commit([write])[0].version or 0
        self._copied.put((place.tag, path, version), True)
        if row is None:
            self._owners.note_removal(agent, self._shelf.address(path), place.tag, version)
        elif version != over + 1:  # numbering went on from an entry that has ended
            agent.annotate(place.namespace, {path.partition("/")[2]: {MIRRORED: version}})
