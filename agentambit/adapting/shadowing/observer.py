"""Recording a call that the app's store has answered, as Ambit would have decided it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from agentambit._util.caching import Cache
from agentambit.adapting.binding import Binding
from agentambit.adapting.bleeds import SimilarityBleeds
from agentambit.adapting.memory import Memory
from agentambit.adapting.owners import Owners, tag_of
from agentambit.adapting.uses import Uses
from agentambit.adapting.wrapping.guard import Staged
from agentambit.adapting.wrapping.shelf import Row, Shelf
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry, Receipt
from agentambit.errors import Blocked, VersionConflict
from agentambit.model import Kind, values
from agentambit.model.names import EXTERNAL, digest, split_path

_REFUSED = "refused_in_shadow"
"""An annotation: a digest of the value that the store took, and that Ambit would have refused."""
_OVERTAKING, _MOST_OVERTAKING = timedelta(seconds=5), 20


class Observer(Memory):
    """A `Memory` in Ambit alone that follows the app's store, and never changes it.

    Args:
        binding: A binding on the workspace that `Shadow` supplies.
        shelf: Names and compares the store's rows.
    """

    def __init__(self, binding: Binding, shelf: Shelf) -> None:
        super().__init__(binding)
        self.shelf, self._owners = shelf, Owners(binding)
        self._uses, self._bleeds = Uses(binding, self._owners), SimilarityBleeds(binding)
        self._followed: Cache[tuple[str, str], str] = Cache(50_000)
        """For a scope's tag and a path, a digest of the row that has been dealt with."""
        self._used: Cache[tuple[str, str], bool] = Cache(50_000)

    def use(self, agent: Agent, path: str, name: str | None = None) -> None:
        """Note that `agent` has read or written the row at a `path`, or with this `name`."""
        self._use(agent, self._tag(agent, path), path, name)

    def _use(self, agent: Agent, tag: str, path: str, name: str | None = None) -> None:
        if not self._used.get((tag, path)):
            self._uses.note(agent, tag, name or self.shelf.address(path))
            self._used.put((tag, path), True)

    def follow(self, agent: Agent, path: str, row: Row | None) -> bool:
        """Note the `row` that `agent` was given for a `path`, and return whether to read the entry.

        If a write has overtaken that row, reading would say that `agent` had seen the write.
        """
        tag = self._tag(agent, path)
        if row is not None:
            self._use(agent, tag, path)
        return self._take_in(agent, tag, path, row)

    def commit(self, staged: Sequence[Staged]) -> list[Receipt]:
        """Judge `staged` writes, which the store has taken whatever the outcome."""
        prints = [(agent, write.path, digest(bytes(write.value))) for agent, write in staged]
        for agent, write in staged:
            self._followed.pop((self._tag(agent, write.path), write.path))
            if write.kind is not Kind.DELETE and not self.shelf.append_only:
                self.use(agent, write.path)
        try:
            receipts = super().commit(staged)
        except Blocked:
            for agent, path, value in prints:  # or the next read would take it for an outside edit
                namespace, key = split_path(path)
                self._external(agent, namespace).annotate(namespace, {key: {_REFUSED: value}})
            raise
        for (agent, path, value), receipt in zip(prints, receipts, strict=True):
            if not receipt.merged:
                self._followed.put((self._tag(agent, path), path), value)
        return receipts

    def searched(
        self, reader: Agent | Callable[[str], Agent | None], rows: Sequence[Row]
    ) -> list[Entry]:
        """Record the `rows` that a search gave a `reader`, best first. Returns its own entries."""
        groups: dict[tuple[object, str], tuple[Agent, list[str]]] = {}
        for row in rows:
            path = row.slot.path
            if (agent := reader(path) if callable(reader) else reader) is None:
                continue
            namespace, key = split_path(path)
            tag, first = self._tag(agent, path), self.returned(agent, row)
            if first in (None, tag):
                if not self.shelf.append_only:
                    self._take_in(agent, tag, path, row)
            elif row is rows[0] and first and (scope := self._owners.scope_of(namespace, first)):
                self._bleeds.report(agent, namespace, row.score, key, scope)
            groups.setdefault((agent.caller, namespace), (agent, []))[1].append(key)
        pages = (agent.entries(each, keys=keys) for (_, each), (agent, keys) in groups.items())
        return [entry for page in pages for entry in page]

    def returned(self, agent: Agent, row: Row) -> str | None:
        """Note that a search gave `agent` a `row`. Returns the tag of its first user by key."""
        name = self.shelf.used_as(row)
        if (first := self._uses.first(agent, name)) is None:
            self._uses.note(agent, self._tag(agent, row.slot.path), name, by_search=True)
        return first

    def _take_in(self, agent: Agent, tag: str, path: str, row: Row | None) -> bool:
        """Give Ambit a change that it did not see, if the row is known to be this scope's.

        Returns False for a row that is only behind.
        """
        found = values.encode(row.value) if row else values.NOTHING
        if self._followed.get((tag, path)) == (value := digest(bytes(found))):
            return True
        namespace, key = split_path(path)
        external = self._external(agent, namespace)
        page = external.entries(namespace, keys=[key], peek=True)
        entry = next(iter(page), None)
        if entry is None:
            differs = row is not None and not (page.withheld or page.damaged)
        else:
            differs = not self._holds(entry, row) and entry.annotations.get(_REFUSED) != value
        if differs and self._is_own(agent, path, entry):
            if self._is_overtaken(external, path, entry, row):
                return False
            write = external.stage(
                path,
                row and row.value,
                Kind.SET if row else Kind.DELETE,
                entry.version if entry else 0,
                keep_ttl=row is not None,
                annotations=self.shelf.annotations(row) if row else None,
            )
            with suppress(VersionConflict):
                external.commit([write])
        self._followed.put((tag, path), value)
        return True

    def _holds(self, entry: Entry | None, row: Row | None) -> bool:
        if entry is None or entry.deleted or row is None:
            return row is None and (entry is None or entry.deleted)
        return values.same(values.encode(self.shelf.copy_of(entry)), values.encode(row.value))

    def _is_overtaken(
        self, external: Agent, path: str, entry: Entry | None, row: Row | None
    ) -> bool:
        """Whether the `row` is what the key held until a moment ago.

        Calls that run side by side are recorded in another order than the store took them in.
        """
        since = self.binding.workspace.now() - _OVERTAKING
        if entry and entry.written_at < since:
            return False
        after = max(entry.version - _MOST_OVERTAKING, 0) if entry else 0
        versions = external.history(path, after=after, own_scope_only=True)
        before: list[Entry | None] = [*versions[1:], *([] if after else [None])]
        return any(
            newer.written_at >= since and newer.agent_id != EXTERNAL and self._holds(older, row)
            for newer, older in zip(versions, before, strict=False)
        )

    def _is_own(self, agent: Agent, path: str, entry: Entry | None) -> bool:
        name, tag = self.shelf.address(path), self._tag(agent, path)
        if self._uses.by_key(agent, [name]).get(name, [tag]) != [tag]:
            return False
        if owner := self._owners.of(agent, [name]).get(name):
            return owner.tag == tag
        scope = self.binding.membership(agent, split_path(path)[0])[0]
        return entry is not None or self.binding.is_heir(scope, self.shelf.label_user(path))

    def _tag(self, agent: Agent, path: str) -> str:
        namespace = path.partition("/")[0]
        return tag_of(namespace, self.binding.membership(agent, namespace)[0])

    def _external(self, agent: Agent, namespace: str) -> Agent:
        return self.binding.external(agent, self.binding.membership(agent, namespace)[0])
