"""Convert store format 1, and the records of backup format 1, to format 2."""

import logging
import zlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from spamfilter.bag import MOST_REPEATS
from spamfilter.errors import UsageError
from spamfilter.policy.users import scope_of
from spamfilter.sources import Precedence, is_automatic
from spamfilter.store.database import Database, damaged
from spamfilter.store.ledger import PAGE, Kept, Ledger, check_format, read_format
from spamfilter.store.lessons import ACCEPTED, ACTIVE, DEAD, NO_USER, SHARED_SCOPE, Lesson
from spamfilter.store.schema import FORMAT, create_record_tables
from spamfilter.tokens.identity import hash_text

log = logging.getLogger(__name__)

FORMAT_1_TOKEN_BYTES = 5  # A key, then one byte: the repeats in bits 0-6 and a flag that format 2 does not use.


class Format1Record(NamedTuple):
    state: int
    digest: bytes
    scope: str
    label: str
    source: str
    actor: str
    time: float
    message_id: str
    step: int
    insisted: int
    tokens: bytes


def open_ledger(database: Database, local_domains: Sequence[str] = ()) -> Ledger:
    """Return the ledger in `database`, created if there is none and migrated, in one transaction, if it is older."""
    if (store_format := read_format(database)) == 1:
        with database.writing():
            if read_format(database) == 1:  # Another node may have been first.
                _migrate_tables(database, local_domains)
        log.info("migrated %s from format 1 to format %d", database.name, FORMAT)
    else:
        check_format(database, store_format)
    return Ledger(database)


def _migrate_tables(database: Database, local_domains: Sequence[str]) -> None:
    for statement in (
        f"UPDATE store SET format = {FORMAT}",
        "DROP TABLE changes",
        "DROP INDEX lessons_by_digest",
        "DROP INDEX dead_lessons",
        "ALTER TABLE lessons RENAME TO old_lessons",
        "ALTER TABLE tokens RENAME TO old_tokens",
    ):
        database.run(statement)
    create_record_tables(database)
    ledger = Ledger(database)
    key = ledger.head().key
    trainers = {actor for (actor,) in database.run("SELECT DISTINCT actor FROM old_lessons WHERE source = 'train'")}
    query = (
        f"SELECT id, checksum, {', '.join(Format1Record._fields)} FROM old_lessons LEFT JOIN old_tokens USING (id) "
        f"WHERE id > ? AND state != {DEAD} ORDER BY id LIMIT {PAGE}"
    )
    last_id = 0
    while rows := database.run(query, [last_id]):
        records = [Format1Record._make(row[2:]) for row in rows]
        if [_compute_format1_checksum(key, record) for record in records] != [row[1] for row in rows]:
            raise damaged(database.name, "a lesson fails its checksum")
        last_id = rows[-1][0]
        database.run("DELETE FROM old_tokens WHERE id <= ?", [last_id])  # SQLite then reuses these pages.
        converted = [convert_record(record, key, trainers, local_domains) for record in records]
        ledger.insert_records([row[0] for row in rows], converted)
    for table in ("old_tokens", "old_lessons"):
        database.run(f"DROP TABLE {table}")
    ledger.fits.reset_states(is_converted=True)
    ledger.outdate_views()


def _compute_format1_checksum(key: bytes, record: Format1Record) -> int:
    if not isinstance(record.tokens, bytes):
        return -1
    columns = f"{key.hex()} {record.source} {record.scope} {record.label} {record.step} {record.insisted}"
    return zlib.crc32(record.tokens, zlib.crc32(columns.encode()))


def convert_record(record: Format1Record, key: bytes, trainers: Collection[str], local_domains: Sequence[str]) -> Kept:
    """Return `record` in format 2. `trainers` are the actors of the store's `train` records."""
    token_count = len(record.tokens) // FORMAT_1_TOKEN_BYTES
    repeats = np.frombuffer(record.tokens, np.uint8, offset=4 * token_count) & np.uint8(MOST_REPEATS)
    user = _infer_end_user(record, trainers, local_domains)
    lesson = Lesson(
        *(record.digest, record.scope, record.label, record.source, record.actor, record.time, record.message_id),
        precedence=_infer_precedence(record),
        user_hash=hash_text(key, user) if user else NO_USER,
        sender_hash=0,
        date_hash=0,
        context_hash=0,
        is_correction=int(record.insisted != 0),
        token_version=1,
        standing=ACCEPTED,
        step=record.step,
    )
    tokens = record.tokens[: 4 * token_count] + repeats.tobytes() + bytes(token_count)
    return Kept(record.state, int(record.state == ACTIVE), lesson, tokens)


def _infer_precedence(record: Format1Record) -> int:
    if is_automatic(record.source):
        return Precedence.AUTOMATIC.value
    # Format 1 does not record whether sa-learn was given a folder, but only a single message could have `insisted`.
    is_bulk = record.source == "train" or (record.source == "sa-learn" and not record.insisted)
    return Precedence.BULK.value if is_bulk else Precedence.MARK.value


def _infer_end_user(record: Format1Record, trainers: Collection[str], local_domains: Sequence[str]) -> str | None:
    """Format 1 does not tell `--by` from a login, so root and whoever ran `train` are taken as administrators."""
    if record.scope != SHARED_SCOPE:
        return None
    is_administrator = record.actor == "root" or record.actor in trainers
    if record.source in ("report", "spamd") or (record.source in ("mark", "sa-learn") and not is_administrator):
        try:
            return scope_of(record.actor, local_domains) or "(deleted)"
        except UsageError:
            return record.actor
    return None
