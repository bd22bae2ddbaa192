"""The training log's records. A record is one message with one label; it has token hashes and no text.

Packed tokens are three arrays: the keys (uint32, little-endian), their repeats (uint8) and their places (uint8).
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import Bags

SHARED_SCOPE = ""
CATEGORIES = "/"  # the scope of named classes. A user's scope is their name.
PACKED_TOKEN_BYTES = 6
TOKEN_VERSION = 2  # Increase it with each new token kind. Version 1 has no places.
NO_USER = 0  # The `user_hash` of the administrator and of auto-learning.

# `state`: a message's newest record; an older one; one awaiting purge; an older one under other end users' only.
ACTIVE, REPLACED, DEAD, CANDIDATE = range(4)
# `standing`. The model contradicts a DISPUTED or LIMITED label; only the former is within its user's budget.
ACCEPTED, DISPUTED, LIMITED = range(3)
STANDING_NAMES = ("accepted", "disputed", "limited")


class Lesson(NamedTuple):
    """The field names are SQL columns, and their order is part of the backup format."""

    digest: bytes
    scope: str
    label: str
    source: str
    actor: str
    time: float
    message_id: str
    precedence: int
    user_hash: int
    sender_hash: int  # This and the next two are 0 if unknown.
    date_hash: int
    context_hash: int
    is_correction: int  # A mark that the model did not already predict with confidence.
    token_version: int
    standing: int
    step: int  # Added to the correction of each token while the record is counted.


class RecordHeader(NamedTuple):
    """The columns that decide whether and how much a record counts."""

    id: int
    digest: bytes
    scope: str
    label: str
    source: str
    precedence: int
    sender_hash: int
    context_hash: int
    user_hash: int
    state: int
    is_counted: int
    standing: int
    step: int


class Change(NamedTuple):
    """An increment to the index, with the record's current columns."""

    id: int
    sign: int  # Added to the count of each token: 1, 0 or -1.
    step: int  # Added to the correction of each token.
    record: RecordHeader
    tokens: bytes

    @property
    def size(self) -> int:
        return len(self.tokens) // PACKED_TOKEN_BYTES


def pack_tokens(bags: Bags) -> list[bytes]:
    keys, repeats, places = bags.keys.astype("<u4", copy=False).tobytes(), bags.repeats.tobytes(), bags.places.tobytes()
    return [
        keys[4 * start : 4 * end] + repeats[start:end] + places[start:end]
        for start, end in pairwise(bags.offsets.tolist())
    ]


def unpack_tokens(packed_records: Sequence[bytes]) -> Bags:
    sizes = [len(packed) // PACKED_TOKEN_BYTES for packed in packed_records]

    def join_array(start: int, end: int) -> bytes:
        return b"".join([packed[start * size : end * size] for packed, size in zip(packed_records, sizes, strict=True)])

    return Bags(
        keys=np.frombuffer(join_array(0, 4), "<u4"),
        repeats=np.frombuffer(join_array(4, 5), np.uint8),
        places=np.frombuffer(join_array(5, 6), np.uint8),
        offsets=np.cumsum([0, *sizes]),
    )


def expand_steps(changes: Sequence[Change]) -> NDArray[np.int32]:
    """Return the increment to the correction of each token of each change."""
    return np.array([change.step for change in changes], np.int32).repeat([change.size for change in changes])
