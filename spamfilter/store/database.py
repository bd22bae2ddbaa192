"""What the ledger needs of a database."""

from collections.abc import Iterable, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Protocol

from spamfilter.errors import StoreError

RECORD_OVERHEAD_BYTES = 300  # Its row and its index entries.
LESSON_BYTES = f"length(tokens) + {RECORD_OVERHEAD_BYTES}"  # in SQL


def storable(values: Sequence[object]) -> list[object]:
    """PostgreSQL takes no NUL in text, and no database takes a lone surrogate, so they are escaped."""
    return [
        value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
        if type(value) is str and not value.isprintable()
        else value
        for value in values
    ]


def list_placeholders(values: Sized) -> str:
    """Return the contents of an SQL list with one parameter for each of `values`. An empty list matches nothing."""
    return ", ".join("?" * len(values)) or "NULL"


def damaged(name: str, cause: object) -> StoreError:
    return StoreError(f"{name} is damaged ({cause}); move the store aside, then restore a backup or train anew")


class Database(Protocol):
    """Statements mark parameters with `?`. Values are made `storable`. Every failure is a SpamfilterError."""

    name: str  # safe to show
    shared: bool  # other machines follow it
    blob: str  # the SQL type of bytes

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]: ...

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None: ...

    def writing(self, durable: bool = True) -> AbstractContextManager[None]:
        """A transaction, one writer at a time. Unless `durable`, a power cut may undo it until the next that is."""

    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one moment."""

    def has_table(self, name: str) -> bool: ...

    def check_free_space(self, byte_count: int) -> None:
        """Raise unless `byte_count` more bytes would leave room for a transaction that removes them."""

    def scrub(self) -> None:
        """Leave no trace of deleted rows in its files. Call it outside a transaction."""

    def check(self) -> None:
        """Raise if it is damaged."""

    def close(self) -> None: ...
