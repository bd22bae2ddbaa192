"""The marked messages, as a chained hash table inside the mapped index file. Readers take no lock.

Layout: `capacity` chain heads (int32), `capacity` links (int32), then `capacity` entries in order of record id.
A head or link is an entry's index plus 1, and 0 ends a chain. Each chain starts with its newest entry.
"""

from bisect import bisect_left
from collections.abc import Iterable
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import Bags, select_text_pairs
from spamfilter.sources import Precedence
from spamfilter.store.lessons import (
    ACCEPTED,
    ACTIVE,
    CANDIDATE,
    CATEGORIES,
    DEAD,
    NO_USER,
    SHARED_SCOPE,
    Change,
    RecordHeader,
    unpack_tokens,
)
from spamfilter.tokens.hashing import get_word_place

MIN_MARK_SLOTS = 256
BLOOM_BITS = 2048
MAX_CHAIN_LENGTH = 2000  # Bounds the cost of a look-up; older marks in a longer chain are not found.
ENTRY = np.dtype(
    [
        ("id", np.int64),
        ("context_hash", np.int64),
        ("user_hash", np.int64),
        ("flags", np.int32),
        ("step", np.int32),
        ("pair_count", np.int32),
        ("set_bit_count", np.int32),
        ("bloom", np.uint8, BLOOM_BITS // 8),  # A Bloom filter of the text's word pairs, one bit for each.
    ]
)
SLOT_BYTES = 8 + ENTRY.itemsize
Entries = NDArray[np.void]


class MarkFlag(IntFlag):
    LIVE = 1
    SPAM = 2
    SITE_WIDE = 4  # It decides near duplicates for every recipient.
    PERSONAL = 8  # It decides them for its user.
    OWN_MODEL = 16  # It decides them when its user's own model scores.
    DISPUTED = 32  # It is in the shared counts, but must not affect other users' near duplicates.


def is_mark(change: Change) -> bool:
    record = change.record
    return record.precedence == Precedence.MARK and record.scope != CATEGORIES and record.context_hash != 0


def select_fingerprint(message: Bags) -> NDArray[np.bool_]:
    """Select the word pairs of one message's text or, if it has none, of its media types and file names."""
    is_text_pair = select_text_pairs(message)
    return is_text_pair if is_text_pair.any() else np.equal(message.places, get_word_place("part") + 1)


def _get_flags(record: RecordHeader) -> MarkFlag:
    if record.state == DEAD:
        return MarkFlag(0)
    flags = MarkFlag.LIVE | MarkFlag.SPAM if record.label == "spam" else MarkFlag.LIVE
    if record.scope != SHARED_SCOPE:
        return flags | MarkFlag.OWN_MODEL if record.state == ACTIVE else flags
    if record.user_hash != NO_USER and record.state in (ACTIVE, CANDIDATE):
        flags |= MarkFlag.PERSONAL
    if record.is_counted:
        flags |= MarkFlag.SITE_WIDE if record.standing == ACCEPTED else MarkFlag.DISPUTED
    return flags


def _sum_cells(entries: Entries) -> int:
    return int(entries.view(np.int32).sum(dtype=np.int32))


class MarkTable:
    """The methods that change it return the increment to the sum of its int32 cells."""

    def __init__(self, memory: memoryview, used_count: NDArray[np.int64]) -> None:
        """`used_count` is the one-element array, in the index's header, that holds the number of entries."""
        self.capacity, self._used_count = len(memory) // SLOT_BYTES, used_count
        self.cells = np.frombuffer(memory, np.int32)
        self._links = memory[: 8 * self.capacity].cast("i")
        self._entries: Entries = np.frombuffer(memory, ENTRY, offset=8 * self.capacity)

    def __len__(self) -> int:
        return int(self._used_count[0])

    def find_entries(self, context_hash: int) -> Entries | None:
        """Return copies of the live entries with `context_hash`, newest first."""
        indices: list[int] = []
        link = self._links[context_hash % self.capacity]
        while 0 < link <= self.capacity and len(indices) < MAX_CHAIN_LENGTH:
            indices.append(link - 1)
            link = self._links[self.capacity + link - 1]
        if not indices:
            return None
        entries = self._entries.take(indices)
        entries = entries[(entries["context_hash"] == context_hash) & (entries["flags"] != 0)]
        return entries if len(entries) else None

    def get_live_entries(self) -> Entries:
        return self._entries.compress(self._entries["flags"] != 0)

    def count_new_entries(self, changes: Iterable[Change]) -> int:
        last_id = int(self._entries["id"][len(self) - 1]) if len(self) else 0
        return sum(change.id > last_id and change.record.state != DEAD for change in changes)

    def apply_change(self, change: Change) -> int:
        """Add or update the entry of the changed record. The table must have a free slot."""
        record = change.record
        index = bisect_left(self._entries["id"], record.id, hi=len(self))
        if index == len(self):
            if record.state == DEAD:
                return 0
            increment = self.append_entry(_make_entry(change))
        elif self._entries["id"][index] == record.id:
            increment = 0
        else:
            return 0
        entry = self._entries[index : index + 1]
        increment -= _sum_cells(entry)
        if record.state == DEAD:
            entry[0] = (record.id, 0, NO_USER, 0, 0, 0, 0, 0)
        else:
            entry["user_hash"], entry["step"], entry["flags"] = record.user_hash, record.step, _get_flags(record)
        return increment + _sum_cells(entry)

    def append_entry(self, entry: Entries) -> int:
        """`entry` has shape (1,). The chain's head is written last, so a reader never meets half an entry."""
        index, bucket = len(self), int(entry["context_hash"][0]) % self.capacity
        self._entries[index] = entry[0]
        self._links[self.capacity + index] = self._links[bucket]
        self._links[bucket] = index + 1
        self._used_count[0] += 1
        return _sum_cells(entry) + index + 1


def _make_entry(change: Change) -> Entries:
    bags = unpack_tokens([change.tokens])
    pairs, bits = bags.keys[select_fingerprint(bags)], np.zeros(BLOOM_BITS, bool)
    bits[pairs % BLOOM_BITS] = True
    return np.array(
        [(change.id, change.record.context_hash, NO_USER, 0, 0, len(pairs), bits.sum(), np.packbits(bits))], ENTRY
    )
