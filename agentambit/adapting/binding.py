"""An adapter's tie to a workspace: finding it, declaring its namespace, and naming the caller."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentambit import disk
from agentambit.agent import Agent
from agentambit.errors import InvalidInput, Unavailable
from agentambit.identity import acting, fresh_session
from agentambit.requests import Mode
from agentambit.tools import Toolbox
from agentambit.workspace import Location, Workspace, find_workspace, is_url

log = logging.getLogger("agentambit")

APP = "app"
"""The agent id of a call made outside any agent."""
DEFAULT = "default"
DEFAULT_OPTIONS: dict[str, Any] = {
    "policy": "isolated",
    "scope_by": ["project", "user"],
    "default_project": DEFAULT,
    "default_user": DEFAULT,
    "trust_informed_writes": True,
}
"""Teammates share memory, read-then-revise is no alarm, and projects and users stay apart."""

WorkspaceLike = Workspace | Location | None
IdSource = str | Callable[[], str | None] | None
"""An id, or a function that is asked for it on each call."""

_opened: dict[tuple[str, int], Workspace] = {}


def open_workspace(workspace: WorkspaceLike, may_create: bool = True) -> Workspace:
    """Adapters that name one folder share one `Workspace`, and so what their handles have read."""
    if isinstance(workspace, Workspace):
        return workspace
    # A workspace named by the environment must exist: creating it would hide a missing mount.
    may_create &= workspace is not None or not os.environ.get("AMBIT_WORKSPACE")
    location = workspace or find_workspace() or Path.cwd()
    if is_url(location):
        return Workspace.open(location)
    try:
        opened = Workspace.open(location)
    except Unavailable as error:
        folder = Path(location).expanduser()
        if folder.is_file() or (folder / "ambit.yaml").exists():
            raise
        if not may_create:
            raise Unavailable(f"{error}; this adapter will not create one by itself") from None
        opened = _create(folder)
    return _shared(opened)


def _shared(opened: Workspace) -> Workspace:
    key = opened.location, os.stat(opened.location).st_ino
    known = _opened.setdefault(key, opened)
    if known is opened:
        return opened
    try:
        known.operator().get("_adapters/probe")
    except Unavailable:  # closed, or its folder was made anew
        _opened[key] = opened
        return opened
    opened.close()
    return known


def _create(folder: Path) -> Workspace:
    workspace = Workspace.init(folder)
    with disk.as_unavailable():
        # Nobody asked for this folder, so it must not end up in their repository.
        (folder / workspace.config.storage.data_dir / ".gitignore").write_text("*\n")
    log.warning("created an Ambit workspace in %s", workspace.location)
    return workspace


class Binding:
    """`acting_as` wins over the constructor's ids, and nothing is ever guessed."""

    def __init__(
        self,
        namespace: str,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        wraps: bool = False,
        **options: Any,
    ) -> None:
        """`options` adjust the default namespace's. With `wraps`, no workspace is ever created."""
        self.workspace = open_workspace(workspace, may_create=not wraps)
        self._namespace = namespace
        self._options = DEFAULT_OPTIONS | options
        self._declared = False
        self._sources = {"project": project_id, "user": user_id}
        self._served: set[str] = set()
        self._session = fresh_session(APP)

    @property
    def namespace(self) -> str:
        """The adapter's namespace, declared on first use unless `ambit.yaml` has it."""
        if not self._declared:
            self.workspace.declare(self._namespace, mode=Mode.IF_ABSENT, **self._options)
            self._declared = True
        return self._namespace

    def handle(
        self,
        agent_id: str | None = None,
        session_id: str | None = None,
        branch: str | None = None,
        *,
        project_id: str | None = None,
        user_id: str | None = None,
    ) -> Agent:
        """The handle for this call, from what the runtime knows of it.

        A `project_id` or `user_id` given here is the data's own, and wins over everything.
        """
        around = acting()
        return self.workspace.agent(
            agent_id or around.agent_id or APP,
            session_id or around.session_id or self._session,
            project_id or self._named("project", around.project_id),
            user_id or self._named("user", around.user_id),
            branch=branch,
        )

    def _named(self, what: str, around: str | None) -> str | None:
        source = self._sources[what]
        name = around or (source() if callable(source) else source)
        if name is not None and name != "":
            if name != DEFAULT:
                self._served.add(what)
            return name
        if what in self._served:
            raise InvalidInput(
                f"this adapter has served a named {what}, and this call names none: wrap it in "
                f"acting_as({what}_id=...), also in any thread you start. "
                f"Name {DEFAULT!r} to use the common pool on purpose"
            )
        return None

    def toolbox(self, agent: Agent) -> Toolbox:
        """What the memory tools need, with bare keys going to the adapter's namespace."""
        return Toolbox(agent, self.namespace, lambda: self.workspace.config.namespaces)
