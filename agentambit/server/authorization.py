"""What an agent's token may ask. The REST routes, MCP and `POST /run` all pass through here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from agentambit.adapting.binding import OWNERS_OPTIONS, OWNERS_SUFFIX
from agentambit.client import wire
from agentambit.config import parse
from agentambit.engine import Runner
from agentambit.errors import InvalidInput, suggestion
from agentambit.model import Violation
from agentambit.model import requests as ask
from agentambit.model.config import (
    DEFAULT_OPTIONS,
    Config,
    NamespaceKind,
    OnBleed,
    OnContention,
    Rule,
)
from agentambit.model.names import APP, DEFAULT
from agentambit.model.requests import Answer, Caller, Mode, Request
from agentambit.model.values import quote
from agentambit.server import protected_namespaces
from agentambit.server.failures import Forbidden
from agentambit.server.protected_namespaces import Allowances
from agentambit.server.tokens import Token

MAX_NAMESPACES = 500
"""Agents add none beyond this many, so they cannot grow `ambit.yaml` without end."""

_NO_WEAKER: dict[str, Callable[[Any], bool]] = {
    "policy": lambda policy: policy == DEFAULT_OPTIONS["policy"],
    "scope_by": lambda dimensions: set(dimensions or ()) >= set(DEFAULT_OPTIONS["scope_by"]),
    "default_project": lambda name: name in (None, DEFAULT),
    "default_user": lambda name: name in (None, DEFAULT),
    "trust_informed_writes": lambda _: True,
    "require_read": lambda _: True,
    "model_tools": lambda _: True,
    "merge": lambda _: True,
    "compare": lambda _: True,
    "kind": lambda kind: (
        kind in (None, NamespaceKind.MEMORY, NamespaceKind.STORE, NamespaceKind.STATE)
    ),
    "on_contention": lambda action: action != OnContention.LOG,
    "on_bleed": lambda action: action != OnBleed.OBSERVE,
}
"""The options that an agent may give a new namespace, each with the test of its value."""


class AuthorizedRunner:
    """A runner that acts only as the token's agent. What is not allowed below is refused."""

    def __init__(self, runner: Runner, token: Token, allowances: Allowances) -> None:
        self.location = runner.location
        self.listeners: list[Callable[[Violation], object]] = []
        self._runner = runner
        self._token = token
        self._allowances = allowances
        self._pinning: wire.Rewrites = {Caller: self.pinned}

    def close(self) -> None:
        """The workspace is the server's to close."""

    def run(self, request: Request[Answer]) -> Answer:
        answer: Any
        if isinstance(request, ask.AgentRequest | ask.Commit | ask.Now):
            pinned = wire.rewritten(request, self._pinning)
            try:
                protected_namespaces.check(self._runner, self._token, self._allowances, pinned)
                answer = self._runner.run(pinned)
            except InvalidInput as error:
                self._suggest_own_namespaces(request, error)
                raise
        elif isinstance(request, ask.Describe):
            answer = self._own(self._runner.run(request))
        elif isinstance(request, ask.Declare):
            answer = self._declare(request)
        else:
            raise Forbidden("this needs an operator's token")
        return answer  # type: ignore[no-any-return]

    def pinned(self, caller: Caller) -> Caller:
        """Fill in the ids that the token fixes, and refuse a caller that names others."""
        token = self._token
        if caller.operator or caller.scope is not None:
            raise Forbidden("this needs an operator's token")
        if caller.agent_id not in (token.name, APP):  # an adapter says APP when it knows no agent
            raise _not_for("agent", caller.agent_id, token.name)
        if token.user_id is not None and caller.user_id not in (None, token.user_id):
            raise _not_for("user", caller.user_id, token.user_id)
        project = caller.project_id
        if project not in (None, token.project_id or DEFAULT) and not token.any_project:
            raise _not_for("project", project, token.project_id)
        ids = token.name, token.project_id or project, token.user_id or caller.user_id
        if ids == (caller.agent_id, project, caller.user_id):
            return caller
        return replace(caller, agent_id=ids[0], project_id=ids[1], user_id=ids[2])

    def _suggest_own_namespaces(self, request: Request[Any], error: InvalidInput) -> None:
        """Raise a misspelt namespace's error again, without a hint that names someone else's."""
        config = self._runner.run(ask.Describe())
        for part in request.writes if isinstance(request, ask.Commit) else [request]:
            named = getattr(part, "namespace", None) or getattr(part, "path", "").partition("/")[0]
            if (hint := suggestion(named, config.namespaces)) and str(error).endswith(hint):
                self._own(config).rule(named)

    def _own(self, config: Config) -> Config:
        rules = config.namespaces.items()
        return Config(namespaces={name: rule for name, rule in rules if self._belongs_to(rule)})

    def _belongs_to(self, rule: Rule) -> bool:
        return rule.admits(self._token.name)

    def _declare(self, request: ask.Declare) -> Rule:
        if request.mode is not Mode.IF_ABSENT:
            raise Forbidden("changing a policy needs an operator's token")
        rules = self._runner.run(ask.Describe()).namespaces
        rule = rules.get(request.namespace)
        if rule is None:
            if obstacle := self._obstacle(request, rules):
                raise Forbidden(
                    f"an agent's token cannot create namespace {quote(request.namespace, 80)} "
                    f"{obstacle}: an operator has to declare it"
                )
            rule = self._runner.run(request)
        # An outsider's adapter goes on to be refused, and recorded, like any other outsider.
        return rule if self._belongs_to(rule) else Rule(rule.policy, agents=())

    def _obstacle(self, request: ask.Declare, rules: Mapping[str, Rule]) -> str | None:
        if len(rules) >= MAX_NAMESPACES:
            return f"once the workspace has {MAX_NAMESPACES} of them"
        options = parse.rule_options(request.options)
        if request.namespace.endswith(OWNERS_SUFFIX):
            if options != OWNERS_OPTIONS:
                return "with these options"
            served = rules.get(request.namespace.removesuffix(OWNERS_SUFFIX))
            return None if served and self._belongs_to(served) else "for another's namespace"
        for name, value in ({"policy": None, "scope_by": None} | options).items():
            if name not in _NO_WEAKER or not _NO_WEAKER[name](value):
                return f"with this `{name}`"
        return None


def _not_for(what: str, named: str | None, allowed: str | None) -> Forbidden:
    own = f"for {what} {quote(allowed, 80)}" if allowed else f"made without --{what}"
    return Forbidden(f"this token is {own}, and cannot act for {what} {quote(named or '', 80)}")
