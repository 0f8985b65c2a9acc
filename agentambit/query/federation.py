"""Run one query on a workspace and on the others that its `ambit.yaml` names."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from agentambit._util import disk
from agentambit.client.workspace import Workspace, is_url
from agentambit.errors import AmbitError, InvalidInput
from agentambit.model.config import Peer
from agentambit.query import Query

HERE = "local"
"""The label of the workspace that asks."""


class Federation:
    """A workspace and its peers, queried as one. Use it in a `with` block, which closes the peers.

    Args:
        workspace: The local workspace, whose `federation` section names the peers.

    Attributes:
        members: The workspaces that were opened, by label.
        silent: The error of each one that did not answer. It is complete once the rows are read.

    Raises:
        InvalidInput: The workspace is a URL, names no peer, or names one `local`.
    """

    def __init__(self, workspace: Workspace) -> None:
        peers = workspace.config.federation
        if is_url(workspace.location):
            raise InvalidInput("federation starts from a workspace's folder, not from a URL")
        if not peers:
            raise InvalidInput("ambit.yaml names no other workspace under `federation`")
        if HERE in peers:
            raise InvalidInput(f"{HERE!r} stands for this workspace: rename it under `federation`")
        self.silent: dict[str, str] = {}
        self.members = {HERE: workspace}
        with ThreadPoolExecutor(16) as pool:
            opening = {name: pool.submit(_open, workspace, peer) for name, peer in peers.items()}
        for name, opened in opening.items():
            try:
                member = opened.result()
            except AmbitError as error:
                self.silent[name] = str(error)
                continue
            if any(member.location == known.location for known in self.members.values()):
                member.close()  # named twice, it would be counted twice
            else:
                self.members[name] = member

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name, member in self.members.items():
            if name != HERE:
                member.close()

    def run(self, query: Query) -> Iterator[tuple[str, Any]]:
        """Run a query on every member.

        Args:
            query: What to look for.

        Returns:
            Pairs of a member's label and a match, merged by time.

        Raises:
            InvalidInput: Every member answered, and none knows one of the query's namespaces.
        """
        wanted = query.matching.namespaces
        known = {name: self._known(name, wanted) for name in self.members}
        for namespace in wanted or ():
            if not self.silent and not any(namespace in (each or ()) for each in known.values()):
                self.members[HERE].known(namespace)
        streams = (
            self._rows(
                name, replace(query, matching=replace(query.matching, namespaces=namespaces))
            )
            for name, namespaces in known.items()
            if name not in self.silent
        )
        return heapq.merge(*streams, key=lambda row: row[1].at)

    def _known(self, name: str, namespaces: frozenset[str] | None) -> frozenset[str] | None:
        """Return those of the namespaces that a member has, since members may differ."""
        known = set()
        for namespace in namespaces or ():
            try:
                known.add(self.members[name].known(namespace))
            except InvalidInput:
                continue
            except AmbitError as error:
                self.silent[name] = str(error)
        return None if namespaces is None else frozenset(known)

    def _rows(self, name: str, query: Query) -> Iterator[tuple[str, Any]]:
        try:
            if query.matching.namespaces != frozenset():
                yield from ((name, row) for row in query.run(self.members[name]))
        except AmbitError as error:
            self.silent[name] = str(error)


def _open(home: Workspace, peer: Peer) -> Workspace:
    if not is_url(peer.workspace):
        return Workspace.open(
            Path(home.location) / disk.expand(peer.workspace), require_judge=False
        )
    # AMBIT_TOKEN is never a fallback: it would hand one server's secret to another.
    if not (token := os.environ.get(peer.token_env or "")):
        raise InvalidInput(f"set {peer.token_env or '`token_env`'} to an operator's token for it")
    member = Workspace.open(peer.workspace, token=token)
    try:
        member.audit_end()  # an agent's token would see no namespaces, and so seem to have no rows
    except AmbitError:
        member.close()
        raise
    return member
