"""The SQLite store's tables, and the statements that write them."""

from __future__ import annotations

from collections.abc import Iterator

from agentambit.stores.sql.database import FORMAT
from agentambit.stores.sql.views import views

_TABLES = f"""
CREATE TABLE ambit_store (
    format INTEGER NOT NULL, fence TEXT, inbox_start BLOB, inbox_taken INTEGER);
INSERT INTO ambit_store (format) VALUES ({FORMAT});

CREATE TABLE ambit_records (
    id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, scope TEXT NOT NULL, key TEXT NOT NULL,
    written_at INTEGER NOT NULL, expires_at INTEGER,
    has_value INTEGER NOT NULL, disputed INTEGER NOT NULL, retired INTEGER NOT NULL,
    body TEXT NOT NULL, UNIQUE (namespace, scope, key));
CREATE INDEX ambit_by_recency ON ambit_records (namespace, scope, written_at, key) WHERE has_value;
CREATE INDEX ambit_holders ON ambit_records (namespace, key, written_at, expires_at)
    WHERE has_value AND scope <> '';
CREATE INDEX ambit_disputes ON ambit_records (namespace, scope, key) WHERE disputed;

CREATE TABLE ambit_versions (
    record INTEGER NOT NULL, version INTEGER NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (record, version));

CREATE TABLE ambit_events (position INTEGER PRIMARY KEY, request TEXT, body TEXT NOT NULL);
CREATE INDEX ambit_requests ON ambit_events (request) WHERE request IS NOT NULL;
CREATE TABLE ambit_blocks (block INTEGER PRIMARY KEY, latest INTEGER NOT NULL);
CREATE TABLE ambit_terms (
    block INTEGER, term INTEGER, positions TEXT NOT NULL, PRIMARY KEY (block, term)) WITHOUT ROWID;

CREATE TABLE ambit_findings (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, at INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE ambit_archive (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL)
"""

_AT_ADDRESS = "FROM ambit_records WHERE namespace = ?1 AND scope = ?2 AND key = ?3"
_OF_RECORD = f"FROM ambit_versions WHERE record = (SELECT id {_AT_ADDRESS})"

STATE = "SELECT fence, inbox_start, inbox_taken FROM ambit_store"
NOTE_TAKEN = "UPDATE ambit_store SET inbox_start = ?1, inbox_taken = ?2"
SET_FENCE = "UPDATE ambit_store SET fence = ?1"
LOAD = f"SELECT body {_AT_ADDRESS}"
VERSIONS = f"SELECT body {_OF_RECORD} AND version > ?4 AND version <= ?5 ORDER BY version"
DROP_VERSIONS = f"DELETE {_OF_RECORD}"
PUT_VERSION = f"INSERT OR REPLACE INTO ambit_versions VALUES ((SELECT id {_AT_ADDRESS}), ?4, ?5)"
PUT_RECORD = """
    INSERT INTO ambit_records VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
    ON CONFLICT (namespace, scope, key) DO UPDATE
    SET written_at = ?4, expires_at = ?5, has_value = ?6, disputed = ?7, retired = ?8, body = ?9"""
ADD_EVENT = "INSERT INTO ambit_events VALUES (NULL, ?1, ?2)"
ADD_READS = "INSERT INTO ambit_events (body) SELECT value FROM json_each(CAST(?1 AS TEXT))"
PUT_VIOLATION = """
    INSERT INTO ambit_findings VALUES (NULL, ?1, ?2, ?3)
    ON CONFLICT (id) DO UPDATE SET at = ?2, body = ?3"""
PUT_ARCHIVED = """
    INSERT INTO ambit_archive VALUES (NULL, ?1, ?2) ON CONFLICT (id) DO UPDATE SET body = ?2"""
ADD_BLOCK = "INSERT OR IGNORE INTO ambit_blocks VALUES (?1, ?2)"
ADD_TERMS = "INSERT OR IGNORE INTO ambit_terms SELECT ?1, key, value FROM json_each(?2)"


def _column(path: str, name: str) -> str:
    if name == "value":
        return f"body -> '$.{path}'"  # as JSON, so that the text "1" is not the number
    return f"json_extract(body, '$.{path}')"


def statements() -> Iterator[str]:
    yield "PRAGMA page_size = 2048"  # a commit syncs about seven pages, however little it changes
    yield "PRAGMA journal_mode = WAL"
    yield "BEGIN IMMEDIATE"
    yield from _TABLES.split(";")
    yield from views(_column, "ambit_events")
    yield "COMMIT"
