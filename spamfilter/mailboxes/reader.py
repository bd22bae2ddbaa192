"""Stream the mail in the paths a user gave. InputError if one cannot be read, DataError for a damaged archive."""

# Paths stay strings, so that they are shown as they were typed.
# ruff: noqa: PTH112, PTH113, PTH116, PTH118, PTH123
import errno
import fcntl
import io
import os
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import IO, NamedTuple

from spamfilter.errors import InputError, printable
from spamfilter.mailboxes import formats
from spamfilter.mailboxes.folders import UNREADABLE, Entry, get_file_ids, walk
from spamfilter.mailboxes.stream import BLOCK, Stream

_SPOOL_IN_MEMORY = 8 << 20


class Mail(NamedTuple):
    raw: bytes
    origin: str  # "path", or "path:N" for the Nth of several; pass it through errors.printable to show it
    position: int  # how many of Mailbox.size bytes are used up, this item included


class Skip(NamedTuple):
    origin: str
    reason: str  # a fixed phrase
    position: int


class Mailbox:
    """Folders are listed and pipes ("-" is standard input) are drained at once, so that `size` is known."""

    def __init__(self, paths: Sequence[str], excluded_paths: Sequence[str] = ()) -> None:
        """`excluded_paths` are left out where they lie inside one of `paths`."""
        excluded_files = get_file_ids(excluded_paths)
        self._inputs: list[tuple[Entry, IO[bytes] | None]] = []
        path = ""
        try:
            for path in paths:  # all of them, before waiting on any pipe
                _check(path)
            for path in paths:
                if path != "-" and (os.path.isfile(path) or os.path.isdir(path)):
                    self._inputs += [(entry, None) for entry in walk(path, excluded_files)]
                    continue
                with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe:
                    spool = self._spool(pipe, path)
                self._inputs.append((Entry(path, spool.seek(0, os.SEEK_END), named=True), spool))
        except OSError as error:
            raise _unreadable(path, error) from None
        self.size = sum(entry.size for entry, _ in self._inputs)

    def __iter__(self) -> Iterator[Mail | Skip]:
        done = 0
        for entry, spool in self._inputs:
            if entry.reason:
                yield Skip(entry.path, entry.reason, done + entry.size)
            else:
                try:
                    with nullcontext(spool) if spool else open(entry.path, "rb") as file:
                        yield from _read(file, entry, done)
                except OSError as error:
                    if entry.named:
                        raise _unreadable(entry.path, error) from None
                    reason = "moved or deleted while reading" if error.errno == errno.ENOENT else UNREADABLE
                    yield Skip(entry.path, reason, done + entry.size)
            done += entry.size

    def _spool(self, pipe: IO[bytes], path: str) -> IO[bytes]:
        block = pipe.read(_SPOOL_IN_MEMORY)
        if len(block) < _SPOOL_IN_MEMORY:  # the usual single message is spared the import of tempfile
            return io.BytesIO(block)
        import tempfile
        import weakref

        try:
            spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, spool.raw.close)  # raw: nothing left to flush, so it cannot fail
            while block:
                spool.write(block)
                block = pipe.read(BLOCK)
            spool.flush()
        except OSError as error:
            raise InputError(
                f"cannot copy {printable(path)} to a temporary file: {error.strerror}; name a file or set TMPDIR"
            ) from None
        return spool


def get_opposite_paths(paths_by_label: Mapping[str, Sequence[str]], label: str) -> Sequence[str]:
    """Return the paths given as ham if `label` is spam, and the reverse. A category has none."""
    return paths_by_label.get({"ham": "spam", "spam": "ham"}[label], ()) if label in ("ham", "spam") else ()


def _check(path: str) -> None:
    if path == "-":
        if sys.stdin is None:
            raise InputError("standard input is closed: pipe the mail in or name a file")
    elif stat.S_ISDIR(mode := os.stat(path).st_mode):
        os.scandir(os.path.join(path, ".")).close()  # needs both the read and the search permission
    elif stat.S_ISREG(mode):  # opening a FIFO twice would cut its writer off
        open(path, "rb").close()


def _unreadable(path: str, error: OSError) -> InputError:
    return InputError(f"cannot read {printable(path)}: {error.strerror}; check the path and its permissions")


def _is_being_written(file: IO[bytes]) -> bool:
    """Return whether another process has a write lock on `file`, or has appended since it was read to the end."""
    try:
        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.lockf(file, fcntl.LOCK_UN)
    except OSError as error:  # Other errors: an in-memory spool, or a file system without locks.
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return True
    return bool(file.read(1))


def _read(file: IO[bytes], entry: Entry, done: int) -> Iterator[Mail | Skip]:
    file.seek(0)
    stream = Stream(file, entry.path)
    for number, (found, offset, last) in enumerate(formats.messages(stream.blocks(), entry), 1):
        origin = entry.path if last and number == 1 else f"{entry.path}:{number}"
        position = done + (entry.size if last else min(stream.position(offset), entry.size))  # a file may grow
        is_mbox_tail = last and offset > 0
        if is_mbox_tail and _is_being_written(file):
            yield Skip(origin, "mbox is being written: run the command again", position)
            continue
        yield Skip(origin, found, position) if isinstance(found, str) else Mail(found, origin, position)
