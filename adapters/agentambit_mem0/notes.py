"""mem0 as the index of another adapter's notes, which is how AutoGen's `Mem0Memory` is wrapped.

There the entry is the note, and mem0's facts only find it. That memory has one mem0 id and may be
the hosted service, whose stores are out of reach, so each scope gets an id of its own.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from agentambit import Agent, Entry, Kind, VersionConflict
from agentambit.adapting import Binding, Cache, Owners, is_tag_in, tag_of
from agentambit.model.names import digest
from agentambit_mem0.stores import IDS, Stores, all_of

_FACTS = "mem0"
"""The annotation with an entry's version, its mem0 id, and a digest of each of its facts."""
_PAGE = 100
_SMALL, _LARGE_EVERY_SEC = 200, 60
Fact = dict[str, Any]


class _Client:
    """mem0's own calls, whose arguments differ between versions and its hosted service."""

    def __init__(self, client: Any, is_hosted: bool) -> None:
        self._client, self._is_hosted = client, is_hosted
        self._has_filters = int(version("mem0ai").partition(".")[0]) >= 2

    def add(self, text: str, **options: Any) -> list[Fact]:
        return _results(self._client.add([{"role": "user", "content": text}], **options))

    def delete(self, fact_id: str) -> None:
        with suppress(ValueError):  # it has gone already
            self._client.delete(fact_id)

    def search(self, query: str, user_id: str, count: int, options: dict[str, Any]) -> list[Fact]:
        if not query.strip():  # mem0 refuses to rank by nothing
            return self.first(count, user_id=user_id)
        if self._has_filters:
            filters = {**(options.get("filters") or {}), "user_id": user_id}
            options = options | {"filters": filters, "top_k": count}
        else:
            options = options | {"user_id": user_id, "limit": count}
        return _results(self._client.search(query, **options))

    def first(self, count: int, **ids: str) -> list[Fact]:
        """Up to `count` of the facts that have these ids."""
        chosen: dict[str, Any] = {"filters": ids} if self._has_filters else dict(ids)
        if not self._is_hosted:
            chosen["top_k" if self._has_filters else "limit"] = count
            return _results(self._client.get_all(**chosen))
        found: list[Fact] = []
        page, answer = 0, {"next": True}
        while len(found) < count and isinstance(answer, dict) and answer.get("next"):
            page += 1
            answer = self._client.get_all(**chosen, page=page, page_size=min(count, _PAGE))
            found += _results(answer)
        return found[:count]

    def facts(self, **ids: str) -> list[Fact]:
        return all_of(lambda count: self.first(count, **ids))


def _results(answer: Any) -> list[Fact]:
    return list(answer.get("results", ()) if isinstance(answer, dict) else answer)


class NoteIndex:
    """Indexes each entry by the facts that mem0 makes of it, and ends the entry when they end.

    Args:
        client: mem0's `Memory`, or the client of its hosted service.
        is_hosted: Which of the two it is.
        user_id: The mem0 id of the records from before Ambit.
        binding: The adapter's binding.
        path_label: The field of a fact's metadata that holds its entry's path.
        text_of: Gives the text that mem0 is shown of an entry.
    """

    def __init__(
        self,
        client: Any,
        is_hosted: bool,
        user_id: str,
        binding: Binding,
        path_label: str,
        text_of: Callable[[Entry], str],
    ) -> None:
        self._client, self._plain, self._binding = _Client(client, is_hosted), user_id, binding
        self._path_label, self._text_of = path_label, text_of
        self._stores = None if is_hosted else Stores(client)
        self._run = f"{user_id}-ambit"
        """What every scope's copies have in common, so that a purge can list them."""
        self._next_check: Cache[str, float] = Cache()

    def follow(self, agent: Agent) -> None:
        """Take in what was changed directly in mem0, in the scope of `agent`, if that is due."""
        scope = self._binding.membership(agent)[0]
        tag = tag_of(self._binding.namespace, scope)
        if time.monotonic() >= (self._next_check.get(tag) or 0):
            self._follow_changes(self._binding.external(agent, scope), tag)

    def searching(
        self, agent: Agent, query: str, options: dict[str, Any]
    ) -> Callable[[int], list[Fact]]:
        """A function that finds so many facts for the `query` of `agent`, with mem0's `options`."""
        tag = tag_of(self._binding.namespace, self._binding.membership(agent)[0])
        has_older = bool(self._client.first(1, user_id=self._plain))
        unfinished = [self._id(tag), *[self._plain] * has_older]
        passed = {name: value for name, value in options.items() if name not in IDS}
        found: dict[str, list[Fact]] = {}

        def find(count: int) -> list[Fact]:
            for name in list(unfinished):
                found[name] = self._client.search(query, name, count, passed)
                if len(found[name]) < count:
                    unfinished.remove(name)
            facts = (fact for each in found.values() for fact in each)
            return sorted(facts, key=lambda fact: -(fact.get("score") or 0))

        return find

    def put(self, tag: str, entry: Entry, metadata: dict[str, Any], infer: bool) -> None:
        """Index an `entry` of the scope `tag`, with `metadata`. With `infer`, mem0 extracts."""
        user_id, earlier = self._id(tag), entry.annotations.get(_FACTS) or {}
        if earlier.get("id") in (user_id, self._plain):
            for fact_id in earlier["facts"]:
                self._delete(fact_id)
        metadata = {name: value for name, value in metadata.items() if name not in IDS}
        answer = self._client.add(
            self._text_of(entry), user_id=user_id, run_id=self._run, metadata=metadata, infer=infer
        )
        facts = [fact for fact in answer if fact.get("event") in ("ADD", "UPDATE")]
        external = self._binding.external(self._binding.handle(), entry.scope)
        external.annotate(entry.namespace, {entry.key: _noted(entry.version, user_id, facts)})
        if any(fact.get("event") in ("UPDATE", "DELETE") for fact in answer):
            self._follow_changes(external, tag, skip=entry.key)

    def annotations(self, fact: Fact) -> dict[str, Any]:
        """What to keep beside an entry that is adopted from a `fact`."""
        return _noted(None, self._plain, [fact])

    def facts(self) -> list[Fact]:
        """The facts of every scope, and those from before Ambit."""
        return self._client.facts(user_id=self._plain) + self._client.facts(run_id=self._run)

    def discard(self, fact: Fact) -> None:
        """Remove a `fact`, with the recent messages that it may have been made from."""
        self._delete(fact["id"])
        if self._stores:
            self._stores.forget_messages_behind(fact)

    def purge_traces(self) -> None:
        """Remove the recent messages of notes that have ended, and the bytes of what has gone."""
        if (stores := self._stores) is None or not self._binding.is_operator:
            return
        namespace, owners = self._binding.namespace, Owners(self._binding)
        ours = f"run_id={self._run}&user_id={self._id('')}"
        for session in stores.sessions():
            tag = unquote(session).removeprefix(ours)
            if tag.isalnum() and is_tag_in(namespace, tag):
                scope, notes = owners.scope_of(namespace, tag), set[str]()
                if scope is not None:
                    operator = self._binding.workspace.operator(scope=scope)
                    notes = set(map(self._text_of, operator.entries(namespace, peek=True)))
                if any(
                    m["content"] not in notes for m in stores.memory.db.get_last_messages(session)
                ):
                    stores.forget_messages([session])
        stores.scrub()

    def _id(self, tag: str) -> str:
        return f"{self._plain}-{tag}"

    def _delete(self, fact_id: str) -> None:
        """Its history goes too: once the fact has gone, nothing says whose that was."""
        if self._stores is None:
            self._client.delete(fact_id)
        else:
            self._stores.remove(fact_id)
            self._stores.forget_history([fact_id])

    def _follow_changes(self, external: Agent, tag: str, skip: str | None = None) -> None:
        """Change or delete the entries whose facts changed, and delete the facts of ended ones."""
        if self._stores is None:  # the service adds later, so an unlisted fact may be on its way
            return
        namespace, user_id = self._binding.namespace, self._id(tag)
        # Entries before facts: an entry is annotated only once its facts are there.
        page = external.entries(namespace, peek=True)
        listed = self._client.facts(user_id=user_id)
        held: dict[str, list[Fact]] = defaultdict(list)
        for fact in listed:
            if path := (fact.get("metadata") or {}).get(self._path_label):
                held[path.partition("/")[2]].append(fact)
        has_older = any((e.annotations.get(_FACTS) or {}).get("id") == self._plain for e in page)
        older = self._client.facts(user_id=self._plain) if has_older else []
        for entry in page:
            known, facts = entry.annotations.get(_FACTS) or {}, held.pop(entry.key, [])
            is_ours = known.get("id") in (user_id, self._plain) and entry.key != skip
            if is_ours and known["version"] in (None, entry.version):
                facts = older if known["id"] == self._plain else facts
                facts = [fact for fact in facts if fact["id"] in known["facts"]]
                if _digests(facts) != known["facts"]:
                    self._stores.forget_history(known["facts"].keys() - _digests(facts).keys())
                    _take_change(external, entry, facts)
        if held:  # looked up again, since one may have been added meanwhile
            page = external.entries(namespace, keys=list(held), peek=True)
            ended = held.keys() - {entry.key for entry in page} - {*page.withheld, *page.damaged}
            for fact in (fact for key in ended for fact in held[key]):
                self._delete(fact["id"])
        is_large = len(listed) + len(older) > _SMALL
        self._next_check.put(tag, time.monotonic() + (_LARGE_EVERY_SEC if is_large else 0))


def _digests(facts: list[Fact]) -> dict[str, str]:
    return {fact["id"]: digest(fact["memory"]) for fact in facts}


def _noted(version: int | None, user_id: str, facts: list[Fact]) -> dict[str, Any]:
    return {_FACTS: {"version": version, "id": user_id, "facts": _digests(facts)}}


def _take_change(external: Agent, entry: Entry, facts: list[Fact]) -> None:
    """What is left of an entry is its remaining facts."""
    text, kind = "\n".join(fact["memory"] for fact in facts), Kind.SET if facts else Kind.DELETE
    write = external.stage(
        entry.path, text, kind, entry.version, keep_ttl=True, reason="changed in mem0"
    )
    with suppress(VersionConflict):  # an agent has written since, and that version is copied next
        external.commit([write])
