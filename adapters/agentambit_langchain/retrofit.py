"""Guarding a graph that is already compiled."""

from __future__ import annotations

from typing import Any, TypeVar

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from agentambit import InvalidInput
from agentambit.adapting import IdSource, WorkspaceLike
from agentambit_langchain.checkpointer import AmbitCheckpointer
from agentambit_langchain.judging import JudgeSource
from agentambit_langchain.routes import RouteTable
from agentambit_langchain.store import AmbitStore

Graph = TypeVar("Graph", bound=Pregel[Any, Any, Any, Any])


def guard(
    graph: Graph,
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    *,
    routes: RouteTable = (),
    judge: JudgeSource = None,
    shadow: bool | None = None,
) -> Graph:
    """A copy of the graph with its store and its checkpointer wrapped.

    Guard the root graph: its store and checkpointer replace those of its subgraphs.

    Args:
        graph: A compiled graph that has a store, a checkpointer or both.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        routes: As for `AmbitStore`.
        judge: Likewise.
        shadow: Change nothing, and only record. By default, as `AMBIT_SHADOW` says.
    """
    if not isinstance(graph, Pregel):
        raise InvalidInput(f"guard takes a compiled graph, not {type(graph).__name__}")
    store, saver = graph.store, graph.checkpointer
    if store is None and not isinstance(saver, BaseCheckpointSaver):
        raise InvalidInput("this graph has no store or checkpointer to guard: guard the root graph")
    enforcing = (each for each in (store, saver) if hasattr(each, "binding"))
    if shadow and next(enforcing, None) is not None:
        raise InvalidInput("this graph has a part that enforces: give that shadow=True too")
    if store is not None and not isinstance(store, AmbitStore):
        store = AmbitStore(
            workspace, store, project_id, routes, user_id=user_id, judge=judge, shadow=shadow
        )
    if isinstance(saver, BaseCheckpointSaver) and not isinstance(saver, AmbitCheckpointer):
        saver = AmbitCheckpointer(saver, workspace, project_id, user_id, shadow=shadow)
    return graph.copy({"store": store, "checkpointer": saver})
