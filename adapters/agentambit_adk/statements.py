"""What a memory service is given, as entries that `compare: meaning` can judge.

The service still stores and searches. An entry holds the text that one event asserts, under the
name of the agent that said it.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from google.adk.events import Event
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from google.genai import types

from agentambit import Agent, AmbitError, Blocked, Entry, Kind, Unavailable, VersionConflict
from agentambit.adapting import APP, GROUP, Binding, Position, Source, as_id, asserted, joined
from agentambit.model.config import OnContention
from agentambit.model.names import digest
from agentambit_adk.positions import Timeline

log = logging.getLogger("agentambit")
PERSON, NOTIFIER = "user", "ambit"
"""ADK's author for a person's words, and ours for a notice."""


class Said(NamedTuple):
    """An event, or a memory that was added directly."""

    id: str | None
    text: str
    author: str | None
    position: Position | None = None
    branch: str = ""

    def heard(self, earlier: Said) -> bool:
        """Whether ADK put an `earlier` event of the session in this one's conversation."""
        is_visible = not (self.branch and earlier.branch) or (
            f"{self.branch}.".startswith(f"{earlier.branch}.")
        )
        return is_visible and self.position is not None


def said_in(memories: Iterable[MemoryEntry]) -> list[Said]:
    return [Said(each.id, _text(each.content), each.author) for each in memories]


def said_during(session: Session) -> tuple[list[Said], set[str]]:
    """A session's events, and the ids of those that a rewind has undone."""
    kept: list[Event] = []
    for event in session.events:
        if target := event.actions.rewind_before_invocation_id:
            kept = list(takewhile(lambda e: e.invocation_id != target, kept))
        elif not event.partial:
            kept.append(event)
    said, empty = [], session.model_copy(update={"events": []})
    timelines: dict[str, Timeline] = {}
    for event in kept:
        run, branch = event.invocation_id or event.id, event.branch or ""
        timeline = timelines.get(run) or timelines.setdefault(run, Timeline(empty, as_id(run)))
        position = timeline.position(branch, Source.AGENT)
        said.append(Said(event.id, _text(event.content), event.author, position, branch))
        timeline.note(event, branch)
    return said, {event.id for event in session.events} - {event.id for event in kept}


def _text(content: types.Content | None) -> str:
    parts = (content and content.parts) or ()
    return asserted("\n".join(part.text for part in parts if part.text and not part.thought))


class Statements:
    """Those of one of the service's users, who meet no other's. Its methods block."""

    def __init__(self, binding: Binding, agent: Agent, app_name: str, user: str) -> None:
        self._binding, self._agent, self._namespace = binding, agent, binding.namespace
        self._group = digest(app_name, user)[:12]

    def _folder(self, said: Said) -> str:
        """Some services return a memory without its id, so its key starts with its text."""
        return f"{self._group}/{digest(said.text.split())[:12]}/"

    def _key(self, said: Said) -> str:
        return self._folder(said) + _segment(said.id or said.author or APP)

    def add(self, said: Sequence[Said], session_id: str | None = None) -> list[Said]:
        """Store what is new, in order. Returns what the policy refuses or holds."""
        keyed = {self._key(each): each for each in said if each.text}
        page = self._agent.entries(self._namespace, keys=keyed, peek=True)
        known, refused = {entry.key for entry in page}, []
        earlier: dict[str, Said] = {}
        told: dict[str, set[str]] = defaultdict(set)
        for key, each in keyed.items():
            # An agent's token cannot write as the application.
            if key not in known and (each.author != PERSON or self._binding.is_operator):
                speaker = self._speaker(each, session_id)
                unread = earlier.keys() - told[speaker.agent_id] if speaker.agent_id != APP else ()
                heard = [other for other in unread if each.heard(earlier[other])]
                told[speaker.agent_id].update(heard)
                try:
                    refused += [] if self._put(speaker, key, each.text, heard) else [each]
                except Blocked as refusal:
                    log.warning("a memory was not stored: %s", refusal)
                    refused.append(each)
                except Unavailable:
                    raise
                except AmbitError as error:
                    log.warning("a memory is stored, and cannot be compared: %s", error)
            earlier[key] = each
        return refused

    def _speaker(self, said: Said, session_id: str | None) -> Agent:
        """A person's words are no agent's. A memory with no author is its caller's."""
        caller = self._agent
        if not said.author:
            return caller
        name = APP if said.author == PERSON else as_id(said.author)
        ids = session_id or caller.session_id, caller.project_id, caller.user_id
        agent = self._binding.workspace.agent(name, *ids)
        return agent.at(said.position) if said.position else agent

    def _put(self, speaker: Agent, key: str, text: str, heard: list[str]) -> bool:
        """False if it has to wait for a person, or was rejected by one."""
        path = f"{self._namespace}/{key}"
        # A session is added again and again, and must not bring back what has ended.
        if speaker.read(path, own_scope_only=True) or speaker.seen(path):
            return True
        if self._was_held(speaker, key):
            return False
        if heard:
            speaker.entries(self._namespace, keys=heard)
        write = speaker.stage(path, text, expected_version=0, annotations={GROUP: self._group})
        with suppress(VersionConflict):  # another call is adding the same session
            return bool(speaker.commit([write])[0])
        return True

    def _was_held(self, speaker: Agent, key: str) -> bool:
        if self._binding.membership(speaker)[1].for_key(key).on_contention is not OnContention.HOLD:
            return False
        asked = speaker.approvals(self._namespace)
        return any(write.address.key == key for each in asked for write in each.writes)

    def remove(self, ids: Iterable[str]) -> None:
        if endings := {_segment(each) for each in ids}:
            keys = self._agent.keys(self._namespace, f"{self._group}/")
            doomed = [key for key in keys if key.rpartition("/")[2] in endings]
            page = self._agent.entries(self._namespace, keys=doomed, peek=True)
            writes = [self._agent.stage(e.path, None, Kind.DELETE, e.version) for e in page]
            if writes:
                self._agent.commit(writes)

    def notices(self, found: Sequence[MemoryEntry]) -> list[MemoryEntry]:
        """Read the entries of a search's hits. Their notices make one more memory."""
        said = [each for each in said_in(found) if each.text]
        entries = self._read([self._key(each) for each in said if each.id])
        keys = {entry.key for entry in entries}
        folders = {self._folder(each) for each in said if self._key(each) not in keys}
        entries += self._read(
            [k for each in folders for k in self._agent.keys(self._namespace, each)]
        )
        text = "\n".join(dict.fromkeys(entry.notice for entry in entries if entry.notice))
        content = types.Content(role="user", parts=[types.Part(text=text)])
        return [MemoryEntry(content=content, author=NOTIFIER)] if text else []

    def _read(self, keys: list[str]) -> list[Entry]:
        return self._agent.entries(self._namespace, keys=keys).entries if keys else []


def _segment(name: str) -> str:
    return joined(as_id(name))
