"""The ledger: every lesson, and a numbered log of changes for views to follow. The same for every database.

Records of one message in one scope form a stack (see `stacks`). A DEAD one stays only until views have had time to
subtract it. Writers take turns and number their changes inside their turn, so changes become visible in the order of
their numbers.

A number alone does not name a state, as a database that is put back in time uses numbers again. So the state after
each change also has a random stamp, which the next change records.
"""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from spamfilter.errors import DataError, StoreError, TemporaryError
from spamfilter.settings.schema import DEFAULT_MAX_SIZE
from spamfilter.store.database import LESSON_BYTES, RECORD_OVERHEAD_BYTES, Database, damaged, list_placeholders
from spamfilter.store.fit_state import FitStates
from spamfilter.store.lessons import ACTIVE, CATEGORIES, DEAD, LIMITED, Change, Lesson, RecordHeader
from spamfilter.store.schema import (
    CONTRADICTED,
    FORMAT,
    IN_SHARED_BY_END_USER,
    compute_checksum,
    create_record_tables,
    create_store_table,
)
from spamfilter.store.stacks import Stack, group_stacks, settle_stack

MOST_CATEGORIES = 24  # so that their header fits on a line
PAGE = 500  # lessons at a time, which bounds memory and the length of a transaction
_HEADER_COLUMNS = ", ".join(RecordHeader._fields)
_CHECKED_COLUMNS = f"{_HEADER_COLUMNS}, tokens, checksum, (SELECT key FROM store)"


class Head(NamedTuple):
    key: bytes
    sequence: int  # of the last change
    horizon: int  # changes up to this one are gone
    categories: tuple[str, ...]
    expired: int
    stamp: int = 0
    fit_sequence: int = 0  # The last change of the latest fit of the shared model.
    max_size: int = 0  # The last `store.max_size` that was set for it; 0 if unknown.


class Kept(NamedTuple):
    """All that there is to a lesson."""

    state: int
    is_counted: int
    lesson: Lesson
    tokens: bytes


def _new_stamp() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def read_format(database: Database) -> int:
    """Return the store's format, first creating the tables in an empty database."""
    if not database.has_table("store"):
        with database.writing():
            if not database.has_table("store"):
                create_store_table(database)
                create_record_tables(database)
                values = [FORMAT, os.urandom(16), _new_stamp(), DEFAULT_MAX_SIZE]
                database.run("INSERT INTO store VALUES (?, ?, 0, 0, '', 0, ?, 0, ?, 0)", values)
    match database.run("SELECT format, key FROM store"):
        case [(int(store_format), bytes())]:
            return store_format
    raise damaged(database.name, "its first row is unreadable")


def check_format(database: Database, store_format: int) -> None:
    if store_format != FORMAT:
        raise StoreError(
            f"{database.name} has format {store_format}, but this release reads {FORMAT}; upgrade spamfilter"
        )


class Ledger:
    """Call the methods that change it inside `database.writing()`."""

    def __init__(self, database: Database) -> None:
        self.database, self.fits = database, FitStates(database)
        self._key = self.head().key

    def head(self) -> Head:
        (row,) = self.database.run(f"SELECT format, {', '.join(Head._fields)} FROM store")
        store_format, self._key, sequence, horizon, categories, *rest = row
        check_format(self.database, store_format)  # Another node may have been upgraded.
        return Head(self._key, sequence, horizon, tuple(categories.split()), *rest)

    def get_size(self) -> int:
        """Return the bytes of data. Deleting scattered rows frees few pages, so expiry cannot count those."""
        queries = ["SELECT record_bytes FROM store"]
        if self.database.has_table("imported"):
            queries.append("SELECT sum(length(packed)) FROM imported")
        return sum(int(self.database.run(query)[0][0] or 0) for query in queries)

    def stamp_at(self, sequence: int) -> int | None:
        """Of an earlier state, unless it lies beyond the horizon."""
        rows = self.database.run("SELECT stamp_before FROM changes WHERE sequence = ?", [sequence + 1])
        return rows[0][0] if rows else None

    def touch(self) -> None:
        """A write that changes nothing, so that the commit reaches the disk."""
        for step in (1, -1):  # SQLite skips a write of the same value
            self.database.run("UPDATE store SET horizon = horizon + ?", [step])

    def find_headers(self, condition: str, values: Sequence[object] = ()) -> list[RecordHeader]:
        """Return the live records that meet the SQL `condition`, in order of id."""
        query = f"SELECT {_HEADER_COLUMNS} FROM lessons WHERE {condition} AND state != {DEAD}"
        return sorted(map(RecordHeader._make, self.database.run(query, values)))

    def get_stacks(self, scope: str, digests: Collection[bytes]) -> dict[bytes, Stack]:
        records = self.find_headers(f"digest IN ({list_placeholders(digests)})", list(digests))
        return group_stacks(record for record in records if record.scope == scope)

    def count_limited_labels(self) -> int:
        condition = f"{CONTRADICTED} AND {IN_SHARED_BY_END_USER} AND standing = {LIMITED} AND state = {ACTIVE}"
        return int(self.database.run(f"SELECT count(*) FROM lessons WHERE {condition}")[0][0])

    def add(self, lessons: Sequence[Lesson], tokens: Sequence[bytes], stacks: dict[bytes, Stack]) -> None:
        """Put each of `lessons` on top of its message's entry in `stacks`. Their digests must be distinct."""
        hashed_with = self._key
        self.database.check_free_space(sum(map(len, tokens)))
        updates: list[tuple[RecordHeader, RecordHeader]] = []
        for lesson in lessons:
            if stack := stacks.get(lesson.digest):
                top = stack[-1]._replace(user_hash=lesson.user_hash, standing=lesson.standing)
                updates += zip(stack, settle_stack([*stack, top])[:-1], strict=True)
        self.update_records(updates)
        head = self.head()
        if head.key != hashed_with:
            raise TemporaryError(f"{self.database.name} has just been restored; try again")
        ids = range(head.sequence + 1, head.sequence + 1 + len(lessons))  # that of the change which adds it
        rows = [
            Kept(ACTIVE, int(lesson.standing != LIMITED), lesson, packed)
            for lesson, packed in zip(lessons, tokens, strict=True)
        ]
        self.insert_records(ids, rows)
        self._log([(id_, row.is_counted, row.is_counted * row.lesson.step) for id_, row in zip(ids, rows, strict=True)])
        self.fits.count_changes(lesson.scope for lesson in lessons)
        if new := {lesson.label for lesson in lessons if lesson.scope == CATEGORIES}.difference(head.categories):
            if len(head.categories) + len(new) > MOST_CATEGORIES:
                raise DataError(f"a store takes {MOST_CATEGORIES} categories; use one of {', '.join(head.categories)}")
            self.database.run("UPDATE store SET categories = ?", [" ".join([*head.categories, *sorted(new)])])

    def insert_records(self, ids: Sequence[int], page: Sequence[Kept]) -> None:
        """Insert rows without logging a change."""
        rows = []
        for id_, (state, is_counted, lesson, tokens) in zip(ids, page, strict=True):
            checksum = compute_checksum(self._key, lesson.source, lesson.scope, lesson.label, lesson.step, tokens)
            rows.append((id_, state, is_counted, checksum, *lesson))
        self.database.run_many(f"INSERT INTO lessons VALUES (?, ?, ?, ?, {list_placeholders(Lesson._fields)})", rows)
        self.database.run_many("INSERT INTO tokens VALUES (?, ?)", zip(ids, [row.tokens for row in page], strict=True))
        byte_count = sum(len(row.tokens) + RECORD_OVERHEAD_BYTES for row in page)
        self.database.run("UPDATE store SET record_bytes = record_bytes + ?", [byte_count])

    def update_records(self, updates: Iterable[tuple[RecordHeader, RecordHeader]], verify: bool = True) -> None:
        """Apply and log each (old, new) pair. `verify` refuses a corrupt record, whose change no index could apply."""
        changed = [(old, new) for old, new in updates if old != new]
        if not changed:
            return
        if verify:
            for old, _ in changed:
                self.read_record(old.id)
        self.database.run_many(
            "UPDATE lessons SET user_hash = ?, state = ?, is_counted = ?, standing = ?, step = ?, "
            "checksum = checksum + ? WHERE id = ?",
            [
                (new.user_hash, new.state, new.is_counted, new.standing, new.step, new.step - old.step, old.id)
                for old, new in changed
            ],
        )
        self._log(
            [
                (old.id, new.is_counted - old.is_counted, new.is_counted * new.step - old.is_counted * old.step)
                for old, new in changed
            ]
        )

    def edit_records(self, edited_records: Sequence[RecordHeader]) -> None:
        """Save `edited_records`, settle their stacks and make a fit due. The state DEAD removes a record."""
        edits = {record.id: record for record in edited_records}
        updates: list[tuple[RecordHeader, RecordHeader]] = []
        for scope, digest in dict.fromkeys((record.scope, record.digest) for record in edited_records):
            stack = self.get_stacks(scope, [digest])[digest]
            edited = [edits.get(record.id, record) for record in stack]
            removed = [record._replace(is_counted=0) for record in edited if record.state == DEAD]
            settled = settle_stack([record for record in edited if record.state != DEAD])
            updates += zip(stack, sorted(chain(removed, settled)), strict=True)
        self.update_records(updates)
        self.fits.count_changes((record.scope for record in edited_records), is_urgent=True)

    def remove_records(self, records: Iterable[RecordHeader]) -> None:
        self.edit_records([record._replace(state=DEAD) for record in records])

    def mark_fit_boundary(self) -> None:
        """Make indexes apply the changes so far atomically: half of a fit would skew every score."""
        self.database.run("UPDATE store SET fit_sequence = sequence")

    def _log(self, changes: Sequence[tuple[int, int, int]]) -> None:
        """Append (id, count increment, correction increment) rows."""
        head, now, stamp = self.head(), time.time(), _new_stamp()
        rows = [
            (head.sequence + n, *change, now, head.stamp if n == 1 else stamp) for n, change in enumerate(changes, 1)
        ]
        self.database.run_many("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)
        self.database.run("UPDATE store SET sequence = ?, stamp = ?", [head.sequence + len(changes), stamp])

    def changes(self, after: int, last: int, lessons: str) -> Iterator[tuple[list[Change], int]]:
        """The changes after `after` to the lessons that meet an SQL condition: pages, each with its last number."""
        for start in range(after, last, PAGE):
            end = min(start + PAGE, last)
            within = f"sequence > {start} AND sequence <= {end}"
            if self.database.run(f"SELECT count(*) FROM changes JOIN lessons USING (id) WHERE {within}") != [
                (end - start,)
            ]:
                raise damaged(self.database.name, "changes are missing")
            rows = self.database.run(
                f"SELECT sign, step_delta, {_CHECKED_COLUMNS} FROM changes JOIN lessons USING (id) "
                f"LEFT JOIN tokens USING (id) WHERE {within} AND {lessons} ORDER BY sequence"
            )
            yield list(map(self._parse_change, rows)), end

    def read_record(self, id_: int) -> Change:
        return next(self.read_records("id = ?", [id_]))[0]

    def read_records(self, condition: str, values: Sequence[object] = ()) -> Iterator[list[Change]]:
        """Yield pages of the live records that meet the SQL `condition`, each as its total effect on an index."""
        for rows in self._read_pages(f"is_counted, is_counted * step, {_CHECKED_COLUMNS}", condition, values):
            yield list(map(self._parse_change, rows))

    def kept(self) -> Iterator[Kept]:
        """Every lesson that is not dead, oldest first."""
        width = len(Lesson._fields)
        for row in chain.from_iterable(self._read_pages(f"{', '.join(Lesson._fields)}, 0, 0, {_CHECKED_COLUMNS}")):
            change = self._parse_change(row[width:])
            yield Kept(change.record.state, change.record.is_counted, Lesson._make(row[:width]), change.tokens)

    def _read_pages(self, columns: str, condition: str = "TRUE", values: Sequence[object] = ()) -> Iterator[list[Any]]:
        last_id = 0
        while rows := self.database.run(
            f"SELECT id, {columns} FROM lessons LEFT JOIN tokens USING (id) "
            f"WHERE id > ? AND state != {DEAD} AND {condition} ORDER BY id LIMIT {PAGE}",
            [last_id, *values],
        ):
            yield [row[1:] for row in rows]
            last_id = rows[-1][0]

    def _parse_change(self, row: Sequence[Any]) -> Change:
        sign, step, *header, tokens, checksum, key = row
        record = RecordHeader._make(header)
        if not (
            isinstance(tokens, bytes)
            and isinstance(record.step, int)
            and compute_checksum(key, record.source, record.scope, record.label, record.step, tokens) == checksum
        ):
            raise damaged(self.database.name, "a lesson fails its checksum")
        return Change(record.id, sign, step, record, tokens)

    def replace_all(self, head: Head, lessons: Iterable[Kept], is_converted: bool = False) -> None:
        """Numbers go on from this ledger's own, so that no view or old id is taken for one of the new."""
        last, lessons = self.head().sequence, iter(lessons)
        for table in ("tokens", "lessons"):
            self.database.run(f"DELETE FROM {table}")
        self.database.run("UPDATE store SET record_bytes = 0")
        self._key = head.key
        while page := list(islice(lessons, PAGE)):
            self.insert_records(range(last + 1, last + 1 + len(page)), page)
            last += len(page)
        self.database.run(
            "UPDATE store SET key = ?, sequence = ?, categories = ?, expired = ?",
            [head.key, last, " ".join(head.categories), head.expired],
        )
        self.fits.reset_states(is_converted)
        self.outdate_views()

    def outdate_views(self) -> None:
        """Put the horizon past every view, so that each is built anew."""
        self.database.run("DELETE FROM changes")
        self.database.run("UPDATE store SET sequence = sequence + 1, horizon = sequence + 1, stamp = ?", [_new_stamp()])

    def purgeable(self, before: float) -> tuple[int, list[int]]:
        """A page of what can go: the last change made before this time, and dead lessons that no later one needs."""
        run, horizon = self.database.run, self.head().horizon
        query = "SELECT max(sequence) FROM changes WHERE sequence <= ? AND time <= ?"
        last = run(query, [horizon + 100 * PAGE, before])[0][0] or 0
        dead = run(
            f"SELECT id FROM lessons WHERE state = {DEAD} "
            f"EXCEPT SELECT id FROM changes WHERE sequence > ? LIMIT {PAGE}",
            [last],
        )
        return last, [id_ for (id_,) in dead]

    def purge(self, before: float) -> None:
        """Delete what is `purgeable`."""
        last, dead = self.purgeable(before)
        if last:
            self.database.run("DELETE FROM changes WHERE sequence <= ?", [last])
            self.database.run("UPDATE store SET horizon = ?", [last])
        dead_bytes = f"SELECT coalesce(sum({LESSON_BYTES}), 0) FROM tokens WHERE id IN ({list_placeholders(dead)})"
        self.database.run(f"UPDATE store SET record_bytes = record_bytes - ({dead_bytes})", dead)
        for table in ("tokens", "lessons"):
            self.database.run_many(f"DELETE FROM {table} WHERE id = ?", [(id_,) for id_ in dead])
