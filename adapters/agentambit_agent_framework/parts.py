"""What the adapter's classes share: a binding that takes what it lacks from the others of a run."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from agent_framework import (
    FileAccessProvider,
    FileMemoryProvider,
    InMemoryHistoryProvider,
    Message,
    SessionContext,
    SupportsChatGetResponse,
)

from agentambit.adapting import (
    Binding,
    Borrower,
    JudgeLike,
    Memory,
    Settings,
    async_judge,
    shadow_of,
)
from agentambit_agent_framework.places import current_call, here

log = logging.getLogger("agentambit")
STATE_NAMESPACE = "agent-framework-state"
AnyJudge = JudgeLike | SupportsChatGetResponse[Any] | None


class Part:
    """The tie of one provider, store or list of tools to a workspace.

    Args:
        namespace: Where it keeps its entries.
        settings: What its constructor was given.
        judge: A judge, or one of the framework's chat clients.
        lazy: Wait for the first call, since another part may bring the judge that it needs.
        **options: As for `Binding`.
    """

    def __init__(
        self,
        namespace: str,
        settings: Settings,
        judge: AnyJudge = None,
        lazy: bool = False,
        **options: Any,
    ) -> None:
        self.namespace, self.settings = namespace, settings
        own_judge = judge_of(judge)

        def bind(given: Settings) -> Memory:
            judged = given._replace(judge=own_judge)
            return Memory(judged.bind(namespace, current_call=current_call, **options))

        self._memory = Borrower(settings, bind)
        self._state = lru_cache(maxsize=256)(_state_binding)
        if settings.workspace is not None and not lazy:  # or another part may yet name one
            self.for_any_scope()

    def __deepcopy__(self, memo: object) -> Part:
        return self

    def memory(self) -> Memory:
        """Its memory for the running call. It may open the workspace, so call it off the loop."""
        return self._memory(place.settings) if (place := here()) else self._memory()

    def for_any_scope(self) -> Memory:
        """Its memory, for work that is no one caller's."""
        return self._memory.for_any_scope()

    def binding(self) -> Binding:
        return self.memory().binding

    def state(self) -> Binding:
        """The binding for workflows' shared state, in the same workspace and scope."""
        return self._state(self.binding())


def _state_binding(parent: Binding) -> Binding:
    return Binding(
        STATE_NAMESPACE, parent.workspace, parent=parent, current_call=current_call, kind="state"
    )


def judge_of(judge: Any) -> JudgeLike | None:
    async def ask(prompt: str) -> str:
        return str((await judge.get_response([Message("user", [prompt])])).text)

    return async_judge(ask) if hasattr(judge, "get_response") else judge


def parts_in(things: Iterable[Any]) -> list[Part]:
    """The parts among some providers, tools or stores, and behind the stock file providers."""
    holders = (holder for each in things for holder in (each, getattr(each, "store", None)))
    return [part for each in holders if isinstance(part := getattr(each, "_part", None), Part)]


def file_providers(agent: Any) -> list[FileMemoryProvider | FileAccessProvider]:
    """Those of an `agent` whose files Ambit keeps."""
    providers, kinds = (
        getattr(agent, "context_providers", ()),
        FileMemoryProvider | FileAccessProvider,
    )
    return [each for each in providers if isinstance(each, kinds) and parts_in([each])]


def folders_of(agent: Any, context: SessionContext) -> tuple[str, ...]:
    """The prefixes of the files that an `agent` can reach in a run with this `context`."""

    def prefix(provider: FileMemoryProvider | FileAccessProvider) -> str:
        if isinstance(provider, FileMemoryProvider):
            return f"{provider._resolve_working_folder(context)}/"
        is_scoped = provider.session_scoped or provider.scope
        return f"{provider._resolve_session_key(context)}/" if is_scoped else ""

    return tuple(map(prefix, file_providers(agent)))


def warn_if_ungoverned(store: object) -> None:
    is_ours = parts_in([store]) or shadow_of(store)
    if not (store is None or isinstance(store, InMemoryHistoryProvider) or is_ours):
        _warn_once(type(store).__name__)


@cache
def _warn_once(kind: str) -> None:
    log.warning("Ambit does not govern %s, so it does not keep projects and users apart", kind)


def parts_of(agent: Any) -> list[Part]:
    """The parts that an `agent` was made with."""
    tools = getattr(agent, "default_options", {}).get("tools") or ()
    return parts_in([*getattr(agent, "context_providers", ()), *tools])
