"""The plugin's namespaces, and the scope that a caller or a session has in them."""

from __future__ import annotations

import threading
from collections.abc import Collection
from weakref import WeakKeyDictionary, WeakSet

from google.adk.agents import InvocationContext
from google.adk.sessions import Session

from agentambit import Agent
from agentambit.adapting import (
    APP,
    Binding,
    CallInfo,
    Heirs,
    IdSource,
    JudgeLike,
    Owners,
    WorkspaceLike,
    acting,
    check_stamp,
    tag_of,
)
from agentambit.model.config import Rule
from agentambit.model.names import Scope, scope_ids
from agentambit_adk.layout import Layout, app_namespace, memories_namespace
from agentambit_adk.stamps import stamp_of

_lock = threading.Lock()
_enlisted: WeakKeyDictionary[object, Scopes] = WeakKeyDictionary()
shadowed: WeakSet[object] = WeakSet()
"""The plugins that are in shadow."""


def enlist(plugin: object, scopes: Scopes) -> None:
    """Have a plugin govern the services of each runner that is built with it."""
    with _lock:
        _enlisted[plugin] = scopes


def plugins(among: Collection[object] | None = None) -> list[Scopes]:
    """The scopes of this process's plugins, or of those that are `among` a runner's."""
    with _lock:
        return [scopes for each, scopes in _enlisted.items() if among is None or each in among]


class Scopes:
    """What one plugin's runs have in common. Its methods block."""

    def __init__(
        self,
        namespace: str,
        workspace: WorkspaceLike,
        project_id: IdSource,
        user_id: IdSource,
        judge: JudgeLike | None = None,
    ) -> None:
        self._memories_name = name = memories_namespace(namespace)
        self.memories = Binding(name, workspace, judge=judge, kind="state", compare="meaning")
        # The state is not compared, and only passes the judge on to the tools.
        ids = namespace, self.memories.workspace, project_id, user_id
        self.binding = Binding(*ids, parent=self.memories, kind="state")
        self.owners = Owners(self.binding)
        self._heirs = Heirs(self.binding, self.owners)
        self._app_binding = Binding(
            app_namespace(namespace), self.binding.workspace, scope_by=["project"], kind="state"
        )

    def compares_memories(self) -> bool:
        """With no judge, Ambit keeps none of a memory's text."""
        judges, name = self.memories.workspace.judges, self._memories_name
        if judges and not judges.serves(name) and name not in self.memories.rules():
            return False
        declared = self.memories.namespace
        return bool((rule := self.memories.rules().get(declared)) and rule.compares_meaning)

    def memberships(self, agent: Agent) -> dict[str, tuple[Scope, Rule]]:
        asker = self._as_member(agent)
        bindings = self.binding, self._app_binding
        return {each.namespace: each.membership(asker) for each in bindings}

    def scope_of(self, agent: Agent) -> Scope:
        return self.binding.membership(self._as_member(agent))[0]

    def app_scope_of(self, agent: Agent) -> Scope:
        """The agent's scope for `app:` state."""
        return self._app_binding.membership(self._as_member(agent))[0]

    def app_tag(self, scope: Scope) -> str:
        return tag_of(self._app_binding.namespace, scope)

    def _as_member(self, agent: Agent) -> Agent:
        """The application need not be among a namespace's `agents` to learn its own scope."""
        if not self.binding.is_operator:
            return agent
        ids = {"project_id": agent.project_id, "user_id": agent.user_id}
        return self.binding.workspace.operator(APP, None, session_id=agent.session_id, **ids)

    def inherits(self, agent: Agent, adk_user: str) -> bool:
        """Whether an agent's scope inherits what one of ADK's users had before Ambit."""
        user = None if self.binding.heir[1] else adk_user
        return self._heirs.inherits(agent, self.binding.namespace, self.scope_of(agent), user)

    def is_alone(self) -> bool:
        """False if another plugin of this process has other constant ids in the same workspace."""
        own = self.binding
        others = (each.binding for each in plugins())
        return all(
            b.heir == own.heir for b in others if b.workspace.location == own.workspace.location
        )

    def admit(self, agent: Agent, session: Session) -> None:
        """Refuse a session that another project or user has run: its events are their words."""
        if (theirs := stamp_of(session)) is not None:
            namespace, folder, _ = Layout(self.binding.namespace, session, agent.user_id).sections[
                ""
            ]
            own = {"scope": self.scope_of(agent)}
            check_stamp(agent, f"{namespace}/{folder}", own, {"scope": theirs})

    def app_of_run(self, context: InvocationContext, session: Session) -> Agent:
        """The application's handle for the run of a `context`, in a `session`."""
        # A server's token for one agent cannot act as the application.
        name = APP if self.binding.is_operator or not context.agent else context.agent.name
        call = CallInfo(name, session.id, user_id=session.user_id, context=context)
        return self.binding.handle(call=call)

    def handle_for(self, session: Session) -> Agent:
        """The handle for a call about a session, in the session's scope unless it names another."""
        around, ids = acting(), scope_ids(stamp_of(session) or "")
        call = CallInfo(session_id=session.id, user_id=session.user_id)
        agent = self.binding.handle(
            branch="",
            project_id=around.project_id or ids.get("project"),
            user_id=around.user_id or ids.get("user"),
            call=call,
        )
        self.admit(agent, session)
        return agent
