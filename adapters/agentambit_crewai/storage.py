"""CrewAI's `StorageBackend`, with every memory an Ambit entry."""

from __future__ import annotations

import copy
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from heapq import nlargest
from typing import Any

from crewai.memory.storage.backend import StorageBackend
from crewai.memory.types import MemoryRecord, ScopeInfo

from agentambit import AmbitError, InvalidInput
from agentambit.adapting import (
    STRONG,
    Adoption,
    Binding,
    Cache,
    ChatJudge,
    Guard,
    Ids,
    IdSource,
    Memory,
    Row,
    ScopeCaches,
    Screen,
    Shadow,
    WorkspaceLike,
    collect_notices,
    off_loop,
    shadow_of,
    shadows,
)
from agentambit.tools import explain
from agentambit_crewai import installed, namespaces
from agentambit_crewai.call_context import CallContext
from agentambit_crewai.calling import JudgeSource, calling, judge_of, memorys_model
from agentambit_crewai.comparing import Comparer, group_older
from agentambit_crewai.index import CACHE_BYTES, Index, Indexed, Wanted
from agentambit_crewai.installed import Tenant
from agentambit_crewai.notices import deliver, silenced
from agentambit_crewai.presenting import WITHHELD, FailedListing, Handled, as_hit, present
from agentambit_crewai.ranking import OwnRanking, VectorQuery, nearest
from agentambit_crewai.records import (
    Stored,
    as_path,
    folder,
    naive_utc,
    parse,
    team_folder,
    vector_of,
)
from agentambit_crewai.resets import memories_of_resetting
from agentambit_crewai.runtime import (
    Activity,
    current_activity,
    current_call,
)
from agentambit_crewai.shadowing import StorageWatch, relay_storage
from agentambit_crewai.shelf import BackendShelf
from agentambit_crewai.wrapping import ExistingRecords, Ranking, WrappedRanking
from agentambit_crewai.writing import RecordWriter, refuses

log = logging.getLogger("agentambit")

Hits = list[tuple[MemoryRecord, float]]
_FOLDERS_PER_RECALL = 20
"""CrewAI searches no more than this many of the folders that it is offered."""


class AmbitStorage(StorageBackend):
    """A CrewAI backend, for `Memory(storage=AmbitStorage())`. `install` gives every crew one.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it and may take the kickoff's inputs.
        user_id: The end user, likewise. `acting_as` overrides both.
        wraps: A backend that is kept up to date, and answers searches.
        imports: A backend that only has its records copied in.
        namespace: Where the memories are kept. It is declared on first use.
        judge: Finds contradictions between memories. It may be a CrewAI `LLM`. With no other, the
            model of the `Memory` that is saving does.
        similarity: The score from which two agents' memories are flagged until they are judged.
        shadow: Let `wraps` answer by itself, and only record. By default, as `AMBIT_SHADOW` says.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        wraps: StorageBackend | None = None,
        imports: StorageBackend | None = None,
        namespace: str = namespaces.MEMORIES,
        judge: JudgeSource = None,
        similarity: float = STRONG,
        shadow: bool | None = None,
    ) -> None:
        if not 0 < similarity <= 1:
            raise InvalidInput(f"similarity must be above 0 and at most 1, not {similarity}")
        backends = [backend for backend in (wraps, imports) if backend is not None]
        if len(backends) > 1 or not all(isinstance(each, StorageBackend) for each in backends):
            raise InvalidInput("give wraps or imports one CrewAI backend, such as LanceDBStorage()")
        if shadow is None and installed.shadowing and wraps is not None:
            shadow = True
        if shadows(self, shadow, wraps) and wraps is not None:

            def twin(opened: WorkspaceLike, **options: Any) -> AmbitStorage:
                options |= {"namespace": namespace, "similarity": similarity, "shadow": False}
                return silenced(AmbitStorage(opened, project_id, user_id, **options))

            self._shadow = Shadow(
                self,
                workspace or installed.workspace(),
                lambda shadowed: StorageWatch(twin(shadowed, judge=judge), wraps),
                lambda live: twin(live, wraps=wraps),
                lambda storage: storage._memory.guard,
            )
            relay_storage(self._shadow, self, wraps)
            return
        # A tool that read memories by key would get around their folders and `private` flag.
        ids, parent = (namespace, workspace, project_id, user_id), installed.parent()
        judge = judge_of(judge)
        self._binding = binding = Binding(
            *ids,
            current_call=current_call,
            parent=parent,
            wraps=wraps is not None,
            judge=judge,
            spare_judge=memorys_model,
            screens=True,
            kind="state",
            compare="meaning",
        )
        self.workspace = binding.workspace
        self._handled = Handled(binding)
        deliver(self)
        self._caches = ScopeCaches(Index, CACHE_BYTES)
        is_remote = self.workspace.judges is None
        screens = is_remote and not (binding.shadow and isinstance(judge, ChatJudge))
        self._comparer = Comparer(similarity, Screen(judge) if judge and screens else None)
        shelf = BackendShelf(backends[0], binding) if backends else None
        self._wraps, self._memory = wraps, Memory(binding, None if wraps is None else shelf)
        guard = self._memory.guard or (Guard(binding, shelf) if shelf else None)
        self._existing = ExistingRecords(guard) if guard else None
        self._own = OwnRanking(binding, self._caches)
        self._ranking: Ranking = self._own
        if wraps is not None and shelf and self._existing:
            self._ranking = WrappedRanking(shelf, self._existing)
        self._reach: Cache[str, str] = Cache()
        """The folder that each recall or save set out to search."""

    def __deepcopy__(self, memo: object) -> AmbitStorage:
        return self

    def _over(self, backend: StorageBackend) -> AmbitStorage:
        """This storage, which is in shadow, for another handle on the same records."""
        relay_storage(self._shadow, other := copy.copy(self), backend)
        return other

    def _context(self, call: Activity | None = None, saving: set[str] | None = None) -> CallContext:
        call = call or current_activity()
        agent, namespace = self._binding.handle(call=call.info), self._binding.namespace
        scope, rule = self._binding.membership(agent)
        postponed = None if saving is None else lambda index: index.can_wait(agent.agent_id, saving)
        cache = self._caches.current(agent, namespace, scope, rule, postponed=postponed)
        context = CallContext(call, agent, namespace, scope, cache)
        self._ranking.settle(context)
        if self._existing:
            self._existing.offer(context)
        group_older(context)
        return context

    # Writing

    def save(self, records: list[MemoryRecord]) -> None:
        """Store the `records`. One that the policy refuses raises `Blocked` after the rest land."""
        if not records:
            return
        call = current_activity()
        try:
            context = self._context(call, {record.id for record in records})
            self._own.bleeds.note_scope(context.scope)
            for record in records if call.agent_id else ():
                within = calling.get().group or team_folder(folder(record.scope))
                self._handled.note(call, [record.id], within, had=True)
            self._writer(context).save(records)
        except AmbitError as error:
            if call.save and call.agent_id:
                self._binding.notices.keep(
                    f"A memory that you saved was not stored. {explain(error)}"
                )
            raise

    def update(self, record: MemoryRecord) -> None:
        if record.content == WITHHELD:
            raise InvalidInput("this memory is withheld: give it new content, or forget it")
        self.save([record])

    def delete(
        self,
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        record_ids: list[str] | None = None,
        older_than: datetime | None = None,
        metadata_filter: dict[str, Any] | None = None,
    ) -> int:
        # Every criterion given must hold, and an empty one matches nothing.
        if isinstance(record_ids, str) or isinstance(categories, str):
            raise InvalidInput("record_ids and categories are lists")
        if any(each is not None and not each for each in (categories, record_ids, metadata_filter)):
            return 0
        context, within = self._context(), folder(scope_prefix)
        named = None if record_ids is None else set(record_ids)
        writer = self._writer(context)
        deleted = writer.delete(_filter(within, categories, metadata_filter, older_than), named)
        filtered = within != "/" or categories or metadata_filter or older_than
        more = named is None or deleted < len(named)
        if more and context.by_app and not context.call.save and not filtered:
            # What is withheld or malformed is in no index, and no filter can speak for it.
            left = context.agent.keys(context.namespace)
            deleted += writer.remove({key: None for key in left if named is None or key in named})
        return deleted

    def reset(self, scope_prefix: str | None = None) -> None:
        """Within the caller's scope. An agent's reset removes only its own memories."""
        if (wanted := memories_of_resetting()) is None:
            self.delete(scope_prefix)
        else:
            Tenant.resetting(self._binding)
            self._writer(self._context()).delete(wanted, None)

    def touch_records(self, record_ids: list[str]) -> None:
        """Note that the memories with these `record_ids` have just been recalled."""
        agent = self._binding.handle()
        agent.entries(self._binding.namespace, keys=record_ids)  # the search only peeked
        self._handled.note(current_activity(), record_ids, None, had=True)
        now = {"last_accessed": naive_utc(self.workspace.now()).isoformat()}
        agent.annotate(self._binding.namespace, dict.fromkeys(record_ids, now))

    def _writer(self, context: CallContext) -> RecordWriter:
        reach = self._reach.get(context.call.save) if context.call.save else None
        return RecordWriter(context, self._memory, self._comparer, self._ranking, reach)

    # Searching

    def search(
        self,
        query_embedding: list[float],
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        metadata_filter: dict[str, Any] | None = None,
        limit: int = 10,
        min_score: float = 0.0,
    ) -> Hits:
        call, within = current_activity(), folder(scope_prefix)
        root = self._reach.get(call.recall) if call.recall else None
        if root and not within.startswith(root):
            within = root  # a model suggested this folder
        wanted = _filter(within, categories, metadata_filter)
        query = VectorQuery(vector_of(query_embedding), within, wanted, limit, min_score)
        if call.save:
            self._reach.put(call.save, within)
            return self._own_candidates(self._context(call), query)
        try:
            context = self._context(call)
            # A recall finds more than it returns, and then names those to `touch_records`.
            memory = calling.get().memory
            query = query._replace(peek=memory is not None and not memory.read_only)
            scored = self._ranking.search(context, query)
            records = self._present(context, [stored for stored, _ in scored], root or within)
        except AmbitError as error:
            if not self._goes_to_model(call):
                raise
            log.warning("a recall by %r failed: %s", call.agent_id, error)
            return [as_hit(f"Memory could not be searched. {explain(error)}", as_path(within))]
        return [(record, score) for record, (_, score) in zip(records, scored, strict=True)]

    def _own_candidates(self, context: CallContext, query: VectorQuery) -> Hits:
        """Consolidation may rewrite, delete or defer to whatever it is shown."""
        # The new memory has no key yet, and gets a random one.
        rule = context.cache.rule
        if refuses(rule) and self._comparer.has_rivals(context, query.vector, query.within):
            return []  # it would delete an old memory in favour of one that is then refused

        def wanted(row: Indexed) -> bool:
            return context.owns(row) and not row.private and query.wanted(row)

        hits = nearest(context, query._replace(wanted=wanted))
        return [(stored.record(), score) for stored, score in hits if not stored.entry.dispute]

    def _goes_to_model(self, call: Activity) -> bool:
        deep = call.recall is not None and self._reach.get(call.recall) is not None
        return deep and bool(call.agent_id) and (call.automatic or call.tool_call is not None)

    def _present(
        self, context: CallContext, found: Sequence[Stored], within: str
    ) -> list[MemoryRecord]:
        by_key = {stored.entry.key: stored for stored in found}
        self._handled.note(context.call, by_key, within, had=False)
        return present(context, by_key, within)

    def _take_notices(self) -> list[str]:
        return self._binding.notices.take()

    def _standing_notices(self, call: Activity, prompt: str, readers: Collection[str]) -> list[str]:
        with suppress(AmbitError):  # a model call never fails for its notices
            if call in self._handled:
                return self._handled.due(self._context(call), prompt, readers)
        return []

    # Reading

    def get_record(self, record_id: str) -> MemoryRecord | None:
        context = self._context()
        with collect_notices():  # the record carries its own
            entry = self._memory.get(record_id, context.agent)
        self._ranking.settle(context, ())
        stored = parse(entry) if entry else None
        if stored is None:
            return None
        return self._present(context, [stored], team_folder(folder(stored.value.scope)))[0]

    def list_records(
        self, scope_prefix: str | None = None, limit: int = 200, offset: int = 0
    ) -> list[MemoryRecord]:
        if limit <= 0 or offset < 0:
            return []
        context, within = self._context(), folder(scope_prefix)
        rows = context.rows(_filter(within))
        newest = nlargest(offset + limit, rows, key=lambda row: (row.created_at, row.key))
        keys = [row.key for row in newest[offset:]]
        self._ranking.settle(context, keys)
        return self._present(context, list(context.fetch(keys).values()), within)

    def count(self, scope_prefix: str | None = None) -> int:
        return len(self._rows(current_activity(), folder(scope_prefix)))

    def list_categories(self, scope_prefix: str | None = None) -> dict[str, int]:
        rows = self._rows(current_activity(), folder(scope_prefix))
        return dict(Counter(category for row in rows for category in row.categories))

    def list_scopes(self, parent: str = "/") -> list[str]:
        call, within = current_activity(), folder(parent)
        if call.recall is None:
            return _children(within, self._rows(call, within))
        # A deep recall lists its root before anything else, and then searches what is listed.
        if self._reach.get(call.recall) is None:
            self._reach.put(call.recall, within)
        try:
            rows = self._rows(call, within)
        except AmbitError as error:
            return FailedListing(error)
        children = _children(within, rows)
        missed = len(children) > _FOLDERS_PER_RECALL or any(row.folder == within for row in rows)
        return [as_path(within), *children] if missed else children

    def get_scope_info(self, scope: str) -> ScopeInfo:
        within = folder(scope)
        rows = self._rows(current_activity(), within)
        return ScopeInfo(
            path=as_path(within),
            record_count=len(rows),
            categories=sorted({category for row in rows for category in row.categories}),
            oldest_record=min((row.created_at for row in rows), default=None),
            newest_record=max((row.created_at for row in rows), default=None),
            child_scopes=_children(within, rows),
        )

    def _rows(self, call: Activity, within: str) -> list[Indexed]:
        try:
            return self._context(call).rows(_filter(within))
        except AmbitError:
            if self._goes_to_model(call):
                return []  # the search that follows will tell it
            raise

    # The user's own backend

    def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        scope_prefix: str | None = None,
        dry_run: bool = False,
        by: Callable[[MemoryRecord], Ids | None] | None = None,
        observed: bool = False,
    ) -> Adoption:
        """Give the records from before Ambit that no scope owns to a project and user.

        Args:
            project_id: The project. By default, the caller's.
            user_id: The user, likewise.
            scope_prefix: Only the records under this path.
            dry_run: Only say what would be done.
            by: Given a record, returns its project and user, or None to leave it unassigned.
            observed: Give each to the one scope that used it in shadow.
        """

        def inside(row: Row) -> bool:
            return folder(row.value["scope"]).startswith(folder(scope_prefix))

        if (guard := self._guard()) is None:
            return Adoption([], [])
        chosen = None if by is None else lambda row: by(_as_record(row))
        return guard.adopt(
            project_id, user_id, only=inside, dry_run=dry_run, by=chosen, observed=observed
        )

    def purge(self) -> int:
        """Remove erased and expired memories from the wrapped store now. Returns how many."""
        return guard.purge() if (guard := self._guard()) else 0

    def _guard(self) -> Guard | None:
        storage: AmbitStorage = self._shadow.enforcing if shadow_of(self) else self
        return storage._existing.guard if storage._existing else None

    def close(self) -> None:
        """Close the wrapped backend, if there is one that can be closed."""
        getattr(self._wraps, "close", lambda: None)()

    # Async

    async def asave(self, records: list[MemoryRecord]) -> None:
        await off_loop(self.save, records)

    async def asearch(self, *args: Any, **kwargs: Any) -> Hits:
        """`search`, with the same `args` and `kwargs`."""
        return await off_loop(self.search, *args, **kwargs)

    async def adelete(self, *args: Any, **kwargs: Any) -> int:
        """`delete`, with the same `args` and `kwargs`."""
        return await off_loop(self.delete, *args, **kwargs)


def _as_record(row: Row) -> MemoryRecord:
    return MemoryRecord(id=row.slot.path.partition("/")[2], **row.value)


def _filter(
    within: str,
    categories: Iterable[str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    older_than: datetime | None = None,
) -> Wanted:
    any_of, cutoff = set(categories or ()), older_than and naive_utc(older_than)

    def wanted(row: Indexed) -> bool:
        return (
            row.folder.startswith(within)
            and not (any_of and any_of.isdisjoint(row.categories))
            and not (metadata and any(row.metadata.get(k) != v for k, v in metadata.items()))
            and not (cutoff and row.created_at >= cutoff)
        )

    return wanted


def _children(within: str, rows: Iterable[Indexed]) -> list[str]:
    below = {row.folder for row in rows} - {within}
    return sorted({each[: each.index("/", len(within))] for each in below})
