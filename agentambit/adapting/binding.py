"""An adapter's tie to a workspace: finding it, declaring its namespace, and naming the caller."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from agentambit import disk
from agentambit.adapting.recent import Recent
from agentambit.agent import Agent
from agentambit.config import Rule
from agentambit.errors import InvalidInput, Unavailable
from agentambit.identity import acting, fresh_session
from agentambit.names import Scope
from agentambit.requests import Caller, Mode
from agentambit.tools import Toolbox
from agentambit.workspace import Location, Workspace, find_workspace, is_url

log = logging.getLogger("agentambit")

APP = "app"
"""The agent id of a call made outside any agent."""
EXTERNAL = "external"
"""The author of a change that was made to a wrapped store directly."""
DEFAULT = "default"
DEFAULT_OPTIONS: dict[str, Any] = {
    "policy": "isolated",
    "scope_by": ["project", "user"],
    "default_project": DEFAULT,
    "default_user": DEFAULT,
    "trust_informed_writes": True,
}
"""Teammates share memory, read-then-revise is no alarm, and projects and users stay apart."""
_OWNERS = "-row-owners"
# An owner must outlive every record, whatever the workspace's retention.
_OWNERS_OPTIONS: dict[str, Any] = {
    "policy": "shared",
    "contention_window_sec": 0,
    "retention_days": 36_500,
}
_STANDING_SEC = 1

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
        self._sources = {"project": project_id, "user": user_id}
        self._served: set[str] = set()
        self._session = fresh_session(APP)
        self._standings: Recent[tuple[Caller, str], tuple[float, Scope, Rule]] = Recent()

    @cached_property
    def namespace(self) -> str:
        """The adapter's namespace, declared on first use unless `ambit.yaml` has it."""
        self.workspace.declare(self._namespace, mode=Mode.IF_ABSENT, **self._options)
        return self._namespace

    @cached_property
    def owners_namespace(self) -> str:
        """Where `Owners` keeps its facts, declared on first use."""
        name = f"{self._namespace}{_OWNERS}"
        self.workspace.declare(name, mode=Mode.IF_ABSENT, **_OWNERS_OPTIONS)
        return name

    def declared(self) -> list[str]:
        """The namespaces that data and models may name."""
        return [name for name in self.workspace.config.namespaces if not name.endswith(_OWNERS)]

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
        return Toolbox(agent, self.namespace, self.declared)

    def standing(self, agent: Agent, namespace: str) -> tuple[Scope, Rule]:
        """`Agent.standing`, remembered for as long as an edit to the policy may take to apply."""
        known = self._standings.get((agent.caller, namespace))
        if known is None or time.monotonic() > known[0]:
            known = time.monotonic() + _STANDING_SEC, *agent.standing(namespace)
            self._standings.put((agent.caller, namespace), known)
        return known[1:]

    def app_of(self, project_id: str | None, user_id: str | None) -> Agent:
        """The application's handle in exactly this scope, whatever `acting_as` says."""
        return self.workspace.agent(APP, self._session, project_id or DEFAULT, user_id or DEFAULT)

    # What follows takes an operator's access, and does without when a token gives only an agent's.

    @cached_property
    def is_operator(self) -> bool:
        try:
            self.workspace.operator().get("_adapters/probe")
        except InvalidInput:
            return False
        return True

    def scopes(self, namespace: str) -> list[Scope]:
        """Every scope that holds entries, or none if this process may not know."""
        return self.workspace.scopes(namespace) if self.is_operator else []

    def external(self, agent: Agent, scope: Scope) -> Agent:
        """A handle in the agent's scope, for changes that were made behind Ambit's back."""
        if not self.is_operator:
            return self._beside(agent)
        ids = {"project_id": agent.project_id, "user_id": agent.user_id}
        return self.workspace.operator(EXTERNAL, scope, session_id=self._session, **ids)

    def clerk(self, agent: Agent) -> Agent:
        """A handle for bookkeeping, which must survive the erasure of any project or user."""
        return self._clerk if self.is_operator else self._beside(agent)

    @cached_property
    def _clerk(self) -> Agent:
        ids = {"session_id": self._session, "project_id": "ambit", "user_id": "ambit"}
        return self.workspace.operator("ambit", None, **ids)

    def _beside(self, agent: Agent) -> Agent:
        ids = agent.agent_id, agent.session_id, agent.project_id, agent.user_id
        return self.workspace.agent(*ids, branch=EXTERNAL)
