"""Who may use a namespace, and whose copy of a key they get."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.errors import InvalidInput
from agentambit.model import Address
from agentambit.model.config import Dimension, Rule
from agentambit.model.names import Scope, check_name, make_scope, scope_ids
from agentambit.model.requests import Caller
from agentambit.policy.terms import terms_of


class Membership(NamedTuple):
    """Whether a caller is a member of one namespace, and its scope there."""

    namespace: str
    rule: Rule
    caller: Caller
    """With the namespace's default project and user filled in."""
    member: bool
    scope: Scope
    defaulted: tuple[Dimension, ...] = ()
    """The ids that the caller left out, and that those defaults stand in for."""

    def for_key(self, key: str) -> Membership:
        """The same, with the options that the rule has for one key."""
        return self._replace(rule=self.rule.for_key(key)) if self.rule.keys else self

    @property
    def terms(self) -> str:
        """A short digest of what the rule means for this caller."""
        return terms_of(self.rule, self.member)


@lru_cache(maxsize=16_384)
def membership(namespace: str, rule: Rule, caller: Caller) -> Membership:
    """Work out a caller's membership. Raises if a member lacks an id that its scope needs."""
    defaults = {Dimension.PROJECT: rule.default_project, Dimension.USER: rule.default_user}
    defaulted = tuple(by for by in defaults if defaults[by] and not getattr(caller, f"{by}_id"))
    caller = replace(caller, **{f"{by}_id": defaults[by] for by in defaulted})
    member = _is_member(rule, caller)
    if caller.operator and caller.scope is not None and rule.dimensions:
        check_scope(namespace, rule, caller.scope)
        return Membership(namespace, rule, caller, member, caller.scope, defaulted)
    ids = {by.value: getattr(caller, f"{by}_id") for by in rule.dimensions}
    missing = [by for by in rule.scope_by if by in ids and ids[by] is None]
    if missing and member:
        raise InvalidInput(
            f"namespace {namespace!r} is scoped by {missing[0]}, "
            f"and agent {caller.agent_id!r} named no {missing[0]}_id"
        )
    return Membership(namespace, rule, caller, member, make_scope(ids), defaulted)


def membership_at(address: Address, rule: Rule, caller: Caller) -> Membership:
    """A caller's membership where its scope is already known, as it is for a held write."""
    rule = rule.for_key(address.key)
    return Membership(address.namespace, rule, caller, _is_member(rule, caller), address.scope)


def _is_member(rule: Rule, caller: Caller) -> bool:
    return caller.operator or rule.admits(caller.agent_id)


def fits(rule: Rule, scope: Scope) -> bool:
    """Whether data stored under this scope is divided the way the rule divides it."""
    return tuple(scope_ids(scope)) == rule.dimensions


def check_scope(namespace: str, rule: Rule, scope: Scope) -> None:
    """Refuse a scope, given as text, that no caller's ids could produce."""
    ids = scope_ids(scope)
    if not fits(rule, scope) or make_scope(ids) != scope:
        raise InvalidInput(f"{scope!r:.200} is not a scope of namespace {namespace!r}")
    for by, name in ids.items():
        if name is not None:
            check_name(f"the scope's {by}", name)


def in_session(rule: Rule, scope: Scope, caller: Caller, any_agent: bool) -> bool:
    """Whether an operator that closes the caller's session ends this scope."""
    # Equal session ids in two projects are two sessions, so the project always has to match.
    wanted = {
        Dimension.PROJECT: caller.project_id or rule.default_project,
        Dimension.SESSION: caller.session_id,
    }
    if caller.user_id is not None:
        wanted[Dimension.USER] = caller.user_id
    if not any_agent:
        wanted[Dimension.AGENT] = caller.agent_id
    ids = scope_ids(scope)
    return all(ids.get(by, name) == name for by, name in wanted.items())
