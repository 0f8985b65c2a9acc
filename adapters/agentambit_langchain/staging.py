"""A store's operations in Ambit's terms, whether they are enforced or only observed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from langgraph.store.base import BaseStore, PutOp

from agentambit import Agent, Entry, InvalidInput, Kind
from agentambit.adapting import Binding, Staged, refuse_foreign
from agentambit.model.names import make_scope, scope_ids
from agentambit_langchain.codec import flatten
from agentambit_langchain.routes import Place, Routes
from agentambit_langchain.wrapped import INDEX, TTL


def handle_at(binding: Binding, place: Place) -> Agent:
    """A label names the user only for a caller that names none."""
    return binding.handle(user_id=place.user and (binding.given_user() or place.user))


def is_per_user(binding: Binding, place: Place, agent: Agent) -> bool:
    """Whether it is ordinary for other users of the project to have the same keys here."""
    return place.user == agent.user_id if place.user else place.namespace == binding.namespace


def stage(binding: Binding, routes: Routes, op: PutOp, wraps: BaseStore | None) -> Staged:
    if not op.namespace:
        raise InvalidInput("an item's namespace cannot be empty")
    place = routes.place(tuple(op.namespace))
    agent, path = handle_at(binding, place), place.path(op.key)
    if place.user not in (None, agent.user_id):
        own = scope_ids(binding.membership(agent, place.namespace)[0])
        refuse_foreign(agent, path, make_scope(own | {"user": place.user}))
    if op.value is None:
        return agent, agent.stage(path, None, Kind.DELETE)
    if type(op.value) is not dict and not isinstance(op.value, Mapping):
        raise InvalidInput(f"an item's value is a dict, not {type(op.value).__name__}")
    notes: dict[str, object] = {}
    if op.ttl is not None:
        notes[TTL] = op.ttl
    if wraps is not None:
        notes[INDEX] = op.index
    ttl_sec = None if op.ttl is None else op.ttl * 60
    try:  # most values are plain JSON, and need no walk
        return agent, agent.stage(path, op.value, ttl_sec=ttl_sec, annotations=notes or None)
    except InvalidInput:
        value = flatten(op.value)
    return agent, agent.stage(path, value, ttl_sec=ttl_sec, annotations=notes or None)


def extend_lives(agent: Agent, entries: Sequence[Entry]) -> None:
    groups = defaultdict(list)
    for entry in entries:
        if entry.expires_at and TTL in entry.annotations:
            groups[entry.namespace, entry.annotations[TTL]].append(entry.key)
    for (namespace, minutes), names in groups.items():
        agent.annotate(namespace, {name: {} for name in names}, minutes * 60)
