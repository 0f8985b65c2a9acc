"""What the adapter's classes share: a binding that takes what it lacks from the others of a run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

from agent_framework import InMemoryHistoryProvider, Message, SupportsChatGetResponse

from agentambit import InvalidInput
from agentambit.adapting import Binding, ChatJudge, JudgeLike, Memory, acting
from agentambit_agent_framework.places import Settings, current_call, first_given, here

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
        self._options: dict[str, Any] = options | {
            "judge": _as_judge(judge),
            "current_call": current_call,
        }
        self._bound: Callable[..., Memory] = lru_cache(maxsize=256)(self._bind)
        self._state = lru_cache(maxsize=256)(_state_binding)
        self._served: Settings | None = None
        self._varied: set[str] = set()
        if settings.workspace is not None and not lazy:  # or another part may yet name one
            self.for_any_scope()

    def __deepcopy__(self, memo: object) -> Part:
        return self

    def _bind(self, settings: Settings) -> Memory:
        return Memory(Binding(self.namespace, *settings, **self._options))

    def memory(self) -> Memory:
        """Its memory for the running call. It may open the workspace, so call it off the loop."""
        if (place := here()) is None:
            return self._bound(self._outside_a_run())
        settings = first_given([self.settings, place.settings])
        before, self._served = self._served or settings, settings
        self._varied.update(
            field
            for field in Settings._fields
            if getattr(before, field) != getattr(settings, field)
        )
        return self._bound(settings)

    def for_any_scope(self) -> Memory:
        """Its memory, for work that is no one caller's."""
        workspace = (self._served or self.settings).workspace
        return self._bound(self.settings._replace(workspace=workspace))

    def binding(self) -> Binding:
        return self.memory().binding

    def state(self) -> Binding:
        """The binding for workflows' shared state, in the same workspace and scope."""
        return self._state(self.binding())

    def _outside_a_run(self) -> Settings:
        """What it took from other parts still holds, unless that has differed between runs."""
        for field in ("project_id", "user_id"):
            if field in self._varied and not getattr(acting(), field):
                raise InvalidInput(
                    f"this adapter has served runs with different values of {field}, and this "
                    f"call names none: wrap it in acting_as({field}=...)"
                )
        return self._served or self.settings


def _state_binding(parent: Binding) -> Binding:
    return Binding(STATE_NAMESPACE, parent=parent, current_call=current_call, kind="state")


def _as_judge(judge: Any) -> JudgeLike | None:
    async def ask(prompt: str) -> str:
        return str((await judge.get_response([Message("user", [prompt])])).text)

    return ChatJudge(ask) if hasattr(judge, "get_response") else judge


def parts_in(things: Iterable[Any]) -> list[Part]:
    """The parts among some providers, tools or stores, and behind the stock file providers."""
    holders = (holder for each in things for holder in (each, getattr(each, "store", None)))
    return [part for each in holders if isinstance(part := getattr(each, "_part", None), Part)]


def warn_if_ungoverned(store: object) -> None:
    if not (store is None or isinstance(store, InMemoryHistoryProvider) or parts_in([store])):
        _warn_once(type(store).__name__)


@cache
def _warn_once(kind: str) -> None:
    log.warning("Ambit does not govern %s, so it does not keep projects and users apart", kind)


def parts_of(agent: Any) -> list[Part]:
    """The parts that an `agent` was made with."""
    tools = getattr(agent, "default_options", {}).get("tools") or ()
    return parts_in([*getattr(agent, "context_providers", ()), *tools])
