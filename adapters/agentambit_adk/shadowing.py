"""A run in shadow: its reads and writes of the state are recorded, and nothing else happens."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.sessions import Session

from agentambit import Agent, Blocked, InvalidInput, VersionConflict
from agentambit.adapting import ThreadObserver, Uses, joined
from agentambit_adk.layout import fingerprint, governed
from agentambit_adk.markers import marker_key
from agentambit_adk.positions import Actor
from agentambit_adk.run import IN_SESSION, GovernedRun
from agentambit_adk.scopes import Scopes

_REFUSED = "refused_in_shadow"
"""An annotation: the fingerprint of a value that the session took, and Ambit would not have."""


def name_of(session: Session) -> str:
    """The name under which a session's uses are noted."""
    return joined("sessions", session.app_name, session.user_id, session.id)


class ShadowRun(GovernedRun):
    """Masks no value, and fails no read."""

    def __init__(self, watch: StateWatch, session: Session, app: Agent, invocation: str) -> None:
        super().__init__(watch.scopes, session, app, invocation)
        self._uses, self._app_name = watch.uses, session.app_name

    @property
    def masks(self) -> dict[str, str]:
        return {}

    @masks.setter
    def masks(self, masks: dict[str, str]) -> None:
        return

    def saw(self, actor: Actor, key: str, value: Any) -> None:
        with suppress(Exception):  # this runs inside the app's own read
            super().saw(actor, key, value)

    def open(self, state: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        """Give Ambit what the `state` holds for this scope. It was `given` some of that to run."""
        self.values, entries = governed(state), {}
        for section in self.layout.sections.values():
            entries.update(self.page(self.external(section), section))
        for key, value in self.values.items():
            entry, found = entries.get(key), fingerprint(value)
            if entry and found in (fingerprint(entry.value), entry.annotations.get(_REFUSED)):
                self.hold(key, value, entry.version)
            elif key in given or self._is_own(key):
                author = self.app if key in given else self.external(self.layout.section(key))
                version, noted = entry.version if entry else 0, {IN_SESSION: found}
                self._note_writer(key, key in given)
                # Another run may be opening too, and one odd value must not hide the whole run.
                with suppress(VersionConflict, InvalidInput):
                    write = author.stage(
                        self.layout.path(key), value, expected_version=version, annotations=noted
                    )
                    self.hold(key, value, author.commit([write])[0].version or 0)
            elif entry is None:
                self.foreign.add(key)

    def record(self, actor: Actor, delta: Mapping[str, Any], settled: set[str]) -> None:
        """Judge an `actor`'s `delta`, but for the keys that are `settled`, and audit its reads."""
        values = {key: value for key, value in governed(delta).items() if key not in settled}
        for key in values:
            self._note_writer(key, True)
        if values and self.write(actor, values) is not None:
            for key, value in values.items():  # or the next run would take it for an outside edit
                namespace, folder, _ = section = self.layout.section(key)
                refused = {folder + key: {_REFUSED: fingerprint(value)}}
                self.external(section).annotate(namespace, refused)
        if self.has_unaudited_reads(actor):
            self.audit_reads(actor)

    def _name(self, key: str) -> str:
        user = self.adk_user if self.layout.section(key).namespace == self.binding.namespace else ""
        return joined("state", self._app_name, user or "%", key)

    def _note_writer(self, key: str, has_written: bool) -> None:
        if has_written and marker_key(key):
            self._uses.note(self.app, self.tag(key), self._name(key))

    def _is_own(self, key: str) -> bool:
        """Whether no other scope has written it. A session's own keys are always its scope's."""
        if marker_key(key) is None:
            return True
        name, own = self._name(key), [self.tag(key)]
        return self._uses.by_key(self.app, [name]).get(name, own) == own


class StateWatch:
    """Starts the runs of one plugin, given `scopes` that are in shadow."""

    def __init__(self, scopes: Scopes) -> None:
        self.scopes, self.uses = scopes, Uses(scopes.binding, scopes.owners)
        self._sessions = ThreadObserver(scopes.binding)

    def begin(self, context: InvocationContext) -> ShadowRun:
        session, invocation = context.session, context.invocation_id
        run = ShadowRun(self, session, self.scopes.app_of_run(context, session), invocation)
        with suppress(Blocked):  # another scope's session, which goes on all the same
            self._sessions.use(run.app, name_of(session), run.layout.sections[""].folder)
        last = session.events[-1] if session.events else None
        is_ours = last and (last.author, last.invocation_id) == ("user", invocation)
        state = dict(dict.items(session.state))
        run.open(state, last.actions.state_delta if last and is_ours else {})
        return run
