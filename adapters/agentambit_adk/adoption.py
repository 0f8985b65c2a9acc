"""Giving sessions from before Ambit, and what their users and the app had, to projects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import cast

from google.adk.runners import Runner
from google.adk.sessions import Session, State

from agentambit.adapting import Adoption, Ids, Uses, chosen_ids, off_loop, sole
from agentambit.model.names import Scope, scope_ids
from agentambit_adk import markers, stamps
from agentambit_adk.authors import ShadowAuthors, app_state, written_by_runs
from agentambit_adk.layout import fingerprint, governed
from agentambit_adk.partitions import ARTIFACTS, MEMORY, Partition
from agentambit_adk.run import GovernedRun
from agentambit_adk.scopes import Scopes
from agentambit_adk.shadowing import name_of

_Target = tuple[str | None, str]
"""A project and a user."""


class Adopter:
    """One call of `AmbitPlugin.adopt`, which describes the arguments."""

    def __init__(
        self,
        scopes: Scopes,
        runner: Runner,
        project_id: str | None,
        user_id: str | None,
        by: Callable[[Session], Ids | None] | None,
        dry_run: bool,
        observed: bool,
    ) -> None:
        self._users: dict[str, list[Scope]] | None = {} if observed else None
        """With `observed`, the scopes that used each session."""
        self._shared: dict[str, list[Scope]] = {}
        self._scopes, self._runner, self._by, self._dry_run = scopes, runner, by, dry_run
        self._project_id, self._named_user = scopes.binding.adopter(project_id, None)
        self._only = user_id
        self._targets: dict[str, set[_Target | None]] = defaultdict(set)
        """Where each user's older sessions go. None stands for one that is left."""
        self._adopted: set[str] = set()
        self._skipped: set[str] = set()
        self._divides = (observed or by is not None) and user_id is None
        """Whether the whole app is being divided, so that `app:` values go to their authors."""

    async def adopt(self) -> Adoption:
        service, chosen = self._runner.session_service, []
        sessions = everyones = (
            await service.list_sessions(app_name=self._runner.app_name)
        ).sessions
        if self._users is not None:
            binding, uses = self._scopes.binding, Uses(self._scopes.binding, self._scopes.owners)
            self._users = await off_loop(
                lambda: uses.scopes(dict.fromkeys(map(name_of, sessions), binding.namespace))
            )
            sessions = [each for each in sessions if name_of(each) in self._users]
        bound: dict[str, _Target | None] = {}
        stamped = None
        for listed in sessions:
            session = await stamps.stored(service, listed)
            if stamps.is_older(session):
                self._targets[session.user_id].add(target := self._target(session.user_id, session))
                chosen.append((session, target))
                bound[name_of(session)] = target
                continue
            if (stamp := stamps.stamp_of(session)) is not None:
                stamped, bound[name_of(session)] = (session, stamp), _target_in(stamp, session)
            if _unadopted_state(session):  # left over, when older sessions went several ways
                chosen.append((session, self._target(session.user_id)))
        going = [(session, target) for session, target in chosen if target]
        # They are saved with the first stamp: an app without older sessions has no older values.
        carrier = going[0][0] if going else stamped and stamped[0]
        marks = await self._divide(carrier, everyones, bound) if self._divides and carrier else {}
        if marks and stamped and not (going or self._dry_run):
            await stamps.save(service, *stamped, marks)
        for session, target in going:
            await self._adopt_session(session, target, marks if session is carrier else {})
        for user in {*self._targets, *filter(None, [self._only])}:
            await self._adopt_services(user, self._targets.get(user) or {self._target(user)})
        return Adoption(sorted(self._adopted), sorted(self._skipped), self._shared)

    def _target(self, user: str, session: Session | None = None) -> _Target | None:
        if self._users is not None:
            return self._observed(session, self._users[name_of(session)]) if session else None
        if self._only not in (None, user) or (self._by and session is None):
            return None
        ids = chosen_ids(self._by, cast(Session, session), (self._project_id, self._named_user))
        return ids and (ids[0], ids[1] or user)

    def _observed(self, session: Session, scopes: list[Scope]) -> _Target | None:
        if (scope := sole(scopes)) is None:
            self._report(name := f"{session.user_id}/sessions/{session.id}", False)
            self._shared[name] = scopes
            return None
        return _target_in(scope, session)

    async def _divide(
        self, any_session: Session, sessions: list[Session], bound: dict[str, _Target | None]
    ) -> dict[str, str]:
        """The markers that give each unowned `app:` value to whoever stored it.

        `bound` says by name where those of the `sessions` go whose scope was asked for.
        """
        scopes, state = self._scopes, any_session.state
        values = {
            key: value
            for key, value in app_state(state).items()
            if markers.owner_of(state, key, fingerprint(value)) in (None, markers.OLDER)
        }
        writers = await self._last_writers(values, sessions) if values else {}
        authors = ShadowAuthors(scopes, any_session.app_name, any_session.user_id)
        marks: dict[str, str] = {}

        def owner_of(key: str) -> str:
            app = scopes.binding.app_of(self._project_id, self._named_user)
            if in_shadow := authors.of_value(app, key, values[key]):
                return in_shadow[0]
            if key not in writers:
                return markers.COMMON
            # The writer's project or, if that is unknown, the app's only one.
            targets = {bound[writers[key]]} if writers[key] in bound else {*bound.values()}
            found = {scopes.app_scope_of(scopes.binding.app_of(*it)) for it in targets if it}
            if len(found) == 1 and None not in targets:
                return scopes.app_tag(*found)
            if self._users is not None and len(found) > 1:
                self._shared[key] = sorted(found)
            return markers.OLDER

        for key, value in values.items():
            marks |= markers.marked(key, value, owner := await off_loop(owner_of, key))
            self._report(key, owner != markers.OLDER)
        return {marker: text for marker, text in marks.items() if state.get(marker) != text}

    async def _last_writers(
        self, values: dict[str, object], sessions: list[Session]
    ) -> dict[str, str]:
        """For each of the `values` that a run wrote, the name of the last session that did."""
        writes = []
        for listed in sessions:
            session = await stamps.stored(self._runner.session_service, listed)
            written = written_by_runs(session, values)
            writes += [(at, key, name_of(session)) for key, at in written.items()]
        return {key: name for _, key, name in sorted(writes)}

    def _is_undivided(self, key: str, user: str, target: _Target) -> bool:
        """Whether all the sessions that have a key in common go to one scope."""
        if key.startswith(State.USER_PREFIX):
            return self._targets.get(user, set()) <= {target}
        everyones = (each for some in self._targets.values() for each in some)
        return self._only is None and all(each and each[0] == target[0] for each in everyones)

    async def _adopt_session(
        self, session: Session, target: _Target, marks: dict[str, str]
    ) -> None:
        user, is_older = session.user_id, stamps.is_older(session)
        app = self._scopes.binding.app_of(*target)
        run = await off_loop(GovernedRun, self._scopes, session, app)
        values = dict(marks)
        # What is skipped is marked too, since a stamped session does not show its age.
        for key, value in _unadopted_state(session).items():
            if self._divides and key.startswith(State.APP_PREFIX):
                continue
            goes = self._is_undivided(key, user, target)
            values |= markers.marked(key, value, run.tag(key) if goes else markers.OLDER)
            self._report(f"{user}/{key}" if key.startswith(State.USER_PREFIX) else key, goes)
        if is_older:
            self._report(f"{user}/sessions/{session.id}", True)
        scope = run.scope if is_older else stamps.stamp_of(session)
        if scope is not None and not self._dry_run:
            await stamps.save(self._runner.session_service, session, scope, values)

    async def _adopt_services(self, user: str, targets: set[_Target | None]) -> None:
        if (target := next(filter(None, targets), None)) is None:
            return
        runner, app = self._runner, self._scopes.binding.app_of(*target)
        for kind, service in (MEMORY, runner.memory_service), (ARTIFACTS, runner.artifact_service):
            if service is not None:
                partition = Partition(self._scopes, app, kind, runner.app_name, user)
                goes = len(targets) == 1 and (self._dry_run or await off_loop(partition.adopt))
                self._report(f"{user}/{kind}", goes)

    def _report(self, name: str, is_adopted: bool) -> None:
        (self._adopted if is_adopted else self._skipped).add(name)


def _target_in(scope: Scope, session: Session) -> _Target:
    ids = scope_ids(scope)
    return ids.get("project"), ids.get("user") or session.user_id


def _unadopted_state(session: Session) -> dict[str, object]:
    state = session.state
    unmarked = markers.never_marked(state) if stamps.is_older(session) else []
    return {
        key: value
        for key, value in governed(state).items()
        if key in unmarked or markers.owner_of(state, key, fingerprint(value)) == markers.OLDER
    }
