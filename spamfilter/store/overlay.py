"""What one user's lessons add to the shared counts, and the file that holds it. Readers take no lock.

The file starts with the offset of its newest run. A run is a header, sorted keys, and each key's correction and
counts; it points to the run before it, and the runs add up. A small file is one run and is replaced whole. A large one
is appended to, so that a lesson costs little however many came before it.
"""

import mmap
import os
import struct
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spamfilter.store.follower import next_check_after
from spamfilter.store.lessons import Change, expand_steps, unpack_tokens
from spamfilter.store.table import CORRECTION, HAM, Rows

POINTER = struct.Struct("=q")
FINGERPRINT_MODULUS = (1 << 61) - 1
SMALL = 1 << 20  # bytes
_HEADER = struct.Struct("=8q")  # checksum, earlier run, columns, keys, bytes a count, ham, spam, fingerprint
_COUNT_TYPES = {1: np.int8, 2: np.int16, 4: np.int32}
_MOST_TRUSTED = 10_000
_trusted_until: dict[tuple[int, int], float] = {}  # by inode and checksum


class DamagedOverlayError(Exception):
    pass


class Run(NamedTuple):
    keys: NDArray[np.uint32]
    corrections: NDArray[np.int32]
    counts: NDArray[np.signedinteger[Any]]  # rows: ham and spam, then their repeats if the view keeps those

    @classmethod
    def of(cls, changes: Sequence[Change], census: bool) -> "Run":
        bags = unpack_tokens([change.tokens for change in changes])
        signs = np.array([[c.sign * (c.record.label == label) for c in changes] for label in ("ham", "spam")], np.int32)
        counts = signs.repeat(np.diff(bags.offsets), axis=1)
        repeats = [counts * bags.repeats] if census else []
        return merged([cls(bags.keys, expand_steps(changes), np.vstack([counts, *repeats]))])

    @classmethod
    def unpacked(cls, data: bytes | mmap.mmap, offset: int, columns: int, size: int, width: int) -> "Run":
        keys = np.frombuffer(data, np.uint32, size, offset)
        corrections = np.frombuffer(data, np.int32, size, offset + 4 * size)
        counts = np.frombuffer(data, _COUNT_TYPES[width], columns * size, offset + 8 * size)
        return cls(keys, corrections, counts.reshape(columns, size))

    @property
    def size(self) -> int:
        return _HEADER.size + 2 * self.keys.nbytes + (self.counts.nbytes + 3) // 4 * 4

    def add_to(self, rows: Rows, keys: NDArray[np.uint32]) -> None:
        """`rows` are the view's for these keys."""
        if len(self.keys):
            places = self.keys.searchsorted(keys)
            found = self.keys.take(places, mode="clip") == keys
            rows[:, CORRECTION] += self.corrections.take(places, mode="clip") * found
            repeats = HAM + (rows.shape[1] - HAM) // 2
            own = self.counts.take(places, axis=1, mode="clip") * found
            for column, counts in zip((HAM, HAM + 1, repeats, repeats + 1), own, strict=False):
                rows[:, column] += counts

    def packed(self, earlier: int, totals: tuple[int, int], fingerprint: int) -> bytearray:
        header = _HEADER.pack(0, earlier, *self.counts.shape, self.counts.itemsize, *totals, fingerprint)
        data = bytearray().join([header, *[part.tobytes() for part in self]]).ljust(self.size, b"\0")
        POINTER.pack_into(data, 0, _checksum(data, 0, len(data)))
        return data


def merged(runs: Sequence[Run]) -> Run:
    """Its counts are as narrow as they can be, since a small file is read whole for every message."""
    keys = np.concatenate([run.keys for run in runs])
    order = keys.argsort(kind="stable")
    keys = keys.take(order)
    starts = np.diff(keys, prepend=np.uint32(0)).nonzero()[0]  # no key is 0
    cells = np.hstack([np.vstack([run.corrections, run.counts]) for run in runs])
    cells = np.add.reduceat(cells.take(order, axis=1), starts, axis=1, dtype=np.int32)
    live = cells.any(axis=0)
    cells = cells.compress(live, axis=1)
    narrowest = np.min_scalar_type(-1 - int(np.abs(cells[1:]).max(initial=0)))
    return Run(keys.take(starts).compress(live), cells[0], cells[1:].astype(narrowest))


def _checksum(data: bytes | bytearray | mmap.mmap, start: int, size: int) -> int:
    """Of a run, after the checksum's own place. Never 0, which is what a crash leaves."""
    cells = np.frombuffer(data, np.uint32, (size - POINTER.size) // 4, start + POINTER.size)
    return 1 + int(np.add.reduce(cells, dtype=np.uint32))


class Overlay(NamedTuple):
    runs: list[Run]  # the newest first
    offsets: list[int]
    totals: tuple[int, int]
    fingerprint: int  # of the lessons that it counts
    size: int  # of the file

    @classmethod
    def read(cls, descriptor: int, trust: bool = True) -> Self:
        """With `trust`, a large run that was checked a moment ago is not checked again."""
        try:
            (offset,) = POINTER.unpack(os.pread(descriptor, POINTER.size, 0))  # first, as the file may be growing
            found = os.fstat(descriptor)
            small = found.st_size <= SMALL
            data = os.pread(descriptor, found.st_size, 0) if small else mmap.mmap(descriptor, 0, prot=mmap.PROT_READ)
            *_, ham, spam, fingerprint = _HEADER.unpack_from(data, offset)
            overlay = cls([], [], (ham, spam), fingerprint, len(data))
            while True:
                checksum, earlier, *shape, _, _, _ = _HEADER.unpack_from(data, offset)
                run = Run.unpacked(data, offset + _HEADER.size, *shape)
                identity, start = (found.st_ino, checksum), time.monotonic()
                if not trust or _trusted_until.get(identity, 0) <= start:
                    if checksum != _checksum(data, offset, run.size):
                        raise DamagedOverlayError
                    if run.size > SMALL:
                        _trust(identity, start)
                overlay.runs.append(run)
                overlay.offsets.append(offset)
                if not earlier:
                    return overlay
                if not 0 < earlier < offset:
                    raise DamagedOverlayError
                offset = earlier
        except (struct.error, KeyError, ValueError, OverflowError):
            raise DamagedOverlayError from None

    def add_to(self, rows: Rows, keys: NDArray[np.uint32]) -> None:
        for run in self.runs:
            run.add_to(rows, keys)


def _trust(identity: tuple[int, int], checked_from: float) -> None:
    if len(_trusted_until) >= _MOST_TRUSTED:
        _trusted_until.clear()
    _trusted_until[identity] = next_check_after(checked_from)
