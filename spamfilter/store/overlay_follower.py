"""Keep users' overlays in step with the ledger. Hold the store's lock.

A bookmark says how far they have come, and is blank while they are being changed. When it cannot be trusted, or a
file has gone, every overlay is compared with the ledger and those that differ are rebuilt.
"""

import os
import struct
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spamfilter.store import files
from spamfilter.store.follower import next_check_after
from spamfilter.store.ledger import Head, Ledger
from spamfilter.store.lessons import Change
from spamfilter.store.overlay import FINGERPRINT_MODULUS, DamagedOverlayError, Run
from spamfilter.store.overlays import OF_USERS, USERS, Overlays, name_of
from spamfilter.store.view import Layout, View, booted, is_this_boot

BOOKMARK = "users-bookmark"
_FORMAT = struct.Struct("=32s4q")


class _Bookmark(NamedTuple):
    naming: bytes  # changes when the files' names do
    booted: int
    sequence: int
    files: int
    size: int


def _parse_bookmark(data: bytes) -> _Bookmark:
    return _Bookmark._make(_FORMAT.unpack_from(data.ljust(_FORMAT.size, b"\0")))


def _fingerprint(increments: Iterable[Sequence[int]]) -> int:
    """Return a hash of (record id, count increment, correction increment) triples that is additive over them."""
    return (
        sum(
            pow(id_ + 0x1E3779B97F4A7C15, 5, FINGERPRINT_MODULUS) * ((sign << 32) + step)
            for id_, sign, step in increments
        )
        % FINGERPRINT_MODULUS
    )


def _add(overlays: Overlays, name: str, changes: Sequence[Change], layout: Layout) -> None:
    ham, spam = (sum(change.sign for change in changes if change.record.label == label) for label in ("ham", "spam"))
    fingerprint = _fingerprint((change.id, change.sign, change.step) for change in changes)
    overlays.add(name, Run.of(changes, layout.census), (ham, spam), fingerprint)


class OverlayFollower:
    def __init__(self, store: Path) -> None:
        self._store = store
        self.size = 0  # bytes
        self.next_check = 0.0

    def is_current(self, view: View) -> bool:
        """Return whether the overlays match `view`, and set `size`. This takes no lock and writes nothing."""
        try:
            bookmark = _parse_bookmark((self._store / BOOKMARK).read_bytes())
        except FileNotFoundError:
            return False
        self.size = bookmark.size
        is_same_state = (bookmark.naming, bookmark.sequence) == (name_of("", view.layout).encode(), view.sequence)
        return is_same_state and is_this_boot(bookmark.booted) and self._has_files(bookmark.files)

    def follow(self, ledger: Ledger, head: Head, layout: Layout, anew: bool = False) -> None:
        path, naming = self._store / BOOKMARK, name_of("", layout).encode()
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        except FileNotFoundError:
            descriptor = files.create(path)
        try:
            old = _parse_bookmark(os.pread(descriptor, _FORMAT.size, 0))
            fits = old.naming == naming and is_this_boot(old.booted) and head.horizon <= old.sequence <= head.sequence
            trusted, self.size = fits and not anew and self._has_files(old.files), old.size
            if trusted and old.sequence == head.sequence:
                return
            os.pwrite(descriptor, bytes(_FORMAT.size), 0)
            found = None
            if trusted:
                with suppress(DamagedOverlayError):
                    found = self._catch_up(ledger, head, layout, old)
            count, self.size = found or self._reconcile(ledger, layout, anew)
            os.pwrite(descriptor, _FORMAT.pack(naming, booted(), head.sequence, count, self.size), 0)
        finally:
            os.close(descriptor)

    def _has_files(self, count: int) -> bool:
        if (start := time.monotonic()) < self.next_check:
            return True
        folder = self._store / USERS
        found = len(os.listdir(folder)) if folder.exists() else 0  # noqa: PTH208 (a Path for each is slow)
        self.next_check = next_check_after(start)
        return found == count

    def _catch_up(self, ledger: Ledger, head: Head, layout: Layout, old: _Bookmark) -> tuple[int, int]:
        """Returns the number of files and their size."""
        count, size = old.files, old.size
        query = f"SELECT min(sequence) FROM changes JOIN lessons USING (id) WHERE sequence > ? AND {OF_USERS}"
        if first_sequence := ledger.database.run(query, [old.sequence])[0][0]:
            with Overlays.open(self._store) as overlays:
                for page, _ in ledger.changes(first_sequence - 1, head.sequence, OF_USERS):
                    by_name: dict[str, list[Change]] = {}
                    for change in page:
                        by_name.setdefault(name_of(change.record.scope, layout), []).append(change)
                    for name, changes in by_name.items():
                        before = overlays.size(name)
                        _add(overlays, name, changes, layout)
                        after = overlays.size(name)
                        count, size = count + bool(after) - bool(before), size + after - before
        return count, size

    def _reconcile(self, ledger: Ledger, layout: Layout, anew: bool) -> tuple[int, int]:
        """Returns the number of files and their size."""
        by_scope: dict[str, list[Sequence[int]]] = {}
        query = f"SELECT scope, id, 1, step FROM lessons WHERE is_counted = 1 AND {OF_USERS}"
        for scope, *increment in ledger.database.run(query):
            by_scope.setdefault(scope, []).append(increment)
        wanted = {name_of(scope, layout): scope for scope in by_scope}
        if not wanted and not (self._store / USERS).exists():
            return 0, 0
        with Overlays.open(self._store) as overlays:
            for name in set(overlays.names()).difference(wanted):
                overlays.remove(name)
            for name, scope in wanted.items():
                with suppress(DamagedOverlayError):
                    found = None if anew else overlays.read(name, trust=False)
                    if found and found.fingerprint == _fingerprint(by_scope[scope]):
                        continue
                for page in ledger.read_records("scope = ? AND scope != '' AND is_counted = 1", [scope]):
                    _add(overlays, name + ".draft", page, layout)
                overlays.rename(name + ".draft", name)
            return len(wanted), sum(map(overlays.size, wanted))
