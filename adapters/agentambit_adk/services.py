"""Putting Ambit in front of a runner's services, and naming what it cannot govern."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable
from functools import partial, wraps
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.artifacts import BaseArtifactService
from google.adk.memory import BaseMemoryService
from google.adk.runners import Runner
from google.adk.sessions import BaseSessionService, Session, State

from agentambit.adapting import acting, in_shadow
from agentambit_adk.artifacts import ScopedArtifacts
from agentambit_adk.callers import Direct, InRun
from agentambit_adk.hooks import intercept, intercept_classes
from agentambit_adk.layout import is_governed, split
from agentambit_adk.memory import ScopedMemory
from agentambit_adk.run import GovernedRun
from agentambit_adk.scopes import Scopes, plugins, shadowed
from agentambit_adk.sessions import FollowedSessions
from agentambit_adk.shadowing import ObservedSeeds
from agentambit_adk.stamps import stamp_of
from agentambit_adk.watching import active_agent

log = logging.getLogger("agentambit")
_SCOPED: dict[str, Any] = {"memory_service": ScopedMemory, "artifact_service": ScopedArtifacts}
_FRONTS = _SCOPED | {"session_service": FollowedSessions}
_DIRECT = "_ambit_direct"
_IN_RUNNER = "_ambit_in_runner"
_lock = threading.Lock()


def govern_direct_calls(holder: Runner | InvocationContext, scopes: Scopes) -> None:
    """Govern the calls that the application makes on these very services."""
    for field, front in _FRONTS.items():
        service = getattr(holder, field)
        if service is None or isinstance(service, front):
            continue
        with _lock:
            is_new = _DIRECT not in vars(service)
            direct = vars(service).setdefault(_DIRECT, Direct())
            direct.add(scopes)
            if is_new:
                intercept(service, front.kind, front(service, direct), front.methods)


def govern_run(context: InvocationContext, run: GovernedRun) -> None:
    """Give a run's context services that act in its scope, in whatever thread they are used."""
    for field, front in _SCOPED.items():
        if (service := getattr(context, field)) is not None:
            stock = service.service if isinstance(service, front) else service
            setattr(context, field, front(stock, InRun(run)))


def name_ungoverned(context: InvocationContext, named: set[str]) -> None:
    """Warn of what this run has in common with other projects, unless it is `named` already."""
    found = {"ADK's credential service"} if context.credential_service else set()
    for key, value in dict.items(context.session.state):
        if key.startswith((State.USER_PREFIX, State.APP_PREFIX)) and not is_governed(key, value):
            found.update([] if split(key)[1].startswith("_ambit:") else [f"the state key {key!r}"])
    if new := sorted(found - named):
        named.update(new)
        log.warning("Ambit does not govern %s: all projects share what is there", " or ".join(new))


def _front_for(front: Any, service: Any, method: str, arguments: Iterable[Any]) -> Any:
    """What stands in for a call on any service of the process, if anything does."""
    found = None if method == "append_event" else _before_any_runner(front, service, arguments)
    if found or front is not FollowedSessions or not shadowed or _is_delegating():
        return found
    return (project_id := acting().project_id) and ObservedSeeds(service, project_id)


def _is_delegating() -> bool:
    """Whether this is an `AgentTool`'s call, whose services are throwaway or governed already."""
    return (current := active_agent.get()) is not None and not current.reads


def _before_any_runner(front: Any, service: object, arguments: Iterable[Any]) -> Any:
    """The front for a service that no runner has yet, if the call is a project's."""
    if _IN_RUNNER in vars(service) or _DIRECT in vars(service) or isinstance(service, front):
        return None
    if not (known := plugins()) and (shadowed or in_shadow()):
        return None
    named = acting().project_id or any(isinstance(a, Session) and stamp_of(a) for a in arguments)
    # Seeds are only marked, which takes no plugin.
    if not ((known or named) if front is FollowedSessions else (known and named)):
        return None
    direct = Direct()
    for scopes in known:
        direct.add(scopes)
    return front(service, direct)


_stock_init = Runner.__init__


@wraps(_stock_init)
def _init_runner(runner: Runner, *args: Any, **kwargs: Any) -> None:
    """ADK tells a plugin of its runner only at the first run, and apps use services sooner."""
    _stock_init(runner, *args, **kwargs)
    for service in (getattr(runner, field) for field in _FRONTS):
        if hasattr(service, "__dict__"):
            vars(service)[_IN_RUNNER] = True
    if _is_delegating():
        return
    for scopes in plugins(runner.plugin_manager.plugins):
        govern_direct_calls(runner, scopes)


Runner.__init__ = _init_runner  # type: ignore[assignment,method-assign]
for _base, _front, _names in (
    (BaseMemoryService, ScopedMemory, ScopedMemory.methods),
    (BaseArtifactService, ScopedArtifacts, ScopedArtifacts.methods),
    (BaseSessionService, FollowedSessions, ("create_session", "append_event")),
):
    intercept_classes(_base, _front.kind, _names, partial(_front_for, _front))
