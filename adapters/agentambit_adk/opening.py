"""Starting a run: making the state that the session service handed over agree with Ambit."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from google.adk.agents import InvocationContext
from google.adk.sessions import Session, State

from agentambit import AmbitError, Entry, Kind, VersionConflict
from agentambit.adapting import (
    DEFAULT,
    EXTERNAL,
    MIRRORED,
    Write,
    is_shadow_copy,
    off_loop,
    unadopted,
)
from agentambit.model.config import OnBleed
from agentambit_adk import markers, stamps
from agentambit_adk.layout import fingerprint, governed, is_governed, plain
from agentambit_adk.markers import COMMON, OLDER, marked, marker_key
from agentambit_adk.run import IN_SESSION, GovernedRun

_NONE = fingerprint(None)


class Handover(NamedTuple):
    """What the session service handed over, and where it came from."""

    state: Mapping[str, Any]
    given: Collection[str]
    """Keys that the application passed to this very run."""
    before: Mapping[str, Any]
    """The state before those."""
    changed: Collection[str]
    """Keys of the session's own that were stored since a governed run last had it."""
    older: Collection[str]
    """Keys that have no marker, and may be from before Ambit."""


async def open_state(
    run: GovernedRun, context: InvocationContext, whole: Session, before: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Reconcile a session's state with Ambit, and return what the run is to see.

    `whole` is the session with all of its events, and `before` its state before the message.
    """
    session, service, invocation = context.session, context.session_service, context.invocation_id
    state = dict(dict.items(session.state))
    last = session.events[-1] if session.events else None
    is_ours = last and (last.author, last.invocation_id) == ("user", invocation)
    given = last.actions.state_delta if last and is_ours else {}
    before = state if before is None else before
    try:
        if stamps.stamp_of(whole) is None:
            await _drop_namesake(run, context, state)
        older = await _older_keys(context, before)
        handover = Handover(state, given, before, _changed_outside(whole), older)
        opening = await off_loop(_reconciled, run, handover)
    except AmbitError:
        # ADK has stored the delta already, and the next run would take it as an outside change.
        if undone := {key: before.get(key) for key in governed(given)}:
            await stamps.save(service, session, run.scope, undone, invocation)
        raise
    saved = plain(opening.saved)
    if last and last.get_function_responses():
        run.unsaved = saved  # ADK resumes a paused call only from its last event
    elif saved:
        await stamps.save(service, session, run.scope, saved, invocation)
        if opening.copied:
            await off_loop(opening.note_copied)
    state |= saved | plain(opening.shown)
    return {key: value for key, value in state.items() if key not in opening.hidden}


async def _drop_namesake(
    run: GovernedRun, context: InvocationContext, state: Mapping[str, Any]
) -> None:
    """End what is left of a deleted session that had this id, except what is seeded again."""
    section = run.layout.sections[""]
    external = run.external(section)
    entries = await off_loop(external.entries, section.namespace, section.folder, peek=True)
    held = {section.folder + key: value for key, value in governed(state).items()}
    left = {
        entry.key: entry.version
        for entry in entries
        if entry.notice or entry.key not in held or held[entry.key] != entry.value
    }
    if left:
        # They could also be the writes of a first run that is still under way.
        events = (await stamps.stored(context.session_service, context.session)).events
        if not any(e.content and e.invocation_id != context.invocation_id for e in events):
            await off_loop(external.expire, section.namespace, left, sweep=True)


async def _older_keys(context: InvocationContext, state: Mapping[str, Any]) -> list[str]:
    session, unmarked, older = context.session, markers.never_marked(state), []
    for prefix, user in (State.USER_PREFIX, session.user_id), (State.APP_PREFIX, None):
        keys = [key for key in unmarked if key.startswith(prefix)]
        if keys and await stamps.has_older_sessions(
            context.session_service, session.app_name, user
        ):
            older += keys
    return older


def _changed_outside(session: Session) -> set[str]:
    changed: set[str] = set()
    for event in reversed(session.events):
        if stamps.stamp_on(event) is not None:
            return changed
        if not event.actions.rewind_before_invocation_id:  # that only brings back older values
            changed.update(event.actions.state_delta)
    return set(session.state)


def follow_rewind(run: GovernedRun, restored: Mapping[str, Any]) -> None:
    """Give Ambit the values that a rewind has restored. It blocks."""
    _reconciled(run, Handover(restored, (), restored, (), ()))


def _reconciled(run: GovernedRun, handover: Handover) -> _Opening:
    while True:
        with suppress(VersionConflict):  # another run is opening too
            opening = _Opening(run, handover)
            opening.reconcile()
            return opening


class _Opening:
    """Works out how the state must change, and records what is new to Ambit. It blocks."""

    def __init__(self, run: GovernedRun, handover: Handover) -> None:
        self._run, self._handover = run, handover
        self._held = run.values = governed(handover.state)
        self._writes: dict[str, Write] = {}
        self.shown: dict[str, Any] = {}
        """Values for this run's copy only."""
        self.hidden: set[str] = set()
        self.saved: dict[str, Any] = {}
        """Values that the session service is to keep."""
        self.copied: list[str] = []
        """The keys of those that come from Ambit."""

    def note_copied(self) -> None:
        """Once they are saved, say so. Or Ambit's next change would look like the session's."""
        run = self._run
        for key in self.copied:
            run.note_in_session(run.external(run.layout.section(key)), key, self.saved[key])

    def reconcile(self) -> None:
        run, entries = self._run, {}
        for section in run.layout.sections.values():
            entries.update(run.page(run.external(section), section))
        missing = [key for key in entries if key not in self._handover.state and is_governed(key)]
        for key in [*self._held, *missing]:
            if key in entries or key not in run.masks:  # or else it is withheld
                self._reconcile(key, entries.get(key))
        if self._writes:
            receipts = run.binding.workspace.commit(list(self._writes.values()))
            for key, receipt in zip(self._writes, receipts, strict=True):
                run.hold(key, self._held[key], receipt.version or 0)
            run.load(None, run.noticed & self._writes.keys())

    def _reconcile(self, key: str, entry: Entry | None) -> None:
        run, handover = self._run, self._handover
        found = fingerprint(self._held[key]) if key in self._held else None
        if key in handover.given:
            if entry is None and self._was_unadopted(key):
                raise unadopted(key)
            self.saved |= run.markers({key: self._held[key]} if found else {})
            return self._record(key, found, entry)
        owner = markers.owner_of(handover.state, key, found)
        if owner is None and found and marker_key(key):
            owner = self._shadow_author(key, found, entry)
        if owner is None and key in handover.older:
            owner = OLDER
        if found is None or marker_key(key) is None:
            return self._follow(key, found, entry, is_new=key in handover.changed)
        if owner in (run.tag(key), COMMON):
            return self._follow(key, found, entry, is_new=False, through_ambit=True)
        if owner is None or self._may_take(owner):
            is_common = markers.is_for_all_projects(key, owner)
            self.saved |= marked(key, self._held[key], COMMON if is_common else run.tag(key))
            return self._follow(key, found, entry, is_new=True)
        if owner == OLDER and key in handover.older:
            self.saved |= marked(key, self._held[key], OLDER)
        return self._keep_out(key, owner, entry)

    def _shadow_author(self, key: str, found: str, entry: Entry | None) -> str | None:
        """The scope that stored the value in shadow, if that is known. It is then marked."""
        run, value = self._run, self._held[key]
        authors, own = run.shadow_authors.of_value(run.app, key, value), run.tag(key)
        is_own = own in authors
        if key.startswith(State.USER_PREFIX):  # only who wrote the key is known
            is_outdated = entry and is_shadow_copy(entry) and fingerprint(entry.value) != found
            if key in self._handover.older or (is_own and not is_outdated):
                return None
            is_own = False
        owner = own if is_own else next((tag for tag in authors if tag != own), None)
        self.saved |= marked(key, value, owner) if owner else {}
        return owner

    def _may_take(self, owner: str) -> bool:
        run = self._run
        if markers.is_seed_for(owner, self._handover.state, run.app.project_id or DEFAULT):
            return True
        is_open = owner == OLDER or (markers.is_sessions_seed(owner) and run.scopes.is_alone())
        return is_open and run.is_heir()

    def _was_unadopted(self, key: str) -> bool:
        before = self._handover.before
        if key not in before:
            return False
        owner = markers.owner_of(before, key, fingerprint(plain(before[key])))
        return (owner == OLDER or key in self._handover.older) and not self._run.is_heir()

    def _keep_out(self, key: str, owner: str, entry: Entry | None) -> None:
        """The session service's value is not this scope's."""
        run = self._run
        if entry and is_shadow_copy(entry) and entry.value != self._held[key]:
            run.dropped[key] = entry.version  # the session service has moved on since
        elif entry and not (is_shadow_copy(entry) and entry.agent_id == EXTERNAL):
            self.shown[key] = entry.value
            return run.hold(key, entry.value, entry.version)
        (run.unadopted if owner == OLDER else run.foreign).add(key)
        if owner == OLDER or run.rule(key).on_bleed is not OnBleed.OBSERVE:
            self._hide(key)
        return None

    def _follow(
        self,
        key: str,
        found: str | None,
        entry: Entry | None,
        is_new: bool,
        through_ambit: bool = False,
    ) -> None:
        """Bring whichever of the two is behind up to date."""
        run = self._run
        if entry is None:
            if not is_new and self._has_ended(key):
                return self._remove(key, found)
        elif found != fingerprint(entry.value):
            if _is_ahead(entry, found, through_ambit) or (not is_new and _is_back(entry, found)):
                self.copied.append(key)
                self.saved |= {key: entry.value} | run.markers({key: entry.value})
                return run.hold(key, entry.value, entry.version)
            if found is None:
                run.dropped[key] = entry.version
                run.disputed.discard(key)
                return run.noticed.discard(key)
        return self._record(key, found, entry)

    def _has_ended(self, key: str) -> bool:
        """Whether Ambit had an entry for the key, which was erased or deleted, or has expired."""
        run, path = self._run, self._run.layout.path(key)
        external = run.external(run.layout.section(key))
        if external.read(path, own_scope_only=True) is not None:
            raise VersionConflict(f"{path} was written meanwhile", 0, [])
        return bool(external.seen(path))

    def _remove(self, key: str, found: str | None) -> None:
        """ADK cannot delete a key, so its value is replaced with None, as a rewind does."""
        if found != _NONE and markers.owner_of(self._handover.state, key, found) != COMMON:
            self.saved |= {key: None} | self._run.markers({key: None})
        if marker_key(key):
            self._hide(key)
        else:
            self._held[key] = None

    def _hide(self, key: str) -> None:
        self.hidden.add(key)
        del self._held[key]

    def _record(self, key: str, found: str | None, entry: Entry | None) -> None:
        """Make the session's value the entry's."""
        run, section = self._run, self._run.layout.section(key)
        if found is None:
            return
        if entry and found == fingerprint(entry.value):
            run.sightings.hold(key, found, entry.version)
            if is_shadow_copy(entry):
                checked = {entry.key: {MIRRORED: entry.version}}
                run.external(section).annotate(section.namespace, checked)
            if entry.annotations.get(IN_SESSION) != found:
                run.note_in_session(run.external(section), key, self._held[key])
        elif entry and found == _NONE and marker_key(key) is None:  # cleared, or rewound
            run.external(section).expire(section.namespace, {entry.key: entry.version}, sweep=True)
            run.disputed.discard(key)
            run.masks.pop(key, None)
        else:
            author = run.app if key in self._handover.given else run.external(section)
            self._writes[key] = author.stage(
                run.layout.path(key),
                self._held[key],
                expected_version=entry.version if entry else 0,
                annotations={IN_SESSION: found},
            )


def _is_ahead(entry: Entry, found: str | None, through_ambit: bool) -> bool:
    """Whether it was Ambit that changed: by a resolution, an approval, or another run."""
    if is_shadow_copy(entry):
        return False
    if through_ambit and entry.agent_id != EXTERNAL:
        return True
    return bool(entry.annotations.get(IN_SESSION) == found)


def _is_back(entry: Entry, found: str | None) -> bool:
    """Whether a key that was cleared here, as Ambit had none, has been given a value on purpose."""
    return found == _NONE and entry.kind is Kind.RESOLVE and entry.created_version == entry.version
