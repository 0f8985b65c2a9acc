"""Which scope owns a name that all scopes have in common: a wrapped store's row, or a thread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeVar

from agentambit._util.caching import Cache
from agentambit.adapting.binding import Binding
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.errors import Damaged, InvalidInput, VersionConflict
from agentambit.model import Kind, values
from agentambit.model.config import OWNER_NOTE
from agentambit.model.names import Scope, check_name, digest, split_path
from agentambit.model.requests import Write

T = TypeVar("T")
_NAMESPACE_DIGITS = 4


@lru_cache(maxsize=4096)
def tag_of(namespace: str, scope: Scope) -> str:
    """A name for a `scope` of a `namespace` that tells nothing of its ids."""
    return digest(namespace)[:_NAMESPACE_DIGITS] + digest(namespace, scope)


def is_tag_in(namespace: str, tag: str) -> bool:
    """Whether a `tag` names a scope of this `namespace`."""
    return tag[:_NAMESPACE_DIGITS] == digest(namespace)[:_NAMESPACE_DIGITS]


Ids = Mapping[str, str | None]
"""What `adopt(by=...)` returns for a record: its `project_id`, its `user_id`, or both.

A record for which either is None is left unassigned.
"""


class _Lists(NamedTuple):
    adopted: list[str]
    skipped: list[str]


class Adoption(_Lists):
    """What `adopt` did, or in a dry run would do. It unpacks as `adopted, skipped`.

    Args:
        adopted: What was given to a scope.
        skipped: Left unassigned, because the scope has a value of its own at that path, Ambit
            cannot store it, or several scopes used it.
        shared: Under `observed=True`, each of the last with those scopes.
    """

    shared: dict[str, list[Scope]]

    def __new__(
        cls, adopted: list[str], skipped: list[str], shared: dict[str, list[Scope]] | None = None
    ) -> Self:
        adoption = super().__new__(cls, adopted, skipped)
        adoption.shared = shared or {}
        return adoption

    def __repr__(self) -> str:
        return super().__repr__()[:-1] + (f", shared={self.shared})" if self.shared else ")")

    def leave(self, name: str, scopes: list[Scope]) -> None:
        """List a `name` as left unassigned, since all these `scopes` have used it."""
        self.skipped.append(name)
        self.shared[name] = scopes


def chosen_ids(
    by: Callable[[T], Ids | None] | None, record: T, given: tuple[str | None, str | None]
) -> tuple[str | None, str | None] | None:
    """The project and user that `by` chooses for a `record`, filled in from those `given`."""
    if by is None:
        return given
    if (ids := by(record)) is None:
        return None
    if not isinstance(ids, Mapping) or ids.keys() - {"project_id", "user_id"}:
        raise InvalidInput(
            f"by= must return a dict of project_id, user_id or both, or None, not {ids!r:.80}"
        )
    if None in ids.values():  # a label that the record lacks is no reason to pool it
        return None
    for what, name in ids.items():
        check_name(what, name)
    return ids.get("project_id", given[0]), ids.get("user_id", given[1])


class Owner(NamedTuple):
    """The scope that owns a name, by its tag."""

    tag: str
    inherited: bool = False
    """The heir has only read this older record, so `adopt` may still assign it."""


def tag_written(write: Write) -> str | None:
    """The scope that a write speaks for, or None if `Owners` would never make it."""
    if (
        write.kind is not Kind.SET
        or not write.annotations
        or values.decode(write.value) != OWNER_NOTE
    ):
        return None
    noted_for, is_removal, _ = split_path(write.path)[1].partition("-")
    match values.decode(write.annotations):
        case {"removed": int(), **rest} if is_removal and not rest:
            return noted_for
        case {"tag": str(tag), "inherited": bool(), **rest} if not is_removal and not rest:
            return None if write.expected_version is None else tag
    return None


def gives_way(claim: Entry, tag: str, take_over: bool) -> bool:
    """Whether a stored claim may be replaced by this scope's."""
    facts = claim.annotations
    return bool(facts.get("inherited", True)) and (take_over or facts.get("tag", tag) == tag)


def _removal_key(name: str, tag: str) -> str:
    return f"{tag}-{digest(name)}"


class Owners:
    """Gives each name that all scopes have in common, such as a thread id, to one of them.

    Claims are kept in a shared namespace, since one must exclude every other scope. Keys are
    digests and facts are annotations, so no memory tool can read or change either. Each method
    takes the `agent` that it acts for.

    Args:
        binding: The binding whose namespace the names belong to.
    """

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._final: Cache[str, Owner] = Cache(50_000)
        self._scopes: Cache[str, Scope] = Cache(50_000)

    def scope_of(self, namespace: str, tag: str) -> Scope | None:
        """The scope with this `tag` in a `namespace`, if it has entries and may be known."""
        if self._scopes.get(tag) is None:
            for scope in self._binding.scopes(namespace):
                self._scopes.put(tag_of(namespace, scope), scope)
        return self._scopes.get(tag)

    def remembered(self, name: str) -> Owner | None:
        """The owner of a `name`, if this process has seen it and it can never change."""
        return self._final.get(name)

    def of(self, agent: Agent, names: Iterable[str]) -> dict[str, Owner]:
        """The owners of those `names` that have one, looked up for `agent`."""
        known = {name: self._final.get(name) for name in names}
        unknown = {digest(name): name for name, owner in known.items() if owner is None}
        for entry in self._peek(agent, unknown):
            known[unknown[entry.key]] = self._owner(unknown[entry.key], entry)
        return {name: owner for name, owner in known.items() if owner is not None}

    def claim(self, agent: Agent, name: str, wanted: Owner, *, take_over: bool = False) -> Owner:
        """Have `agent` make `wanted` the owner of a `name` unless it has one, and return who it is.

        With `take_over`, an owner that only inherited the name gives it up.
        """
        key = digest(name)
        while (owner := self._final.get(name)) is None:
            entry = next(iter(self._peek(agent, [key])), None)
            owner = self._owner(name, entry) if entry else None
            if entry and owner and (owner == wanted or not gives_way(entry, wanted.tag, take_over)):
                break
            with suppress(VersionConflict):
                self._write(agent, key, wanted._asdict(), entry.version if entry else 0)
                return wanted if wanted.inherited else self._final.put(name, wanted)
        return owner

    def note_removal(self, agent: Agent, name: str, tag: str, version: int) -> None:
        """Have `agent` note that the delete `version` of a `name` by the scope `tag` was copied."""
        self._write(agent, _removal_key(name, tag), {"removed": version}, None)

    def removal(self, agent: Agent, name: str, tag: str) -> int | None:
        """The version that `note_removal` last noted for a `name` and `tag`, asked as `agent`."""
        entries = self._peek(agent, [_removal_key(name, tag)])
        return entries[0].annotations.get("removed") if entries else None

    def entries_behind(
        self, copies: Iterable[tuple[T, str, str]]
    ) -> Iterator[tuple[T, Scope | None, Entry | None]]:
        """Find the live entry, if any is left, behind each of some `copies` kept elsewhere.

        Each is given with its owner's tag and its entry's path, and comes back with that scope and
        entry. One whose tag is another namespace's is passed over.

        Raises:
            InvalidInput: Without an operator's access, to which every entry would look ended.
        """
        groups: dict[tuple[str, str], list[tuple[T, str]]] = defaultdict(list)
        for copy, tag, path in copies:
            namespace, key = split_path(path)
            if is_tag_in(namespace, tag):
                groups[namespace, tag].append((copy, key))
        if groups and not self._binding.is_operator:
            raise InvalidInput("purging needs an operator's token")
        for (namespace, tag), group in groups.items():
            live: dict[str, Entry] = {}
            damaged: tuple[str, ...] = ()
            if (scope := self.scope_of(namespace, tag)) is not None:
                operator = self._binding.workspace.operator(scope=scope)
                page = operator.entries(namespace, keys={key for _, key in group}, peek=True)
                live, damaged = {entry.key: entry for entry in page}, page.damaged
            yield from ((copy, scope, live.get(key)) for copy, key in group if key not in damaged)

    def _owner(self, name: str, entry: Entry) -> Owner | None:
        if "tag" not in entry.annotations:
            return None
        owner = Owner(entry.annotations["tag"], entry.annotations["inherited"])
        return owner if owner.inherited else self._final.put(name, owner)

    def _peek(self, agent: Agent, keys: Iterable[str]) -> list[Entry]:
        if not (keys := list(keys)):
            return []
        namespace = self._binding.owners_namespace
        page = self._binding.bookkeeper(agent).entries(namespace, keys=keys, peek=True)
        if page.damaged:  # taking it for absent would hand the record to anyone
            raise Damaged(f"{namespace}/{page.damaged[0]} is damaged; run `ambit check`")
        return page.entries

    def _write(self, agent: Agent, key: str, facts: dict[str, Any], over: int | None) -> None:
        bookkeeper, path = (
            self._binding.bookkeeper(agent),
            f"{self._binding.owners_namespace}/{key}",
        )
        bookkeeper.commit(
            [bookkeeper.stage(path, OWNER_NOTE, expected_version=over, annotations=facts)]
        )
