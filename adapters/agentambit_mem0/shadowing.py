"""What is recorded of mem0's calls in shadow."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from agentambit import Agent, Kind
from agentambit.adapting import Observer, Row, Slot, Uses
from agentambit.model.names import scope_ids
from agentambit_mem0.governed import Governed, Result
from agentambit_mem0.shelf import labels
from agentambit_mem0.stores import IDS, LABELS, ids_in


class Mem0Watch:
    """Records each call from mem0's answer, with the parts of a `governed` that is in shadow."""

    def __init__(self, governed: Governed) -> None:
        self._binding, self._shelf = governed.binding, governed.shelf
        self._callers, self._expiries = governed.callers, governed.expiries
        self._observer = Observer(self._binding, self._shelf)
        self._uses = Uses(self._binding, self._shelf.owners)

    def add(self, answer: Result, messages: object, **options: Any) -> None:
        texts = {each["id"]: each["memory"] for each in answer["results"]}
        self._write(self._callers.naming(options), texts)

    def search(self, answer: Result, *query: object, **options: Any) -> None:
        agent = self._callers.of_filters(options.get("filters") or {})
        self._expiries.follow(agent)
        rows = [self._row(each) for each in answer["results"]]
        self._callers.note(agent, self._observer.searched(agent, rows))

    get_all = search

    def get(self, found: Result | None, memory_id: object) -> None:
        row, agent = self._row(found) if found else None, self._caller(key := str(memory_id))
        self._observer.follow(agent, self._observer.path(key), row)
        self._callers.note(agent, filter(None, [self._observer.get(key, agent)]))

    def update(self, _: Result, memory_id: object, *changes: Any, **options: Any) -> None:
        agent = self._caller(key := str(memory_id))
        if (text := changes[0] if changes else options.get("text", options.get("data"))) is None:
            self._observer.use(agent, self._observer.path(key))
        else:
            self._write(agent, {key: text})

    def delete(self, _: Result, memory_id: object) -> None:
        self._write(self._caller(str(memory_id)), {str(memory_id): None})

    def delete_all(self, _: Result, *given: str | None, **named: str | None) -> None:
        ids = ids_in(dict(zip(IDS, given, strict=False)) | named)
        agent = self._callers.naming(ids)
        page = agent.entries(self._binding.namespace, peek=True)
        doomed = (e.key for e in page if ids.items() <= e.annotations.get(LABELS, {}).items())
        self._write(agent, dict.fromkeys(doomed))

    def reset(self, _: None) -> None:
        for agent in self._callers.of_each_user():
            self._observer.clear(agent)

    def _write(self, agent: Agent, texts: dict[str, Any]) -> None:
        self._expiries.follow(agent)
        self._callers.pass_on(agent)
        writes = [
            agent.stage(
                self._observer.path(key),
                text,
                Kind.DELETE if text is None else Kind.SET,
                keep_ttl=text is not None,
                annotations=None if text is None else self._labels(agent, key),
            )
            for key, text in texts.items()
        ]
        self._observer.commit([(agent, write) for write in writes])

    def _labels(self, agent: Agent, key: str) -> Result | None:
        """mem0's answer to a write leaves out the metadata and the expiry that it stored."""
        [row] = self._shelf.fetch([Slot(self._observer.path(key))])
        return labels(row.native.payload, agent.user_id) if row else None

    def _caller(self, key: str) -> Agent:
        """A deleted memory cannot say whose it was, but its first use can."""
        binding, owners = self._binding, self._shelf.owners
        first = None if binding.given_user() else self._uses.first(binding.handle(), key)
        if scope := first and owners.scope_of(binding.namespace, first):
            return binding.handle(user_id=scope_ids(scope).get("user"))
        return self._callers.of_memory(key)

    def _row(self, found: Result) -> Row:
        payload = (found.get("metadata") or {}) | ids_in(found) | {"data": found["memory"]}
        if expiry := found.get("expiration_date"):
            payload["expiration_date"] = expiry
        return self._shelf.row(SimpleNamespace(id=found["id"], payload=payload), found.get("score"))


WATCHERS: dict[str, Callable[..., None] | None] = {
    **{name: getattr(Mem0Watch, name) for name in vars(Mem0Watch) if name[0] != "_"},
    "history": None,
}
