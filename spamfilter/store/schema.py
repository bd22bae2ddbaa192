"""The training log's tables, in store format 2."""

import zlib

from spamfilter.store.database import Database
from spamfilter.store.lessons import ACCEPTED, DEAD, NO_USER

FORMAT = 2
AUTOMATIC = "substr(source, 1, 5) = 'auto-'"
# Queries must repeat these conditions literally to use the partial indexes.
IN_SHARED_BY_END_USER = f"user_hash != {NO_USER} AND scope = ''"
CONTRADICTED = f"standing != {ACCEPTED}"

_STORE_TABLE = """
CREATE TABLE store (format INTEGER NOT NULL, key {blob} NOT NULL, sequence BIGINT NOT NULL, horizon BIGINT NOT NULL,
    categories TEXT NOT NULL, expired BIGINT NOT NULL, stamp BIGINT NOT NULL)
"""
_FORMAT_2_STORE_COLUMNS = ("fit_sequence", "max_size", "record_bytes")
_RECORD_TABLES = """
CREATE TABLE lessons (id {id} PRIMARY KEY, state INTEGER NOT NULL, is_counted INTEGER NOT NULL,
    checksum BIGINT NOT NULL, digest {blob} NOT NULL, scope TEXT NOT NULL, label TEXT NOT NULL, source TEXT NOT NULL,
    actor TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, message_id TEXT NOT NULL, precedence INTEGER NOT NULL,
    user_hash BIGINT NOT NULL, sender_hash BIGINT NOT NULL, date_hash BIGINT NOT NULL, context_hash BIGINT NOT NULL,
    is_correction INTEGER NOT NULL, token_version INTEGER NOT NULL, standing INTEGER NOT NULL, step BIGINT NOT NULL);
CREATE INDEX lessons_by_digest ON lessons (digest);
CREATE INDEX lessons_by_scope ON lessons (scope, id) WHERE scope != '';
CREATE INDEX lessons_by_message_id ON lessons (message_id, sender_hash, date_hash);
CREATE INDEX lessons_by_user ON lessons (user_hash) WHERE {by_end_user};
CREATE INDEX lessons_by_sender ON lessons (sender_hash) WHERE {by_end_user};
CREATE INDEX contradicted_lessons ON lessons (user_hash) WHERE {contradicted};
CREATE INDEX dead_lessons ON lessons (id) WHERE state = {dead};
CREATE TABLE tokens (id {id} PRIMARY KEY, tokens {blob} NOT NULL);
CREATE TABLE changes (sequence {id} PRIMARY KEY, id BIGINT NOT NULL, sign INTEGER NOT NULL, step_delta BIGINT NOT NULL,
    time DOUBLE PRECISION NOT NULL, stamp_before BIGINT NOT NULL);
CREATE TABLE fits (scope TEXT PRIMARY KEY, fit_count BIGINT NOT NULL DEFAULT 0, record_count BIGINT NOT NULL DEFAULT 0,
    change_count BIGINT NOT NULL DEFAULT 0, urgent_count BIGINT NOT NULL DEFAULT 0,
    drift DOUBLE PRECISION NOT NULL DEFAULT 0, lease_end DOUBLE PRECISION NOT NULL DEFAULT 0,
    is_converted INTEGER NOT NULL DEFAULT 0, unpropagated_count BIGINT NOT NULL DEFAULT 0)
"""


def create_store_table(database: Database) -> None:
    _run_script(database, _STORE_TABLE)


def create_record_tables(database: Database) -> None:
    """Add all that format 2 has besides the `store` table of format 1."""
    for column in _FORMAT_2_STORE_COLUMNS:
        database.run(f"ALTER TABLE store ADD COLUMN {column} BIGINT NOT NULL DEFAULT 0")
    _run_script(database, _RECORD_TABLES)


def _run_script(database: Database, script: str) -> None:
    id_type = "BIGINT" if database.shared else "INTEGER"
    text = script.format(
        blob=database.blob, id=id_type, dead=DEAD, by_end_user=IN_SHARED_BY_END_USER, contradicted=CONTRADICTED
    )
    for statement in text.split(";"):
        database.run(statement)


def compute_checksum(key: bytes, source: str, scope: str, label: str, step: int, tokens: bytes) -> int:
    """Return a record's checksum. `step` is added last, so that a fit updates it without reading `tokens`."""
    return zlib.crc32(tokens, zlib.crc32(f"{key.hex()} {source} {scope} {label}".encode())) + step
