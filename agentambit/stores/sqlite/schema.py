"""The SQLite store's tables, and the statements that write them."""

from __future__ import annotations

from collections.abc import Iterator

from agentambit.stores.sql.database import HISTORY_PAGE, SMALL_BODY
from agentambit.stores.sql.views import FILED_VERSIONS, views

FORMAT = 2
_STATE = "written_at, expires_at, has_value, disputed, retired, body"
ADDRESS = "namespace, scope, key"
RECORD = f"{ADDRESS}, {_STATE}"

STORE_TABLE = """
CREATE TABLE ambit_store (
    format INTEGER NOT NULL, fence TEXT, inbox_filling INTEGER NOT NULL DEFAULT 0,
    inbox_taken INTEGER NOT NULL DEFAULT 0, log_is_stale INTEGER NOT NULL DEFAULT 0)"""
# A position is a cursor, so that of a dropped violation is never used again.
FINDINGS_TABLE = """
CREATE TABLE ambit_findings (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
    at INTEGER NOT NULL, body TEXT NOT NULL)"""

_TABLES = f"""{STORE_TABLE};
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

{FINDINGS_TABLE};
CREATE TABLE ambit_archive (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL)
"""

_HERE = "key = ?3 AND scope = ?2 AND namespace = ?1"
_RECORD_ID = f"(SELECT id FROM ambit_records WHERE {_HERE})"
OR_UPDATE = f"""ON CONFLICT ({ADDRESS}) DO UPDATE
    SET ({_STATE}) = (excluded.{_STATE.replace(", ", ", excluded.")})"""

EXISTS = "SELECT 1 FROM sqlite_master WHERE name = 'ambit_store'"
HAS_LOG = "SELECT 1 FROM pragma_journal_mode WHERE journal_mode = 'wal'"
USE_LOG = "PRAGMA journal_mode = WAL"
FENCE = "SELECT fence FROM ambit_store"
SET_FENCE = "UPDATE ambit_store SET fence = ?1"
NEXT_FILLING = "SELECT inbox_filling + 1, fence FROM ambit_store"
TAKEN = "SELECT inbox_filling, inbox_taken FROM ambit_store"
NOTE_TAKEN = "UPDATE ambit_store SET inbox_filling = ?1, inbox_taken = ?2"
LOG_IS_STALE = "SELECT 1 FROM ambit_store WHERE log_is_stale"
NOTE_STALE_LOG = "UPDATE ambit_store SET log_is_stale = ?1"
PAGES = """
    SELECT page_count - freelist_count, freelist_count
    FROM pragma_page_count, pragma_freelist_count"""

LOAD = f"SELECT body FROM ambit_records WHERE {_HERE}"
_RANGE = f"""
    FROM ambit_versions WHERE record = {_RECORD_ID} AND version > ?4 AND version <= ?5
    ORDER BY version"""
VERSIONS = f"SELECT body {_RANGE}"
HISTORY = f"SELECT version, {SMALL_BODY.format(size='length')} {_RANGE} LIMIT {HISTORY_PAGE}"
OF_REQUEST = "SELECT body FROM ambit_events WHERE request = ?1 ORDER BY position"
BEHIND_THEIR_HISTORY = f"""
    SELECT {ADDRESS} FROM ambit_records
    WHERE (SELECT max(version) FROM ambit_versions WHERE record = id)
        > iif(json_valid(body), body ->> '$.head.version', NULL)"""
WITHOUT_A_RECORD = """
    SELECT 1 FROM ambit_versions WHERE record NOT IN (SELECT id FROM ambit_records) LIMIT 1"""

PUT_RECORD = f"""
    INSERT INTO ambit_records ({RECORD})
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, CAST(? AS TEXT)) {OR_UPDATE}"""
PUT_VERSION = f"INSERT OR REPLACE INTO ambit_versions VALUES ({_RECORD_ID}, ?4, CAST(?5 AS TEXT))"
DROP_VERSIONS = f"DELETE FROM ambit_versions WHERE record = {_RECORD_ID}"
REPLACE_VERSION = (
    f"UPDATE ambit_versions SET body = ?5 WHERE record = {_RECORD_ID} AND version = ?4"
)
TRIM_VERSIONS = f"{DROP_VERSIONS} AND version < ?4"
DROP_VIOLATION = "DELETE FROM ambit_findings WHERE id = ?1"
ADD_EVENT = "INSERT INTO ambit_events VALUES (NULL, CAST(?1 AS TEXT), CAST(?2 AS TEXT))"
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


def create_views() -> Iterator[str]:
    return views(_column, "ambit_records", FILED_VERSIONS, "ambit_events")


def statements() -> Iterator[str]:
    yield "BEGIN IMMEDIATE"
    yield from _TABLES.split(";")
    yield from create_views()
    yield "COMMIT"
