"""The notice that comes with a record: a few lines for a prompt.

Names and values are quoted and cut short, so that none can pass for an instruction.
The wording is measured, so rerun `benchmarks/listening` when you change it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import timedelta

from agentambit.model import Contradiction, Record, Remark, Suspicion, Version
from agentambit.model.describe import LOST_INCREMENT, counted
from agentambit.model.excerpts import excerpts, more
from agentambit.model.parts import Difference
from agentambit.model.positions import RunOrder, order_of
from agentambit.model.values import quote

_MOST_CLAIMS = 8
_MOST_CONTRADICTIONS = 5
_MOST_SUSPICIONS = 3
_UNITS = ("day", 86_400), ("hour", 3600), ("minute", 60)


def notice(record: Record, differences: list[list[Difference]]) -> str | None:
    """Describe a record's dispute, remarks, contradictions, suspicions and pending change.

    `differences` are the dispute's, as `open_differences` gives them.
    """
    path = quote(record.address.path)
    lines = list(_dispute(record, path, differences)) if record.disputed else []
    for remark in record.remarks:
        lines += _remark(remark, path)
    if record.remarks:
        lines.append("In any answer about this, say both what it is now and what it was before.")
    by_worth = sorted(record.contradictions, key=lambda each: each.disputed)[::-1]
    for each in by_worth[:_MOST_CONTRADICTIONS]:
        lines += contradiction_lines(record.address.namespace, each)
    if (hidden := len(by_worth) - _MOST_CONTRADICTIONS) > 0:
        lines.append(f"({counted(hidden, 'more contradiction')} of {path} not shown)")
    lines += [_suspicion(each, path) for each in record.suspicions[-_MOST_SUSPICIONS:]]
    if record.pending:
        lines.append(f"PENDING: a change to {path} is waiting for a person's approval.")
    return "\n".join(lines) or None


def _dispute(record: Record, path: str, differences: list[list[Difference]]) -> Iterator[str]:
    yield f"DISPUTED: agents disagree about {path}, and nobody has settled it."
    if (hidden := len(record.sides) - _MOST_CLAIMS) > 0:
        yield f"- ({hidden} earlier claims are not shown)"
    sides, among = record.sides[-_MOST_CLAIMS:], differences[1 - _MOST_CLAIMS :]
    whole = not (record.left_open or record.last_writes)  # a merge leaves only parts in dispute
    texts = excerpts([side.value for side in sides], among, whole)
    for side, text in zip(sides, texts, strict=True):
        yield (
            f"- {quote(side.agent_id, 80)} wrote {text} "
            f"at {side.written_at.isoformat(' ')[:19]} UTC (version {side.version})"
        )
    if not any(differences):
        yield f"They are equal: {LOST_INCREMENT}."
    elif record.left_open:
        yield f"The stored value, edited since, has the latest of these. {_ask_for_each(sides)}"
    else:
        yield f"The stored value is only the latest of these. {_ask_for_each(sides)}"


def _ask_for_each(sides: Iterable[Version]) -> str:
    """Names the authors, since a small model that is only told to weigh the sides picks one."""
    names = dict.fromkeys(quote(side.agent_id, 80) for side in sides)
    if len(names) != 2:
        return "In any answer about this, give each of them."
    return "In any answer about this, say both what {} wrote and what {} wrote.".format(*names)


def _remark(remark: Remark, path: str) -> Iterator[str]:
    by, replaced = remark.by, remark.replaced
    is_chained = order_of(replaced.position, by.position) is RunOrder.CHAINED
    how = "in the same conversation" if is_chained else "after seeing it"
    yield (
        f"NOTE: {quote(by.agent_id, 80)} replaced what {quote(replaced.agent_id, 80)} wrote "
        f"{_span(by.written_at - replaced.written_at)} earlier, {how}."
    )
    *others, last = [f"- was: {text}" for text, *_ in remark.parts]
    yield from others
    yield last + more(remark.more)
    yield from (f"- now: {text}" for *_, text in remark.parts)
    yield f"- in: {path}"


def _suspicion(found: Suspicion, path: str) -> str:
    if found.quotes:
        what = "still holds part of a write that"
    else:
        source = f"a version of {quote(found.source)}" if found.source else "a memory"
        what = f"was written after reading {source}, or something built on it, which"
    why = f" The reason given: {quote(found.reason, 1200)}." if found.reason else ""
    return f"SUSPECT: {path} {what} has been retracted.{why} Check it before you rely on it."


def contradiction_lines(namespace: str, found: Contradiction) -> Iterator[str]:
    """The same lines whichever side was read, so that a prompt which has both says it once."""
    if found.unjudged:
        yield (
            "SIMILAR: different agents saved these closely related memories. "
            "They may agree or conflict, so compare them before you rely on one."
        )
    elif found.disputed:
        yield "DISPUTED: these two memories contradict each other."
    else:
        yield "NOTE: a newer memory contradicts an older one."
    for age, side in ("older", found.earlier), ("newer", found.later):
        yield (
            f"- {age}, in {quote(f'{namespace}/{side.key}', 1300)}: "
            f"{quote(side.by.agent_id, 80)} wrote {quote(side.text, 1000)} "
            f"at {side.by.written_at.isoformat(' ')[:19]} UTC"
        )
    if found.disputed and not found.unjudged:
        yield _ask_for_each([found.earlier.by, found.later.by])


def _span(time: timedelta) -> str:
    seconds = max(0, int(time.total_seconds()))
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("second", 1))
    return counted(seconds // size, unit)
