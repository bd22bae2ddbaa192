"""Match a message against the marked messages, and choose the mark that decides its verdict."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import FIRST_TEXT_STAGE, STAGE_STARTS, Bags, Floats
from spamfilter.policy.result import Verdict
from spamfilter.store.lessons import NO_USER
from spamfilter.store.mark_table import BLOOM_BITS, Entries, MarkFlag, MarkTable, select_fingerprint
from spamfilter.store.table import CORRECTION, HAM, SPAM, Rows

MIN_SIMILARITY = 0.55  # The fraction of the longer text's word pairs that both texts have.
MIN_OPENING_SIMILARITY = 0.5  # The same for the first words, since a long signature says nothing about a message.
OPENING_WORD_COUNT = 43
_OPENING_END_PLACE = 2 * (FIRST_TEXT_STAGE + STAGE_STARTS.index(OPENING_WORD_COUNT))


def find_similar_marks(table: MarkTable, context_hash: int, bags: Bags, message_index: int) -> Entries | None:
    """Return the marks of which message `message_index` of `bags` is a near duplicate, newest first."""
    if (entries := table.find_entries(context_hash)) is None:
        return None
    message = bags.only([message_index])
    is_pair = select_fingerprint(message)
    pairs, opening_pairs = message.keys[is_pair], message.keys[is_pair & (message.places < _OPENING_END_PLACE)]
    if not len(opening_pairs):
        return None
    entries = entries[_estimate_containment(entries, opening_pairs) >= MIN_OPENING_SIMILARITY]
    shared_counts = _estimate_containment(entries, pairs) * len(pairs)
    entries = entries[shared_counts >= MIN_SIMILARITY * np.maximum(entries["pair_count"], len(pairs))]
    return entries if len(entries) else None


def _estimate_containment(entries: Entries, keys: NDArray[np.uint32]) -> Floats:
    """Return the fraction of `keys` in each entry, corrected for its Bloom filter's false positive rate."""
    bits = keys % BLOOM_BITS
    masks = (0x80 >> bits % 8).astype(np.uint8)
    hit_rates = np.count_nonzero(entries["bloom"][:, bits // 8] & masks, axis=1) / len(keys)
    false_positive_rates = entries["set_bit_count"] / (BLOOM_BITS + 1)
    containment: Floats = (hit_rates - false_positive_rates) / (1 - false_positive_rates)
    return containment


def choose_label(marks: Entries, user_hashes: Collection[int], model_hash: int | None) -> Verdict | None:
    """Return the label that `marks` give the message, or None if none applies to its recipient.

    `user_hashes` name the recipient, and `model_hash` the owner of the user model in use. That model's marks come
    first; then the newest of the recipient's and the administrator's; then the newest of other users'.
    """
    flags, owners = marks["flags"], marks["user_hash"]
    is_site_wide = flags & MarkFlag.SITE_WIDE != 0
    is_personal = (flags & MarkFlag.PERSONAL != 0) & np.isin(owners, list(user_hashes))
    in_own_model = (flags & MarkFlag.OWN_MODEL != 0) & (owners == model_hash)
    for applies in (in_own_model, is_personal | (is_site_wide & (owners == NO_USER)), is_site_wide):
        if applies.any():
            return "spam" if flags[applies.argmax()] & MarkFlag.SPAM else "ham"
    return None


def subtract_disputed_marks(
    rows: Rows, marks: Entries, user_hashes: Collection[int], repeats_offset: int | None
) -> None:
    """Remove other users' disputed `marks` from the message's `rows`, where even one count would decide the score."""
    for flags, user_hash, step in marks[["flags", "user_hash", "step"]].tolist():
        if flags & MarkFlag.DISPUTED and user_hash not in user_hashes:
            subtract_record(rows, "spam" if flags & MarkFlag.SPAM else "ham", step, repeats_offset)


def subtract_record(rows: Rows, label: str, step: int, repeats_offset: int | None = None) -> None:
    """Remove from `rows` a counted record that has about the same tokens.

    `repeats_offset` is the distance from a class's count column to its repeats column, if there is one.
    """
    column = SPAM if label == "spam" else HAM
    is_present = rows[:, column] > 0
    if repeats_offset:
        repeats = rows[:, column + repeats_offset]
        repeats[is_present] -= repeats[is_present] // rows[is_present, column]
    rows[is_present, column] -= 1
    rows[is_present, CORRECTION] -= step
