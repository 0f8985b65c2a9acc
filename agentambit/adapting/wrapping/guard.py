"""The guard behind every adapter's `wraps=`: Ambit decides, and the wrapped store searches."""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import NamedTuple

from agentambit._util import forks
from agentambit._util.caching import Cache
from agentambit._util.event_loop import holding
from agentambit.adapting.binding import Binding
from agentambit.adapting.bleeds import STRONG, SimilarityBleeds
from agentambit.adapting.heirs import unadopted
from agentambit.adapting.notices import withheld_notices
from agentambit.adapting.owners import Adoption, Ids, Owner, Owners
from agentambit.adapting.uses import check_observed, is_shadow_copy
from agentambit.adapting.wrapping.backlog import Backlog
from agentambit.adapting.wrapping.mirror import (
    Listed,
    Mirror,
    MirroredScope,
    NotCopied,
    Refused,
    behind,
    not_copied,
)
from agentambit.adapting.wrapping.older import OlderRows
from agentambit.adapting.wrapping.shelf import Row, Shelf, Slot
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry, Receipt
from agentambit.client.erasure import attach
from agentambit.errors import InvalidInput
from agentambit.model import Address
from agentambit.model.names import EXTERNAL, Scope, split_path
from agentambit.model.requests import Write

log = logging.getLogger("agentambit")

Staged = tuple[Agent, Write]
"""A staged write, with the handle that staged it."""
Reader = Agent | Callable[[str], Agent | None]
"""A handle, or a function from a path to the handle that reads it, or None if none may."""


class Hit(NamedTuple):
    """A search result: the wrapped store's row, and the entry that it copies."""

    row: Row
    entry: Entry


@contextmanager
def _going_on() -> Iterator[None]:
    """Log a failed copy, so that a value the store will never take blocks no key or search."""
    try:
        yield
    except NotCopied as error:
        log.warning("%s", error)


class Guard:
    """Keeps a wrapped store in step with Ambit, and its answers inside the caller's scope.

    Args:
        binding: The adapter's binding.
        shelf: The wrapped store.
        strong: The similarity from which another project's best hit is a bleed.
    """

    def __init__(self, binding: Binding, shelf: Shelf, strong: float = STRONG) -> None:
        self.binding = binding
        self._shelf = shelf
        self._owners = Owners(binding)
        self._mirror = Mirror(binding, shelf, self._owners)
        self._bleeds = SimilarityBleeds(binding, strong)
        self._older = OlderRows(binding, shelf, self._mirror)
        self._backlogs: Cache[str, Backlog] = Cache()
        self._purging = threading.Lock()
        self.location = binding.workspace.location
        attach(self)
        forks.watch(self)

    def after_fork(self) -> None:
        """Start again in a child process, where another thread's lock would never be released."""
        self._backlogs = Cache()

    # One key at a time

    def settle(self, agent: Agent, paths: Iterable[str]) -> None:
        """Make Ambit and the wrapped store agree on these `paths`, before `agent` reads them."""
        for path in dict.fromkeys(paths):
            namespace, key = split_path(path)
            with _going_on():
                if self._mirror.settle(self._mirror.place(agent, namespace), key).hidden:
                    self._older.warn()

    def read(self, agent: Agent, path: str, per_user: bool) -> Entry | None:
        """Read a `path` as `agent`, with Ambit and the wrapped store agreeing on it.

        `per_user` is as for `Agent.read`.
        """
        namespace, key = split_path(path)
        place = self._mirror.place(agent, namespace)
        if (copied := self._mirror.unedited(place, path)) is None:
            self.settle(agent, [path])
        entry = agent.read(path, per_user=per_user)
        if copied is None or (entry and entry.version == copied and not behind(entry)):
            return entry
        self.settle(agent, [path])  # Ambit has moved on: the row is late, or was put back
        latest = place.peek(key)
        is_outdated = latest and latest.version != (entry and entry.version)
        return agent.read(path, per_user=per_user) if is_outdated else entry

    def slot(self, agent: Agent, path: str) -> Slot:
        """Where the copy of `agent` is, once the `path` has been settled."""
        return self._mirror.slots(self._mirror.place(agent, split_path(path)[0]), [path])[0]

    def commit(self, writes: Sequence[Staged]) -> list[Receipt]:
        """Commit staged `writes`, and then copy them over.

        Raises:
            InvalidInput: If one would fork a record from before Ambit, or the wrapped store
                refuses a value. None of them is kept.
            Unavailable: If the wrapped store fails. Ambit has the writes, and copies them later.
        """
        keys = [
            (self._mirror.place(agent, namespace), key)
            for agent, write in writes
            for namespace, key in [split_path(write.path)]
        ]
        for _, write in writes:
            self._shelf.check(write.path, write.value)
        before = [self._before_writing(place, key) for place, key in keys]
        receipts = self.binding.workspace.commit([write for _, write in writes])
        try:
            for place, key in keys:
                self._mirror.settle(place, key)
        except Refused as error:
            for (place, key), receipt, entry in zip(keys, receipts, before, strict=True):
                if receipt and receipt.version:
                    self._mirror.undo(place, key, receipt.version, entry)
                    self._copy_over(place, [key])
            cause = error.__cause__
            raise InvalidInput(f"the wrapped store refused the write: {cause!r:.200}") from cause
        except Exception as error:
            for place, key in keys:
                self._backlog(place).add(key)
            if isinstance(error, NotCopied):
                raise
            raise NotCopied(not_copied(error)) from error
        for place in {place.tag: place for place, _ in keys}.values():
            self._copy_over(place, self._backlog(place).take())
        return receipts

    def _before_writing(self, place: MirroredScope, key: str) -> Entry | None:
        with _going_on():
            entry, hidden = self._mirror.settle(place, key)
            if hidden and entry is None:
                raise unadopted(f"{place.namespace}/{key}")
            return entry
        return place.peek(key)

    def catch_up(self, agent: Agent, namespace: str) -> None:
        """Copy over what changed for `agent` in a `namespace`, by any route or process."""
        place = self._mirror.place(agent, namespace)
        backlog = self._backlog(place)
        with backlog.lock:  # a search beside this one must not run ahead of the copies
            backlog.follow(place)
            self._copy_over(place, backlog.take())

    def _backlog(self, place: MirroredScope) -> Backlog:
        known = self._backlogs.get(place.tag)
        return known or self._backlogs.put(place.tag, Backlog(), replace=False)

    def _copy_over(self, place: MirroredScope, keys: Iterable[str]) -> None:
        left = set(keys)
        try:
            for key in sorted(left):
                with _going_on():
                    try:
                        self._mirror.settle(place, key)
                    except Refused as error:  # it stays in Ambit, and is not tried again
                        log.warning("the wrapped store refused %r: %r", key, error.__cause__)
                    left.remove(key)
        finally:
            for key in left:
                self._backlog(place).add(key)

    # Searching

    def search(
        self,
        reader: Reader,
        find: Callable[[int], Sequence[Row]],
        limit: int,
        offset: int = 0,
        where: Callable[[Row], bool] | None = None,
    ) -> list[Hit]:
        """The best permitted hits, which count as read. Call `catch_up` first.

        Args:
            reader: Who searches.
            find: Runs the search for its best `n` rows. It is asked for more until `limit` is
                filled, and always from the top: vector indexes run dry when paged by offset.
            limit: How many hits to return.
            offset: How many to skip first.
            where: A test of the rows, for what the wrapped store cannot filter by itself.
        """
        wanted = offset + limit if limit > 0 else 0
        return self._read(self._best(reader, find, wanted, where)[offset:])

    def candidates(
        self,
        reader: Reader,
        find: Callable[[int], Sequence[Row]],
        limit: int,
        where: Callable[[Row], bool] | None = None,
        withheld_too: bool = False,
    ) -> list[Row]:
        """The rows that `search` would give, for a store that ranks them again. None is read.

        Args:
            reader: As for `search`.
            find: Likewise.
            limit: Likewise.
            where: Likewise.
            withheld_too: Keep the rows of withheld entries, for the caller to blank.
        """
        return [row for _, row in self._best(reader, find, limit, where, withheld_too)]

    def _best(
        self,
        reader: Reader,
        find: Callable[[int], Sequence[Row]],
        wanted: int,
        where: Callable[[Row], bool] | None,
        withheld_too: bool = False,
    ) -> list[tuple[Agent, Row]]:
        asked, found = wanted, -1
        kept: list[tuple[Agent, Row]] = []
        while wanted > 0:
            rows = find(asked)
            permitted = self._permitted(reader, [*filter(where, rows)], judge_best=found < 0)
            kept, disagreed = self._agreed(permitted, wanted, withheld_too)
            if disagreed:  # a row was rewritten or removed, so its rank no longer holds
                rows = find(asked)
                permitted = self._permitted(reader, [*filter(where, rows)])
                kept = self._agreed(permitted, wanted, withheld_too)[0]
            # A vector index may return a short page and have more, which is worth asking for only
            # if rows were left out of this one.
            may_have_more = len(rows) >= asked or (
                len(kept) < len(rows) and any(row.score is not None for row in rows)
            )
            if len(kept) >= wanted or not may_have_more or len(rows) <= max(found, 0):
                break
            found, asked = len(rows), asked * 8
        return kept

    def visible(self, reader: Reader, rows: Sequence[Row]) -> list[Row]:
        """Those `rows` that the `reader` could read. Nothing is adopted, or counts as read."""
        return [row for _, row in self._permitted(reader, rows)]

    def _permitted(
        self, reader: Reader, rows: Sequence[Row], judge_best: bool = False
    ) -> list[tuple[Agent, Row]]:
        paired = [(reader(r.slot.path) if callable(reader) else reader, r) for r in rows]
        readable = [(agent, row) for agent, row in paired if agent is not None]
        if not readable:
            return []
        owners = self._mirror.owners_of(readable[0][0], [row for _, row in readable])
        permitted = []
        inherits: dict[tuple[str, str | None], bool] = {}
        place_of = cache(self._mirror.place)
        for (agent, row), owner in zip(readable, owners, strict=True):
            path = row.slot.path
            place = place_of(agent, split_path(path)[0])
            if owner is None:
                if (heir := (place.tag, self._shelf.label_user(path))) not in inherits:
                    inherits[heir] = self._mirror.inherits(place, path, None)
                is_own = inherits[heir]
            else:
                is_own = owner.tag == place.tag or self._mirror.inherits(place, path, owner)
            if is_own:
                permitted.append((agent, row))
            elif owner is None or self._mirror.reader_of(path, owner):
                self._older.warn()
            elif judge_best and row is rows[0]:
                self._judge(agent, row, owner)
        return permitted

    def _judge(self, agent: Agent, best: Row, owner: Owner) -> None:
        namespace, key = split_path(best.slot.path)
        if (best.score or 0) >= self._bleeds.strong and self._bleeds.watched(agent, namespace):
            scope = self._owners.scope_of(namespace, owner.tag)
            if scope is not None and not self._has_ended(best, scope):
                self._bleeds.report(agent, namespace, best.score, key, scope)

    def _has_ended(self, row: Row, scope: Scope) -> bool:
        """Whether a row is the copy of an entry that has gone, in a store that keeps every copy."""
        if not self._shelf.append_only or row.version is None:
            return False
        namespace, key = split_path(row.slot.path)
        reader = self.binding.workspace.operator("ambit", scope)
        page = reader.entries(namespace, keys=[key], peek=True)
        return not (page.entries or page.withheld)

    def _agreed(
        self, permitted: list[tuple[Agent, Row]], wanted: int, withheld_too: bool
    ) -> tuple[list[tuple[Agent, Row]], bool]:
        """The first rows that match their entries, and whether any turned out not to."""
        kept: dict[str, tuple[Agent, Row]] = {}
        disagreed, remaining = False, iter(permitted)
        while some := list(islice(remaining, wanted - len(kept))):
            entries, withheld = self._entries(some, peek=True)
            for agent, row in some:
                namespace, key = split_path(row.slot.path)
                entry = entries.get(row.slot.path)
                if row.slot.path in withheld:
                    if withheld_too:
                        kept.setdefault(row.slot.path, (agent, row))
                    continue
                agrees = self._mirror.agree(entry, row)
                if not agrees or (entry and is_shadow_copy(entry)):
                    entry = self._reconcile(self._mirror.place(agent, namespace), row, key)
                    agrees = self._mirror.agree(entry, row)
                if agrees:
                    kept.setdefault(row.slot.path, (agent, row))
                else:
                    disagreed = not self._shelf.append_only
        return list(kept.values()), disagreed

    def _reconcile(
        self, place: MirroredScope, row: Row, key: str, listed: Listed = None
    ) -> Entry | None:
        if not self._shelf.append_only:
            with _going_on():
                self._mirror.settle(place, key, listed)
        else:
            [owner] = self._mirror.owners_of(place.external, [row])
            if owner is None or (owner.inherited and owner.tag != place.tag):
                self._mirror.assign(place, row, owner, Owner(place.tag, inherited=True))
        return place.peek(key)

    def _entries(
        self, rows: list[tuple[Agent, Row]], peek: bool
    ) -> tuple[dict[str, Entry], set[str]]:
        """The rows' entries by path, and the paths that the policy withholds."""
        agents = {agent.caller: agent for agent, _ in rows}
        groups = defaultdict(list)
        for agent, row in rows:
            namespace, key = split_path(row.slot.path)
            groups[agent.caller, namespace].append(key)
        entries: dict[str, Entry] = {}
        withheld: set[str] = set()
        for (caller, namespace), keys in groups.items():
            page = agents[caller].entries(namespace, keys=dict.fromkeys(keys), peek=peek)
            entries |= {entry.path: entry for entry in page}
            withheld |= {f"{namespace}/{key}" for key in page.withheld}
            self.binding.notices.tell(*withheld_notices(namespace, page.withheld))
        return entries, withheld

    def _read(self, rows: list[tuple[Agent, Row]]) -> list[Hit]:
        entries = self._entries(rows, peek=False)[0]
        hits = [Hit(row, entries[row.slot.path]) for _, row in rows if row.slot.path in entries]
        self.binding.notices.tell(*(hit.entry.notice for hit in hits))
        return hits

    # Records from before Ambit

    def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        only: Callable[[Row], bool] | None = None,
        dry_run: bool = False,
        by: Callable[[Row], Ids | None] | None = None,
        observed: bool = False,
    ) -> Adoption:
        """Give the records that no scope owns to one.

        Args:
            project_id: Its project. By default, the caller's.
            user_id: Its user, likewise.
            only: Chooses which rows.
            dry_run: Only say what would be done.
            by: Gives each row its own ids, or None to leave it unassigned.
            observed: Give each row to the one scope that used it in shadow.
        """
        check_observed(observed, project_id, user_id, by)
        if observed:
            return self._older.adopt_observed(filter(only, self._shelf.rows()), dry_run)
        return self._older.adopt(project_id, user_id, only, dry_run, by)

    def has_unassigned(self) -> bool:
        """Whether a purge would pass over a row that was used in shadow, since no scope owns it."""
        rows = self._shelf.removable() if self._shelf.append_only else self._shelf.rows()
        return any(self._older.adopt_observed(rows, dry_run=True))

    def leave_shadow(self, agent: Agent, namespace: str) -> None:
        """Check all the entries that `agent` has in a `namespace` from shadow against the store."""
        self._mirror.leave_all(self._mirror.place(agent, namespace))

    def may_inherit(self, agent: Agent, namespace: str, user: str | None = None) -> bool:
        """Whether `agent` could be the heir in a `namespace`, of records labelled for a `user`."""
        return self.binding.is_heir(self.binding.membership(agent, namespace)[0], user)

    def is_heir(self, agent: Agent, namespace: str, user: str | None = None) -> bool:
        """As `may_inherit`, for the same `agent`, `namespace` and `user`, and known to be so."""
        scope = self.binding.membership(agent, namespace)[0]
        return self._mirror.heirs.inherits(agent, namespace, scope, user, claim=False)

    def take_in_older(self, agent: Agent) -> None:
        """Give Ambit an entry for each row that `agent` may read and that has none yet."""
        rows = list(self._shelf.rows())
        listed = {row.slot: row for row in rows}
        permitted = self._permitted(agent, rows)
        entries = self._entries(permitted, peek=True)[0]
        for _, row in permitted:
            namespace, key = split_path(row.slot.path)
            if row.slot.path not in entries:
                self._reconcile(self._mirror.place(agent, namespace), row, key, listed)

    def settle_all(self, namespaces: Iterable[str]) -> None:
        """Settle each entry of some `namespaces` whose row has gone or was never written.

        This covers every scope, and does nothing without an operator's access.
        """
        held = {row.slot for row in self._shelf.rows()}
        for namespace in namespaces:
            for scope in self.binding.scopes(namespace):
                place = MirroredScope(
                    namespace, scope, self.binding.workspace.operator(EXTERNAL, scope)
                )
                keys = {f"{namespace}/{key}": key for key in place.external.keys(namespace)}
                slots = self._mirror.slots(place, keys)
                self._copy_over(place, (keys[slot.path] for slot in slots if slot not in held))

    def refill(self, addresses: Sequence[Address]) -> None:
        """Copy over the entries at some `addresses`, which an operator has changed."""
        for namespace, scope, key in addresses:
            if namespace == self.binding.namespace and self.binding.is_operator:
                external = self.binding.workspace.operator(EXTERNAL, scope)
                try:
                    self._mirror.settle(MirroredScope(namespace, scope, external), key)
                except NotCopied as error:  # the store's own error says more
                    raise error.__cause__ or error from None

    def purge(self) -> int:
        """Remove the rows of erased, deleted and expired entries. Returns how many.

        This takes an operator's access. Without it, each row goes when its scope next meets it.
        """
        with holding(self._purging):
            # Rows before entries: a copy is made only once its entry is there.
            rows = list(self._shelf.removable())
            owners = zip(
                rows, self._mirror.owners_of(self.binding.workspace.operator(), rows), strict=True
            )
            copies = [(row, owner.tag, row.slot.path) for row, owner in owners if owner]
            found = self._owners.entries_behind(copies)
            stale = (
                (row, scope) for row, scope, entry in found if not self._mirror.agree(entry, row)
            )
            if not self._shelf.append_only:
                count = sum(self._purged(row, scope) for row, scope in stale)
            elif count := len(doomed := [row for row, _ in stale]):
                self._shelf.discard(doomed)
            self._shelf.purge_traces()
            return count

    def left_behind(self, addresses: Sequence[Address]) -> list[str]:
        """Names a store that cannot remove its copies of what was erased at some `addresses`."""
        name = self._shelf.indelible
        if name and any(each.namespace == self.binding.namespace for each in addresses):
            return [f"a wrapped {name} (its copies are hidden, but it cannot remove them)"]
        return []

    def _purged(self, row: Row, scope: Scope | None) -> bool:
        namespace, key = split_path(row.slot.path)
        operator = self.binding.workspace.operator
        if scope is None and (owner := self._mirror.owners_of(operator(), [row])[0]):
            scope = self._owners.scope_of(namespace, owner.tag)  # it may have been written since
        if scope is None:
            self._shelf.remove(row.slot)
        else:
            self._mirror.settle(MirroredScope(namespace, scope, operator(EXTERNAL, scope)), key)
        return self._shelf.fetch([row.slot]) == [None]
