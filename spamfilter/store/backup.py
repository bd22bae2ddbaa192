"""Copy a whole ledger to a file and back, whatever the database. Views are rebuilt from it."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

from spamfilter.bag import STAGES
from spamfilter.errors import DataError, StoreError, UsageError
from spamfilter.store.backup_format import MAGIC, Record, broken, read_records, read_version, write_records
from spamfilter.store.fit_state import CONVERTED
from spamfilter.store.imported import TOKEN_BYTES, Imported, Summary, load, save
from spamfilter.store.ledger import Head, Kept
from spamfilter.store.lessons import ACTIVE, CANDIDATE, DEAD, PACKED_TOKEN_BYTES, REPLACED, Lesson, unpack_tokens
from spamfilter.store.migration import FORMAT_1_TOKEN_BYTES, Format1Record, convert_record
from spamfilter.store.spamassassin_backup import is_spamassassins, read_spamassassins
from spamfilter.store.store import Store

# By backup format: the state, then the fields of a record, with the digest in hex. Format 2 ends with `is_counted`.
_COMMON_TYPES = [int, str, str, str, str, str, float, str]
_FIELD_TYPES = {1: [*_COMMON_TYPES, int, int], 2: [*_COMMON_TYPES, *[int] * 10]}
_TOKEN_BYTES = {1: FORMAT_1_TOKEN_BYTES, 2: PACKED_TOKEN_BYTES}


def back_up(store: Store, file: IO[bytes]) -> int:
    """One moment of the store, while others go on learning. Returns the number of lessons."""
    count = 0

    def records() -> Iterator[Record]:
        nonlocal count
        head = store.ledger.head()
        yield Record("store", [head.expired, *head.categories], head.key)
        imported = load(store.ledger.database)
        yield from (Record("imported", [imported.ham, imported.spam], part) for part in imported.parts())
        for state, is_counted, lesson, tokens in store.ledger.kept():
            count += 1
            yield Record("lessons", [state, lesson.digest.hex(), *lesson[1:], is_counted], tokens)

    with store.ledger.database.reading():
        write_records(file, records())
    return count


def back_up_to_stream(store: Store, stream: IO[bytes]) -> None:
    """Spool the backup first: a reader that stalled would hold its snapshot open, and the WAL would grow."""
    with ExitStack() as resources:
        try:
            spool = resources.enter_context(tempfile.TemporaryFile(buffering=0))
            back_up(store, writer := io.BufferedWriter(spool))
            writer.detach().seek(0)
        except OSError:  # No temporary directory has room, which must not prevent a backup.
            resources.close()
            back_up(store, stream)
        else:
            shutil.copyfileobj(spool, stream)


@contextmanager
def backup_file(path: Path) -> Iterator[IO[bytes]]:
    """A private file that appears at `path` once it is whole and on disk. It replaces only another backup."""
    try:
        target = Path(os.path.realpath(path))
        if target.exists() and not _is_backup(target):
            raise UsageError(f"{path} exists and is not a backup; give a new file's name, or - for standard output")
        descriptor, draft = tempfile.mkstemp(prefix=".backup-", dir=target.parent)
        with ExitStack() as cleanup, os.fdopen(descriptor, "wb") as file:
            cleanup.callback(Path(draft).unlink, missing_ok=True)
            yield file
            file.flush()
            os.fsync(descriptor)
            Path(draft).replace(target)
            with suppress(PermissionError):  # a drop folder may be closed to reading
                cleanup.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
                os.fsync(folder)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}; check the path and the free space") from error


def _is_backup(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def restore(file: IO[bytes], open_store: Callable[[], Store], replace: bool = False) -> int | Summary:
    """The store is opened once all of the file has been checked, and changes in one transaction.

    Returns the number of lessons. SpamAssassin's backup leaves the lessons alone, and gives its summary.
    """
    with _rewindable(file) as source:
        start = source.tell()
        foreign = is_spamassassins(source.read(len(MAGIC)))
        source.seek(start)
        if foreign:
            imported = read_spamassassins(source)
            with open_store() as store, store.writing() as ledger:
                save(ledger, imported)
            return imported.summary()
        count, trainers = 0, set()
        for record in _contents(source, read_version(source))[2]:
            count += 1
            if isinstance(record, Format1Record) and record.source == "train":
                trainers.add(record.actor)
        source.seek(start)
        with open_store() as store:
            with store.writing() as ledger:
                taught = ledger.database.run(f"SELECT 1 FROM lessons WHERE state != {DEAD} LIMIT 1")
                if not replace and (taught or store.view.imported.tokens):
                    name, held = store.location.name, "lessons" if taught else "imported counts"
                    raise UsageError(f"{name} already has {held}; add --replace to lose them, or use a new --store")
                head, imported, records = _contents(source, version := read_version(source))
                converted = (
                    record
                    if isinstance(record, Kept)
                    else convert_record(record, head.key, trainers, store.users.local_domains)
                    for record in records
                )
                ledger.replace_all(head, converted, is_converted=version == 1)
                save(ledger, imported)
            store.refit_models(CONVERTED)
    return count


def clear(store: Store) -> None:
    with store.writing() as ledger:
        ledger.replace_all(ledger.head()._replace(categories=(), expired=0), [])
        save(ledger, Imported())


@contextmanager
def _rewindable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        copy.write(start := file.read(len(MAGIC)))
        if start == MAGIC or is_spamassassins(start):  # anything else is refused without being read to its end
            shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy


def _contents(file: IO[bytes], version: int) -> tuple[Head, Imported, Iterator[Kept | Format1Record]]:
    records = read_records(file)
    match next(records, None):
        case Record("store", [int(expired), *names], key) if len(key) == 16 and all(map(_is_name, names)):
            labels, (imported, rest) = {"ham", "spam", *names}, _imported(records)
            return (
                Head(key, 0, 0, tuple(names), expired),
                imported,
                (_parse_record(record, labels, version) for record in rest),
            )
    raise broken("it does not begin with its store")


def _is_name(text: object) -> bool:
    """A database would have to escape anything else, and the lesson would then fail its checksum."""
    return isinstance(text, str) and text.isprintable()


def _imported(records: Iterator[Record]) -> tuple[Imported, Iterator[Record]]:
    """And the records after it."""
    ham, spam, parts = 0, 0, []
    while (record := next(records, None)) and record.section == "imported":
        whole = len(record.data) % TOKEN_BYTES == 0
        match record.fields:
            case [int(ham), int(spam)] if min(ham, spam) >= 0 and max(ham, spam) < 1 << 31 and whole:
                parts.append(record.data)
            case _:
                raise broken("its imported counts are malformed")
    return Imported(ham, spam, b"".join(parts)), chain([record] if record else [], records)


def _parse_record(record: Record, labels: set[str], version: int) -> Kept | Format1Record:
    section, fields, tokens = record
    if section != "lessons":
        raise DataError(f"the backup has a section {section[:40]!r} that this release cannot read; upgrade spamfilter")
    with suppress(ValueError):
        if list(map(type, fields)) == _FIELD_TYPES[version] and not len(tokens) % _TOKEN_BYTES[version]:
            state, digest, *columns = fields
            scope, label, source = columns[:3]
            if state in (ACTIVE, REPLACED, CANDIDATE) and label in labels and _is_name(source + scope):
                if version == 1:
                    return Format1Record._make([state, bytes.fromhex(digest), *columns, tokens])
                *columns, is_counted = columns
                if is_counted in (0, 1) and unpack_tokens([tokens]).places.max(initial=0) < 2 * STAGES:
                    return Kept(state, is_counted, Lesson(bytes.fromhex(digest), *columns), tokens)
    raise broken("a lesson is malformed")
