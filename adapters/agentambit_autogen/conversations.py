"""A team's or agent's conversation: its runs, and what a saved state carries of them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from agentambit import InvalidInput
from agentambit.adapting import Binding, CallInfo, StandingNotices
from agentambit.model.names import new_id

FIELD = "ambit_run"
"""The field of a saved state that lets another process go on with the conversation."""
_MOST_SAVED_PATHS = 100
_CLOCK_SKEW = timedelta(minutes=1)


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass
class Conversation:
    """Lasts until a reset. Each message from a person begins a run in it."""

    session: str
    """The session of its calls, unless the application names one."""
    tenant: str = ""
    """A digest of the projects and users that it is for. Empty if none was named."""
    id: str = field(default_factory=new_id)
    run: str = field(default_factory=new_id)
    began: datetime = field(default_factory=_now)
    resumed_since: datetime | None = None
    """Set after a load: from when another process may have read on this run's behalf."""
    loaded_paths: Sequence[str] = ()
    """What a loaded transcript may hold the values of, until `standing` follows them."""
    bindings: Sequence[Binding] = ()
    """Those of its memories and tools, through which the loaded paths are looked up."""
    used: bool = False
    """Whether anything of Ambit's took part. If not, its state is saved as AutoGen made it."""
    _loaded: bool = False
    standing: StandingNotices = field(default_factory=StandingNotices)
    in_shadow: bool = False
    """Whether its runs are only observed. If so, its state too is saved as AutoGen made it."""

    def begin_run(self) -> None:
        self.run, self.began = new_id(), _now()
        # What was read before a person was asked still counts in the run that their answer begins.
        if not self._loaded:
            self.resumed_since = None
        self._loaded = False

    def follow_loaded_paths(self, call: CallInfo) -> None:
        for binding in self.bindings if self.loaded_paths else ():
            with suppress(InvalidInput):  # the run names nobody
                agent = binding.handle(call=call)
                for path in self.loaded_paths:
                    self.standing.note(None, binding, agent, path)
        self.loaded_paths = ()

    def saved(self) -> dict[str, Any]:
        names = {"session": self.session, "tenant": self.tenant, "id": self.id, "run": self.run}
        paths = [*dict.fromkeys([*self.loaded_paths, *self.standing.paths()])][-_MOST_SAVED_PATHS:]
        return {**names, "began": self.began.isoformat(), "mentioned": paths}

    @staticmethod
    def loaded(saved: Any) -> Conversation | None:
        """The inverse of `saved`. Anything else is no conversation that Ambit knows."""
        try:
            session, tenant, name, run = (str(saved[f]) for f in ("session", "tenant", "id", "run"))
            began = datetime.fromisoformat(saved["began"]).astimezone(UTC)
            paths = list(map(str, saved["mentioned"]))
        except (KeyError, TypeError, ValueError):
            return None
        since = began - _CLOCK_SKEW
        return Conversation(session, tenant, name, run, began, since, paths, (), True, True)
