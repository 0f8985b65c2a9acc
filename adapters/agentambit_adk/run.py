"""One run's dealings with Ambit: who read and wrote which key, and what models must be told."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from google.adk.sessions import Session

from agentambit import Agent, Blocked, Entry, InvalidInput
from agentambit.adapting import (
    APP,
    EXTERNAL,
    CallInfo,
    PendingNotices,
    Source,
    Write,
    as_id,
    collect_notices,
    tag_of,
    unadopted,
    withheld_notices,
)
from agentambit.model.config import Dimension, OnContention, OnContestedRead, Rule
from agentambit.model.values import quote
from agentambit.tools import explain, outcome_of
from agentambit_adk.authors import ShadowAuthors
from agentambit_adk.exposure import is_known
from agentambit_adk.layout import Layout, Section, fingerprint, plain
from agentambit_adk.markers import marked
from agentambit_adk.positions import Actor, Timeline
from agentambit_adk.scopes import Scopes
from agentambit_adk.sightings import ABSENT, NODES, Sightings

IN_SESSION = "in_session"
"""An entry's annotation: the fingerprint of the value that the session service was last given."""
_WITHHELD = "(withheld: agents disagree about this)"
_UNQUOTED = "DISPUTED: agents disagree about {}, whose values are not shown to models."
_MAX_KEYS_TOLD = 20


class GovernedRun:
    """Tracks one run's reads and writes of the state.

    Methods that reach the workspace block, and never touch the session.
    """

    def __init__(
        self, scopes: Scopes, session: Session, app: Agent, invocation_id: str = ""
    ) -> None:
        self.scopes, self.binding, self.app = scopes, scopes.binding, app
        self.adk_user = session.user_id
        self.shadow_authors = ShadowAuthors(scopes, session.app_name, session.user_id)
        self.layout = Layout(self.binding.namespace, session, app.user_id)
        self.memberships = scopes.memberships(app)
        if any(Dimension.AGENT in rule.dimensions for _, rule in self.memberships.values()):
            raise InvalidInput("ADK's state is common to all agents, and cannot be scoped by agent")
        self.scope = self.memberships[self.binding.namespace][0]
        self.timeline = Timeline(session, invocation_id)
        self.sightings = Sightings()
        self.values: dict[str, Any] = {}
        """What each key holds, as far as this run knows."""
        self.masks: dict[str, str] = {}
        """Text that readers get in place of a value."""
        self.foreign: set[str] = set()
        """Keys for which the session service holds only another scope's value."""
        self.unadopted: set[str] = set()
        """Keys for which it holds only a value from before Ambit that is not this scope's."""
        self.dropped: dict[str, int] = {}
        """The versions of entries that the session service no longer has."""
        self.unsaved: dict[str, Any] = {}
        """Corrections for the session service, to go with the next event."""
        self.disputed: set[str] = set()
        self.noticed: set[str] = set()
        """Keys whose entry has a notice for some reader."""
        self.known: set[str] = set()
        """Keys whose value a model has said or been shown, and whose notices may quote it."""
        self.refusals = PendingNotices(lambda: "every model")
        self.judged: dict[Actor, set[tuple[str, str]]] = defaultdict(set)
        """Keys and fingerprints that tool calls have committed, and whose event is to come."""
        self.agents: set[Actor] = set()
        self.in_order = asyncio.Lock()
        """Keeps commits in the order in which the state was written."""
        self._unaudited: dict[Actor, set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def call(self, actor: Actor, context: Any = None) -> CallInfo:
        source = Source.AGENT if actor in self.agents else Source.NODE
        return CallInfo(
            actor.name,
            self.app.session_id,
            as_id(actor.branch),
            self.app.project_id,
            self.app.user_id,
            context,
            position=self.timeline.position(actor.task, Source.TOOL if actor.call_id else source),
            resumed_since=self.timeline.resumed_since,
        )

    def handle(self, actor: Actor) -> Agent:
        call = self.call(actor)
        assert call.position is not None
        ids = call.session_id, call.project_id, call.user_id
        agent = self.binding.workspace.agent(actor.name, *ids, branch=call.branch)
        return agent.at(call.position, call.resumed_since)

    def external(self, section: Section) -> Agent:
        """A handle for what was done behind Ambit's back. It is shown every notice of the run."""
        agent = self.binding.external(self.app, self.memberships[section.namespace][0])
        return agent.at(self.timeline.position("", Source.AGENT))

    def rule(self, key: str) -> Rule:
        namespace, folder, _ = self.layout.section(key)
        return self.memberships[namespace][1].for_key(folder + key)

    def tag(self, key: str) -> str:
        namespace = self.layout.section(key).namespace
        return tag_of(namespace, self.memberships[namespace][0])

    def is_heir(self) -> bool:
        """Whether the data from before Ambit that this run has met is its scope's."""
        return self.scopes.inherits(self.app, self.adk_user)

    def markers(self, values: Mapping[str, Any]) -> dict[str, str]:
        markers: dict[str, str] = {}
        for key, value in values.items():
            markers |= marked(key, value, self.tag(key))
        return markers

    # Reading

    def saw(self, actor: Actor, key: str, value: Any) -> None:
        self.sightings.note(actor, key, value)
        if actor != NODES and (value is not ABSENT or key in self.foreign):
            self._unaudited[actor].add(key)

    def has_unaudited_reads(self, actor: Actor) -> bool:
        return bool(self._unaudited.get(actor))

    def disputed_at(self, path: object) -> list[str]:
        """The disputed key whose entry has this path, if there is one."""
        return [key for key in self.disputed & self.known if self.layout.path(key) == path]

    def audit_reads(self, actor: Actor, also: Iterable[str] = ()) -> list[str]:
        """Put what an agent has read on record. Returns the notices that come with it."""
        agent, keys = self.handle(actor), self._unaudited.pop(actor, set()) | set(also)
        with collect_notices() as notices:
            try:
                for key in keys & self.foreign:
                    agent.read(self.layout.path(key), per_user=True)
                entries = self.load(agent, keys - self.foreign, peek=False)
            except Blocked as refusal:
                return [explain(refusal)]
        return notices + self._notices(entries)

    def _notices(self, entries: Mapping[str, Entry]) -> list[str]:
        known = (entry for key, entry in entries.items() if key in self.known)
        return [entry.notice for entry in known if entry.notice]

    def brief(self, actor: Actor, heard: str) -> list[str]:
        """What a model is told before it is called, when the session's models have `heard` a text.

        A dispute's notice quotes the value, so that counts as reading it. A remark does not.
        """
        with self._lock:
            read = self._unaudited.get(actor, set())
            new = (self.noticed | self.disputed | read) - self.known
            self.known |= {key for key in new if is_known(self.values.get(key), heard)}
            told = self.known | self.masks.keys()
            disputed = sorted(self.disputed & told)[:_MAX_KEYS_TOLD]
            unquoted = sorted(self.disputed - told)[:_MAX_KEYS_TOLD]
            others = self.noticed & self.known - self.disputed - read
            notices = self.audit_reads(actor, disputed)
            for key in disputed:
                self.sightings.forget(actor, key)
            entries = self.load(self.handle(actor), sorted(others)[:_MAX_KEYS_TOLD])
            notices += [_UNQUOTED.format(quote(self.layout.path(key))) for key in unquoted]
            return notices + self._notices(entries)

    def load(self, agent: Agent | None, keys: Iterable[str], peek: bool = True) -> dict[str, Entry]:
        """Entries by state key, as an agent is shown them or else with every notice."""
        groups = defaultdict(list)
        for key in sorted(keys):
            groups[self.layout.section(key)].append(key)
        found: dict[str, Entry] = {}
        for section, some in groups.items():
            found |= self.page(agent or self.external(section), section, some, peek)
        return found

    def page(
        self, agent: Agent, section: Section, keys: list[str] | None = None, peek: bool = True
    ) -> dict[str, Entry]:
        """A section's entries by state key, noting which of them have a notice."""
        namespace, folder, prefix = section
        wanted = None if keys is None else [folder + key for key in keys]
        page = agent.entries(namespace, "" if keys else folder + prefix, keys=wanted, peek=peek)
        entries = {entry.key.removeprefix(folder): entry for entry in page}
        withheld = [each.removeprefix(folder) for each in page.withheld]
        for key, entry in entries.items():
            self.masks.pop(key, None)
            (self.disputed.add if entry.dispute or entry.pending else self.disputed.discard)(key)
            if entry.notice:
                self.noticed.add(key)
            if entry.dispute and self.rule(key).on_contested_read is OnContestedRead.BLOCK:
                withheld.append(key)  # an operator's page has it all the same
        for key in withheld:
            self.masks[key] = _WITHHELD
            self.disputed.add(key)
        if not peek:
            self.binding.notices.tell(*withheld_notices(namespace, page.withheld))
        return entries

    def refresh(self, actor: Actor, key: str) -> dict[str, Any]:
        """The key's new value, if a memory tool has changed it."""
        with self._lock:
            entry = self.load(self.handle(actor), [key]).get(key)
            if entry is None:
                return {}
            is_held = key in self.values and fingerprint(self.values[key]) == fingerprint(
                entry.value
            )
            self.hold(key, entry.value, entry.version)
            return {} if is_held else {key: plain(entry.value)}

    def hold(self, key: str, value: Any, version: int) -> None:
        self.values[key] = value
        self.sightings.hold(key, fingerprint(value), version)

    # Writing

    def write(self, actor: Actor, values: Mapping[str, Any]) -> str | None:
        """Commit one step's writes together. Returns the words for a refusal, if there is one."""
        if forked := sorted(self.unadopted & values.keys()):
            return f"REFUSED: {unadopted(forked[0])}"
        with self._lock:
            agent = self.handle(actor)
            if self.has_unaudited_reads(actor):
                self.audit_reads(actor)
            may_wait = self._may_be_held(values)
            try:
                current = self.load(agent, values)
                writes = [
                    self._stage(agent, actor, k, v, current.get(k), may_wait)
                    for k, v in values.items()
                ]
                for key, entry in current.items():
                    if entry.version != self.dropped.get(key):
                        self.hold(key, entry.value, entry.version)
                receipts = agent.commit(writes)
            except Blocked as refusal:
                return explain(refusal)
            if current or self.disputed or any(receipt.violation for receipt in receipts):
                self.load(None, values)
            if not receipts[0]:
                return outcome_of(receipts[0], ", ".join(values))
            for (key, value), receipt in zip(values.items(), receipts, strict=True):
                self.hold(key, value, receipt.version or 0)
                if may_wait:
                    self.note_in_session(agent, key, value)
                self.foreign.discard(key)
                self.dropped.pop(key, None)
                if key not in self.disputed:
                    self.masks.pop(key, None)
            return None

    def note_in_session(self, agent: Agent, key: str, value: Any) -> None:
        namespace, folder, _ = self.layout.section(key)
        agent.annotate(namespace, {folder + key: {IN_SESSION: fingerprint(value)}})

    def _may_be_held(self, keys: Iterable[str]) -> bool:
        """A held commit lands later, and the session service will not have seen it."""
        return any(self.rule(key).on_contention is OnContention.HOLD for key in keys)

    def _stage(
        self, agent: Agent, actor: Actor, key: str, value: Any, entry: Entry | None, may_wait: bool
    ) -> Write:
        annotations = None if may_wait else {IN_SESSION: fingerprint(value)}
        path = self.layout.path(key)
        if entry and entry.version == self.dropped.get(key):  # nobody could have seen it
            return agent.stage(path, value, expected_version=entry.version, annotations=annotations)
        seen, fetched = self._take_sightings(actor, key, entry)
        return agent.stage(path, value, annotations=annotations, seen=seen, fetched=fetched)

    def _take_sightings(
        self, actor: Actor, key: str, entry: Entry | None
    ) -> tuple[int | None, int | None]:
        """The version that a writer had seen, and the one that only its tool call has read."""
        sightings = self.sightings
        if actor.agent not in self.agents:  # its reads cannot be told apart, and it has the state
            seen = sightings.version(NODES, key)
            return sightings.held.get(key) if seen is None else seen, None
        seen = sightings.version(actor.agent, key)
        fetched = sightings.version(actor, key) if actor.call_id else None
        for reader in (actor, actor.agent, NODES):
            sightings.forget(reader, key)
        starting = entry is not None and entry.agent_id in (APP, EXTERNAL)
        if fetched is not None:
            # A tool's read stands for its model's, unless it is of a teammate's current value.
            if not entry or starting or entry.agent_id == actor.name:
                seen = max(seen or 0, fetched)
        elif entry and starting and seen is None:
            seen = entry.version  # the application gave the run this value to start from
        return seen, fetched
