"""Violations in words: a line for an error, and a block for a person."""

from __future__ import annotations

from agentambit.model import Outcome, Party, Reason, Role, Violation, ViolationType
from agentambit.model.excerpts import excerpts
from agentambit.model.names import scope_ids
from agentambit.model.values import printable, quote, same

WHY = {
    Reason.STALE: "it changed after this agent last read it",
    Reason.UNREAD: "this agent has not read its current version",
    Reason.WINDOW: "something different was written in the same run, or a moment ago",
    Reason.DISPUTED: "agents disagree about it, and it is withheld until that is resolved",
    Reason.SIMILAR: "another agent stored something similar but different",
    Reason.MEANING: "it contradicts what another agent stored",
    Reason.OUT_OF_SCOPE: "it belongs to another scope",
    Reason.NOT_A_MEMBER: "this agent is not a member of the namespace",
    Reason.COPIED: "it holds text read from an entry that may not leave its scope",
}
LOST_INCREMENT = "two writers changed one number in the same way, so an increment may be lost"


def counted(count: int, one: str, many: str | None = None) -> str:
    """`1 entry`, `2,000 entries`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def why(violation: Violation) -> str:
    """The rule that a violation broke, in words."""
    rival, actor = violation.parties[0], violation.actor
    is_pair = len(violation.parties) == 2 and violation.reason is Reason.STALE
    if is_pair and actor.json and same(rival.json, actor.json):
        return LOST_INCREMENT
    return WHY[violation.reason]


def quoted_values(violation: Violation) -> list[str | None]:
    """What each party wrote, quoted so that the differences show."""
    whole = iter(
        excerpts([party.json for party in violation.parties if party.json and not party.cut])
    )
    return [
        (printable(party.value) if party.cut else next(whole)) if party.json else None
        for party in violation.parties
    ]


def line(violation: Violation) -> str:
    """What happened and why, in a sentence that a model can act on."""
    quoted = list(zip(violation.parties, quoted_values(violation), strict=True))[:-1][-3:]
    rivals = [
        f"{quote(p.agent_id, 80)} {'deleted it' if p.deleted else f'wrote {text}'}"
        + (f" in {quote(p.path)}" if p.path else "")
        for p, text in quoted
        if text or p.deleted
    ]
    sources = [quote(p.path) for p in violation.parties if p.path and p.role is Role.READER]
    detail = "; ".join(rivals + sources[:3])
    return (
        f"{violation.type} on {quote(violation.path)} by {quote(violation.agent_id, 80)} "
        f"({violation.action}): {why(violation)}{f' ({detail})' if detail else ''}"
    )


def block(violation: Violation) -> list[str]:
    """The lines that the command line prints. Stored text cannot add a line or an escape."""
    lines = [f"VIOLATION [{violation.type}] {violation.path}"]
    quoted = zip(violation.parties, quoted_values(violation), strict=True)
    lines += [f"  {_party(violation, party, value)}" for party, value in quoted]
    if violation.reason is Reason.WINDOW:
        times = [party.at for party in violation.parties[-2:] if party.at]
        lines.append(f"  window: {abs((times[-1] - times[0]).total_seconds()):.0f}s")
    elif violation.reason is not Reason.OUT_OF_SCOPE:
        lines.append(f"  reason: {violation.reason} ({why(violation)})")
    unenforced = " (in shadow: not enforced)" if violation.shadow else ""
    lines.append(f"  action: {violation.action}{unenforced}")
    if violation.dismissed_by:
        lines.append(f"  dismissed by: {violation.dismissed_by}")
    if repeats := violation.repeats:
        often, projects = counted(repeats.count, "time"), counted(repeats.projects, "project")
        lines.append(
            f"  repeated: {often} from {projects}, last {repeats.latest_at:%Y-%m-%d %H:%M}"
        )
    return [printable(each) for each in lines]


def hint(violation: Violation) -> str | None:
    """Advice for an operator who may be looking at a false alarm."""
    if violation.reason is Reason.OUT_OF_SCOPE and violation.action is not Outcome.OBSERVED:
        return "If each scope is meant to have its own copy of a key, set `on_bleed: log`."
    if violation.reason is Reason.MEANING and not violation.dismissed_by:
        return f"If these do not conflict: ambit dismiss {violation.id}"
    return None


def _party(violation: Violation, party: Party, value: str | None) -> str:
    landed = party is not violation.actor or violation.action not in (Outcome.BLOCKED, Outcome.HELD)
    verb = "read by" if party.role is Role.READER else "written by" if landed else "attempted by"
    if party.deleted:
        verb = "deleted by" if landed else "delete attempted by"
    text = f"{verb}: {party.agent_id}"
    if violation.type is ViolationType.CONTENTION:
        text += f" @ {party.at:%H:%M:%S}" if party.at else ""
        is_quoted = violation.reason not in (Reason.DISPUTED, Reason.SIMILAR)
        if value or party.erased:
            text += f" → {value or '(erased)'}"
        elif party.role is Role.WRITER and is_quoted and not party.deleted:
            text += " → (no value)"
    else:
        ids = {"project": party.project_id, **scope_ids(party.scope or "")}
        shown = [f"{by}: {name}" for by, name in ids.items() if name and by != "agent"]
        text += f" ({', '.join(shown)})" if shown else ""
        if party is violation.actor and violation.type is ViolationType.BLEED:
            text += " ← out of scope"
    return f"{text} in {party.path}" if party.path else text
