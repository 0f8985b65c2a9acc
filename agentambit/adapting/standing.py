"""Notices that are looked up afresh for each prompt, for as long as they stand."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from agentambit._util import tracing
from agentambit.adapting.binding import Binding, owner_of
from agentambit.adapting.calls import CallInfo
from agentambit.adapting.notices import withheld_notices
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry, Page
from agentambit.errors import AmbitError
from agentambit.model.names import DEFAULT
from agentambit.model.values import encode, quote

_MOST_KEYS = 1000
_TELLING_LENGTH = 12
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_LINES_AROUND = 3
_REMARKED_LINE = re.compile(r"^- was: lines? (\d+)", re.MULTILINE)
_ABOUT_AN_ENTRY = re.compile(r"(DISPUTED|NOTE|SIMILAR|PENDING|WITHHELD|SUSPECT): ")


class _Where(NamedTuple):
    location: str
    project_id: str
    user_id: str


class _Place(NamedTuple):
    binding: Binding
    namespace: str
    user_id: str | None
    """Set where the data named the user, and the call did not."""
    keys: dict[str, tuple[Hashable, ...]]
    """Each key that was used, with its readers. The latest comes last."""


class StandingNotices:
    """The entries that one conversation has used, whose text its later prompts may hold.

    It keeps keys and no values: the latest 1,000 of each namespace. Entries are looked up as
    whoever is calling, so a notice never leaves its scope.
    """

    def __init__(self) -> None:
        self._used: dict[tuple[_Where, str], _Place] = {}

    def __bool__(self) -> bool:
        return bool(self._used)

    def note(self, reader: Hashable, binding: Binding, agent: Agent, path: str) -> None:
        """Record that a `reader` has used a `path`, as this `agent` of a `binding`."""
        if binding.shadow:
            return
        namespace, _, key = path.partition("/")
        where = _Where(binding.workspace.location, *owner_of(agent)), namespace
        place = self._used.get(where)
        if place is None or place.binding is not binding:  # an app may bind anew for each request
            user_id = agent.user_id if agent.user_id and not binding.given_user() else None
            keys = self._used.setdefault(where, _Place(binding, namespace, user_id, {})).keys
            self._used[where] = place = _Place(binding, namespace, user_id, keys)
        keys = place.keys
        readers = keys.pop(key, ())
        keys[key] = readers if reader in readers else (*readers[-15:], reader)
        if len(keys) > _MOST_KEYS:
            with suppress(RuntimeError):  # another thread is noting too, and will trim it
                keys.pop(next(iter(keys)), None)

    def recall(self, binding: Binding, since: datetime, call: CallInfo | None = None) -> None:
        """Add what this `call`'s agent used through a `binding` in other processes `since` then."""
        with suppress(AmbitError):
            agent = binding.handle(call=call)
            for path in agent.paths_used(since):
                self.note(None, binding, agent, path)

    def paths(self) -> list[str]:
        """The paths that it follows. Within a namespace, the latest comes last."""
        places = list(self._used.values())
        return [f"{place.namespace}/{key}" for place in places for key in place.keys.copy()]

    def bindings(self, readers: Collection[Hashable] | None = None) -> list[Binding]:
        """Those through which these `readers`, by default any, have used anything."""
        places = list(self._used.values())
        return [p.binding for p in places if readers is None or _keys_of(readers, p.keys.copy())]

    def due(
        self,
        prompt: str,
        readers: Collection[Hashable],
        told: Iterable[str],
        call: CallInfo | None = None,
        is_fresh: Callable[[str], bool] | None = None,
        bindings: Collection[Binding] = (),
        folders: tuple[str, ...] = (),
    ) -> list[str]:
        """The notices that a prompt lacks.

        Args:
            prompt: Its text. An entry concerns it if it names it, or shows a value or what that
                replaced.
            readers: Whose prompt it is. What they used concerns it, however it was reworded.
            told: Notices that were raised for them. Any that are out of date are left out.
            call: Who is calling, where a binding cannot tell.
            is_fresh: Says of a path that it was just read for this prompt, with its notice.
            bindings: Those of the prompt's agent. It is told nothing of a workspace, project or
                user that none of them serves. Without any, it is told of all that its run used.
            folders: The prefixes of that agent's files, if it has any. Where folders are kept
                apart, it is told of no file elsewhere that only others have used.
        """
        notices, told = [], list(told)
        for place, binding in self._within(bindings, call):
            keys, namespace = place.keys.copy(), place.namespace
            if is_fresh:
                keys = {key: by for key, by in keys.items() if not is_fresh(f"{namespace}/{key}")}
            own = _keys_of(readers, keys)
            if folders and place.binding.keeps_folders_apart:
                keys = {
                    key: by for key, by in keys.items() if key in own or key.startswith(folders)
                }
            if not keys or (found := _look_up(place, binding, keys, call)) is None:
                continue
            agent, page = found
            for entry in page:
                if entry.notice and entry.notice not in prompt:
                    is_named = _names(prompt, place, entry.key)
                    about = _about(entry, entry.notice, prompt, entry.key in own, is_named)
                    notices += about
                    tracing.noticed(agent.caller, [entry] if about else ())
            withheld = (key for key in page.withheld if key in own or _names(prompt, place, key))
            notices += withheld_notices(namespace, withheld)
            if told:
                told = _not_outdated(told, namespace, own, page)
        return [notice for notice in dict.fromkeys([*told, *notices]) if notice not in prompt]

    def _within(
        self, bindings: Collection[Binding], call: CallInfo | None
    ) -> Iterator[tuple[_Place, Binding]]:
        """The places that the `bindings` serve, each with one through which to look it up."""
        served: dict[_Where, Binding] | None = None
        for (where, _), place in list(self._used.items()):
            if not bindings or place.binding in bindings:
                yield place, place.binding
                continue
            served = dict(_served(bindings, call)) if served is None else served
            unnamed = where._replace(user_id=DEFAULT) if place.user_id else where
            if binding := served.get(where) or served.get(unnamed):
                yield place, binding


def _served(bindings: Iterable[Binding], call: CallInfo | None) -> Iterator[tuple[_Where, Binding]]:
    for binding in bindings:
        if agent := _handle(binding, None, call):
            yield _Where(binding.workspace.location, *owner_of(agent)), binding


def _handle(binding: Binding, user_id: str | None, call: CallInfo | None) -> Agent | None:
    with suppress(Exception):  # the app's id function may be meant for another agent's context
        return binding.handle(user_id=user_id and (binding.given_user() or user_id), call=call)
    return None


def _keys_of(readers: Collection[Hashable], keys: dict[str, tuple[Hashable, ...]]) -> set[str]:
    return {key for key, by in keys.items() if any(each in readers for each in by)}


def _look_up(
    place: _Place, binding: Binding, keys: Iterable[str], call: CallInfo | None
) -> tuple[Agent, Page] | None:
    """None if the caller may not look, or cannot. A model call never fails for its notices."""
    namespace, agent = place.namespace, _handle(binding, place.user_id, call)
    try:
        rule = binding.rules().get(namespace)
        if agent is None or rule is None or not rule.admits(agent.agent_id):
            return None
        return agent, agent.entries(namespace, keys=list(keys), peek=True)
    except AmbitError:
        return None


def _not_outdated(told: list[str], namespace: str, keys: set[str], page: Page) -> list[str]:
    """Leave out what was said of these keys, where the page says how they stand."""
    asked = [quote(f"{namespace}/{key}") for key in keys]
    # A clash with a delete leaves no dispute, so its receipt is the only word of it.
    told_anew = (e for e in page if e.notice or not 1 < e.version == e.created_version)
    found = [quote(entry.path) for entry in told_anew if entry.key in keys]

    def is_outdated(notice: str) -> bool:
        if _ABOUT_AN_ENTRY.match(notice):
            return any(path in notice for path in asked)
        return "\nDISPUTED: " in notice and any(path in notice for path in found)  # a receipt

    return [notice for notice in told if not is_outdated(notice)]


def _about(entry: Entry, notice: str, prompt: str, is_own: bool, is_named: bool) -> list[str]:
    """What a prompt is told of an entry that has a notice."""
    if entry.dispute:
        claims = [claim.value for claim in entry.dispute.claims]
        return [notice] if is_own or is_named or _shows(prompt, claims) else []
    if _shows(prompt, entry.value):
        return [notice, *_lacking(entry, notice, prompt)]
    sides = [side.text for each in entry.contradictions for side in (each.earlier, each.later)]
    if sides and (is_named or _shows(prompt, sides)):
        return [notice]
    if is_named or _shows(prompt, list(_replaced(notice))):
        # A remark quotes only what was replaced, and this prompt lacks what replaced it.
        return [notice, f"The stored value of {quote(entry.path)} is {quote(encode(entry.value))}"]
    return [notice] if is_own else []


def _names(prompt: str, place: _Place, key: str) -> bool:
    if quote(key) in prompt or f"{place.namespace}/{key}" in prompt:
        return True
    # A model knows a file by a path that may start in any folder.
    return place.binding.holds_files and bool(re.search(rf"/{re.escape(key)}(?![\w/-])", prompt))


def _lacking(entry: Entry, notice: str, prompt: str) -> Iterator[str]:
    """For a prompt that has an older copy of a text: the lines where a remark says it changed."""
    lines = entry.value.split("\n") if isinstance(entry.value, str) else []
    for number in map(int, dict.fromkeys(_REMARKED_LINE.findall(notice))):
        near = lines[max(0, number - 1 - _LINES_AROUND) : number + _LINES_AROUND]
        if new := "\n".join(
            line for line in near if re.search(r"\w", line) and not _shows(prompt, line)
        ):
            yield f"Around line {number}, {quote(entry.path)} has {quote(new, 1000)}"


def _replaced(notice: str) -> Iterator[str]:
    """The earlier texts that a remark quotes."""
    for line in notice.splitlines():
        if line.startswith("- ") and (quoted := _QUOTED.findall(line)):
            with suppress(ValueError):
                yield json.loads(quoted[-1]).strip(".…")


def _shows(prompt: str, value: Any) -> bool:
    """Whether a line of a value is in the prompt. A short one must stand as words of its own."""
    for line in set(_lines(value)):
        escaped = json.dumps(line), json.dumps(line, ensure_ascii=False), repr(line)
        for form in {line, *(each[1:-1] for each in escaped)}:
            if form in prompt and (
                len(line) >= _TELLING_LENGTH
                or re.search(rf"(?<!\w){re.escape(form)}(?!\w)", prompt)
            ):
                return True
    return False


def _lines(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _lines(part)
    elif value is not None:
        yield from (line.strip() for line in str(value).splitlines() if re.search(r"\w", line))
