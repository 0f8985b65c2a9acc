"""Who is calling: what a framework knows of a call, and which project and user that makes it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from agentambit.client.agent import Agent
from agentambit.client.identity import Acting
from agentambit.errors import InvalidInput
from agentambit.model import Position
from agentambit.model.names import DEFAULT, check_name, digest

IdSource = str | Callable[[], str | None] | Callable[[Any], str | None] | None
"""An id, or a function that is asked for it on each call. It may take the framework's context."""


class CallInfo(NamedTuple):
    """What a framework knows of the call that is running. Outside any agent that may be nothing."""

    agent_id: str | None = None
    session_id: str | None = None
    branch: str | None = None
    """Tells apart writers that are one agent in one session, such as parallel tasks."""
    project_id: str | None = None
    user_id: str | None = None
    """The framework's own idea of the project and user. `acting_as` and the constructor win."""
    context: Any = None
    """What an id function of one argument is given."""
    named: bool = True
    """False when `agent_id` only stands in for a name, as a graph's node does."""
    position: Position | None = None
    """The call's place in its run, which orders its writes against the run's others."""
    resumed_since: datetime | None = None
    """When the run began, if this process may have taken it over from another."""
    acting: Acting | None = None
    """What `acting_as` named around the run, for a thread that has its config and no context."""
    on_use: Callable[[Any, Agent, str], None] | None = None
    """Is given the binding, handle and path of each value that the call reads or writes."""


NO_CALL = CallInfo()


def level(step: object, task: object) -> tuple[str, str]:
    """One level of `Position.steps`, as short digests of what names a `step` and its `task`."""
    return digest(step)[:10], digest(task)[:10]


def check_source(what: str, source: IdSource) -> None:
    """Refuse a constant id that could not be stored."""
    if source not in (None, "") and not callable(source):
        check_name(what, source)


class IdPrecedence:
    """Works out the project or the user of each call, and never guesses one.

    The first to name it wins: `acting_as`, `source`, the framework, and then the `parent`'s source.
    `served` holds the kinds of id that calls have named, and may be shared between bindings.
    """

    def __init__(
        self, what: str, source: IdSource, parent: IdPrecedence | None, served: set[str]
    ) -> None:
        self._what, self._served, self._is_own = what, served, bool(source)
        self.source: IdSource = source or (parent.source if parent else None)
        self._overridden = f"{what} {self.constant!r}"
        self._takes_context = callable(self.source) and _needs_argument(self.source)

    @property
    def constant(self) -> str | None:
        """The id that the constructor was given as a string."""
        return None if callable(self.source) else self.source

    def given(self, acting: str | None, frameworks: str | None, context: Any) -> str | None:
        """The id that this call names, if any."""
        if acting:
            if self.constant not in (None, acting):
                self._served.add(self._overridden)
            return self._serving(acting)
        if self.source is None or (frameworks and not self._is_own):
            return frameworks
        if not callable(self.source):
            # Once overridden, a constant is a guess: this call may have lost its `acting_as`.
            return None if self._overridden in self._served else self.source
        name = self._ask(self.source, context)
        return frameworks if name is None or name == "" else self._serving(name)

    def required(self, acting: str | None, frameworks: str | None, context: Any) -> str | None:
        """As `given`, but refuses a call that names none once another has named one."""
        name = self.given(acting, frameworks, context) if acting or self.source else frameworks
        if name is None and self._served and self._served & {self._what, self._overridden}:
            raise InvalidInput(
                f"this adapter has served a named {self._what}, and this call names none: wrap it "
                f"in acting_as({self._what}_id=...), also in any thread you start. "
                f"Name {DEFAULT!r} to use the common pool on purpose"
            )
        return name

    def _serving(self, name: str) -> str:
        check_name(f"{self._what}_id", name)
        if name != DEFAULT:
            self._served.add(self._what)
        return name

    def _ask(self, function: Callable[..., str | None], context: Any) -> str | None:
        if not self._takes_context:
            return function()
        try:
            return None if context is None else function(context)
        except KeyError as error:
            raise InvalidInput(
                f"the {self._what} comes from the input {error}, which this run lacks"
            ) from None


def _needs_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # a built-in without a signature, such as `ContextVar.get`
        return False
    return False
