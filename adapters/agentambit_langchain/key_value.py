"""langchain-core's key-value `BaseStore`, which document stores and embedding caches use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.stores import BaseStore

from agentambit import Kind
from agentambit.adapting import Binding, IdSource, Memory, WorkspaceLike, shadows
from agentambit_langchain import keys
from agentambit_langchain.caller import current_call
from agentambit_langchain.codec import pack, unpack
from agentambit_langchain.notices import pending


class AmbitKeyValueStore(BaseStore[str, Any]):
    """A key-value store for JSON values, bytes and `Document`s.

    Args:
        workspace: A `Workspace`, a folder or a server's URL. By default, the nearest one.
        project_id: The project, or a function that returns it. `acting_as` overrides it.
        user_id: The end user, likewise.
        namespace: Where the values are kept. It is declared on first use.
        shadow: True is refused, since it has no store of the app's to defer to.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = None,
        project_id: IdSource = None,
        user_id: IdSource = None,
        *,
        namespace: str = keys.KEY_VALUE,
        shadow: bool | None = None,
    ) -> None:
        shadows(self, shadow)
        ids = namespace, workspace, project_id, user_id
        self.binding = Binding(*ids, current_call=current_call, notices=pending, kind="state")
        self._memory = Memory(self.binding)

    def mget(self, keys: Sequence[str]) -> list[Any]:
        agent = self.binding.handle()
        entries = [self._memory.get(key, agent) for key in keys]
        return [unpack(entry.value) if entry else None for entry in entries]

    def mset(self, key_value_pairs: Sequence[tuple[str, Any]]) -> None:
        """Store all of the `key_value_pairs`, or none."""
        self._commit(dict(key_value_pairs), Kind.SET)

    def mdelete(self, keys: Sequence[str]) -> None:
        self._commit(dict.fromkeys(keys), Kind.DELETE)

    def yield_keys(self, *, prefix: str | None = None) -> Iterator[str]:
        yield from self.binding.handle().keys(self.binding.namespace, prefix or "")

    def _commit(self, values: Mapping[str, Any], kind: Kind) -> None:
        agent, path = self.binding.handle(), self._memory.path
        self._memory.commit(
            [(agent, agent.stage(path(k), pack(v), kind)) for k, v in values.items()]
        )
