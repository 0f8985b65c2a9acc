"""The workspace, which makes agent handles and gives operators the audit, approvals and upkeep."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec.structs import replace

from agentambit.audit.exporters.illuminator import violation_fields
from agentambit.client.agent import Agent, commit
from agentambit.client.entry import Entry, Receipt, current_entry
from agentambit.client.identity import acting, fresh_session
from agentambit.client.read_versions import ReadVersions
from agentambit.config import parse
from agentambit.engine import Engine, Runner
from agentambit.engine.context import Clock
from agentambit.engine.queries import hours_before
from agentambit.errors import InvalidInput, Unavailable
from agentambit.meaning import JudgeLike
from agentambit.meaning.panel import Panel, no_judge
from agentambit.model import Address, Approval, Event, Filter, Status, Subject, Violation
from agentambit.model import requests as ask
from agentambit.model.config import Config, Rule
from agentambit.model.names import APP, Scope, split_path
from agentambit.model.requests import Caller, Mode, Write
from agentambit.model.retractions import Retracted, Retraction, Selection

if TYPE_CHECKING:
    from agentambit.audit.seals import Seal, Verified
    from agentambit.audit.trace import Trace

Location = str | os.PathLike[str]
Callback = TypeVar("Callback", bound=Callable[[Violation], object])
_EVERYTHING = Filter()
log = logging.getLogger("agentambit")
SERVER_JUDGES = "judge= is not used behind a server, which judges: see `ambit serve --judge`"


def is_url(location: object) -> bool:
    return isinstance(location, str) and location.lower().startswith(("http://", "https://"))


def find_workspace() -> str | None:
    """Return `AMBIT_WORKSPACE`, or the nearest folder at or above this with an `ambit.yaml`."""
    if named := os.environ.get("AMBIT_WORKSPACE"):
        return named
    nearest = parse.nearest(Path.cwd())
    return str(nearest) if nearest else None


class Workspace:
    """A policy and the memory that it governs, in a folder or behind a server.

    Get one from `Workspace.init` or `Workspace.open`. As a context manager it closes itself.

    Besides the errors that each method lists, a call can raise `InvalidInput` for a mistake in its
    arguments, `Unavailable` if the workspace cannot be reached, and `Damaged` if stored data cannot
    be read.

    Args:
        runner: Carries out requests: an engine in this process, or the client of a server.
    """

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._read_versions = ReadVersions()

    @classmethod
    def init(
        cls,
        path: Location,
        backend: str = "file",
        *,
        dsn: str | None = None,
        clock: Clock | None = None,
        judge: JudgeLike | None = None,
    ) -> Self:
        """Create a workspace and open it. An existing one is opened as it is.

        Args:
            path: The folder for `ambit.yaml`, which is created if need be.
            backend: `file`, `sqlite` or `postgres`.
            dsn: For `postgres`, the database. By default `AMBIT_DSN` names it.
            clock: A function that returns an aware datetime, in place of the store's time. It is
                for tests and replays.
            judge: As for `open`.

        Returns:
            The open workspace.

        Raises:
            InvalidInput: `path` is a file, or its workspace does not use the database asked for.
            Unavailable: The folder or the database cannot be reached.
        """
        from agentambit.client.scaffold import create

        create(Path(path), backend, dsn)
        return cls(Engine(Path(path), clock, violation_fields, Panel(judge)))._with_judges()

    @classmethod
    def open(
        cls,
        path: Location | None = None,
        clock: Clock | None = None,
        *,
        token: str | None = None,
        judge: JudgeLike | None = None,
        require_judge: bool = True,
    ) -> Self:
        """Open an existing workspace.

        Args:
            path: A folder, an `ambit.yaml` or a server's URL. By default it is `AMBIT_WORKSPACE`,
                or the nearest folder at or above this one that has an `ambit.yaml`.
            clock: A function that returns an aware datetime, in place of the store's time. It is
                for tests and replays, and is ignored for a server.
            token: The token for a server. By default it is `AMBIT_TOKEN`.
            judge: What `compare: meaning` asks: a `LocalJudge`, a `ChatJudge`, or a function of an
                earlier text and a new one that says whether they conflict. By default it is the
                local one, if the `meaning` extra is installed. A server has its own.
            require_judge: Refuse a workspace that needs a judge, if there is none. Without one,
                reads work and writes wait to be judged.

        Returns:
            The open workspace.

        Raises:
            InvalidInput: The configuration is not valid or needs a judge, or the token is missing
                or refused.
            Unavailable: The workspace cannot be found or reached.
        """
        location = path or find_workspace()
        if location is None:
            raise Unavailable(
                "no ambit.yaml in this folder or above it: run `ambit init` or set AMBIT_WORKSPACE"
            )
        if is_url(location):
            from agentambit.client.remote import Remote

            if judge is not None:
                log.warning(SERVER_JUDGES)
            return cls(Remote(str(location), token or os.environ.get("AMBIT_TOKEN")))
        opened = cls(Engine(Path(location), clock, violation_fields, Panel(judge)))
        return opened._with_judges() if require_judge else opened

    def _with_judges(self) -> Self:
        # An adapter's namespace, which has a default project, gets its judge from that adapter.
        for name, rule in self.config.namespaces.items():
            if rule.default_project is None and (problem := self.lacks_judge(name)):
                self.close()
                raise InvalidInput(problem)
        return self

    @property
    def judges(self) -> Panel | None:
        """The judges of this process, to which an adapter adds its own. None behind a server."""
        return self.runner.context.judges if isinstance(self.runner, Engine) else None

    def lacks_judge(self, namespace: str) -> str | None:
        """Check that this process can judge a namespace, if that has `compare: meaning`.

        Args:
            namespace: The namespace's name.

        Returns:
            One line that says what to do, or None if all is well.
        """
        rule = self.judges and self.config.namespaces.get(namespace)
        can = not rule or not rule.compares_meaning or (self.judges and self.judges.can(namespace))
        return None if can else no_judge(namespace)

    def __repr__(self) -> str:
        return f"<Workspace {self.location}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the workspace's files and connections. Later calls raise `Unavailable`."""
        self.runner.close()

    @property
    def location(self) -> str:
        """The folder that holds `ambit.yaml`, or the server's URL."""
        return self.runner.location

    @property
    def config(self) -> Config:
        """The configuration in force."""
        return self.runner.run(ask.Describe())

    def now(self) -> datetime:
        """Return the workspace's time, in UTC."""
        return self.runner.run(ask.Now())

    def declare(self, namespace: str, *, mode: Mode = Mode.MERGE, **options: Any) -> Rule:
        """Create a namespace in `ambit.yaml`, or set options on one that exists.

        Args:
            namespace: The namespace's name.
            mode: By default it does either. `CREATE` refuses a namespace that exists with other
                options, `CHANGE` refuses a new one, and `IF_ABSENT` leaves an existing one as it
                is.
            **options: The namespace's options, as in `ambit.yaml`. A new one needs `policy`. None
                unsets an option.

        Returns:
            The namespace's options as they are now.

        Raises:
            InvalidInput: An option is not valid, or the change would expose or strand stored
                entries.
        """
        return self.runner.run(ask.Declare(namespace, parse.rule_options(options), mode))

    def apply(self, *, dry_run: bool = False, prune: bool = False) -> list[str]:
        """Publish an edited `ambit.yaml` to PostgreSQL. Other stores just follow the file.

        Args:
            dry_run: Describe the changes without making them.
            prune: Remove the namespaces that the file lacks.

        Returns:
            A line for each change.

        Raises:
            InvalidInput: The file is not valid, or lacks a namespace and `prune` is not set.
        """
        return list(self.runner.run(ask.Apply(dry_run, prune)))

    # Handles

    def agent(
        self,
        agent_id: str,
        session_id: str | None = None,
        project_id: str | None = None,
        user_id: str | None = None,
        *,
        branch: str | None = None,
        deliberate: bool = False,
    ) -> Agent:
        """Make a handle for an agent.

        Ids that are left out come from `acting_as`. Handles with equal ids and `branch` are one
        writer, and share what they have read.

        Args:
            agent_id: The agent's name.
            session_id: The run or conversation. Without one here or from `acting_as`, it is a fresh
                one.
            project_id: The project that the agent works on.
            user_id: The end user that the agent works for.
            branch: Tells apart writers that run in parallel with the same ids.
            deliberate: Never treat this handle's writes as contention.

        Returns:
            The handle.
        """
        around = acting()
        caller = Caller(
            agent_id,
            session_id or around.session_id or fresh_session(agent_id),
            around.project_id if project_id in (None, "") else project_id,
            around.user_id if user_id in (None, "") else user_id,
            branch or None,
            deliberate=deliberate,
        )
        return Agent(self.runner, self._read_versions, caller)

    def application(self, session_id: str, branch: str, **ids: Any) -> Agent:
        """Make the handle `app`, for what an application does outside any agent.

        Its writes are contention only when they are stale.

        Args:
            session_id: Its session.
            branch: Its thread or task, whose reads and writes are one writer's.
            **ids: `project_id` and `user_id`, as for `agent`.
        """
        caller = replace(self.agent(APP, session_id, branch=branch, **ids).caller, application=True)
        return Agent(self.runner, self._read_versions, caller)

    def operator(self, name: str = "operator", scope: Scope | None = None, **ids: Any) -> Agent:
        """Make a handle for a person or a job, which is a member of every namespace.

        It alone reaches the reserved namespaces, whose names start with `_` and need no declaring.

        Args:
            name: Who the audit says acted.
            scope: The scope to work in, as `scopes` returns it. By default it follows from the ids.
            **ids: Any other arguments of `agent`.

        Returns:
            The handle.
        """
        caller = replace(self.agent(name, **ids).caller, operator=True, scope=scope)
        return Agent(self.runner, self._read_versions, caller)

    def commit(self, writes: Sequence[Write], request_id: str | None = None) -> list[Receipt]:
        """Land writes that handles have staged, together or not at all.

        Args:
            writes: What `stage` returned, from one handle or several.
            request_id: A name for the commit. Repeating it returns the first outcome and changes
                nothing.

        Returns:
            A receipt for each write, in order. All are falsy if the commit is held for approval.

        Raises:
            Blocked: The policy refused one of the writes.
            VersionConflict: An `expected_version` did not match.
        """
        return commit(self.runner.run, self._read_versions, writes, request_id)

    # The operator's view

    def violations(
        self, namespace: str | None = None, since_hours: float | None = None
    ) -> list[Violation]:
        """List the violations. `iter_violations` streams them.

        Args:
            namespace: Only those of this namespace.
            since_hours: Only those of the last so many hours.

        Returns:
            The violations, oldest first.
        """
        return list(self.iter_violations(self._filter(namespace, None, since_hours)))

    def audit(
        self,
        namespace: str | None = None,
        agent_id: str | None = None,
        since_hours: float | None = None,
    ) -> list[Event]:
        """List the audit's events. `events` streams them.

        Args:
            namespace: Only those of this namespace.
            agent_id: Only those of this agent.
            since_hours: Only those of the last so many hours.

        Returns:
            The events, oldest first.
        """
        return list(self.events(matching=self._filter(namespace, agent_id, since_hours)))

    def _filter(self, namespace: str | None, agent_id: str | None, hours: float | None) -> Filter:
        namespaces = None if namespace is None else frozenset({self.known(namespace)})
        since = None if hours is None else hours_before(self.now(), hours)
        return Filter(namespaces, agent_id=agent_id, since=since)

    def known(self, namespace: str) -> str:
        """Check that a namespace is declared or is in the audit, since any other would match
        nothing.

        Args:
            namespace: The namespace's name.

        Returns:
            The same name.

        Raises:
            InvalidInput: It is neither.
        """
        config = self.config
        if namespace not in config.namespaces:
            probe = ask.Events(Filter(frozenset({namespace})), limit=1)
            if not self.runner.run(probe).events:
                config.rule(namespace)
        return namespace

    def events(self, after: str | None = None, matching: Filter = _EVERYTHING) -> Iterator[Event]:
        """Stream the audit.

        Args:
            after: An event's `cursor`, or one from `audit_end`. Resuming from it never skips a late
                commit.
            matching: Which events to return.

        Yields:
            The events recorded so far, in order.
        """
        if not isinstance(after, str | None):
            raise InvalidInput(f"`after` is an event's cursor, not a {type(after).__name__}")
        while True:
            page = self.runner.run(ask.Events(matching, after))
            yield from page.events
            if not page.more:
                return
            after = page.events[-1].cursor

    def audit_end(self) -> str:
        """Return the cursor from which `events` yields only what happens next."""
        return self.runner.run(ask.AuditEnd())

    def iter_violations(self, matching: Filter = _EVERYTHING) -> Iterator[Violation]:
        """Stream the violations.

        Args:
            matching: Which violations to return.

        Yields:
            The violations, oldest first.
        """
        after = None
        while True:
            page = self.runner.run(ask.Violations(matching, after))
            yield from page.violations
            if (after := page.next) is None:
                return

    def violation(self, violation_id: str) -> Violation | None:
        """Look up one violation.

        Args:
            violation_id: The violation's `id`.

        Returns:
            The violation, or None if there is none with that id.
        """
        return self.runner.run(ask.FindViolation(violation_id))

    def on_violation(self, callback: Callback) -> Callback:
        """Register a callback for the violations that are made through this object.

        Args:
            callback: Is given each violation once it is committed, in the thread that caused it. An
                exception from it is only logged.

        Returns:
            The callback, so that this works as a decorator too.

        Raises:
            InvalidInput: The callback is not a plain function, such as an async one.
        """
        from inspect import iscoroutinefunction

        if not callable(callback) or iscoroutinefunction(callback):  # it would silently never run
            raise InvalidInput("on_violation takes a plain function, not an async one")
        self.runner.listeners.append(callback)
        return callback

    def disputes(self, namespace: str | None = None) -> list[Entry]:
        """List the entries that have an open dispute, in every scope.

        Args:
            namespace: Only those of this namespace.

        Returns:
            The entries, least recently written first.
        """
        return [current_entry(record) for record in self.runner.run(ask.Disputes(namespace))]

    def contradictions(self, namespace: str | None = None) -> list[ask.Placed]:
        """List the contradictions that stand, in every scope, remarks included.

        Args:
            namespace: Only those of this namespace.

        Returns:
            Each `contradiction` with its `namespace` and `scope`, oldest first.
        """
        return list(self.runner.run(ask.Contradictions(namespace)))

    def dismiss(self, target: Violation | str, *, by: str = "operator") -> None:
        """Say that two statements do not conflict. Their notice ends, and is not raised again.

        Args:
            target: The violation or its id, or the id of a contradiction that is only a remark.
            by: Who the audit says dismissed it.

        Raises:
            InvalidInput: There is no such contradiction.
        """
        self.runner.run(ask.Dismiss(target.id if isinstance(target, Violation) else target, by))

    def scan(
        self, namespace: str | None = None, progress: Callable[[ask.Scanned], object] | None = None
    ) -> int:
        """Judge what is stored and not yet judged. An interrupted scan loses no work.

        Args:
            namespace: Only this namespace. By default, all that have `compare: meaning`.
            progress: Is told about once a second how many statements have been `judged`, and how
                many entries of the present scope are `waiting`.

        Returns:
            How many statements were judged.

        Raises:
            InvalidInput: The namespace lacks `compare: meaning`, or there is no judge.
            Unavailable: The judge failed.
        """
        config, judged = self.config, 0
        if namespace is not None and not config.rule(namespace).compares_meaning:
            raise InvalidInput(
                f"namespace {namespace!r} does not compare meaning: "
                f"run `ambit namespace set {namespace} --compare meaning`"
            )
        for name, rule in config.namespaces.items():
            for scope in (
                self.scopes(name) if rule.compares_meaning and namespace in (None, name) else ()
            ):
                step = None
                while step is None or step.waiting:
                    step = self.runner.run(ask.Scan(name, scope))
                    judged += step.judged
                    if progress:
                        progress(ask.Scanned(judged, step.waiting))
        return judged

    def scopes(self, namespace: str, prefix: str = "") -> list[Scope]:
        """List the scopes of a namespace that hold entries.

        Args:
            namespace: The namespace's name.
            prefix: Only scopes with a key that starts with this.

        Returns:
            The scopes, sorted, for `operator` to work in.
        """
        return list(self.runner.run(ask.Scopes(namespace, prefix)))

    def approvals(self, status: Status | None = Status.PENDING) -> list[Approval]:
        """List every agent's approvals.

        Args:
            status: Only those with this status, or None for all.

        Returns:
            The approvals, oldest first.
        """
        if status not in (None, *Status):
            raise InvalidInput(f"status cannot be {status!r:.40}; choose from {', '.join(Status)}")
        return list(self.runner.run(ask.Approvals(status)))

    def decide(
        self,
        approval_id: str,
        *,
        approve: bool,
        by: str,
        note: str | None = None,
        over: Mapping[str, int] | None = None,
        request_id: str | None = None,
    ) -> Approval:
        """Approve or reject a pending approval. Approving lands its held writes.

        Args:
            approval_id: The approval's `id`.
            approve: True to approve, False to reject.
            by: Who decides.
            note: A comment to keep with the decision.
            over: For each held path that has changed since, the version that may be overwritten.
            request_id: A name for the decision. Repeating it returns the decided approval and
                changes nothing.

        Returns:
            The decided approval. If a held key has changed and `over` does not accept that, it is
            still pending, with what the key holds now.

        Raises:
            InvalidInput: The approval does not exist or is decided already, or the author of an
                approved write is no longer a member.
        """
        if not isinstance(approve, bool):  # "reject" would be truthy
            raise InvalidInput(f"approve must be True or False, not {approve!r:.40}")
        decision = ask.Decide(approval_id, approve, by, note or None, dict(over or {}), request_id)
        return self.runner.run(decision)

    def close_session(
        self,
        session_id: str,
        project_id: str | None = None,
        user_id: str | None = None,
        agent_id: str | None = None,
    ) -> int:
        """End a session's entries in namespaces that are scoped by session.

        Args:
            session_id: The session.
            project_id: Its project. Equal session ids in two projects are two sessions.
            user_id: Only this user's entries. By default it is every user's.
            agent_id: Only this agent's entries. By default it is every agent's.

        Returns:
            How many entries were ended.
        """
        caller = Caller(agent_id or "operator", session_id, project_id, user_id, operator=True)
        return self.runner.run(ask.CloseSession(caller, any_agent=agent_id is None))

    def sweep(self, *, dry_run: bool = False) -> ask.Swept:
        """Archive expired entries, or delete them under `on_expire: delete`, and seal the audit.

        It also applies `keep_versions` and `audit_retention_days`.

        Args:
            dry_run: Count what would go, and change nothing.

        Returns:
            How many entries were `archived`, `deleted` and `trimmed`, and how many `events` and
            `violations` were dropped.
        """
        from agentambit.audit.seals import prune

        began = self.now()  # before the violations go, so that none outlives its event
        swept = self.runner.run(ask.Sweep(dry_run))
        if (days := self.config.storage.audit_retention_days) is not None:
            swept.events = prune(self, began - timedelta(days=days), dry_run=dry_run)
        elif not dry_run:
            self.seal()
        return swept

    def check(self) -> ask.Checked:
        """Examine the stored data, and rebuild what can be rebuilt from it.

        Returns:
            The number of `entries`, and the `problems` found.
        """
        return self.runner.run(ask.Check())

    # Evidence, imported on use to keep start-up quick

    def trace(self, target: Violation | str, scope: Scope | None = None) -> Trace:
        """Find who read some versions, and what they wrote after reading.

        Args:
            target: A violation, a violation's id, or a path.
            scope: For a path, only this scope's versions. By default it is every scope's.

        Returns:
            The trace of that violation's or path's versions.
        """
        from agentambit.audit.trace import trace

        return trace(self, target.id if isinstance(target, Violation) else target, scope)

    def seal(self) -> Seal | None:
        """Close the audit so far into a hash chain.

        Returns:
            The newest seal, or None if there is none. Keep its `digest` elsewhere.
        """
        from agentambit.audit.seals import seal

        return seal(self)

    def verify(self, against: Seal | str | None = None) -> Verified:
        """Check the audit against its seals.

        Args:
            against: A seal or digest that was kept elsewhere, to check the seals against too.

        Returns:
            The result of the check.
        """
        from agentambit.audit.seals import Seal, verify

        return verify(self, against.digest if isinstance(against, Seal) else against)

    def erase(
        self,
        path: str | None = None,
        *,
        user_id: str | None = None,
        project_id: str | None = None,
        by: str = "operator",
        dry_run: bool = False,
    ) -> ask.Erased:
        """Remove a key's, a user's or a project's values for good.

        Name at least one of the three. A value goes if it matches all that are named.

        Args:
            path: The key, written `namespace/key`.
            user_id: The user whose values go.
            project_id: The project whose values go.
            by: Who the audit says erased them.
            dry_run: Report what would go, and change nothing.

        Returns:
            What was erased, and in `unreadable` what could not be examined.

        Raises:
            InvalidInput: Nothing is named, or the path's namespace is unknown or reserved.
        """
        from agentambit.client.erasure import erase

        subject = Subject(path, user_id, project_id)
        if path is not None:
            self.known(split_path(path)[0])  # or a typo would pass for a finished erasure
        return erase(self, ask.Erase(subject, by, dry_run))

    async def aerase(
        self,
        path: str | None = None,
        *,
        user_id: str | None = None,
        project_id: str | None = None,
        by: str = "operator",
        dry_run: bool = False,
    ) -> ask.Erased:
        """Erase as `erase` does, from async code. It purges async wrapped stores too.

        Args:
            path: The key, written `namespace/key`.
            user_id: The user whose values go.
            project_id: The project whose values go.
            by: Who the audit says erased them.
            dry_run: Report what would go, and change nothing.

        Returns:
            What was erased, and in `unreadable` what could not be examined.

        Raises:
            InvalidInput: Nothing is named, or the path's namespace is unknown or reserved.
        """
        from agentambit._util.event_loop import off_loop

        return await off_loop(
            self.erase, path, user_id=user_id, project_id=project_id, by=by, dry_run=dry_run
        )

    def retract(
        self,
        path: str | None = None,
        *,
        reason: str,
        version: int | None = None,
        agent_id: str | None = None,
        session_id: str | None = None,
        since: datetime | None = None,
        project_id: str | None = None,
        user_id: str | None = None,
        scope: Scope | None = None,
        by: str = "operator",
        dry_run: bool = False,
    ) -> Retracted:
        """Take back what an agent or a session wrote, or one version. All that is named must match.

        Each entry returns to its last sound value, and readers of what was written after reading a
        retracted version are told. If it is interrupted, call it again.

        Args:
            path: With `version`, the key, written `namespace/key`.
            reason: Why. Agents in any scope may be shown it.
            version: The one version of `path` to take back.
            agent_id: The agent whose writes go.
            session_id: The session whose writes go.
            since: Only writes at this time or later. It needs a time zone.
            project_id: Only writes for this project.
            user_id: Only writes for this user.
            scope: Only writes in this scope, as `scopes` returns it.
            by: Who the audit says retracted them.
            dry_run: Report what would happen, and change nothing.

        Returns:
            The retraction's `id`, the changed `entries`, the `suspects`, the `sessions` to run
            again, and in `unreadable` what could not be reached.

        Raises:
            InvalidInput: Nothing is named, or several scopes have that version of the path.
        """
        from agentambit.client.erasure import retract

        selection = Selection(
            path, version, agent_id, session_id, project_id, user_id, since, scope
        )
        if path is not None:
            self.known(split_path(path)[0])
        return retract(self, ask.Retract(selection, reason, by, dry_run))

    async def aretract(self, path: str | None = None, **options: Any) -> Retracted:
        """Retract as `retract` does, from async code. It reaches async wrapped stores too.

        Args:
            path: As for `retract`.
            **options: Its other arguments.
        """
        from agentambit._util.event_loop import off_loop

        return await off_loop(self.retract, path, **options)

    def retractions(self) -> list[Retraction]:
        """List the retractions, oldest first."""
        return list(self.runner.run(ask.Retractions()))

    def undo_retraction(
        self, retraction_id: str, *, by: str = "operator", dry_run: bool = False
    ) -> Retracted:
        """Put back what a retraction took, except where an entry has been written since.

        Its notices end. Held writes that it rejected stay rejected.

        Args:
            retraction_id: The retraction's `id`.
            by: Who the audit says undid it.
            dry_run: Report what would happen, and change nothing.

        Returns:
            The changed `entries`, and the `suspects` that no longer are.

        Raises:
            InvalidInput: There is no such retraction.
        """
        from agentambit.client.erasure import retract

        return retract(self, ask.UndoRetraction(retraction_id, by, dry_run))

    async def aundo_retraction(self, retraction_id: str, **options: Any) -> Retracted:
        """Undo as `undo_retraction` does, from async code.

        Args:
            retraction_id: The retraction's `id`.
            **options: Its other arguments.
        """
        from agentambit._util.event_loop import off_loop

        return await off_loop(self.undo_retraction, retraction_id, **options)

    def clear_suspicion(
        self,
        target: str,
        *,
        project_id: str | None = None,
        user_id: str | None = None,
        scope: Scope | None = None,
        by: str = "operator",
    ) -> list[Address]:
        """Say that entries built on a retracted version are sound, so that their notices end.

        Args:
            target: A path, or a retraction's `id` for all of its notices.
            project_id: Only this project's copies.
            user_id: Only this user's copies.
            scope: Only this scope's copies.
            by: Who the audit says cleared them.

        Returns:
            The entries that had such a notice.

        Raises:
            InvalidInput: There is no such namespace or retraction.
        """
        return list(self.runner.run(ask.ClearSuspicion(target, by, project_id, user_id, scope)))
