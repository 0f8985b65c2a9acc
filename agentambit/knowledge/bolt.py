"""Keeping a mirror on a server that speaks Bolt. It needs the `bolt` extra."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import neo4j
from msgspec import Struct
from neo4j.exceptions import AuthError, ClientError, DriverError, Neo4jError

from agentambit import Agent, InvalidInput, Unavailable
from agentambit.errors import REWOUND
from agentambit.knowledge import mirror, snapshot
from agentambit.knowledge.export import INDEXES
from agentambit.knowledge.mirror import Held
from agentambit.knowledge.snapshot import COLUMNS, ENTITY, Snapshot
from agentambit.model.describe import counted

PASSWORD = "AMBIT_BOLT_PASSWORD"
POLL_SEC = 1.0
_RECHECK_SEC = 60
"""Approvals, and what is done on the server itself, are found only by comparing everything."""
_CONNECT_SEC = 10
_BATCH = 500
_SCHEMES = [f"{name}{tls}" for name in ("bolt", "neo4j") for tls in ("", "+s", "+ssc")]
_HELD = "x._ambit_id, x._ambit_digest, x._ambit_names"

Statements = dict[str, list[dict[str, Any]]]
"""The rows to run each statement on."""


class Synced(Struct, frozen=True):
    """What the mirror holds after one pass, and how many nodes and relationships that changed."""

    nodes: int
    relationships: int
    written: int
    removed: int

    def __str__(self) -> str:
        size = f"{counted(self.nodes, 'node')} and {counted(self.relationships, 'relationship')}"
        return f"In sync: {size} ({self.written:,} written, {self.removed:,} removed)."


class Mirror:
    """The nodes and relationships that bear one mark on a graph server."""

    def __init__(
        self, url: str, mark: str, user: str, password: str | None, database: str | None = None
    ) -> None:
        _check_url(url)
        self._url, self._mark, self._password, self._database = url, mark, password, database
        self._driver = neo4j.GraphDatabase.driver(
            url,
            auth=(user, password) if password else None,
            connection_timeout=_CONNECT_SEC,
            connection_acquisition_timeout=_CONNECT_SEC,
            telemetry_disabled=True,
        )

    def close(self) -> None:
        self._driver.close()

    def ping(self) -> None:
        with self._session() as session:
            session.run("RETURN 1").consume()

    def sync(self, taken: Snapshot) -> Synced:
        """Make the mirror match a snapshot. What is to go goes first, in case it was erased."""
        nodes = mirror.nodes_of(taken, self._mark)
        links = mirror.relationships_of(taken, self._mark)
        with self._session() as session:
            held_nodes, held_links = self._held(session)
            if not held_nodes:
                _index(session)
            gone_nodes = {key: each for key, each in held_nodes.items() if key not in nodes}
            gone_links = [row for key, row in held_links.items() if key not in links]
            self._run(session, _unlinking(gone_links))
            self._run(session, _removing(gone_nodes))
            writing = _writing(nodes, held_nodes)
            writing |= _writing(links, {key: held for key, (held, _) in held_links.items()})
            self._run(session, writing)
        removed = len(gone_links) + sum(each.digest is not None for each in gone_nodes.values())
        return Synced(len(nodes), len(links), sum(map(len, writing.values())), removed)

    def _held(
        self, session: neo4j.Session
    ) -> tuple[dict[str, Held], dict[str, tuple[Held, dict[str, str]]]]:
        """The mirror's nodes, and its relationships with where to find each, by their ids."""
        nodes, links = {}, {}
        for label in COLUMNS:
            query = f"MATCH (x:{label}) WHERE x._ambit = $mark RETURN {_HELD}"
            for key, *rest in session.run(query, mark=self._mark):
                nodes[key] = Held(label, *rest)
            query = f"MATCH (a:{label})-[x]->() WHERE x._ambit = $mark RETURN a._ambit_id, {_HELD}"
            for source, key, *rest in session.run(query, mark=self._mark):
                links[key] = Held(label, *rest), {"id": key, "source": source}
        return nodes, links

    def _run(self, session: neo4j.Session, statements: Statements) -> None:
        for statement, rows in statements.items():
            for start in range(0, len(rows), _BATCH):
                query, some = f"UNWIND $rows AS row {statement}", rows[start : start + _BATCH]
                session.run(query, rows=some, mark=self._mark).consume()

    @contextmanager
    def _session(self) -> Iterator[neo4j.Session]:
        try:
            with self._driver.session(database=self._database) as session:
                yield session
        except AuthError:
            raise InvalidInput(
                f"{self._url} refused the sign-in: check --bolt-user and {PASSWORD}"
            ) from None
        except (Neo4jError, DriverError, OSError, ValueError) as error:
            said = str(error).replace(self._password, "***") if self._password else str(error)
            # A transaction that the server ends, as when it shuts down, counts as a ClientError.
            is_refusal = isinstance(error, ClientError) and ".Transaction." not in str(error.code)
            kind = InvalidInput if is_refusal else Unavailable
            raise kind(f"{self._url}: {' '.join(said.split()):.300}") from None


def _check_url(url: str) -> None:
    """No message quotes the address, which may hold a password."""
    if "@" in url:
        raise InvalidInput(f"the address cannot hold a sign-in: use --bolt-user and {PASSWORD}")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_bare = not (parts.path.strip("/") or parts.query or parts.fragment)
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0 and is_bare:
            return
    raise InvalidInput("write the address as bolt://HOST:PORT, or bolt+s://HOST:PORT for TLS")


def _index(session: neo4j.Session) -> None:
    """Try each server's spelling. Without an index the mirror is slower, and still right."""
    for label in COLUMNS:
        for spelling in INDEXES.values():
            with suppress(Neo4jError):
                session.run(spelling.format(label=label, key="_ambit_id")).consume()
                break


def _unlinking(gone: list[tuple[Held, dict[str, str]]]) -> Statements:
    statements: Statements = defaultdict(list)
    for held, row in gone:
        match = f"MATCH (:{held.label} {{_ambit_id: row.source}})-[x]->()"
        statements[f"{match} WHERE x._ambit_id = row.id DELETE x"].append(row)
    return statements


def _removing(gone: Mapping[str, Held]) -> Statements:
    """Empty each node, and delete it unless a person's own relationship still needs it."""
    statements: Statements = defaultdict(list)
    for key, held in gone.items():
        match = f"MATCH (x:{held.label} {{_ambit_id: row.id}})"
        if held.digest is not None:
            statements[f"{match} SET x += row.new"].append({"id": key, "new": mirror.emptied(held)})
        alone = "OPTIONAL MATCH (x)-[r]-() WITH x, count(r) AS links WHERE links = 0"
        statements[f"{match} {alone} DELETE x"].append({"id": key})
    return statements


def _writing(wanted: Mapping[str, mirror.Wanted], held: Mapping[str, Held]) -> Statements:
    statements: Statements = defaultdict(list)
    for key, each, properties in mirror.outdated(wanted, held):
        row = {"id": key, "new": properties}
        # A type cannot be a parameter. The snapshot leaves nothing in one that needs escaping.
        merge = f"MERGE (x:{each.label} {{_ambit_id: row.id}})"
        if each.ends:
            label, row["source"], row["target"] = each.ends
            merge = (
                f"MATCH (a:{label} {{_ambit_id: row.source}}) "
                f"MATCH (b:{ENTITY} {{_ambit_id: row.target}}) "
                f"MERGE (a)-[x:`{each.label}` {{_ambit_id: row.id}}]->(b)"
            )
        statements[f"{merge} SET x += row.new, x._ambit = $mark"].append(row)
    return statements


def follow(server: Mirror, agent: Agent, namespace: str, tell: Callable[[str], object]) -> None:
    """Sync after each change, without end, and wait out an outage of either side."""
    cursor, expires_at, due, outage = None, None, 0.0, False
    while True:
        started = time.monotonic()
        try:
            server.ping()
            changed, latest = _changes(agent, namespace, cursor)
            if changed or started >= due or (expires_at and agent.now() >= expires_at):
                taken = snapshot.take(agent, namespace, peek=True)
                synced = server.sync(taken)
                if synced.written or synced.removed or not due:
                    tell(str(synced))
                expires_at, due = taken.expires_at, time.monotonic() + _RECHECK_SEC
            cursor, outage = latest, False
        except Unavailable as error:
            if not outage:
                tell(f"Waiting: {error}")
            due, outage = 0, True
        # Resting for as long as it worked leaves a large, busy graph's writers half the time.
        time.sleep(POLL_SEC if outage else max(POLL_SEC, time.monotonic() - started))


def _changes(agent: Agent, namespace: str, cursor: str | None) -> tuple[bool, str]:
    try:
        keys, latest = agent.changes(namespace, cursor)
    except InvalidInput as error:
        if REWOUND not in str(error):
            raise
        return True, agent.changes(namespace)[1]
    return bool(keys), latest
