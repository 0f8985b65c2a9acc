"""Erasure beyond the store: this user's spool, and the wrapped stores of this process."""

from __future__ import annotations

from asyncio import InvalidStateError
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet

from agentambit.client.spool import discard_spooled
from agentambit.model.requests import Erase, Erased
from agentambit.policy.erasure import covers

if TYPE_CHECKING:
    from agentambit.client.workspace import Workspace


class Copy(Protocol):
    """Something that keeps a workspace's values elsewhere."""

    @property
    def location(self) -> str:
        """The location of the workspace whose values it keeps."""

    def purge(self) -> int:
        """Drop what the workspace no longer holds, and return how many records that was."""


class LeftBehind(Exception):
    """A copy has `removed` so many records, and may keep more in the `place` that it names."""

    def __init__(self, removed: int, place: str) -> None:
        super().__init__(place)
        self.removed = removed


_attached: WeakSet[Copy] = WeakSet()


def attach(copy: Copy) -> None:
    """Have erasures made in this process purge a copy too, for as long as it lives."""
    _attached.add(copy)


def erase(workspace: Workspace, request: Erase) -> Erased:
    """Erase from the spool, then from the store, then from the attached copies."""
    location = workspace.runner.location
    spooled, damaged = discard_spooled(
        location,
        lambda path, author: covers(request.subject, path, None, author),
        request.dry_run,
    )
    erased = workspace.runner.run(request)
    erased.spooled = spooled
    erased.unreadable += map(str, damaged)
    for copy in () if request.dry_run else [c for c in list(_attached) if c.location == location]:
        try:
            erased.wrapped += copy.purge()
        except LeftBehind as left:
            erased.wrapped += left.removed
            erased.unreadable += {str(left)} - {*erased.unreadable}
        except (InvalidStateError, NotImplementedError):  # how async stores refuse a sync call
            erased.unreadable.append("a wrapped store (it is async: use `await ws.aerase(...)`)")
        except Exception as error:  # it is the app's store, and must not stop the others
            erased.unreadable.append(f"a wrapped store ({type(error).__name__}: {error})")
    return erased
