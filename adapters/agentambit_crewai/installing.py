"""One call that puts Ambit behind every crew and Flow, keeping what they already remember."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from crewai.flow.persistence import FlowPersistence, SQLiteFlowPersistence
from crewai.flow.persistence.factory import set_flow_persistence_factory
from crewai.memory.storage.backend import StorageBackend
from crewai.memory.storage.factory import set_memory_storage_factory
from crewai_core.paths import db_storage_path

from agentambit.adapting import STRONG, Binding, IdSource, Shadow, WorkspaceLike, in_shadow
from agentambit_crewai import (
    installed,
    kickoffs,
    namespaces,
    replays,  # noqa: F401 (these two take effect by being imported)
    tool_cache,  # noqa: F401
)
from agentambit_crewai.calling import JudgeSource, judge_of, memorys_model
from agentambit_crewai.flow_stores import stock_path
from agentambit_crewai.flows import AmbitFlowPersistence, FlowWatch
from agentambit_crewai.runtime import current_call
from agentambit_crewai.storage import AmbitStorage

_QDRANT = "qdrant-edge"


def install(
    workspace: WorkspaceLike = None,
    project_id: IdSource = None,
    user_id: IdSource = None,
    *,
    judge: JudgeSource = None,
    similarity: float = STRONG,
    shadow: bool | None = None,
) -> AmbitStorage:
    """Put Ambit behind every crew and Flow: memory, Knowledge, Flow state and the tool cache.

    What CrewAI stored earlier goes to the project and user named here. If either is a function,
    it goes to the default scope, and `adopt` can assign it.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it and may take the kickoff's inputs.
        user_id: The end user, likewise. `acting_as` overrides both.
        judge: Finds contradictions between memories. It may be a CrewAI `LLM`. With no other, the
            model of the `Memory` that is saving does.
        similarity: The score from which two agents' memories are flagged until they are judged.
        shadow: Leave CrewAI's own storage in place, and only record. By default, as `AMBIT_SHADOW`
            says.

    Returns:
        The storage behind `memory=True`.
    """
    judge = judge_of(judge)

    def bind(workspace: WorkspaceLike, wraps: bool = False) -> Binding:
        return Binding(
            *(namespaces.MEMORIES, workspace, project_id, user_id),
            current_call=current_call,
            wraps=wraps,
            judge=judge,
            spare_judge=memorys_model,
            kind="state",
            compare="meaning",
        )

    if in_shadow(shadow):
        return _install_shadow(workspace, bind, judge, similarity)
    installed.binding = binding = bind(workspace)
    installed.shadowing = None
    opened = binding.workspace

    @cache
    def storage_for(spec: str) -> AmbitStorage:
        return AmbitStorage(
            opened,
            project_id,
            user_id,
            wraps=_qdrant() if spec == _QDRANT else None,
            imports=None if spec == _QDRANT else _filled_lancedb(spec),
            namespace=namespaces.for_store(spec),
            judge=judge,
            similarity=similarity,
            shadow=False,
        )

    installed.storage = default = storage_for(namespaces.STOCK_STORE)
    earlier = SQLiteFlowPersistence(str(stock_path())) if stock_path().exists() else None
    installed.flows = flows = AmbitFlowPersistence(
        opened, project_id, user_id, earlier=earlier, shadow=False
    )
    kickoffs.named.clear()
    # A path is not made absolute, so that an app that moves finds its memories again.
    set_memory_storage_factory(lambda spec: storage_for(os.path.normpath(spec)))
    set_flow_persistence_factory(lambda: flows)
    return default


def _install_shadow(
    workspace: WorkspaceLike,
    bind: Callable[[WorkspaceLike, bool], Binding],
    judge: JudgeSource,
    similarity: float,
) -> AmbitStorage:
    from crewai.memory.storage.lancedb_storage import LanceDBStorage  # takes seconds

    storages: dict[str, AmbitStorage] = {}

    def watched(spec: str, backend: Any) -> Any:
        # The app's own factory may have made one that lacks a method of the protocol.
        if isinstance(backend, AmbitStorage) or not isinstance(backend, StorageBackend):
            return backend
        if (spec := os.path.normpath(spec)) not in storages:
            namespace = namespaces.for_store(spec)
            storages[spec] = AmbitStorage(
                wraps=backend, namespace=namespace, judge=judge, similarity=similarity
            )
        return storages[spec]._over(backend)

    if installed.binding is not None:
        uninstall()
    lender = cache(lambda: bind(workspace, True))
    flows = Shadow(
        FlowPersistence,
        workspace,
        lambda shadowed: FlowWatch(bind(shadowed, True)),
        lambda _: None,
    )
    installed.shadowing = installed.Shadowing(workspace, lender, watched, flows)
    default: AmbitStorage = watched(namespaces.STOCK_STORE, LanceDBStorage())
    installed.storage = default
    return default


def uninstall() -> None:
    """Give crews and Flows that are built from now on CrewAI's own storage."""
    installed.binding = installed.flows = installed.storage = installed.shadowing = None
    set_memory_storage_factory(None)
    set_flow_persistence_factory(None)


def _qdrant() -> StorageBackend:
    """It never gives its vectors back, so its records cannot be copied."""
    from crewai.memory.storage.qdrant_edge_storage import QdrantEdgeStorage

    return QdrantEdgeStorage()


def _filled_lancedb(spec: str) -> StorageBackend | None:
    """Copied, not wrapped: hosts that share a workspace each have a folder of their own."""
    path = Path(spec)
    if spec == namespaces.STOCK_STORE:
        path = Path(os.environ.get("CREWAI_STORAGE_DIR") or db_storage_path()) / "memory"
    if not (path / "memories.lance").exists():
        return None
    from crewai.memory.storage.lancedb_storage import LanceDBStorage  # takes seconds

    return LanceDBStorage(path)
