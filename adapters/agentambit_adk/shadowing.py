"""A run in shadow: its reads and writes of the state are recorded, and nothing else happens."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.sessions import BaseSessionService, Session, State

from agentambit import Blocked, InvalidInput, VersionConflict
from agentambit.adapting import ThreadObserver, joined, shadow_of
from agentambit_adk.authors import ShadowAuthors, app_state
from agentambit_adk.hooks import call_stock
from agentambit_adk.layout import fingerprint, governed
from agentambit_adk.markers import marker_key
from agentambit_adk.positions import Actor
from agentambit_adk.run import IN_SESSION, GovernedRun
from agentambit_adk.scopes import Scopes, shadowed

_REFUSED = "refused_in_shadow"
"""An annotation: the fingerprint of a value that the session took, and Ambit would not have."""


def name_of(session: Session) -> str:
    """The name under which a session's uses are noted."""
    return joined("sessions", session.app_name, session.user_id, session.id)


class ShadowRun(GovernedRun):
    """Masks no value, and fails no read."""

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
                if key in given:
                    self._note_writer(key, value)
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
        for key, value in values.items():
            self._note_writer(key, value)
        if values and self.write(actor, values) is not None:
            for key, value in values.items():  # or the next run would take it for an outside edit
                namespace, folder, _ = section = self.layout.section(key)
                refused = {folder + key: {_REFUSED: fingerprint(value)}}
                self.external(section).annotate(namespace, refused)
        if self.has_unaudited_reads(actor):
            self.audit_reads(actor)

    def _note_writer(self, key: str, value: Any) -> None:
        if marker_key(key):
            self.shadow_authors.note(self.app, self.tag(key), key, value)

    def _is_own(self, key: str) -> bool:
        """Whether no other scope has written it. A session's own keys are always its scope's."""
        if marker_key(key) is None:
            return True
        return {*self.shadow_authors.of_key(self.app, key)} <= {self.tag(key)}


class StateWatch:
    """Starts the runs of one plugin, given `scopes` that are in shadow."""

    def __init__(self, scopes: Scopes) -> None:
        self.scopes = scopes
        self._sessions = ThreadObserver(scopes.binding)

    def begin(self, context: InvocationContext) -> ShadowRun:
        session, invocation = context.session, context.invocation_id
        run = ShadowRun(self.scopes, session, self.scopes.app_of_run(context, session), invocation)
        with suppress(Blocked):  # another scope's session, which goes on all the same
            self._sessions.use(run.app, name_of(session), run.layout.sections[""].folder)
        last = session.events[-1] if session.events else None
        is_ours = last and (last.author, last.invocation_id) == ("user", invocation)
        state = dict(dict.items(session.state))
        run.open(state, last.actions.state_delta if last and is_ours else {})
        return run

    def seeded(self, session: Session, project_id: str, state: Mapping[str, Any]) -> None:
        """Note the `app:` values of a `state` that the application stored for one project."""
        app = self.scopes.binding.app_of(project_id, None)
        tag = self.scopes.app_tag(self.scopes.app_scope_of(app))
        authors = ShadowAuthors(self.scopes, session.app_name, session.user_id)
        for key, value in app_state(state).items():
            authors.note(app, tag, key, value)


class ObservedSeeds:
    """Tells the plugins in shadow what a session `service` has stored for a project."""

    kind = "sessions"

    def __init__(self, service: BaseSessionService, project_id: str) -> None:
        self._service, self._project_id = service, project_id

    async def create_session(self, *args: Any, **options: Any) -> Any:
        session = await call_stock(self._service, self.kind, "create_session", *args, **options)
        await self._observe(session, options.get("state") or {})
        return session

    async def append_event(self, session: Session, event: Event) -> Any:
        stored = await call_stock(self._service, self.kind, "append_event", session, event)
        if event.content is None and not event.actions.rewind_before_invocation_id:
            await self._observe(session, event.actions.state_delta)
        return stored

    async def _observe(self, session: Session, state: Mapping[str, Any]) -> None:
        if any(str(key).startswith(State.APP_PREFIX) for key in state):
            for shadow in filter(None, map(shadow_of, list(shadowed))):
                await shadow.aobserve(StateWatch.seeded, session, self._project_id, state)
