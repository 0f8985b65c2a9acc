"""A workspace as a part in shadow sees it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from agentambit._util.patience import Patience
from agentambit.client.agent import Agent
from agentambit.client.workspace import Workspace, is_url
from agentambit.engine import Runner
from agentambit.meaning.panel import Panel
from agentambit.model.requests import Answer, AssertScope, Describe, Listing, Now, Read, Request

_QUICK = Read, Listing, AssertScope, Now
"""On this machine these take less time than handing them to a thread would."""


class WithoutJudge(Workspace):
    """The `live` workspace, for a part that starts without the judge that its namespace wants."""

    def __init__(self, live: Workspace) -> None:
        self.live, self.runner, self._read_versions = live, live.runner, live._read_versions

    @property
    def judges(self) -> Panel | None:
        return self.live.judges

    def lacks_judge(self, namespace: str) -> None:
        return None


class Shadowed(WithoutJudge):
    """The `live` workspace, whose handles are marked as in shadow and wait with `patience`."""

    def __init__(self, live: Workspace, patience: Patience) -> None:
        super().__init__(live)
        is_near = not is_url(live.location) and live.config.storage.backend != "postgres"
        self.runner = _Impatient(live.runner, patience, is_near)

    def agent(self, *ids: Any, **options: Any) -> Agent:
        caller = replace(super().agent(*ids, **options).caller, shadow=True)
        return Agent(self.runner, self._read_versions, caller)


class _Impatient:
    def __init__(self, runner: Runner, patience: Patience, is_near: bool) -> None:
        self.location, self.listeners = runner.location, runner.listeners
        self._runner, self._patience, self._is_near = runner, patience, is_near

    def run(self, request: Request[Answer]) -> Answer:
        kind: type = type(request)
        run: Callable[[Request[Answer]], Answer] = self._runner.run
        if self._is_near and kind is Describe:  # it is asked often, and takes no lock
            return run(request)
        if self._is_near and kind in _QUICK:
            return self._patience.call_here(run, request)
        return self._patience.call(run, request)

    def close(self) -> None:
        self._runner.close()
