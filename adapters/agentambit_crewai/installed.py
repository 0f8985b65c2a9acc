"""What `install` made. A part that is told nothing must not land in another project."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from crewai.flow.persistence import FlowPersistence

from agentambit import InvalidInput
from agentambit.adapting import DEFAULT, Binding, CallInfo, Shadow, WorkspaceLike, acting
from agentambit.model.names import digest


class Shadowing(NamedTuple):
    """What `install` makes in shadow, where it replaces nothing of CrewAI's."""

    workspace: WorkspaceLike
    lender: Callable[[], Binding]
    """Supplies the workspace and ids of the parts that are told nothing."""
    watched: Callable[[str, Any], Any]
    """Given a storage's name and CrewAI's own backend for it, returns that in shadow."""
    flows: Shadow[Any]


binding: Binding | None = None
flows: FlowPersistence | None = None
storage: Any = None
shadowing: Shadowing | None = None


def parent() -> Binding | None:
    return shadowing.lender() if shadowing else binding


def workspace() -> WorkspaceLike:
    return shadowing.workspace if shadowing else binding.workspace if binding else None


class Tenant(NamedTuple):
    """A project and a user, by which the stores that CrewAI keeps itself are divided."""

    project_id: str
    user_id: str

    @classmethod
    def calling(cls, binding: Binding, call: CallInfo | None = None) -> Tenant:
        """Raises `InvalidInput` for a call that has to name them, and does not."""
        agent = binding.handle(call=call)
        return cls(agent.project_id or DEFAULT, agent.user_id or DEFAULT)

    @classmethod
    def known(cls, binding: Binding, call: CallInfo | None = None) -> Tenant | None:
        with suppress(InvalidInput):
            return cls.calling(binding, call)
        return None

    @classmethod
    def resetting(cls, binding: Binding) -> Tenant:
        """As `calling`, and refuses a reset that could only report success and remove nothing."""
        tenant = cls.calling(binding)
        if tenant == (DEFAULT, DEFAULT) and not (acting().project_id or acting().user_id):
            try:
                binding.settings()
            except InvalidInput:
                raise InvalidInput(
                    "the project or user comes from a function, which names none for this reset: "
                    f"wrap it in acting_as(...). Name {DEFAULT!r} to reset the common pool"
                ) from None
        return tenant

    @property
    def tag(self) -> str:
        return digest(*self)
