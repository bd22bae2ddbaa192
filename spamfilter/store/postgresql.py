"""A cluster's database. The connection is dropped on any trouble, and made again when it is next needed."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import LockNotAvailable

from spamfilter.errors import AccessError, ConfigError, SpamfilterError, StoreError, TemporaryError
from spamfilter.settings.database_url import MALFORMED, shown
from spamfilter.store.database import damaged, storable

ANSWER_SECONDS = 3  # to connect or to begin a transaction
STATEMENT_SECONDS = 30
WHOLE_TABLE_SECONDS = 3600
TURN_SECONDS = 30
FROZEN_SECONDS = 10  # a writer that is silent this long loses its turn to one that waits

_TURN = 0x5350414D  # the advisory lock that writers take
_DEFAULTS = {  # the URL overrides them
    "connect_timeout": ANSWER_SECONDS,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "target_session_attrs": "read-write",
    "fallback_application_name": "spamfilter",
}
# Our queries read a page along an index. Misled by old statistics, the planner would read a whole table for each.
_SESSION = (
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; "
    "SET jit = off; SET lock_timeout = 0; "
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
_TAKE_TURN = (  # the idle timeout is for a frozen writer of another role, which `_EVICT` cannot see
    f"SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_xact_lock({_TURN}); SET LOCAL lock_timeout = 0; "
    "SET LOCAL idle_in_transaction_session_timeout = '60s'"
)
_EVICT = (  # no timeout of the server's covers a client that freezes in the middle of sending or receiving
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    f"WHERE locktype = 'advisory' AND objid = {_TURN} AND granted AND datname = current_database() "
    "AND wait_event_type = 'Client' AND state_change < now() - ? * interval '1 second'"
)
_REFUSED = re.compile("authentication failed|no password supplied|does not exist|pg_hba.conf|permission denied for")


class _Connection(psycopg.Connection[Any]):
    """TCP timeouts miss a hung server, as its kernel still answers."""

    patience: float = ANSWER_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        start = time.monotonic()
        try:
            return super().wait(gen, interval, self.patience)
        except Exception:
            if time.monotonic() - start < self.patience:
                raise
            self.close()
            raise psycopg.errors.ConnectionTimeout(f"no answer in {self.patience} s") from None


def _numbered(statement: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement).encode()


class PostgreSQL:
    shared = True
    blob = "BYTEA"

    def __init__(self, url: str) -> None:
        self.name = shown(url)
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
        except (psycopg.Error, UnicodeError):
            raise ConfigError(MALFORMED) from None  # libpq's message quotes it
        self._in_transaction = False
        self._connection = self._connect()

    def _connect(self) -> _Connection:
        with self._explained():
            connection = _Connection.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **self._options)
            connection.execute(_SESSION)
        if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise ConfigError(f"{self.name} is in {encoding}; make a database with `createdb -E UTF8 -T template0`")
        return connection

    def _execute(self, statement: str, patience: float, parameters: Sequence[object] | None = None) -> Any:
        """Outside a transaction we only read, so a statement that meets a stale connection can be sent again."""

        def attempt() -> Any:
            self._connection.patience = patience
            return self._connection.execute(_numbered(statement), parameters, binary=parameters is not None)

        with self._explained():
            if self._in_transaction:
                return attempt()
            try:
                return attempt()
            except psycopg.Error as error:
                if not self._connection.closed or isinstance(error, psycopg.errors.ConnectionTimeout):
                    raise
            self._connection = self._connect()
            return attempt()

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        patience = WHOLE_TABLE_SECONDS if re.fullmatch(r"DELETE FROM \w+", statement) else STATEMENT_SECONDS
        cursor = self._execute(statement, patience, storable(parameters))
        return [] if cursor.rownumber is None else list(cursor.fetchall())

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._explained():
            self._connection.patience = STATEMENT_SECONDS
            self._connection.cursor().executemany(_numbered(statement), map(storable, rows))

    @contextmanager
    def writing(self, durable: bool = True) -> Iterator[None]:
        """Always durable: a command outlives the server's crash, and would not know that a batch was undone."""
        deadline = time.monotonic() + TURN_SECONDS
        while time.monotonic() < deadline:
            with self._transaction("READ COMMITTED"):  # so that it sees what the writer before it did
                if self._take_turn():
                    yield
                    return
            self.run(_EVICT, [FROZEN_SECONDS])
        raise TemporaryError(f"{self.name} is busy; try again")

    def _take_turn(self) -> bool:
        with self._explained():
            self._connection.patience = 1 + ANSWER_SECONDS
            try:
                self._connection.execute(_TAKE_TURN)
            except LockNotAvailable:
                self._connection.execute("ROLLBACK AND CHAIN")
                return False
        return True

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("REPEATABLE READ READ ONLY")

    @contextmanager
    def _transaction(self, level: str) -> Iterator[None]:
        self._execute(f"BEGIN ISOLATION LEVEL {level}", ANSWER_SECONDS)
        self._in_transaction = True
        try:
            yield
            if self._execute("COMMIT", STATEMENT_SECONDS).statusmessage != "COMMIT":
                raise TemporaryError(f"{self.name} rolled the change back; try again")
        except BaseException:
            self.close()  # which rolls back, and needs no answer
            raise
        finally:
            self._in_transaction = False

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return bool(self.run(query, [name]))

    def check_free_space(self, byte_count: int) -> None:
        """The server's disk is not visible from here."""

    def scrub(self) -> None:
        """Only `lessons` and its statistics hold text. Waiting long for it would hold up every node."""
        try:
            self._execute("SET lock_timeout = '1s'", ANSWER_SECONDS)
            self._execute("VACUUM (FULL, ANALYZE) lessons", WHOLE_TABLE_SECONDS)
        finally:
            self.close()

    def check(self) -> None:
        """The server looks after its own structure, and each lesson has a checksum."""

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._explanation(error) from None

    def _explanation(self, error: psycopg.Error) -> SpamfilterError:
        first_line = re.sub(r".*(failed|is bad|FATAL): +", "", str(error).partition("\n")[0])
        cause, state = error.diag.message_primary or first_line, error.sqlstate or ""
        if state == "42501" or (not state and _REFUSED.search(cause)):
            advice = "check the URL and ~/.pgpass, and that the role owns the database"
            return AccessError(f"no access to {self.name} ({cause}); {advice}")
        if not state and (cause.startswith("invalid ") or isinstance(error, psycopg.ProgrammingError)):
            return ConfigError(f"{self.name} has a bad option ({cause}); correct the URL")
        if state == "55P03":
            return TemporaryError(f"{self.name} is being read, so it still holds deleted data; run this again")
        if state == "53100":
            return StoreError(f"cannot write {self.name} ({cause}); free some disk space on the server")
        if state.startswith("XX"):
            return damaged(self.name, cause)
        if isinstance(error, psycopg.OperationalError) or state.startswith("25"):  # as when it has become a standby
            return TemporaryError(f"cannot reach {self.name} ({cause}); try again when the database is back")
        return StoreError(f"{self.name} refused a statement ({cause}); give spamfilter a database of its own")
