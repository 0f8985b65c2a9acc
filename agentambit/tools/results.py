"""Outcomes and errors, in words for a model."""

from __future__ import annotations

from typing import NamedTuple

from agentambit.client.entry import Entry, Receipt
from agentambit.errors import (
    MAY_HAVE_LANDED,
    AmbitError,
    Blocked,
    InvalidInput,
    Unavailable,
    VersionConflict,
)
from agentambit.model import Outcome, ViolationType, describe
from agentambit.model.values import encode, quote


class ToolResult(NamedTuple):
    """The text that a tool call gives the model, and whether the call failed."""

    text: str
    is_error: bool = False


def explain(error: AmbitError) -> str:
    """Put an error into words for a model, in a way that cannot pass for success."""
    if isinstance(error, Blocked | VersionConflict):
        lines = [f"REFUSED, and nothing was changed: {error}."]
        if error.missed:
            lines.append("You had not seen:")
            lines += [f"- {version_line(entry)}" for entry in error.missed[-5:]]
            lines.append("Take that into account, and then decide again.")
        return "\n".join(lines)
    if isinstance(error, Unavailable) and MAY_HAVE_LANDED in str(error):
        return (
            "ERROR: memory became unavailable during this call, so the change may or may not "
            "have landed. Read it back before you try again."
        )
    if isinstance(error, Unavailable):
        return "ERROR: memory is unavailable right now, so this call did not succeed. Try later."
    if isinstance(error, InvalidInput):
        return f"ERROR, and nothing was changed: {error}"
    return "ERROR: this entry is damaged and cannot be read. A person has to repair it."


def outcome_of(receipt: Receipt, path: str) -> str:
    """What a write did, in words for the model that made it."""
    if receipt.outcome is Outcome.HELD:
        return f"NOT SAVED YET: the change to {quote(path)} is waiting for a person's approval."
    text = f"Saved {quote(path)} as version {receipt.version}."
    if receipt.merged:
        text += (
            "\nMERGED: it had changed since you read it, and your change was combined with that. "
            "Read it again to see the result."
        )
    if receipt.violation is None:
        return text
    clashed = receipt.violation.type is ViolationType.CONTENTION
    return f"{text}\n{'DISPUTED' if clashed else 'WARNING'}: {describe.line(receipt.violation)}."


def version_line(entry: Entry) -> str:
    """Who wrote what in one version, and when."""
    what = "deleted it" if entry.deleted else f"wrote {quote(encode(entry.value), 500)}"
    if entry.erased:
        what = "wrote something that has since been erased,"
    when = f"{entry.written_at:%Y-%m-%d %H:%M:%S} UTC"
    when += " (retracted: do not rely on it)" if entry.retracted else ""
    return f"version {entry.version}: {quote(entry.agent_id, 80)} {what} at {when}"
