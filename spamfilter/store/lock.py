"""The lock of a store's folder. Whoever changes a view holds it. Readers never take it."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spamfilter.errors import LockTimeoutError
from spamfilter.store import files

LOCK = "lock"
LOCK_TIMEOUT_SECONDS = 30.0
_RETRY_SECONDS = 0.002


class Lock:
    def __init__(self, folder: Path, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> None:
        self._path, self._timeout_seconds, self._held = folder / LOCK, timeout_seconds, False
        files.ensure(self._path)
        self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW)

    @contextmanager
    def held(self) -> Iterator[None]:
        """It may be held already."""
        if self._held:
            yield
            return
        with files.explained(self._path.parent):
            self._acquire()
            self._held = True
            try:
                yield
            finally:
                self._held = False
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def _acquire(self) -> None:
        deadline = time.monotonic() + self._timeout_seconds
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            if time.monotonic() >= deadline:
                holder = describe_holder(os.fstat(self._descriptor).st_ino)
                raise LockTimeoutError(f"{holder} holds {self._path}; retry, or resume or terminate that process")
            time.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        os.close(self._descriptor)


def describe_holder(inode: int) -> str:
    """Name the process that holds the lock on `inode`, as far as /proc shows it. Its arguments may hold a password."""
    description = "another process"
    with suppress(OSError):
        if match := re.search(
            rf"^\d+: \w+ +\w+ +WRITE +([1-9]\d*) \S+:{inode} ", Path("/proc/locks").read_text(), re.M
        ):
            description = f"process {match[1]}"
            name, _, rest = (
                Path(f"/proc/{match[1]}/stat").read_text(errors="replace").partition("(")[2].rpartition(") ")
            )
            description += f" ({name}, suspended)" if rest[0] in "Tt" else f" ({name})"
    return description
