"""What the two drop-ins share: each of mem0's calls, under the policy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from mem0.llms.base import LLMBase

from agentambit import Agent, InvalidInput
from agentambit.adapting import (
    Adoption,
    Binding,
    ChatJudge,
    Ids,
    IdSource,
    JudgeLike,
    Memory,
    Row,
    WorkspaceLike,
    tag_of,
    tell,
    withheld_notices,
)
from agentambit_mem0.call import UNLINKING, Call
from agentambit_mem0.callers import Callers
from agentambit_mem0.groups import Expiries
from agentambit_mem0.messages import RecentMessages
from agentambit_mem0.notices import is_only_notice, with_notice, without_notices
from agentambit_mem0.shelf import Mem0Shelf, is_memory_id, surviving
from agentambit_mem0.stores import IDS, MEM0, Stores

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
        if isinstance(model := judge, LLMBase):
            judge = ChatJudge(
                lambda ask: model.generate_response([{"role": "user", "content": ask}])
            )
        self.binding = Binding(namespace, workspace, project_id, user_id, wraps=True, judge=judge)
        stores = Stores(wraps)
        recent = RecentMessages(self.binding, namespace, stores)
        self.shelf = Mem0Shelf(self.binding, stores, recent)
        self.callers = Callers(self.binding, self.shelf)
        self.expiries = Expiries(self.binding)
        if self.binding.shadow:  # a guard would be reached by erasures, and change the store
            return
        self._memory = Memory(self.binding, self.shelf)
        assert self._memory.guard
        self.guard = self._memory.guard

    def add(self, messages: Any, options: dict[str, Any]) -> Result:
        options = self.callers.with_an_id(without_notices(options))
        call = self._writing(self.callers.naming(options))
        if is_only_notice(messages):
            return {"results": []}
        answer: Result = call.run("add", without_notices(messages), **options)
        results = [
            _told(each, "memory", call.notices.get(each["id"])) for each in answer["results"]
        ]
        return answer | {"results": results}

    def find(self, method: str, options: dict[str, Any]) -> Result:
        """`search` or `get_all`."""
        filters = self.callers.with_an_id(options.get("filters") or {})
        agent = self.callers.of_filters(filters)
        answer: Result = self._call(agent).run(method, **options | {"filters": filters})
        return answer | {"results": self._read(agent, answer["results"])}

    def get(self, memory_id: str) -> Result | None:
        agent, key = self._settled(memory_id)
        entry = agent.read(self._memory.path(key), per_user=True) if is_memory_id(key) else None
        found = entry and self._call(agent).run("get", key)
        if not (entry and found):
            return None
        self.callers.note(agent, [entry])
        return _told(found | {"memory": self.shelf.copy_of(entry)}, "memory", entry.notice)

    def change(
        self, method: str, memory_id: str, changes: tuple[Any, ...], options: dict[str, Any]
    ) -> Result:
        """`update` or `delete`."""
        if any(map(is_only_notice, (*changes, *options.values()))):
            raise InvalidInput("the memory's new text is only a notice, which is never stored")
        agent, key = self._settled(memory_id)
        call = self._writing(agent)
        answer = call.run(method, key, *map(without_notices, changes), **without_notices(options))
        return _told(answer, "message", call.notices.get(key))

    def delete_all(self, *named: str | None) -> Result:
        ids = dict(zip(IDS, named, strict=True))
        call = self._writing(self.callers.naming(ids))
        answer = call.run("delete_all", **ids)
        return _told(answer, "message", "\n".join(filter(None, call.notices.values())))

    def history(self, memory_id: str) -> list[Result]:
        agent, key = self._settled(memory_id)
        if not is_memory_id(key):
            return []
        versions = agent.history(path := self._memory.path(key), per_user=True)
        if not versions or self.guard.slot(agent, path).tag:
            return []
        return surviving(self.shelf.stores.memory.db.get_history(key), versions)

    def reset(self) -> None:
        agents, binding = self.callers.of_each_user(), self.binding
        for agent in agents:
            self._memory.clear(agent)
        scopes = (binding.membership(agent)[0] for agent in agents)
        self.shelf.recent.forget({tag_of(binding.namespace, scope) for scope in scopes})

    def adopt(
        self,
        project_id: str | None,
        user_id: str | None,
        only: Callable[[Result], bool] | None = None,
        dry_run: bool = False,
        by: Callable[[Result], Ids | None] | None = None,
        observed: bool = False,
    ) -> Adoption:
        def chosen(memory: Result) -> Ids | None:
            """A memory keeps its user, unless `by` names another."""
            ids, user = by and by(memory), memory["user_id"]
            return {"user_id": str(user), **ids} if user and isinstance(ids, Mapping) else ids

        return self.guard.adopt(
            project_id,
            user_id,
            only=_of_result(only),
            dry_run=dry_run,
            by=by and _of_result(chosen),
            observed=observed,
        )

    def purge(self) -> int:
        return self.guard.purge()

    def _call(self, agent: Agent) -> Call:
        self.expiries.follow(agent)
        return Call(self.guard, self.shelf, agent)

    def _writing(self, agent: Agent) -> Call:
        self.callers.pass_on(agent)
        return self._call(agent)

    def _settled(self, memory_id: object) -> tuple[Agent, str]:
        """Who asks for a `memory_id`, and its key, on which Ambit and mem0 then agree."""
        if not is_memory_id(key := str(memory_id)):
            return self.callers.naming({}), key
        agent = self.callers.of_memory(key)
        self.guard.settle(agent, [self._memory.path(key)])
        self.expiries.follow(agent)
        return agent, key

    def _read(self, agent: Agent, results: list[Result]) -> list[Result]:
        """Count the `results` as read, and give each its notice."""
        namespace = self.binding.namespace
        page = agent.entries(namespace, keys=[str(each["id"]) for each in results])
        self.callers.note(agent, page)
        entries, read = {entry.key: entry for entry in page}, []
        for result in results:
            if entry := entries.get(key := str(result["id"])):
                text = self.shelf.copy_of(entry)  # it may have been written since it was ranked
                read.append(_told(result | {"memory": text}, "memory", entry.notice))
            elif key in page.withheld:
                blank = result | {"memory": "", "hash": None, "metadata": None}
                read.append(_told(blank, "memory", *withheld_notices(namespace, [key])))
        return read


def _told(result: Result, field: str, notice: str | None) -> Result:
    tell(notice or None, or_log=False)
    return with_notice(result, field, notice)


def _of_result(function: Callable[[Result], Any] | None) -> Callable[[Row], Any] | None:
    """Have a `function` take a row, and be given it as `get` would show it."""

    def shown(row: Row) -> Result:
        rest = dict(row.native.payload)
        top = {name: rest.pop(name, None) for name in (*IDS, "hash", "created_at", "updated_at")}
        metadata = {k: v for k, v in rest.items() if k not in ("data", "text_lemmatized")}
        return {"id": str(row.native.id), "memory": row.value, **top, "metadata": metadata}

    return None if function is None else lambda row: function(shown(row))
