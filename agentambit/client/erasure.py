"""Erasure and retraction beyond the store: this user's spool and this process's wrapped stores."""

from __future__ import annotations

from asyncio import InvalidStateError
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable
from weakref import WeakSet

from agentambit.client.spool import discard_spooled
from agentambit.model import Address
from agentambit.model.requests import Erase, Erased, Retract, UndoRetraction
from agentambit.model.retractions import Retracted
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


@runtime_checkable
class Refillable(Protocol):
    """A copy that can also take in values which have come back."""

    def refill(self, addresses: Sequence[Address]) -> None:
        """Copy over the entries at those of some addresses that it keeps."""


@runtime_checkable
class Indelible(Protocol):
    """A copy whose store may have no way to remove a record."""

    def left_behind(self, addresses: Sequence[Address]) -> list[str]:
        """The places that still hold what was erased at some addresses."""


_attached: WeakSet[Copy] = WeakSet()


def attach(copy: Copy) -> None:
    """Have erasures and retractions made in this process purge a `copy`, while it lives."""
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
    if not request.dry_run:
        erased.wrapped, failures = _purge(location, "aerase")
        erased.unreadable += failures
    addresses = [each.address for each in erased.entries]
    for copy in list(_attached):
        if isinstance(copy, Indelible) and copy.location == location:
            erased.unreadable += {*copy.left_behind(addresses)} - {*erased.unreadable}
    return erased


def retract(workspace: Workspace, request: Retract | UndoRetraction) -> Retracted:
    """Retract or undo in the store, then bring the attached copies up to date."""
    result = workspace.runner.run(request)
    if not request.dry_run:
        twin = "aretract" if isinstance(request, Retract) else "aundo_retraction"
        changed = [each.address for each in result.entries]
        result.unreadable += _purge(workspace.runner.location, twin, changed)[1]
    return result


def _purge(location: str, twin: str, changed: Sequence[Address] = ()) -> tuple[int, list[str]]:
    """How many records the copies dropped, and which failed. `twin` is the async method."""
    dropped = 0
    failures: list[str] = []
    for copy in [each for each in list(_attached) if each.location == location]:
        try:
            dropped += copy.purge()
            if changed and isinstance(copy, Refillable):
                copy.refill(changed)
        except LeftBehind as left:
            dropped += left.removed
            failures += {str(left)} - {*failures}
        except (InvalidStateError, NotImplementedError):  # how async stores refuse a sync call
            failures.append(f"a wrapped store (it is async: use `await ws.{twin}(...)`)")
        except Exception as error:  # it is the app's store, and must not stop the others
            failures.append(f"a wrapped store ({type(error).__name__}: {error})")
    return dropped, failures
