"""What the two drop-ins share: who is calling, and each of mem0's calls as that caller."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

from mem0.llms.base import LLMBase
from mem0.memory import main

from agentambit import Agent, InvalidInput
from agentambit.adapting import (
    Adoption,
    Binding,
    CallInfo,
    ChatJudge,
    Ids,
    IdSource,
    JudgeLike,
    Memory,
    Row,
    WorkspaceLike,
    acting,
    as_id,
    tag_of,
    tell,
    withheld_notices,
)
from agentambit.model.names import scope_ids
from agentambit_mem0.call import UNLINKING, Call
from agentambit_mem0.messages import RecentMessages
from agentambit_mem0.notices import is_only_notice, with_notice, without_notices
from agentambit_mem0.shelf import Mem0Shelf, is_memory_id, surviving
from agentambit_mem0.stores import IDS, MEM0, Stores, ids_in

log = logging.getLogger("agentambit")
Result = dict[str, Any]


class Governed:
    """mem0's calls under a policy. They all block, and `AmbitMem0` describes the arguments."""

    def __init__(
        self,
        wraps: Any,
        workspace: WorkspaceLike,
        project_id: IdSource,
        user_id: IdSource,
        namespace: str,
        judge: JudgeLike | LLMBase | None,
    ) -> None:
        MEM0.require(wraps, UNLINKING[0])
        MEM0.require(main, "_validate_and_trim_entity_id")
        if isinstance(model := judge, LLMBase):
            judge = ChatJudge(
                lambda ask: model.generate_response([{"role": "user", "content": ask}])
            )
        self._binding = Binding(namespace, workspace, project_id, user_id, wraps=True, judge=judge)
        stores = Stores(wraps)
        recent = RecentMessages(self._binding, namespace, stores)
        self._shelf = Mem0Shelf(self._binding, stores, recent)
        self._memory = Memory(self._binding, self._shelf)
        assert self._memory.guard
        self._guard = self._memory.guard

    def add(self, messages: Any, options: dict[str, Any]) -> Result:
        options = self._with_an_id(options) | {"metadata": without_notices(options.get("metadata"))}
        call = self._call(self._caller(options))
        if is_only_notice(messages):
            return {"results": []}
        answer: Result = call.run("add", without_notices(messages), **options)
        results = [
            _told(each, "memory", call.notices.get(each["id"])) for each in answer["results"]
        ]
        return answer | {"results": results}

    def find(self, method: str, options: dict[str, Any]) -> Result:
        """`search` or `get_all`."""
        filters = self._with_an_id(options.get("filters") or {})
        agent = self._caller(_required_by(filters))
        answer: Result = self._call(agent).run(method, **options | {"filters": filters})
        return answer | {"results": self._read(agent, answer["results"])}

    def get(self, memory_id: str) -> Result | None:
        agent, key = self._caller_for(memory_id)
        entry = agent.read(self._memory.path(key), per_user=True) if is_memory_id(key) else None
        found = entry and self._call(agent).run("get", key)
        return _told(found, "memory", entry.notice) if entry and found else None

    def change(
        self, method: str, memory_id: str, changes: tuple[Any, ...], options: dict[str, Any]
    ) -> Result:
        """`update` or `delete`."""
        if any(map(is_only_notice, (*changes, *options.values()))):
            raise InvalidInput("the memory's new text is only a notice, which is never stored")
        agent, key = self._caller_for(memory_id)
        call = self._call(agent)
        answer = call.run(method, key, *map(without_notices, changes), **without_notices(options))
        return _told(answer, "message", call.notices.get(key))

    def delete_all(self, *named: str | None) -> Result:
        ids = dict(zip(IDS, named, strict=True))
        call = self._call(self._caller(ids))
        answer = call.run("delete_all", **ids)
        return _told(answer, "message", "\n".join(filter(None, call.notices.values())))

    def history(self, memory_id: str) -> list[Result]:
        agent, key = self._caller_for(memory_id)
        if not is_memory_id(key):
            return []
        versions = agent.history(path := self._memory.path(key), per_user=True)
        if not versions or self._guard.slot(agent, path).tag:
            return []
        return surviving(self._shelf.stores.memory.db.get_history(key), versions)

    def reset(self) -> None:
        agent, binding = self._caller({}), self._binding
        self._memory.clear(agent)
        self._shelf.recent.forget({tag_of(binding.namespace, binding.membership(agent)[0])})
        if binding.given_user() is None:
            log.warning("reset() names no user, so each user's memories stay: see delete_all()")

    def adopt(
        self,
        project_id: str | None,
        user_id: str | None,
        only: Callable[[Result], bool] | None = None,
        dry_run: bool = False,
        by: Callable[[Result], Ids | None] | None = None,
    ) -> Adoption:
        return self._guard.adopt(
            project_id, user_id, only=_of_result(only), dry_run=dry_run, by=_of_result(by)
        )

    def purge(self) -> int:
        return self._guard.purge()

    def _call(self, agent: Agent) -> Call:
        return Call(self._guard, self._shelf, agent)

    def _caller(self, named: Mapping[str, Any]) -> Agent:
        """The handle for a call that `named` these of mem0's ids. Ambit's own ids win."""
        user, agent, run = (main._validate_and_trim_entity_id(named.get(n), n) for n in IDS)
        around = acting()
        agent, run = around.agent_id or agent, around.session_id or (run and as_id(run))
        handle = self._binding.handle(call=CallInfo(agent, run, user_id=user))
        self._binding.membership(handle)  # an outsider is refused before mem0's model is paid
        return handle

    def _caller_for(self, memory_id: str) -> tuple[Agent, str]:
        """The handle for a call that has only a `memory_id`, and the key, which is then settled.

        If nothing names a user, the memory's own does. The project is always the caller's.
        """
        agent, key = self._caller({}), str(memory_id)
        if not is_memory_id(key):
            return agent, key
        path, owners = self._memory.path(key), self._shelf.owners
        if self._binding.given_user() is None:
            owner = owners.of(agent, [key]).get(key)
            scope = owner and owners.scope_of(self._binding.namespace, owner.tag)
            user = scope_ids(scope).get("user") if scope else self._shelf.label_user(path)
            agent = self._binding.handle(user_id=user)
        self._guard.settle(agent, [path])
        return agent, key

    def _with_an_id(self, named: dict[str, Any]) -> dict[str, Any]:
        """mem0 insists on one of its ids. Where there is none, Ambit's user stands in."""
        if any(named.get(name) is not None for name in IDS):
            return named
        user = self._binding.given_user()
        return named | {"user_id": user} if user else named

    def _read(self, agent: Agent, results: list[Result]) -> list[Result]:
        """Count the `results` as read, and give each its notice."""
        namespace = self._binding.namespace
        page = agent.entries(namespace, keys=[str(each["id"]) for each in results])
        entries, read = {entry.key: entry for entry in page}, []
        for result in results:
            if entry := entries.get(key := str(result["id"])):
                text = self._shelf.copy_of(entry)  # it may have been written since it was ranked
                read.append(_told(result | {"memory": text}, "memory", entry.notice))
            elif key in page.withheld:
                blank = result | {"memory": "", "hash": None, "metadata": None}
                read.append(_told(blank, "memory", *withheld_notices(namespace, [key])))
        return read


def _told(result: Result, field: str, notice: str | None) -> Result:
    tell(notice or None, or_log=False)
    return with_notice(result, field, notice)


def _required_by(filters: Mapping[str, Any]) -> dict[str, Any]:
    """The ids that every match of the `filters` has: those at the top, and inside its AND."""
    parts = filters["AND"] if isinstance(filters.get("AND"), list) else []
    return {
        name: value
        for part in (*parts, filters)
        if isinstance(part, Mapping)
        for name, value in ids_in(part).items()
        if value != "*" and not isinstance(value, dict | list)
    }


def _of_result(function: Callable[[Result], Any] | None) -> Callable[[Row], Any] | None:
    """Have a `function` take a row, and be given it as `get` would show it."""

    def shown(row: Row) -> Result:
        rest = dict(row.native.payload)
        top = {name: rest.pop(name, None) for name in (*IDS, "hash", "created_at", "updated_at")}
        metadata = {k: v for k, v in rest.items() if k not in ("data", "text_lemmatized")}
        return {"id": str(row.native.id), "memory": row.value, **top, "metadata": metadata}

    return function and (lambda row: function(shown(row)))
