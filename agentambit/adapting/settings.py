"""What a part of an adapter was given, and what it takes from the other parts of its run."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from agentambit.adapting.binding import Binding
from agentambit.adapting.calls import IdSource, check_source
from agentambit.adapting.opening import WorkspaceLike
from agentambit.errors import InvalidInput
from agentambit.meaning import JudgeLike
from agentambit.model.names import DEFAULT

T = TypeVar("T")


class Settings(NamedTuple):
    """The arguments of `Binding` that one part can leave to another."""

    workspace: WorkspaceLike = None
    project_id: IdSource = None
    user_id: IdSource = None
    judge: JudgeLike | None = None

    def __hash__(self) -> int:
        """A judge or an id function need not be hashable."""
        return hash(tuple([each if isinstance(each, str) else id(each) for each in self]))

    def checked(self) -> Settings:
        """These settings. Raises `InvalidInput` for a constant id that could not be stored."""
        check_source("project_id", self.project_id)
        check_source("user_id", self.user_id)
        return self

    def over(self, *others: Settings) -> Settings:
        """These settings, with what they leave out taken from the first of the `others` with it."""
        fields = zip(self, *others, strict=True)
        return Settings._make([next(filter(None, each), None) for each in fields])

    def bind(self, namespace: str, **options: Any) -> Binding:
        """A binding of a `namespace` with these settings, and `Binding`'s other `options`."""
        return Binding(namespace, **self._asdict(), **options)


def _unnamed(what: str) -> NoReturn:
    raise InvalidInput(
        f"this part has taken its {what} from another part of a run, and this call has none: "
        f"wrap it in acting_as({what}_id=...), or give the part a {what}_id"
    )


_NOTHING = Settings()
_UNNAMED = Settings(None, partial(_unnamed, "project"), partial(_unnamed, "user"))


class Borrower(Generic[T]):
    """Binds a part for each run, with what it lacks taken from that run. It never guesses an id.

    Once a run has lent it a project or a user, a call that has none is refused.

    Args:
        settings: What the part was given.
        make: Makes whatever the part needs for the settings of a call. Its results are reused.
    """

    def __init__(self, settings: Settings, make: Callable[[Settings], T]) -> None:
        self.settings = settings.checked()
        self._make = lru_cache(maxsize=256)(make)
        self._needed = self._latest = _NOTHING
        self._has_moved = False

    def __call__(self, lent: Settings = _NOTHING) -> T:
        """What `make` gives for a call whose run has `lent` these settings.

        Raises:
            InvalidInput: Nothing names a workspace, and earlier runs have lent several.
        """
        if any(lent):
            self._note(lent)
        elif self._has_moved and self.settings.workspace is None:
            raise InvalidInput("runs have lent this part several workspaces: give it its own")
        else:
            lent = self._latest
        return self._make(self.settings.over(lent, self._needed))

    def for_any_scope(self) -> T:
        """What `make` gives for work that is no one caller's."""
        return self._make(self.settings.over(self._latest))

    def _note(self, lent: Settings) -> None:
        workspace, project_id, user_id, judge = lent
        if workspace and (earlier := self._latest.workspace):
            self._has_moved |= _location(workspace) != _location(earlier)
        self._latest = Settings(workspace, judge=judge).over(self._latest)
        self._needed = Settings(
            project_id=_UNNAMED.project_id if project_id not in (None, DEFAULT) else None,
            user_id=_UNNAMED.user_id if user_id not in (None, DEFAULT) else None,
        ).over(self._needed)


def _location(workspace: WorkspaceLike) -> str:
    return str(getattr(workspace, "location", workspace))
