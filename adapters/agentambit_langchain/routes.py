"""Where in Ambit a LangGraph namespace goes, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from agentambit import Agent, InvalidInput
from agentambit.adapting import Binding, cached_per
from agentambit.errors import suggestion
from agentambit.model.config import Dimension, Rule
from agentambit_langchain import keys

Labels = tuple[str, ...]
RouteTable = Mapping[Labels, str | None] | Iterable[Labels]
"""Patterns of leading labels, each with its Ambit namespace, or None for the adapter's own."""

_USER = ("{user}", "<user>", "{user_id}", "<user_id>")
_ANY = "*"


class Place(NamedTuple):
    """Where the items under some labels are kept."""

    namespace: str
    prefix: str
    """What the keys under these labels start with."""
    user: str | None = None
    """The user whose label this is, under a per-user route."""

    def key(self, key: str) -> str:
        return self.prefix + keys.escape(key)

    def path(self, key: str) -> str:
        return f"{self.namespace}/{self.key(key)}"


@lru_cache(maxsize=4096)
def prefix_of(labels: Labels) -> str:
    return "".join(f"{keys.escape(label)}/" for label in labels)


def _fits(pattern: Labels, labels: Labels) -> bool:
    """Whether they agree for as far as both go."""
    pairs = zip(pattern, labels, strict=False)
    return all(part in (label, _ANY, *_USER) for part, label in pairs)


def _checked(pattern: Labels) -> Labels:
    if not (isinstance(pattern, tuple) and pattern and all(isinstance(p, str) for p in pattern)):
        raise InvalidInput(f"a route is a tuple such as ('memories', '{{user}}'), not {pattern!r}")
    for part in pattern:
        if part[:1] + part[-1:] in ("{}", "<>") and part not in _USER:
            raise InvalidInput(f"a route can hold '{{user}}' and '*', but not {part!r}")
    return pattern


class Routes:
    """The first route that matches wins, then a first label that names a declared namespace."""

    def __init__(self, binding: Binding, table: RouteTable) -> None:
        self._binding = binding
        targets = table if isinstance(table, Mapping) else dict.fromkeys(table)
        self._table = [(_checked(pattern), target) for pattern, target in targets.items()]
        self.per_user = any(part in _USER for pattern, _ in self._table for part in pattern)
        self.place = cached_per(binding.rules, self._place)
        self.name = cached_per(binding.rules, self._name)

    def _place(self, labels: Labels) -> Place:
        place = self._routed(labels)
        if place is not None:
            return place
        own = self._binding.namespace
        if not labels or not self._is_declared(labels[0]):
            return Place(own, prefix_of(labels))
        if labels[1:] and self._is_kept_whole(labels[0], labels[1:]):
            raise InvalidInput(f"{labels!r} is another name for {labels[1:]!r}: use that")
        return Place(labels[0], prefix_of(labels[1:]))

    def _routed(self, labels: Labels) -> Place | None:
        for pattern, target in self._table:
            if len(labels) >= len(pattern) and _fits(pattern, labels):
                namespace = target or self._binding.namespace
                pairs = zip(pattern, labels, strict=False)
                user = next((label for part, label in pairs if part in _USER), None)
                self._check_target(pattern, namespace, per_user=user is not None)
                return Place(namespace, prefix_of(labels), user)
        return None

    def _check_target(self, pattern: Labels, namespace: str, per_user: bool) -> None:
        rules = self._binding.rules()
        if namespace not in rules:
            hint = suggestion(namespace, rules)
            raise InvalidInput(f"route {pattern!r} leads to undeclared {namespace!r}{hint}")
        if per_user and Dimension.USER not in rules[namespace].dimensions:
            raise InvalidInput(f"route {pattern!r} is per user, and {namespace!r} is not")

    def _is_declared(self, name: str) -> bool:
        """A label may be a model's choice, so it cannot name what is closed to models."""
        rule = self._binding.rules().get(name)
        return bool(rule and rule.model_tools)

    def _is_kept_whole(self, namespace: str, labels: Labels) -> bool:
        """Whether keys that start with these labels have no first label left out."""
        if place := self._routed(labels):
            return place.namespace == namespace
        return namespace == self._binding.namespace and not self._is_declared(labels[0])

    def _name(self, path: str) -> tuple[Labels, str]:
        """The labels and key of an Ambit path."""
        namespace, *segments = path.split("/")
        *labels, key = map(keys.unescape, segments) if "%" in path else segments
        whole = labels and self._is_kept_whole(namespace, tuple(labels))
        return (tuple(labels) if whole else (namespace, *labels)), key

    def namespaces(self) -> set[str]:
        """The adapter's own Ambit namespace, and those that its routes name."""
        own, rules = self._binding.namespace, self._binding.rules()
        return {own, *(target for _, target in self._table if target in rules and target)}

    def sources(self, prefix: Labels, agent: Agent) -> list[Place]:
        """Every place that may hold items under a prefix, and that this caller may look into."""
        first = self.place(prefix)
        others = [
            Place(target or self._binding.namespace, prefix_of(prefix))
            for pattern, target in self._table
            if len(pattern) > len(prefix) and _fits(pattern, prefix)
        ]
        if prefix and not others:
            return [first]
        rules = self._binding.rules()
        if not prefix:
            others += [Place(name, "") for name, rule in rules.items() if rule.model_tools]
        readable = (p for p in others if _admits(rules.get(p.namespace), agent))
        return list(dict.fromkeys([first, *readable]))


def _admits(rule: Rule | None, agent: Agent) -> bool:
    """A wide search passes over the namespaces that would refuse it, and raises no alarm."""
    if rule is None or not rule.admits(agent.agent_id):
        return False
    lacking = {
        Dimension.PROJECT: not (agent.project_id or rule.default_project),
        Dimension.USER: not (agent.user_id or rule.default_user),
    }
    return not any(lacking.get(by) for by in rule.scope_by if by in rule.dimensions)
