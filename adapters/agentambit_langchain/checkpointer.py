"""A checkpointer that keeps each thread with the project and user that started it."""

from __future__ import annotations

import builtins
import copy
from collections.abc import (
    AsyncIterator,
    Callable,
    Collection,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)

from agentambit import Agent, InvalidInput
from agentambit.adapting import (
    Adoption,
    Binding,
    Conversations,
    Ids,
    IdSource,
    Shadow,
    ThreadObserver,
    WorkspaceLike,
    is_off_loop,
    off_loop,
    on_loop,
    shadow_of,
    shadows,
)
from agentambit_langchain import keys
from agentambit_langchain.caller import current_scope
from agentambit_langchain.shadowing import SAVER_WATCHERS
from agentambit_langchain.threads import caller_of, thread_of

T = TypeVar("T")


class AmbitCheckpointer(BaseCheckpointSaver[Any]):
    """Keeps each thread with the project and user that started it. Others get `Blocked`.

    Args:
        wraps: The checkpointer that keeps the checkpoints.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the threads are recorded. It is declared on first use.
        shadow: Let `wraps` answer by itself, and only record. By default, as `AMBIT_SHADOW` says.
    """

    def __init__(
        self,
        wraps: BaseCheckpointSaver[Any],
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = keys.THREADS,
        shadow: bool | None = None,
    ) -> None:
        if not isinstance(wraps, BaseCheckpointSaver):
            raise InvalidInput(f"wraps takes a checkpointer, not {type(wraps).__name__}")
        super().__init__(serde=wraps.serde)
        self.wraps = wraps

        def bind(workspace: WorkspaceLike) -> Binding:
            ids = namespace, workspace, project_id, user_id
            return Binding(
                *ids, current_call=current_scope, wraps=True, on_bleed="block", kind="state"
            )

        if shadows(self, shadow, wraps):
            self._shadow = Shadow(
                self,
                workspace,
                lambda shadowed: ThreadObserver(bind(shadowed)),
                lambda live: AmbitCheckpointer(
                    wraps, live, project_id, user_id, namespace=namespace, shadow=False
                ),
                lambda saver: saver._threads,
            )
            self._shadow.relay(self, wraps, SAVER_WATCHERS)
            return
        self.binding = bind(workspace)
        self._threads = Conversations(self.binding, self._all_threads, self._exists, self._delete)

    def adopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        by: Callable[[CheckpointTuple], Ids | None] | None = None,
        dry_run: bool = False,
        observed: bool = False,
    ) -> Adoption:
        """Give the threads from before Ambit to a project and user.

        Args:
            project_id: The project. By default, the caller's.
            user_id: The user, likewise.
            by: Given a thread's latest checkpoint, with its `config` and `metadata`, returns its
                `project_id`, `user_id` or both in a dict, or None to leave it unassigned.
            dry_run: Only say what would be done.
            observed: Give each to the one scope that used it in shadow.
        """

        def by_thread(thread: str) -> Ids | None:
            latest = self._latest(thread)
            return by(latest) if by and latest else None

        threads: Conversations = (self._shadow.enforcing if shadow_of(self) else self)._threads
        return threads.adopt(project_id, user_id, dry_run, by_thread if by else None, observed)

    async def aadopt(
        self,
        project_id: str | None = None,
        user_id: str | None = None,
        **options: Any,
    ) -> Adoption:
        """`adopt` for async code, with the same `project_id`, `user_id` and `options`."""
        return await off_loop(self.adopt, project_id, user_id, **options)

    def purge(self) -> int:
        """Delete the threads whose entry in Ambit was erased or has expired. Returns how many."""
        return self._shadow.purge_adopted() if shadow_of(self) else self._threads.purge()

    async def apurge(self) -> int:
        """`purge` for async code."""
        return await off_loop(self.purge)

    def _all_threads(self, **metadata: str) -> set[str]:
        wanted = metadata or None

        async def listed() -> set[str | None]:
            return {thread_of(each.config) async for each in self.wraps.alist(None, filter=wanted)}

        threads = _either(
            listed,
            lambda: {thread_of(each.config) for each in self.wraps.list(None, filter=wanted)},
        )
        return {thread for thread in threads if thread is not None}

    def _latest(self, thread: str) -> CheckpointTuple | None:
        config: RunnableConfig = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
        return _either(lambda: self.wraps.aget_tuple(config), lambda: self.wraps.get_tuple(config))

    def _exists(self, thread: str) -> bool:
        return self._latest(thread) is not None

    def _delete(self, thread: str) -> None:
        _either(lambda: self.wraps.adelete_thread(thread), lambda: self.wraps.delete_thread(thread))

    def _caller(self, config: RunnableConfig | None) -> tuple[Agent, str]:
        return caller_of(self.binding, config)

    def _write(self, config: RunnableConfig) -> None:
        agent, thread = self._caller(config)
        self._threads.claim(agent, [thread])

    def _change(self, threads: Collection[object], reading: Collection[object] = ()) -> None:
        self._threads.claim(self._caller(None)[0], [*map(str, threads)], [*map(str, reading)])

    def _threads_of(self, run_ids: Sequence[str]) -> set[str]:
        return {thread for run in run_ids for thread in self._all_threads(run_id=run)}

    @contextmanager
    def _deleting(self, threads: Iterable[object]) -> Iterator[builtins.list[str]]:
        """Yields those of the `threads` that there is anything to delete from."""
        agent = self._caller(None)[0]
        used = self._threads.before_deleting(agent, map(str, threads))
        yield used
        self._threads.after_deleting(agent, used)

    @asynccontextmanager
    async def _adeleting(self, threads: Iterable[object]) -> AsyncIterator[builtins.list[str]]:
        agent = (await off_loop(self._caller, None))[0]
        used = await off_loop(self._threads.before_deleting, agent, map(str, threads))
        yield used
        await off_loop(self._threads.after_deleting, agent, used)

    def _lister(self, config: RunnableConfig | None) -> Callable[[CheckpointTuple], bool]:
        """The test of whether a listing may include a checkpoint."""
        agent, thread = self._caller(config)
        if thread_of(config) is None:
            may_list = cache(partial(self._threads.may_list, agent))
            return lambda saved: may_list(str(thread_of(saved.config)))

        def still_own(_: CheckpointTuple) -> bool:
            self._threads.check(agent, thread)
            return True

        self._threads.read(agent, thread)
        return still_own

    # Reading

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._threads.reading(*self._caller(config)):
            return self.wraps.get_tuple(config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        async with self._threads.areading(*self._caller(config)):
            return await self.wraps.aget_tuple(config)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        lists, most = self._lister(config), None if thread_of(config) is None else limit
        saved = self.wraps.list(config, filter=filter, before=before, limit=most)
        return islice((each for each in saved if lists(each)), limit)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        lists = await off_loop(self._lister, config)
        most, given = None if thread_of(config) is None else limit, 0
        # Read to the end even past the limit: a saver may hold its lock until then.
        async for each in self.wraps.alist(config, filter=filter, before=before, limit=most):
            if given != limit and await off_loop(lists, each):
                given += 1
                yield each

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        with self._threads.reading(*self._caller(config)):
            return self.wraps.get_transcript(config=config, ref=ref)

    async def aget_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        async with self._threads.areading(*self._caller(config)):
            return await self.wraps.aget_transcript(config=config, ref=ref)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with self._threads.reading(*self._caller(config)):
            return self.wraps.get_delta_channel_history(config=config, channels=channels)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        async with self._threads.areading(*self._caller(config)):
            return await self.wraps.aget_delta_channel_history(config=config, channels=channels)

    # Writing

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self._write(config)
        return self.wraps.put(config, checkpoint, metadata, new_versions)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await off_loop(self._write, config)
        return await self.wraps.aput(config, checkpoint, metadata, new_versions)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self._write(config)
        self.wraps.put_writes(config, writes, task_id, task_path)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await off_loop(self._write, config)
        await self.wraps.aput_writes(config, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        with self._deleting([thread_id]) as used:
            if used:
                self.wraps.delete_thread(thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        async with self._adeleting([thread_id]) as used:
            if used:
                await self.wraps.adelete_thread(thread_id)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        with self._deleting(self._threads_of(run_ids)):
            self.wraps.delete_for_runs(run_ids)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        async with self._adeleting(await off_loop(self._threads_of, run_ids)):
            await self.wraps.adelete_for_runs(run_ids)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._change([target_thread_id], reading=[source_thread_id])
        self.wraps.copy_thread(source_thread_id, target_thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await off_loop(self._change, [target_thread_id], [source_thread_id])
        await self.wraps.acopy_thread(source_thread_id, target_thread_id)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        with self._deleting(thread_ids) as used:
            self.wraps.prune(used, strategy=strategy)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        async with self._adeleting(thread_ids) as used:
            await self.wraps.aprune(used, strategy=strategy)

    # Forwarded as they are

    @property
    def config_specs(self) -> builtins.list[Any]:
        return self.wraps.config_specs

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.wraps.get_next_version(current, channel)

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> AmbitCheckpointer:
        clone = copy.copy(self)
        clone.wraps = self.wraps.with_allowlist(extra_allowlist)
        clone.serde = clone.wraps.serde
        if shadow_of(self):
            self._shadow.relay(clone, clone.wraps, SAVER_WATCHERS)
        return clone


def _either(call_async: Callable[[], Coroutine[Any, Any, T]], call: Callable[[], T]) -> T:
    """A saver may have only one of the two, so async callers try theirs first."""
    if is_off_loop():
        with suppress(NotImplementedError):
            return on_loop(call_async())
    return call()
