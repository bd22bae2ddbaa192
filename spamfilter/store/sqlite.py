"""The default database: one SQLite file in WAL mode."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from spamfilter.errors import AccessError, DiskFullError, LockTimeoutError, SpamfilterError, TemporaryError
from spamfilter.store.database import damaged, storable
from spamfilter.store.files import get_file_id
from spamfilter.store.lock import LOCK_TIMEOUT_SECONDS, describe_holder

_RESERVED_BYTES = 1 << 20


class SQLite:
    shared = False
    blob = "BLOB"

    def __init__(self, path: Path, read_only: bool = False, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> None:
        self.name, self._path, self._read_only, self._timeout_seconds = str(path), path, read_only, timeout_seconds
        self._immutable_state: tuple[int, int] | None = None
        if not read_only:
            self._connect("mode=rw")
            for setting in (
                "page_size = 16384",
                "journal_mode = WAL",
                "journal_size_limit = 4194304",
                "secure_delete = 1",
            ):
                self.run(f"PRAGMA {setting}")
            return
        self._connect("mode=ro")
        try:
            self.has_table("store")
        except (AccessError, DiskFullError):  # Even a reader creates the WAL's index, unless it ignores the WAL.
            self.close()
            self._immutable_state = _, wal_size = self._get_file_state()
            if wal_size:
                raise
            self._connect("immutable=1")

    def _connect(self, option: str) -> None:
        uri = f"{self._path.absolute().as_uri()}?{option}"
        try:
            self._connection = sqlite3.connect(
                uri, timeout=self._timeout_seconds, isolation_level=None, check_same_thread=False, uri=True
            )
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def _get_file_state(self) -> tuple[int, int]:
        """Return the database file's modification time and the size of its WAL."""
        wal_path = Path(f"{self._path}-wal")
        return self._path.stat().st_mtime_ns, wal_path.stat().st_size if wal_path.exists() else 0

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection.execute(statement, storable(parameters)).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._explained(error) from error

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(statement, map(storable, rows))
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def writing(self, durable: bool = True) -> AbstractContextManager[None]:
        self.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        return self._transaction("BEGIN IMMEDIATE")

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self.run(begin)
        try:
            yield
            self.run("COMMIT")
            if self._immutable_state and self._immutable_state[0] != self._get_file_state()[0]:
                raise TemporaryError(f"{self.name} changed while it was read without a lock; try again")
        except BaseException:
            with suppress(sqlite3.Error):
                self._connection.rollback()
            raise

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def check_free_space(self, byte_count: int) -> None:
        _, wal_size = self._get_file_state()  # A checkpoint may add all of it to the database file.
        disk = os.statvfs(self._path)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < 2 * byte_count + wal_size + _RESERVED_BYTES:
            advice = "free some space and run this again. Nothing already learned is lost"
            raise DiskFullError(f"the disk of {self.name} is nearly full; {advice}")

    def scrub(self) -> None:
        self.run("VACUUM")  # `secure_delete` misses the copies left when rows move between pages
        if self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise TemporaryError(f"{self.name} is being read, so its log still holds deleted data; run this again")

    def check(self) -> None:
        if (finding := self.run("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise damaged(self.name, " ".join(finding.split()))

    def close(self) -> None:
        if not self._read_only:  # Closing would checkpoint under an exclusive lock, which keeps readers out.
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._connection.close()

    def _explained(self, error: Exception) -> SpamfilterError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                _, inode = get_file_id(self._path) or (0, 0)
                return LockTimeoutError(
                    f"{describe_holder(inode)} holds {self.name}; retry, or resume or terminate that process"
                )
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return AccessError(f"cannot write {self.name}; run as its owner or join its group")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                advice = "free some disk space and run this again. Nothing already learned is lost"
                return DiskFullError(f"cannot write {self.name} ({error}); {advice}")
        return damaged(self.name, error)
