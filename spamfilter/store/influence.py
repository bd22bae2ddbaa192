"""The rules that limit one end user's influence on the shared model. docs/feedback.md gives the reasons."""

import math
from collections.abc import Callable, Container, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from spamfilter.sources import Precedence
from spamfilter.store.ledger import Ledger
from spamfilter.store.lessons import DISPUTED, LIMITED, NO_USER, RecordHeader
from spamfilter.store.schema import IN_SHARED_BY_END_USER
from spamfilter.store.stacks import Stack, get_candidates
from spamfilter.tokens.fields import EMPTY_FIELDS
from spamfilter.tokens.hashing import Hasher

DISPUTED_LABEL_BUDGET = 5
MIN_REFERENCE_MESSAGES = 50  # Of each class. A smaller model contradicts nobody.
MIN_MARGINS = {"ham": -0.3, "spam": -0.1}  # A label whose margin is lower is contradicted.
MIN_ONLY_USER_FRACTION = 0.5

CountHam = Callable[[NDArray[np.uint32]], NDArray[np.int32]]


def is_contradicted(label: str, margin: float) -> bool:
    return margin < MIN_MARGINS[label]


def count_other_users(ledger: Ledger, user_hash: int) -> int:
    """Return how many end users besides `user_hash` have labels in the shared model."""
    query = f"SELECT count(DISTINCT user_hash) FROM lessons WHERE {IN_SHARED_BY_END_USER} AND user_hash != ?"
    return int(ledger.database.run(query, [user_hash])[0][0])


def is_main_recipient(key: bytes, user: str, count_ham: CountHam, ham_total: int) -> bool:
    """Return whether most learned ham names `user` in To or Cc. `count_ham` maps token keys to their ham counts."""
    bags = Hasher(key).bags([EMPTY_FIELDS._replace(recipient=user)])
    word_keys = bags.keys[bags.places % 2 == 0]
    return len(word_keys) > 0 and bool(count_ham(word_keys).min() > MIN_ONLY_USER_FRACTION * ham_total)


class Votes:
    """Which end users gave which label to each message, and to each context (see `hash_context`)."""

    def __init__(self, records: Iterable[RecordHeader], user_count: int) -> None:
        """`records` are in order of id. A larger site, by `user_count`, needs more users to agree."""
        self._quorum = 2 if user_count <= 2 else max(3, 1 + math.ceil(math.log10(user_count)))
        self._voters: dict[tuple[str, bytes | int], set[int]] = {}
        newest = {(record.user_hash, record.digest): record for record in records if record.user_hash != NO_USER}
        for record in newest.values():
            for subject in _list_subjects(record):
                self._voters.setdefault((record.label, subject), set()).add(record.user_hash)

    def is_seconded(self, record: RecordHeader) -> bool:
        """Return whether another user gives `record`'s label to the same message or context."""
        return any(len(self._voters.get((record.label, subject), ())) > 1 for subject in _list_subjects(record))

    def has_quorum(self, record: RecordHeader) -> bool:
        """Return whether enough users give `record`'s label, less those who give the other one."""
        opposite_label = "ham" if record.label == "spam" else "spam"
        for subject in _list_subjects(record):
            supporters = self._voters.get((record.label, subject), set())
            opponents = self._voters.get((opposite_label, subject), set())
            supporter_count = len(supporters) + int(record.user_hash not in supporters)
            if supporter_count - len(opponents) >= self._quorum:
                return True
        return False


def _list_subjects(record: RecordHeader) -> list[bytes | int]:
    return [record.digest, record.context_hash] if record.sender_hash else [record.digest]


def opposes_administrator(label: str, stack: Stack) -> bool:
    """Return whether the administrator has marked the message of `stack` with a label other than `label`."""
    return any(
        record.user_hash == NO_USER and record.precedence == Precedence.MARK and record.label != label
        for record in get_candidates(stack)
    )


def spend_budget(
    records: Sequence[RecordHeader], overruled_ids: Container[int], already_disputed: Sequence[RecordHeader] = ()
) -> dict[int, int]:
    """Return the standing of each of one user's contradicted `records`, by id. A sender may use the budget once."""
    senders = [record.sender_hash for record in already_disputed]
    standings = {}
    for record in records:
        is_repeat = record.sender_hash != 0 and record.sender_hash in senders
        if len(senders) < DISPUTED_LABEL_BUDGET and not is_repeat and record.id not in overruled_ids:
            senders.append(record.sender_hash)
            standings[record.id] = DISPUTED
        else:
            standings[record.id] = LIMITED
    return standings
