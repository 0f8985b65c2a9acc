"""The app's own `FlowPersistence`, divided by project and user.

It stays where the state is kept, under ids that carry the tenant's tag. CrewAI's default one, which
a Flow has if it was defined before `install`, hands over to Ambit's.
"""

from __future__ import annotations

import inspect
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from crewai.flow.persistence import FlowPersistence, SQLiteFlowPersistence
from crewai_core.paths import db_storage_path

from agentambit.adapting import DEFAULT
from agentambit_crewai import installed
from agentambit_crewai.installed import Tenant
from agentambit_crewai.internals import CREWAI, Method, around
from agentambit_crewai.older import may_continue

_SAVES = "save_state", "save_pending_feedback"
_OTHERS = "load_state", "load_pending_feedback", "clear_pending_feedback"
CREWAI.require(FlowPersistence, *_SAVES, *_OTHERS)

_undivided: ContextVar[bool] = ContextVar("agentambit.crewai.undivided", default=False)


@contextmanager
def undivided() -> Iterator[None]:
    """Inside, stores take ids as they are: for older state, and for a store's calls to itself."""
    token = _undivided.set(True)
    try:
        yield
    finally:
        _undivided.reset(token)


def stock_path() -> Path:
    return Path(db_storage_path()) / "flow_states.db"


def stock_ids() -> list[str]:
    """The ids of the states in CrewAI's default store."""
    if not stock_path().exists():
        return []
    with closing(sqlite3.connect(stock_path())) as database:
        return [each for (each,) in database.execute("SELECT DISTINCT flow_uuid FROM flow_states")]


def _is_stock(store: FlowPersistence) -> bool:
    return type(store) is SQLiteFlowPersistence and Path(store.db_path) == stock_path()


def _divided(method: Method, store: FlowPersistence, *args: Any, **kwargs: Any) -> Any:
    binding, name = installed.binding, method.__name__
    if installed.shadowing and not _undivided.get():
        with undivided():
            answer = method(store, *args, **kwargs)
        installed.shadowing.flows.observe(
            lambda watch: watch.record(name, _is_stock(store), answer, *args, **kwargs)
        )
        return answer
    if binding is None or _undivided.get():
        return method(store, *args, **kwargs)
    if _is_stock(store):
        return getattr(installed.flows, name)(*args, **kwargs)
    tenant, call = Tenant.calling(binding), inspect.signature(method).bind(store, *args, **kwargs)
    _, flow_id, *rest = call.args

    def under(key: str) -> Any:
        with undivided():
            return method(store, key, *rest, **call.kwargs)

    if tenant == (DEFAULT, DEFAULT):
        return under(flow_id)
    result = under(f"{flow_id}@ambit-{tenant.tag}")
    if result is not None or name in _SAVES:
        return result
    with undivided():
        is_older = store.load_state(flow_id) is not None
    return under(flow_id) if is_older and may_continue(binding, flow_id) else None


def _divide(store: type[FlowPersistence]) -> None:
    if not getattr(store, "keeps_tenants_apart", False):
        around(store, *(name for name in (*_SAVES, *_OTHERS) if name in vars(store)))(_divided)
        for subclass in store.__subclasses__():
            _divide(subclass)


for _store in FlowPersistence.__subclasses__():
    _divide(_store)
FlowPersistence.__pydantic_init_subclass__ = classmethod(  # type: ignore[assignment,method-assign]
    lambda store, **_: _divide(store)
)
