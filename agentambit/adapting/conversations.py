"""Which project and user a conversation belongs to, when the framework keeps its messages.

One that is stored under an id is claimed through `Conversations`. One that travels as a blob of
state carries a `stamp`. Either way another scope is refused, whatever `on_bleed` says: an empty
answer would invite it to overwrite the conversation.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime, timedelta

from agentambit._util.caching import Cache
from agentambit._util.event_loop import off_loop
from agentambit._util.striped_locks import StripedLocks
from agentambit.adapting.binding import Binding
from agentambit.adapting.bleeds import refuse_foreign
from agentambit.adapting.heirs import Heirs, unadopted
from agentambit.adapting.owners import Adoption, Ids, Owner, Owners, chosen_ids, tag_of
from agentambit.adapting.uses import Uses, check_observed, is_shadow_copy, sole
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.client.erasure import attach
from agentambit.errors import VersionConflict
from agentambit.model import Kind
from agentambit.model.config import THREAD_NOTE
from agentambit.model.names import DEFAULT, EXTERNAL, MAX_ID, MIRRORED, Scope, digest

_DELETED = "deleted from the wrapped store"
_RETENTION_SLACK = 0.01
"""A conversation's entry is renewed daily, or once this much of its retention has passed."""


def stamp(agent: Agent, scope: Scope) -> dict[str, str]:
    """What to save with the state of `agent` in a `scope`, to say whose it is."""
    ids = {"project_id": agent.project_id or DEFAULT, "user_id": agent.user_id or DEFAULT}
    return ids | {"scope": scope}


def check_stamp(agent: Agent, path: str, own: Mapping[str, str], found: Mapping[str, str]) -> None:
    """Refuse `agent` the state for a `path` if the stamp `found` on it is not its `own`.

    The stamps' ids are compared, with any `owner` that the adapter has added. A stamp that holds
    only a scope is compared by that.
    """
    fields = [name for name in ("owner", "project_id", "user_id") if name in found] or ["scope"]
    if any(found[name] != own[name] for name in fields):
        refuse_foreign(agent, path, found["scope"], found.get("key"))


class Conversations:
    """Keeps each conversation of a wrapped store with the scope that started it.

    `Owners` decides whose it is. An entry in that scope shows it to operators, and can expire or be
    erased. One that has an owner and no entry has ended, and is deleted before it is used again.
    Every method that takes an `agent` raises `Blocked` for another scope's conversation, and
    `InvalidInput` for one from before Ambit that it does not inherit.

    Args:
        binding: The binding whose namespace holds those entries.
        stored: Lists the ids of the conversations in the wrapped store.
        exists: Whether the wrapped store has one.
        delete: Deletes one from the wrapped store.
    """

    def __init__(
        self,
        binding: Binding,
        stored: Callable[[], Iterable[str]],
        exists: Callable[[str], bool],
        delete: Callable[[str], object],
    ) -> None:
        self._binding, self._stored, self._exists, self._delete = binding, stored, exists, delete
        self._owners = Owners(binding)
        self._heirs = Heirs(binding, self._owners)
        self._uses = Uses(binding, self._owners)
        self._recorded: Cache[str, datetime] = Cache()
        self._locks = StripedLocks()
        self.location = binding.workspace.location
        attach(self)

    def check(self, agent: Agent, conversation: str) -> Owner | None:
        """Refuse `agent` another scope's `conversation`. Returns its owner, if it has one.

        It never calls the wrapped store, which may be locked while it lists.
        """
        self._tag(agent)  # refuses an outsider even when the conversation is new
        owner = self._owners.of(agent, [conversation]).get(conversation)
        self._require(agent, conversation, owner)
        return owner

    def read(self, agent: Agent, conversation: str) -> None:
        """As `check`, and audited. Call it before `agent` looks at the `conversation`."""
        with self._locks[conversation]:
            self._entry(agent, conversation)

    @contextmanager
    def reading(self, agent: Agent, conversation: str) -> Iterator[None]:
        """Let `agent` read a `conversation` in the block, unless it is claimed meanwhile."""
        self.read(agent, conversation)
        yield
        self.check(agent, conversation)

    @asynccontextmanager
    async def areading(self, agent: Agent, conversation: str) -> AsyncIterator[None]:
        """`reading` for async code, with the same `agent` and `conversation`."""
        await off_loop(self.read, agent, conversation)
        yield
        await off_loop(self.check, agent, conversation)

    def claim(
        self, agent: Agent, conversations: Collection[str], reading: Collection[str] = ()
    ) -> None:
        """Claim `conversations` for `agent` before it writes, and check those it is `reading`.

        If any is another scope's already, none is claimed.
        """
        if len(conversations) + len(reading) > 1:
            for each in (*reading, *conversations):
                self._admit(agent, each)
        for each in reading:
            self.read(agent, each)
        for each in conversations:
            self._claim(agent, each)

    def before_deleting(self, agent: Agent, conversations: Iterable[str]) -> list[str]:
        """Claim for `agent` those of some `conversations` that have been used, and return them."""
        used = [each for each in conversations if self._admit(agent, each) or self._exists(each)]
        self.claim(agent, used)
        return used

    def after_deleting(self, agent: Agent, conversations: Iterable[str]) -> None:
        """Delete the entry of `agent` for each of the `conversations` of which nothing is left."""
        for each in conversations:
            with self._locks[each]:
                if not self._exists(each):
                    self._recorded.pop(each)
                    path = self._path(each)
                    if entry := agent.read(path, own_scope_only=True):
                        write = agent.stage(path, None, Kind.DELETE, entry.version, reason=_DELETED)
                        with suppress(VersionConflict):  # it is in use again
                            agent.commit([write])

    def may_list(self, agent: Agent, conversation: str) -> bool:
        """Whether a listing of all conversations for `agent` may include this `conversation`."""
        if (owner := self._owners.of(agent, [conversation]).get(conversation)) is None:
            return self._inherits(agent, conversation)
        return owner.tag == self._tag(agent) and (
            agent.read(self._path(conversation), own_scope_only=True) is not None
            or self._was_deleted(agent, conversation)
        )

    def adopt(
        self,
        project_id: str | None,
        user_id: str | None,
        dry_run: bool = False,
        by: Callable[[str], Ids | None] | None = None,
        observed: bool = False,
    ) -> Adoption:
        """Give each conversation without an owner to a project and user.

        Args:
            project_id: The project. By default, the caller's.
            user_id: The user, likewise.
            dry_run: Only say what would be done.
            by: Gives each conversation its own ids, or None to leave it unassigned.
            observed: Give each to the one scope that used it in shadow.
        """
        check_observed(observed, project_id, user_id, by)
        if observed:
            return self._adopt_observed(dry_run)
        given, app_of = self._binding.adopter(project_id, user_id), self._binding.app_of
        stored = sorted(self._stored())
        owned = self._owners.of(app_of(*given), stored)
        chosen = {
            each: ids
            for each in stored
            if each not in owned and (ids := chosen_ids(by, each, given))
        }
        for each, ids in () if dry_run else chosen.items():
            self._claim(app_of(*ids), each, adopting=True)
        return Adoption(list(chosen), [])

    def _adopt_observed(self, dry_run: bool) -> Adoption:
        operator, stored = self._binding.workspace.operator, sorted(self._stored())
        users = self._uses.scopes(dict.fromkeys(stored, self._binding.namespace))
        owned, done = self._owners.of(operator(), users), Adoption([], [])
        for each in (each for each in stored if each in users and each not in owned):
            if (scope := sole(users[each])) is None:
                done.leave(each, users[each])
                continue
            if not dry_run:
                self._claim(operator(EXTERNAL, scope), each, adopting=True)
            done.adopted.append(each)
        return done

    def has_unassigned(self) -> bool:
        """Whether the store has a conversation that was used in shadow, and that no scope owns."""
        return any(self._adopt_observed(dry_run=True))

    def purge(self) -> int:
        """Delete the conversations whose entry was erased or has expired. Returns how many."""
        operator = self._binding.workspace.operator
        owners = self._owners.of(operator(), self._stored())
        copies = [(each, owner.tag, self._path(each)) for each, owner in owners.items()]
        ended = [
            each
            for each, scope, entry in self._owners.entries_behind(copies)
            if entry is None
            and (scope is None or not self._was_deleted(operator(scope=scope), each))
        ]
        for each in ended:
            self._end(each)
        return len(ended)

    def _claim(self, agent: Agent, conversation: str, adopting: bool = False) -> None:
        now, days = agent.now(), self._binding.membership(agent)[1].retention_days
        due = now - timedelta(days=min(1, days * _RETENTION_SLACK) if days else 1)
        with self._locks[conversation]:  # a run saves from several threads at once
            if (self._recorded.get(conversation) or due) > due:
                self.check(agent, conversation)
                return
            entry = self._entry(agent, conversation, adopting)
            renewed = entry.written_at if entry else due
            if renewed <= due:  # before the claim, or the conversation would count as ended
                agent.update(self._path(conversation), lambda _: {THREAD_NOTE: conversation})
            owner = self._owners.claim(agent, conversation, Owner(self._tag(agent)))
            if owner.tag != self._tag(agent):
                agent.expire(self._binding.namespace, [key_of(conversation)])
            self._require(agent, conversation, owner)
            if entry and is_shadow_copy(entry):
                agent.annotate(self._binding.namespace, {entry.key: {MIRRORED: entry.version}})
            self._recorded.put(conversation, now if renewed <= due else renewed)

    def _admit(self, agent: Agent, conversation: str) -> Owner | None:
        """As `check`, and refuses a conversation from before Ambit to any scope but the heir."""
        if (owner := self.check(agent, conversation)) or not self._exists(conversation):
            return owner
        owner = self.check(agent, conversation)  # it may have been started a moment ago
        if owner is None and not self._inherits(agent, conversation):
            raise unadopted(self._path(conversation))
        return owner

    def _entry(self, agent: Agent, conversation: str, adopting: bool = False) -> Entry | None:
        # The owner first, since an entry is written before its claim.
        owner = (self.check if adopting else self._admit)(agent, conversation)
        entry = agent.read(self._path(conversation), own_scope_only=True)
        if owner and not entry:
            self._recorded.pop(conversation)
            if not self._was_deleted(agent, conversation):
                self._end(conversation)
        return entry

    def _inherits(self, agent: Agent, conversation: str) -> bool:
        if users := self._uses.by_key(agent, [conversation]).get(conversation):
            return users == [self._tag(agent)]
        scope = self._binding.membership(agent)[0]
        return self._heirs.inherits(agent, self._binding.namespace, scope)

    def _was_deleted(self, agent: Agent, conversation: str) -> bool:
        """If so it has not ended: another store in this namespace may have one of the same id."""
        last = next(iter(agent.history(self._path(conversation), own_scope_only=True)), None)
        return last is not None and last.deleted and last.reason == _DELETED

    def _end(self, conversation: str) -> None:
        self._recorded.pop(conversation)
        self._delete(conversation)

    def _require(self, agent: Agent, conversation: str, owner: Owner | None) -> None:
        if owner is not None and owner.tag != self._tag(agent):
            scope = self._owners.scope_of(self._binding.namespace, owner.tag)
            refuse_foreign(agent, self._path(conversation), scope)

    def _tag(self, agent: Agent) -> str:
        return tag_of(self._binding.namespace, self._binding.membership(agent)[0])

    def _path(self, conversation: str) -> str:
        return f"{self._binding.namespace}/{key_of(conversation)}"


def key_of(conversation: str) -> str:
    """The key of the entry for a `conversation`."""
    fits = 0 < len(conversation) <= MAX_ID
    return conversation if fits else f"{conversation[:MAX_ID]}~{digest(conversation)}"
