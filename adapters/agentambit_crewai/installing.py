"""One call that puts Ambit behind every crew and Flow, keeping what they already remember."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from crewai.flow.persistence import FlowPersistence, SQLiteFlowPersistence
from crewai.flow.persistence.factory import set_flow_persistence_factory
from crewai.memory.storage.backend import StorageBackend
from crewai.memory.storage.factory import set_memory_storage_factory
from crewai_core.paths import db_storage_path

from agentambit import Agent
from agentambit.adapting import DEFAULT, STRONG, WorkspaceLike
from agentambit.adapting.binding import open_workspace
from agentambit_crewai import namespaces
from agentambit_crewai.binding import KickoffId, installed
from agentambit_crewai.flows import AmbitFlowPersistence
from agentambit_crewai.pairing import Judge
from agentambit_crewai.storage import AmbitStorage

_QDRANT = "qdrant-edge"


def install(
    workspace: WorkspaceLike = None,
    project_id: KickoffId = None,
    user_id: KickoffId = None,
    *,
    judge: Judge | None = None,
    similarity: float = STRONG,
) -> AmbitStorage:
    """Call this before building crews or defining Flows. Returns the storage of `memory=True`.

    What CrewAI stored earlier goes to the project and user named here. If either is a function,
    it goes to the default scope, and `adopt` can assign it.
    """
    opened = open_workspace(workspace)
    installed.use(opened, project_id, user_id)
    heir: tuple[str, str] = DEFAULT, DEFAULT
    if not callable(project_id) and not callable(user_id):
        heir = project_id or DEFAULT, user_id or DEFAULT

    @cache
    def storage_for(spec: str) -> AmbitStorage:
        storage = AmbitStorage(
            opened,
            project_id,
            user_id,
            wraps=_qdrant() if spec == _QDRANT else None,
            imports=None if spec == _QDRANT else _filled_lancedb(spec),
            namespace=namespaces.for_store(spec),
            judge=judge,
            similarity=similarity,
        )
        if heir != (DEFAULT, DEFAULT):
            storage.adopt(*heir)
        return storage

    old_flows = Path(db_storage_path()) / "flow_states.db"

    def earlier(agent: Agent) -> FlowPersistence | None:
        inherits = (agent.project_id or DEFAULT, agent.user_id or DEFAULT) == heir
        return SQLiteFlowPersistence(str(old_flows)) if inherits and old_flows.exists() else None

    default = storage_for(namespaces.STOCK_STORE)
    flows = AmbitFlowPersistence(opened, project_id, user_id, earlier=earlier)
    # A path is not made absolute, so that an app that moves finds its memories again.
    set_memory_storage_factory(lambda spec: storage_for(os.path.normpath(spec)))
    set_flow_persistence_factory(lambda: flows)
    return default


def uninstall() -> None:
    """Give crews and Flows that are built from now on CrewAI's own storage."""
    installed.use(None, None, None)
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
