"""How calls of `Runner.run` are ordered. The SDK leaves that to the app's own code.

Each call may be a turn of a conversation. But calls that overlap are tasks of one step, and calls
in one `trace()`, or in one tool, are steps of one run.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from msgspec import Struct

from agentambit.adapting import Position, Source, Turns, level
from agentambit.model.names import new_id

tick = count(1).__next__
_lock = threading.Lock()


class Place(Struct, frozen=True):
    """Where a call of the runner has got to. A saved `RunState` holds it."""

    run: str
    session_id: str
    conversation: str | None
    began: datetime
    agent: str
    steps: tuple[tuple[str, str], ...] = ()
    turn: str = ""
    """Names the latest call of the model."""
    owner: tuple[str, str] | None = None
    """The project and the user, where the session or the hooks know them."""
    follows: str | None = None
    """As in `Position`."""

    def position(self, call_id: str | None = None) -> Position:
        """That of one of this turn's tool calls, or else of the agent itself."""
        if call_id is None:
            return Position(self.run, self.conversation, self.steps, follows=self.follows)
        steps = (*self.steps, level(self.turn, call_id))
        return Position(self.run, self.conversation, steps, Source.TOOL, self.follows)


@dataclass(eq=False)
class Series:
    """The calls of the runner in one conversation, trace or tool."""

    is_workflow: bool = False
    id: str = field(default_factory=new_id)
    turns: Turns = field(default_factory=Turns)
    run: str = ""
    _step: str = ""
    _active: int = 0
    _ended: int = 0
    _speakers: tuple[str, ...] = ()

    def enter(self, started: int, agent: str) -> tuple[str, str]:
        """Admit a call that `started` at this tick, with this `agent`. Returns its level."""
        with _lock:
            if not self._active and self._ended < started:
                self._step = new_id()
                # A chat may be traced as a whole. There the agent that just spoke is asked again.
                if not (self.is_workflow and self.run) or agent in self._speakers:
                    self.run = new_id()
            self._active += 1
            return level(self._step, started)

    def leave(self, *speakers: str) -> None:
        """End a call. The `speakers` are its first agent and its last."""
        with _lock:
            self._active, self._ended, self._speakers = self._active - 1, tick(), speakers
