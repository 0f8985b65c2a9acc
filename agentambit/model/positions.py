"""Where in a framework's run a read or a write happens, which says how two of them are ordered."""

from __future__ import annotations

from enum import StrEnum

from msgspec import Struct


class Source(StrEnum):
    """What kind of code makes a call."""

    AGENT = "agent"
    """An agent outside its tools: what it reads goes into its model's prompt."""
    TOOL = "tool"
    """A tool call. Its model has what the tool read only from its next turn on."""
    NODE = "node"
    """A plain step of a workflow, with no model of its own."""


class Position(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A call's place in a run. It must be the same in a process that resumes the run."""

    run: str
    """Lasts from a person's message, or a kickoff, to the answer."""
    conversation: str | None = None
    """Set if the run is one of several with a person's turn between each and the next."""
    steps: tuple[tuple[str, str], ...] = ()
    """A step and a task for each level of nesting, outermost first.

    The tasks of one step run side by side, and steps follow each other. For a tool call the last
    level is its model's turn, and the call.
    """
    source: Source = Source.AGENT
    follows: str | None = None
    """The first of some runs that the app's code may have chained, if this is a later one."""

    @property
    def turn(self) -> str:
        """The run that is known to answer a person."""
        return self.follows or self.run


class RunOrder(StrEnum):
    """How a later write stands to an earlier one."""

    CONCURRENT = "concurrent"
    IN_RUN = "in_run"
    """One after the other, in one run."""
    AFTER_TURN = "after_turn"
    """In one conversation, with a person's turn between them."""
    CHAINED = "chained"
    """In one conversation, where nobody can tell whether a person spoke between them."""
    UNKNOWN = "unknown"

    @property
    def may_revise(self) -> bool:
        """Whether the later write may be a person's change of mind, which is never contention."""
        return self in (RunOrder.AFTER_TURN, RunOrder.CHAINED)


def order_of(earlier: Position | None, later: Position | None) -> RunOrder:
    """How the write at a `later` position stands to the one at an `earlier`."""
    if earlier is None or later is None:
        return RunOrder.UNKNOWN
    if earlier.run != later.run:
        if earlier.conversation is None or earlier.conversation != later.conversation:
            return RunOrder.UNKNOWN
        return RunOrder.CHAINED if earlier.turn == later.turn else RunOrder.AFTER_TURN
    for one, other in zip(earlier.steps, later.steps, strict=False):
        if one != other:
            return RunOrder.CONCURRENT if one[0] == other[0] else RunOrder.IN_RUN
    return RunOrder.IN_RUN
