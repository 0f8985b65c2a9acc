"""What `block` would have done last week, and what `suggest` proposes, worked out on the side."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from datetime import datetime
from time import monotonic
from typing import Any, Generic, TypeVar

from msgspec import Struct

from agentambit import rollout
from agentambit.client.workspace import Workspace
from agentambit.errors import Unavailable
from agentambit.model.config import OnBleed, OnContention
from agentambit.rollout import Effect, Setting
from agentambit.rollout.comparing import Progress
from agentambit.rollout.suggestions import ENOUGH
from agentambit.server.console.live import PATIENCE_SEC

T = TypeVar("T")
SINCE = "7d"
_ABANDONED_SEC = 15
_KEPT_PER_SEC_OF_WORK = 20


class RolloutQuery(Struct, forbid_unknown_fields=True):
    name: str


class Changes(Struct):
    """The operations on which a trial has one effect, by their commonest keys, agents and rules."""

    effect: Effect
    count: int
    keys: dict[str, int]
    agents: dict[str, int]
    reasons: dict[str, int]


class Trial(Struct):
    """Some options, and what they would have changed in the namespace."""

    settings: list[str]
    groups: list[Changes]
    title: str = ""
    evidence: tuple[str, ...] = ()


class Trials(Struct):
    """While `caught_up` is false, it has only the number of events that were `read`: ask again."""

    caught_up: bool
    read: int = 0
    at: datetime | None = None
    trials: list[Trial] = []
    too_little: str | None = None


class _Replay(Generic[T]):
    """A pass over the audit in a thread of its own. It stops once nobody waits for it."""

    def __init__(self, work: Callable[[Progress], T], turn: threading.Lock, at: datetime) -> None:
        self.at, self.read, self.asked_at = at, 0, monotonic()
        self.future: Future[T] = Future()
        self.kept_until = 0.0
        self.delivered = False
        threading.Thread(
            target=self._run, args=(work, turn), name="ambit-plan", daemon=True
        ).start()

    def _run(self, work: Callable[[Progress], T], turn: threading.Lock) -> None:
        try:
            with turn:
                self._advance(0)
                started = monotonic()
                result = work(self._advance)
            self.kept_until = monotonic() + (monotonic() - started) * _KEPT_PER_SEC_OF_WORK
            self.future.set_result(result)
        except Exception as error:
            self.future.set_exception(error)

    def _advance(self, read: int) -> None:
        self.read = read
        if self._is_abandoned:
            raise Unavailable("the replay was stopped, since nobody was waiting for it")

    @property
    def _is_abandoned(self) -> bool:
        return monotonic() > self.asked_at + _ABANDONED_SEC

    @property
    def is_spent(self) -> bool:
        is_over = self.future.done() and monotonic() > self.kept_until
        return is_over and (self.delivered or self._is_abandoned)


class RolloutRoutes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self._replays: dict[Hashable, _Replay[Any]] = {}

    def read_plan(self, query: RolloutQuery) -> Trials:
        """Replay the last seven days with a namespace's contention and bleeds under `block`."""
        name, rule = query.name, self._workspace.config.rule(query.name)
        lenient = {
            "on_contention": rule.on_contention is not OnContention.BLOCK,
            "on_bleed": bool(rule.dimensions) and rule.on_bleed is not OnBleed.BLOCK,
        }
        settings = [str(Setting(name, option, "block")) for option in lenient if lenient[option]]
        if not settings:
            return Trials(True)

        def work(progress: Progress) -> rollout.Plan:
            return rollout.plan(self._workspace, settings=settings, since=SINCE, progress=progress)

        answer, plan = self._ask(name, work)
        if plan is not None:
            answer.trials = [Trial(settings, _groups(plan, name))]
        return answer

    def read_suggestions(self, query: RolloutQuery) -> Trials:
        """List the changes to a namespace's policy that the last seven days' traffic invites."""
        name, workspace = query.name, self._workspace
        workspace.config.rule(name)
        answer, advice = self._ask(
            None, lambda progress: rollout.suggest(workspace, since=SINCE, progress=progress)
        )
        if advice is not None:
            answer.trials = [
                Trial(
                    [*map(str, each.settings)], _groups(each.plan, name), each.title, each.evidence
                )
                for each in advice.suggestions
                if each.namespace == name
            ]
            if name in advice.too_little:
                answer.too_little = f"{advice.too_little[name]} of the {ENOUGH} operations"
        return answer

    def _ask(self, name: str | None, work: Callable[[Progress], T]) -> tuple[Trials, T | None]:
        """Start or join a replay, and wait a moment for it. A slow one's result is kept longer."""
        question = name, tuple(self._workspace.config.namespaces.items())
        with self._lock:
            self._replays = {q: each for q, each in self._replays.items() if not each.is_spent}
            if question not in self._replays:
                self._replays[question] = _Replay(work, self._turn, self._workspace.now())
            replay: _Replay[T] = self._replays[question]
            replay.asked_at = monotonic()
        if not wait([replay.future], PATIENCE_SEC).done:
            return Trials(False, replay.read), None
        replay.delivered = True
        return Trials(True, at=replay.at), replay.future.result()


def _groups(plan: rollout.Plan, namespace: str) -> list[Changes]:
    own = (each for each in plan.groups if each.namespace == namespace)
    return [Changes(each.effect, each.count, each.keys, each.agents, each.reasons) for each in own]
