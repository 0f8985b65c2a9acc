"""Keyed memory for an adapter, kept in Ambit alone or copied to a store that the app has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agentambit.adapting.binding import Binding
from agentambit.adapting.notices import require_landed, withheld_notices
from agentambit.adapting.owners import Adoption, Ids
from agentambit.adapting.wrapping.guard import Guard, Staged
from agentambit.adapting.wrapping.shelf import Row, Shelf
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry, Receipt
from agentambit.documents import Documents
from agentambit.errors import InvalidInput, VersionConflict
from agentambit.model import Kind
from agentambit.model.config import NamespaceKind
from agentambit.model.names import APP, GROUP, MIRRORED, split_path
from agentambit.model.requests import Write
from agentambit.model.values import decode, encode


class Memory:
    """Reads and writes as whoever is calling, and passes every notice on to `binding.notices`.

    Each method acts as `agent`, which by default is the running call's handle. A write that the
    policy refuses or holds raises `Blocked`, and an outage raises `Unavailable`.

    Args:
        binding: The adapter's binding.
        wraps: A store that keeps a copy of each entry, and answers searches through `guard`.
    """

    def __init__(self, binding: Binding, wraps: Shelf | None = None) -> None:
        self.binding = binding
        self.guard = None if wraps is None else Guard(binding, wraps)

    def path(self, key: str, namespace: str | None = None) -> str:
        """The path of a `key` in a `namespace`, by default the adapter's own."""
        if not isinstance(key, str):
            raise InvalidInput(f"a key must be a string, not {type(key).__name__}")
        return f"{namespace or self.binding.namespace}/{key}"

    def documents(self, agent: Agent | None = None) -> Documents:
        """The files of `agent`. The binding is to have been made with `DOCUMENT_OPTIONS`."""
        handle = agent or self.binding.handle()
        return Documents(
            handle,
            self.binding.namespace,
            lambda writes: self.commit([(handle, w) for w in writes]),
        )

    # Reading

    def get(
        self,
        key: str,
        agent: Agent | None = None,
        namespace: str | None = None,
        per_user: bool = True,
    ) -> Entry | None:
        """The entry at a `key` of a `namespace` for `agent`, or None.

        With `per_user`, it is no bleed that another user of the project has the key.
        """
        agent, path = agent or self.binding.handle(), self.path(key, namespace)
        guard = self.guard
        entry = guard.read(agent, path, per_user) if guard else agent.read(path, per_user=per_user)
        if entry is not None and entry.notice:
            self.binding.notices.tell(entry.notice)
        return entry

    def entries(
        self, agent: Agent | None = None, namespace: str | None = None, **options: Any
    ) -> list[Entry]:
        """What `agent` has in a `namespace`, newest first. `options` are `Agent.entries`' own."""
        namespace = namespace or self.binding.namespace
        page = (agent or self.binding.handle()).entries(namespace, newest_first=True, **options)
        notices = [entry.notice for entry in page.entries if entry.notice]
        self.binding.notices.tell(*withheld_notices(namespace, page.withheld), *notices)
        return page.entries

    def items(self, key: str, agent: Agent | None = None, after: int = 0) -> list[Entry]:
        """The log that `agent` has at a `key`, such as a conversation, `after` that version."""
        return (agent or self.binding.handle()).items(self.path(key), after, per_user=True)

    # Writing

    def put(self, key: str, value: Any, agent: Agent | None = None) -> Receipt:
        """Store a `value` at a `key`, as `agent`."""
        agent = agent or self.binding.handle()
        return self.commit([(agent, agent.stage(self.path(key), value))])[0]

    def delete(self, key: str, agent: Agent | None = None) -> Receipt:
        """Remove the value at a `key`, as `agent`. The receipt is falsy if there was none."""
        agent = agent or self.binding.handle()
        return self.commit([(agent, agent.stage(self.path(key), kind=Kind.DELETE))])[0]

    def append(
        self, key: str, items: Iterable[Any], agent: Agent | None = None, *, afresh: bool = False
    ) -> None:
        """Add all of the `items` to the log at a `key` as `agent`, or none. `afresh` empties it."""
        agent, path = agent or self.binding.handle(), self.path(key)
        writes = [agent.stage(path, kind=Kind.DELETE)] if afresh else []
        writes += [agent.stage(path, item, Kind.APPEND, keep_ttl=True) for item in items]
        self.commit([(agent, write) for write in writes])

    def commit(self, staged: Sequence[Staged]) -> list[Receipt]:
        """Land `staged` writes, each given with its handle, together or not at all."""
        if not staged:
            return []
        writes = [write for _, write in staged]
        if self.binding.keeps_folders_apart:
            self._group_by_folder(writes)
        receipts = self.guard.commit(staged) if self.guard else staged[0][0].commit(writes)
        self.binding.notices.tell(*require_landed(writes, receipts))
        return receipts

    def _group_by_folder(self, writes: Sequence[Write]) -> None:
        """Do what `kind: store` does, in a namespace that the app declared without it."""
        for write in writes:
            namespace, key = split_path(write.path)
            rule = self.binding.rules().get(namespace)
            if rule and rule.kind is not NamespaceKind.STORE:
                given = decode(write.annotations) if write.annotations else {}
                write.annotations = encode(given | {GROUP: key.rpartition("/")[0]})

    def annotate(
        self, key: str, annotations: Mapping[str, Any], agent: Agent | None = None
    ) -> None:
        """Merge `annotations` into the entry at a `key` as `agent`, and into the wrapped copy."""
        agent = agent or self.binding.handle()
        outdated = {MIRRORED: None} if self.guard else {}
        agent.annotate(self.binding.namespace, {key: {**annotations, **outdated}})
        if self.guard:
            self.guard.settle(agent, [self.path(key)])

    def clear(self, agent: Agent | None = None) -> None:
        """Delete what only `agent` has written or, outside any agent, all of the scope's."""
        agent, namespace = agent or self.binding.handle(), self.binding.namespace
        everything = agent.agent_id == APP
        if self.guard and everything:
            self.guard.take_in_older(agent)
        while True:
            page = agent.entries(namespace, peek=True)
            doomed = [
                (agent, agent.stage(entry.path, None, Kind.DELETE, entry.version))
                for entry in page
                if everything or (entry.claimed_by == (agent.agent_id,) and not entry.dispute)
            ]
            with suppress(VersionConflict):  # someone wrote meanwhile, so look again
                self.commit(doomed)
                return self.binding.notices.tell(*withheld_notices(namespace, page.withheld))

    # The wrapped store

    def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        only: Callable[[Row], bool] | None = None,
        dry_run: bool = False,
        by: Callable[[Row], Ids | None] | None = None,
        observed: bool = False,
    ) -> Adoption:
        """As `Guard.adopt`: see its `project_id`, `user_id`, `only`, `dry_run`, `by`, `observed`.

        Raises:
            InvalidInput: If no store is wrapped.
        """
        if self.guard is None:
            raise InvalidInput(
                "adopt is for the records of a wrapped store, and there is no wraps="
            )
        return self.guard.adopt(
            project_id, user_id, only=only, dry_run=dry_run, by=by, observed=observed
        )

    def purge(self) -> int:
        """Remove the wrapped store's copies of entries that have ended. Returns how many."""
        return self.guard.purge() if self.guard else 0
