"""The counts as a hash table in a mapped file that every process shares.

It is changed in place under the store's lock, and read with none. A view that was cut off in a change, or
that was open across a reboot and so may be half on disk, is not `sound`, and the store builds a new one.
So it does for one that is not `intact`: every change keeps a sum of the whole table up to date.
"""

import json
import mmap
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from spamfilter.sources import OWN_VERDICT
from spamfilter.store import files
from spamfilter.store.census import Census, census_size
from spamfilter.store.imported import TOKEN_BYTES, Imported, Summary
from spamfilter.store.lessons import CATEGORIES, SHARED_SCOPE, Change, expand_steps, unpack_tokens
from spamfilter.store.mark_table import MIN_MARK_SLOTS, SLOT_BYTES, MarkTable
from spamfilter.store.table import CORRECTION, HAM, KEY, MAX_LOAD, Rows, probe

_LAYOUT_BYTES, _HEADER_BYTES = 7168, 8192
# The header's int64 cells. The checksum covers those from _SEQUENCE on.
_CHANGING, _BOOTED, _CHECKSUM, _SEQUENCE, _USED, _SUM, _MARKS, _LIMITED, _SELF_TAUGHT, _TOTALS = range(10)
_VERSION = 2
_UNKNOWN_BOOT = -1
_COMPACT_HEADROOM = 1.05  # A table can only halve, and each token of headroom must first be expired.
_LEAST_SLOTS = 1 << 14
_ROWS_AT_ONCE = 1 << 18


class Layout(NamedTuple):
    key: str = "00"  # the store's, in hex
    classes: Sequence[str] = ("ham", "spam")
    census: bool = False  # repeats are counted too, for the textbook methods
    slots: int = 2
    version: int = _VERSION
    imported: Sequence[int] = Imported().summary()  # those counts end the file
    mark_slots: int = 0

    @property
    def width(self) -> int:
        return HAM + len(self.classes) * (1 + self.census)

    @property
    def size(self) -> int:
        return self.imported_at + TOKEN_BYTES * Summary(*self.imported).tokens

    @property
    def imported_at(self) -> int:
        return self.marks_offset + SLOT_BYTES * self.mark_slots

    @property
    def marks_offset(self) -> int:
        return _HEADER_BYTES + 4 * self.width * self.slots + self.census * census_size(len(self.classes))


def slots_for(tokens: int, headroom: float = 1.25) -> int:
    return max(_LEAST_SLOTS, 1 << int(tokens * headroom / MAX_LOAD).bit_length())


@cache
def booted() -> int:
    """Return a nonzero id of this boot, or _UNKNOWN_BOOT where the kernel shows none. Checksums then find damage."""
    try:
        return int(Path("/proc/sys/kernel/random/boot_id").read_text().replace("-", "")[:15], 16) or _UNKNOWN_BOOT
    except OSError:
        return _UNKNOWN_BOOT


def is_this_boot(then: int) -> bool:
    return then == booted() or _UNKNOWN_BOOT in (then, booted())


def _sum(cells: Rows) -> int:
    return int(cells.sum(dtype=np.int32))  # it wraps around


class View:
    def __init__(self, layout: Layout, memory: mmap.mmap, inode: int = 0) -> None:
        self.layout, self.inode, self.size, self._memory = layout, inode, layout.size, memory
        self._state = np.frombuffer(memory, np.int64, _TOTALS + len(layout.classes), _LAYOUT_BYTES)
        self.totals = self._state[_TOTALS:]
        cells = np.frombuffer(memory, np.int32, layout.slots * layout.width, _HEADER_BYTES)
        self.table: Rows = cells.reshape(-1, layout.width)
        self.census = Census(memory, _HEADER_BYTES + cells.nbytes, len(layout.classes)) if layout.census else None
        self.marks = MarkTable(memoryview(memory)[layout.marks_offset : layout.imported_at], self._state[_MARKS:])
        self.imported = Imported(layout.imported[0], layout.imported[1], memoryview(memory)[layout.imported_at :])

    @classmethod
    def empty(cls) -> Self:
        return cls(Layout(), mmap.mmap(-1, Layout().size))

    @classmethod
    def open(cls, path: Path, writable: bool = False) -> Self | None:
        """None if there is no file or it is no view."""
        try:
            with os.fdopen(os.open(path, (os.O_RDWR if writable else os.O_RDONLY) | os.O_NOFOLLOW), "rb") as file:
                checksum, _, text = file.read(_LAYOUT_BYTES).rstrip(b"\0").partition(b" ")
                layout, found = Layout(*json.loads(text)), os.fstat(file.fileno())
                if int(checksum) != zlib.crc32(text) or (found.st_size, layout.version) != (layout.size, _VERSION):
                    return None
                access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
                return cls(layout, mmap.mmap(file.fileno(), 0, access=access), found.st_ino)
        except (FileNotFoundError, ValueError, TypeError):
            return None

    @classmethod
    @contextmanager
    def building(cls, path: Path, layout: Layout, imported: Imported) -> Iterator[Self]:
        """A view with no lessons that takes the place of the one at `path` once it is filled."""
        with files.replacing(path) as descriptor:
            os.posix_fallocate(descriptor, 0, layout.size)  # or a full disk would be a SIGBUS later
            text = json.dumps(layout).encode()
            os.write(descriptor, b"%d %s" % (zlib.crc32(text), text))
            view = cls(layout, mmap.mmap(descriptor, 0), os.fstat(descriptor).st_ino)
            view._state[_BOOTED] = booted()
            view._memory[layout.imported_at :] = imported.packed
            yield view

    @property
    def sequence(self) -> int:
        """The last change of the ledger that is in here."""
        return int(self._state[_SEQUENCE])

    @property
    def self_taught(self) -> int:
        """How many of its lessons came from our own verdicts."""
        return int(self._state[_SELF_TAUGHT])

    @property
    def limited_count(self) -> int:
        """The number of end users' labels that are kept but not counted."""
        return int(self._state[_LIMITED])

    @limited_count.setter
    def limited_count(self, count: int) -> None:
        self._state[_LIMITED] = count

    @property
    def is_changing(self) -> bool:
        return bool(self._state[_CHANGING])

    @property
    def sound(self) -> bool:
        opened = int(self._state[_BOOTED])
        whole = not self._state[_CHANGING] and self._state[_CHECKSUM] == zlib.crc32(self._state[_SEQUENCE:].data)
        return bool(whole and (opened == 0 or is_this_boot(opened)))

    def intact(self) -> bool:
        """This reads the whole table. Hold the store's lock."""
        return self._discrepancy() == 0 and self.imported.summary() == tuple(self.layout.imported)

    def is_corrupt(self) -> bool:
        """Verify the checksum without the lock. A view that is being changed counts as not corrupt."""
        header_before = self._state.copy()
        return not (header_before[_CHANGING] or self.intact()) and bool((self._state == header_before).all())

    def _discrepancy(self) -> int:
        return (int(self._state[_SUM]) - _sum(self.table) - _sum(self.marks.cells)) % (1 << 32)

    def seal(self) -> None:
        """Put it all on disk, so that it is still sound after a reboot."""
        self._memory.flush()
        self._state[_BOOTED] = 0
        self._memory.flush(0, _HEADER_BYTES)

    @contextmanager
    def changing(self, sequence: int) -> Iterator[None]:
        if self._state[_BOOTED] == 0:
            self._state[_BOOTED] = booted()
            self._memory.flush(0, _HEADER_BYTES)
        self._state[_CHANGING] = 1
        yield
        self._state[_SEQUENCE] = sequence
        self._state[_CHECKSUM] = zlib.crc32(self._state[_SEQUENCE:].data)
        self._state[_CHANGING] = 0

    def copy_to(self, path: Path) -> "View":
        with View.building(path, self.layout, self.imported) as view:
            memoryview(view._memory)[_LAYOUT_BYTES:] = memoryview(self._memory)[_LAYOUT_BYTES:]
            view._state[_BOOTED] = booted()
        return view

    def with_room(self, path: Path, tokens: int, mark_count: int = 0) -> "View":
        """This view, or a new one at `path` with the same counts, that can take `tokens` and `mark_count` more."""
        layout, has_token_room = self.layout, self._state[_USED] + tokens <= MAX_LOAD * self.layout.slots
        if has_token_room and len(self.marks) + mark_count <= layout.mark_slots:
            return self
        if not has_token_room:
            slots = slots_for(tokens + sum(len(rows) for rows in self.live_rows()))
            layout = layout._replace(slots=slots * (4 if slots < 1 << 20 else 1))
        if len(self.marks) + mark_count > layout.mark_slots:
            mark_count += len(self.marks.get_live_entries())
            layout = layout._replace(mark_slots=max(MIN_MARK_SLOTS, 3 * mark_count // 2))
        return self._resize(path, layout)

    def compute_savings(self, token_count: int) -> int:
        """Return how many bytes smaller a view of `token_count` tokens would be."""
        return max(self.size - self.layout._replace(slots=slots_for(token_count, _COMPACT_HEADROOM)).size, 0)

    def compact(self, path: Path) -> "View":
        """Return this view, or a smaller one at `path` with the same counts."""
        slots = slots_for(sum(len(rows) for rows in self.live_rows()), _COMPACT_HEADROOM)
        return self._resize(path, self.layout._replace(slots=slots)) if slots < self.layout.slots else self

    def _resize(self, path: Path, layout: Layout) -> "View":
        marks = self.marks.get_live_entries()
        with View.building(path, layout, self.imported) as view, view.changing(self.sequence):
            view._state[_SUM] = self._discrepancy()  # damage must still show in the copy
            view._state[_LIMITED:] = self._state[_LIMITED:]
            view._state[_SUM] += sum(view.marks.append_entry(marks[index : index + 1]) for index in range(len(marks)))
            for rows in self.live_rows():
                view.table[probe(view.table, rows[:, KEY].astype(np.uint32), claim=True)[0]] = rows
                view._state[_USED] += len(rows)
                view._state[_SUM] += _sum(rows)
                if view.census:
                    view.census.update(np.zeros_like(rows), rows)
        return view

    def live_rows(self) -> Iterator[Rows]:
        """The rows of tokens that some learned message has, a piece at a time."""
        for start in range(0, len(self.table), _ROWS_AT_ONCE):
            rows = self.table[start : start + _ROWS_AT_ONCE]
            counts = sum(rows[:, HAM + index] for index in range(len(self.layout.classes)))
            yield rows.compress(counts != 0, axis=0)

    def apply_marks(self, changes: Sequence[Change]) -> None:
        self._state[_SUM] += sum(map(self.marks.apply_change, changes))

    def apply(self, changes: Sequence[Change]) -> None:
        """Add `changes` to the counts and corrections, except those to users' models."""
        changes = [
            change
            for change in changes
            if change.record.scope in (SHARED_SCOPE, CATEGORIES) and (change.sign or change.step)
        ]
        if not changes:
            return
        sizes, bags = [change.size for change in changes], unpack_tokens([change.tokens for change in changes])
        classes = [self.layout.classes.index(change.record.label) for change in changes]
        signs = np.array([change.sign for change in changes], np.int32)
        slots, claimed = probe(self.table, bags.keys, claim=True)
        new = np.sort(np.concatenate(claimed))
        new = new[np.diff(new, prepend=np.int32(0)) != 0]  # no key is 0
        self._state[_USED] += len(new)
        touched = np.unique(slots) if self.census else slots[:0]
        before = self.table[touched]
        cells, rows = self.table.reshape(-1), slots * self.layout.width
        columns, token_signs = rows + (HAM + np.array(classes)).repeat(sizes), signs.repeat(sizes)
        np.add.at(cells, columns, token_signs)
        moves = expand_steps(changes)
        moved = (moves != 0).nonzero()[0]
        np.add.at(cells, rows.take(moved) + CORRECTION, moves.take(moved))
        self._state[_SUM] += _sum(new) + _sum(token_signs) + _sum(moves)
        if self.census:
            repeats = token_signs * bags.repeats
            np.add.at(cells, columns + len(self.layout.classes), repeats)
            self._state[_SUM] += _sum(repeats)
            self.census.update(before, self.table[touched])
        np.add.at(self.totals, classes, signs)
        self._state[_SELF_TAUGHT] += sum(change.sign for change in changes if change.record.source == OWN_VERDICT)
