"""An adapter's tie to a workspace: its namespace, and a handle for whoever is calling."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from agentambit._util.caching import Cache
from agentambit._util.event_loop import current_strand
from agentambit.adapting.calls import NO_CALL, CallInfo, IdPrecedence, IdSource, check_source
from agentambit.adapting.notices import PendingNotices
from agentambit.adapting.opening import WorkspaceLike, open_workspace
from agentambit.client.agent import Agent
from agentambit.client.identity import Acting, acting, fresh_session
from agentambit.client.shadowed import Shadowed
from agentambit.client.workspace import SERVER_JUDGES, Workspace, is_url, log
from agentambit.config.parse import check_namespace
from agentambit.errors import InvalidInput
from agentambit.meaning import Judge, JudgeLike
from agentambit.model.config import DEFAULT_OPTIONS, Compare, NamespaceKind, Rule
from agentambit.model.names import APP, DEFAULT, EXTERNAL, Scope, scope_ids
from agentambit.model.requests import Caller, Mode
from agentambit.tools import Toolbox

OWNERS_SUFFIX = "-row-owners"
# An owner must outlive every record, whatever the workspace's retention.
OWNERS_OPTIONS: dict[str, Any] = {
    "policy": "shared",
    "contention_window_sec": 0,
    "retention_days": 36_500,
    "kind": "owners",
}
_REMOTE_RULES_SEC = 1
_served: WeakKeyDictionary[Workspace, dict[str, set[str]]] = WeakKeyDictionary()


class Binding:
    """Ties one part of an adapter to a workspace, and says who is calling it.

    Args:
        namespace: Where it keeps its entries. It is declared on first use.
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        current_call: Returns what the framework knows of the call that is running.
        parent: A binding that supplies the workspace, project and user that are left out.
        notices: Where notices wait for a model. By default, for the same agent, project and user.
        wraps: Whether it wraps a store of the app's. If so, no workspace is ever created.
        short_lived: Set for a part that is made anew for each request. Such parts remember
            together whether they have served a named project or user.
        judge: Finds contradictions between statements, which turns `compare: meaning` on.
        spare_judge: Supplies a judge for each write, where there is no other.
        screens: Behind a server, the adapter still uses `judge`, in a `Screen`.
        **options: Changes to the default options of the namespace, such as `kind="state"`.

    Raises:
        InvalidInput: For a name or an id that cannot be stored.
        Unavailable: If the workspace cannot be opened.
    """

    def __init__(
        self,
        namespace: str,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        current_call: Callable[[], CallInfo] = lambda: NO_CALL,
        parent: Binding | None = None,
        notices: PendingNotices | None = None,
        wraps: bool = False,
        short_lived: bool = False,
        judge: JudgeLike | None = None,
        spare_judge: Callable[[], Judge | None] | None = None,
        screens: bool = False,
        **options: Any,
    ) -> None:
        check_namespace(namespace)
        check_source("project_id", project_id)
        check_source("user_id", user_id)
        if parent and not workspace:  # shadow is not inherited: this part may have no other store
            around = parent.workspace
            workspace = around.live if isinstance(around, Shadowed) else around
        self.workspace: Workspace = open_workspace(workspace, may_create=not wraps)
        self.shadow = isinstance(self.workspace, Shadowed)
        """Whether it only observes. If so, it tells no model anything."""
        if self.shadow:
            notices = PendingNotices(lambda: None)
        self._served: set[str] = parent._served if parent else set()
        if short_lived:
            self._served = _served.setdefault(self.workspace, {}).setdefault(namespace, set())
        inherited = (parent._project, parent._user) if parent else (None, None)
        self._project: IdPrecedence = IdPrecedence(
            "project", project_id, inherited[0], self._served
        )
        self._user: IdPrecedence = IdPrecedence("user", user_id, inherited[1], self._served)
        self._namespace = namespace
        self._current_call = current_call
        self._options = DEFAULT_OPTIONS | options
        self.holds_files = bool(options.get("merge"))
        """Whether it was made with `DOCUMENT_OPTIONS`."""
        self.keeps_folders_apart = self.holds_files and options.get("kind") == NamespaceKind.STORE
        """Whether a folder may be one user's or session's, so that no notice may quote another."""
        self._judge: JudgeLike | None = judge or (parent._judge if parent else None)
        self._screens = screens
        self.notices = notices or PendingNotices(self._recipient, self.workspace.location)
        self._remote = is_url(self.workspace.location)
        self._handle = lru_cache(maxsize=1024)(partial(_new_handle, self.workspace))
        self._rules: tuple[float, Mapping[str, Rule]] = 0, {}
        self._session = fresh_session(APP)
        self._external = lru_cache(maxsize=1024)(
            partial(self.workspace.operator, EXTERNAL, session_id=self._session)
        )
        self._memberships: Cache[tuple[Caller, str], tuple[Scope, Rule]] = Cache()
        if spare_judge and self.workspace.judges:
            self.workspace.judges.give_spare(namespace, spare_judge)
        self._start_judging(judge is not None, parent)

    def use_judge(self, judge: JudgeLike) -> None:
        """Take a `judge`, as if the constructor had been given it."""
        self._judge = judge
        self._start_judging(True, None)

    def _start_judging(self, is_given: bool, parent: Binding | None) -> None:
        workspace, namespace = self.workspace, self._namespace
        if self._judge is not None and workspace.judges:
            workspace.judges.give(namespace, self._judge)
            rule = self.rules().get(namespace)
            if is_given and rule and rule.compare is None and not rule.compares_meaning:
                workspace.declare(namespace, compare=Compare.MEANING)  # or the judge would sit idle
        elif is_given:
            if not self._screens:
                log.warning(SERVER_JUDGES)
        elif parent is None and (problem := workspace.lacks_judge(namespace)):
            raise InvalidInput(problem)

    # Its namespaces

    @cached_property
    def namespace(self) -> str:
        """The adapter's namespace, declared on first use unless `ambit.yaml` has it."""
        return self._provide(self._namespace)

    @cached_property
    def owners_namespace(self) -> str:
        """Where `Owners` keeps its facts, declared on first use."""
        name = self._declared(self._namespace + OWNERS_SUFFIX, OWNERS_OPTIONS)
        if (rule := self.rules().get(name)) and rule.kind is not NamespaceKind.OWNERS:
            raise InvalidInput(f"namespace {name!r} is to hold owners: give it `kind: owners`")
        return name

    def _provide(self, namespace: str, **options: Any) -> str:
        options = self._options | options
        if options.get("kind") != NamespaceKind.STATE:  # the engine drops it if it has no judge
            options.setdefault("compare", Compare.MEANING)
        return self._declared(namespace, options)

    def _declared(self, namespace: str, options: dict[str, Any]) -> str:
        if namespace not in self.rules():
            self.workspace.declare(namespace, mode=Mode.IF_ABSENT, **options)
            self._rules = 0, {}
        return namespace

    def rules(self) -> Mapping[str, Rule]:
        """The policy in force. A server is asked for it at most once a second."""
        if not self._remote:
            return self.workspace.config.namespaces
        if time.monotonic() >= self._rules[0]:
            self._rules = time.monotonic() + _REMOTE_RULES_SEC, self.workspace.config.namespaces
        return self._rules[1]

    def membership(self, agent: Agent, namespace: str | None = None) -> tuple[Scope, Rule]:
        """The scope of `agent` and the rule, in `namespace` or else the adapter's own.

        It is remembered until the rule changes. Raises `Blocked` for an agent that is no member.
        """
        namespace = namespace or self.namespace
        known = self._memberships.get((agent.caller, namespace))
        if known is None or known[1] != self.rules().get(namespace):
            return self._memberships.put((agent.caller, namespace), agent.membership(namespace))
        return known

    # Who is calling

    def handle(
        self,
        agent_id: str | None = None,
        session_id: str | None = None,
        branch: str | None = None,
        *,
        project_id: str | None = None,
        user_id: str | None = None,
        call: CallInfo | None = None,
    ) -> Agent:
        """The handle for the call that is running.

        A call outside any agent is the application's own, and each thread or task is one writer.

        Args:
            agent_id: Overrides the framework's.
            session_id: Likewise.
            branch: Likewise. With an empty one, the application's writes are deliberate.
            project_id: The project that the data itself names. It wins over everything.
            user_id: Likewise.
            call: What the framework knows, where `current_call` cannot tell.

        Raises:
            InvalidInput: If earlier calls named a project or user, and this one names none.
        """
        call = call or self._current_call()
        around = acting() if call.acting is None else _acting(call)
        # An agent's token acts as that agent alone, and a node's name is not another agent's.
        name = (
            agent_id
            or (call.agent_id if call.named or self.is_operator else APP)
            or around.agent_id
        )
        if branch is None:
            branch = call.branch if name else current_strand()
        handle = self._handle(
            name,
            session_id or call.session_id or around.session_id or self._session,
            project_id or self._project.required(around.project_id, call.project_id, call.context),
            user_id or self._user.required(around.user_id, call.user_id, call.context),
            branch,
        )
        if not (call.position and name):
            return handle
        on_use = None if self.shadow else call.on_use and partial(call.on_use, self)
        return handle.at(call.position, call.resumed_since, on_use)

    def given_user(self) -> str | None:
        """The user that the running call names, if any."""
        call = self._current_call()
        return self._user.given(_acting(call).user_id, call.user_id, call.context)

    def _recipient(self) -> Hashable | None:
        """Worked out without the workspace, so that an outage can be told of later."""
        try:
            agent = self.handle()
        except InvalidInput:
            return None
        return None if agent.agent_id == APP else (agent.agent_id, agent.project_id, agent.user_id)

    def toolbox(self, agent: Agent, named: Collection[str] = ()) -> Toolbox:
        """What the tools need to act as `agent`, in the adapter's namespace and those `named`."""
        return Toolbox(agent, self._namespace, self.rules, self._provide, named=named)

    def settings(self) -> dict[str, Any]:
        """The namespace, workspace, project and user as text, for a framework that saves configs.

        Raises:
            InvalidInput: If an id is a function. Leaving it out would mean the common pool.
        """
        ids = {"project_id": self._project.source, "user_id": self._user.source}
        for name in (name for name, source in ids.items() if callable(source)):
            raise InvalidInput(
                f"{name} is a function, which a saved config cannot hold: "
                f"use acting_as({name}=...) instead"
            )
        return {"namespace": self._namespace, "workspace": self.workspace.location, **ids}

    def adopter(self, project_id: str | None, user_id: str | None) -> tuple[str | None, str | None]:
        """The `project_id` and `user_id` for `adopt`, with those left out filled in.

        An id function is not asked, since it may need a run.
        """
        around = acting()
        return (
            project_id or around.project_id or self._project.constant,
            user_id or around.user_id or self._user.constant,
        )

    @property
    def heir(self) -> tuple[str | None, str | None]:
        """The project and user that inherit data from before Ambit. None is the default one.

        They are the constructor's, unless either is a function.
        """
        ids = self._project, self._user
        return (
            (None, None)
            if any(callable(i.source) for i in ids)
            else (ids[0].constant, ids[1].constant)
        )

    def is_heir(self, scope: Scope, user: str | None = None) -> bool:
        """Whether a `scope` is the `heir`'s. A `user` that the data names replaces the heir's."""
        project_id, user_id = self.heir
        return inherits(scope, project_id, user or user_id)

    def app_of(self, project_id: str | None, user_id: str | None) -> Agent:
        """The application's handle for this `project_id` and `user_id`, despite `acting_as`."""
        return self.workspace.agent(APP, self._session, project_id or DEFAULT, user_id or DEFAULT)

    # What follows takes an operator's access, and does without when a token gives only an agent's.

    @cached_property
    def is_operator(self) -> bool:
        """False behind a server, with an agent's token."""
        try:
            if self._remote:
                self.workspace.operator().get("_adapters/probe")
        except InvalidInput:
            return False
        return True

    def scopes(self, namespace: str) -> list[Scope]:
        """Every scope of `namespace` that holds entries, or none if this process may not know."""
        return self.workspace.scopes(namespace) if self.is_operator else []

    def external(self, agent: Agent, scope: Scope) -> Agent:
        """A handle in the `scope` of `agent`, for changes that were made behind Ambit's back."""
        if not self.is_operator:
            return self._unseen_by(agent)
        return self._external(scope, project_id=agent.project_id, user_id=agent.user_id)

    def bookkeeper(self, agent: Agent) -> Agent:
        """A handle that keeps records for `agent`, which no project's or user's erasure ends."""
        return self._bookkeeper if self.is_operator else self._unseen_by(agent)

    @cached_property
    def _bookkeeper(self) -> Agent:
        ids = {"session_id": self._session, "project_id": "ambit", "user_id": "ambit"}
        return self.workspace.operator("ambit", None, **ids)

    def _unseen_by(self, agent: Agent) -> Agent:
        ids = agent.agent_id, agent.session_id, agent.project_id, agent.user_id
        return self.workspace.agent(*ids, branch=EXTERNAL)


def owner_of(agent: Agent) -> tuple[str, str]:
    """The project and the user of an `agent`, alike whether the default is named or left out."""
    return agent.project_id or DEFAULT, agent.user_id or DEFAULT


def inherits(scope: Scope, project_id: str | None = None, user_id: str | None = None) -> bool:
    """Whether a `scope` is that of an heir with this `project_id` and `user_id`."""
    ids = {"agent": APP, "project": project_id, "user": user_id}
    return all(name in (None, ids.get(by) or DEFAULT) for by, name in scope_ids(scope).items())


def _new_handle(
    workspace: Workspace,
    agent_id: str | None,
    session_id: str,
    project_id: str | None,
    user_id: str | None,
    branch: str | None,
) -> Agent:
    if agent_id is None and branch:
        return workspace.application(session_id, branch, project_id=project_id, user_id=user_id)
    ids = agent_id or APP, session_id, project_id, user_id
    return workspace.agent(*ids, branch=branch, deliberate=not agent_id)


def _acting(call: CallInfo) -> Acting:
    """What `acting_as` names here, or else named where the run began."""
    around = acting()
    if call.acting is None:
        return around
    return Acting(*(here or there for here, there in zip(around, call.acting, strict=True)))
