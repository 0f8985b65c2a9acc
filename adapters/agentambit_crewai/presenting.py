"""The copies of memories that CrewAI is handed, with what their reader should be told."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from crewai.memory.types import MemoryRecord

from agentambit import AmbitError, Entry
from agentambit.adapting import Binding, Cache, notice_without, similar_notice
from agentambit.model.config import OnContestedRead
from agentambit_crewai.call_context import CallContext
from agentambit_crewai.records import NOTICE, Link, Stored, folder
from agentambit_crewai.runtime import Activity

WITHHELD = "WITHHELD: agents may disagree about this memory, and nobody has settled it."
_MOST_KEYS = 1000
_MOST_LINKS = 5


def present(context: CallContext, found: Mapping[str, Stored], within: str) -> list[MemoryRecord]:
    """A notice quotes only memories in the folder `within`, which the reader could recall too."""
    linked = {key: _linked(context, key) for key in found}
    rivals = {key: _rivals(stored.entry) for key, stored in found.items()}
    others = {other for each in (*linked.values(), *rivals.values()) for other in each}
    known = {**found, **context.fetch(sorted(others - found.keys()), peek=True)}
    withheld = {key for key, stored in known.items() if _is_withheld(context, stored.entry)}

    def is_shown(key: str) -> bool:
        value = known[key].value if key in known and key not in withheld else None
        return bool(value and not value.private and folder(value.scope).startswith(within))

    records = []
    for key, stored in found.items():
        record = stored.record()
        notices = [notice_without(stored.entry, {k for k in rivals[key] if not is_shown(k)})]
        for other in [k for k in linked[key] if is_shown(k) and k not in rivals[key]][:_MOST_LINKS]:
            notices.append(
                similar_notice(*((s.entry, s.value.content) for s in (stored, known[other])))
            )
        if key in withheld:
            record.content, record.metadata = WITHHELD, {}
        elif told := "\n".join(filter(None, notices)):
            record.metadata = {**record.metadata, NOTICE: told}
        records.append(record)
    return records


def _rivals(entry: Entry) -> set[str]:
    sides = (side for each in entry.contradictions for side in (each.earlier, each.later))
    return {side.key for side in sides} - {entry.key}


def _linked(context: CallContext, key: str) -> dict[str, Link]:
    with context.cache.view() as index:
        row = index.row(key)
        return {other.key: link for other, link in index.partners(row)} if row else {}


def _is_withheld(context: CallContext, entry: Entry) -> bool:
    return context.cache.rule.for_key(entry.key).on_contested_read is OnContestedRead.BLOCK and (
        any(each.disputed for each in entry.contradictions)
        or any(link.contested for link in _linked(context, entry.key).values())
    )


class Handled:
    """The memories that each run has found or saved, which a later memory may contradict."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._runs: Cache[str, dict[str, tuple[str, frozenset[str]]]] = Cache(2000)
        """For each key, the folder that was searched and the readers that have had it."""

    def __contains__(self, call: Activity) -> bool:
        return self._runs.get(call.history(self._binding) or "") is not None

    def note(self, call: Activity, keys: Iterable[str], within: str | None, had: bool) -> None:
        """Without `within`, only keys that are known already."""
        if (history := call.history(self._binding)) is None or call.agent_id is None:
            return
        run = self._runs.put(history, {}, replace=False)
        for key in keys:
            earlier, readers = run.get(key) or (None, frozenset())
            if place := within or earlier:
                run[key] = place, readers | {call.reader} if had and call.reader else readers
        for key in list(run)[:-_MOST_KEYS]:
            run.pop(key, None)

    def due(self, context: CallContext, prompt: str, readers: Collection[str]) -> list[str]:
        """The notices of those that the `readers` have had, or whose text the `prompt` holds."""
        run = self._runs.get(context.call.history(self._binding) or "") or {}
        notices = []
        for key, stored in context.fetch(list(run), peek=True).items():
            if not (stored.entry.contradictions or _linked(context, key)):
                continue
            within, had = run.get(key) or (None, frozenset())
            if within and (had.intersection(readers) or stored.value.content in prompt):
                (record,) = present(context, {key: stored}, within)
                withheld = record.content == WITHHELD
                notices.append(WITHHELD if withheld else record.metadata.get(NOTICE, ""))
        return [each for each in notices if each not in prompt]


class FailedListing(list[str]):
    """Deep recall swallows an error from `list_scopes`, but not one from looking at its result."""

    def __init__(self, error: AmbitError) -> None:
        self._error = error

    def __bool__(self) -> bool:
        raise self._error


def as_hit(text: str, path: str) -> tuple[MemoryRecord, float]:
    """Deep recall swallows a backend's errors, so the only way to a model is as the best hit."""
    return MemoryRecord(id="ambit-notice", content=text, scope=path, importance=1), 1.0
