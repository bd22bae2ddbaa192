"""Choose the records that expire when a store is over its size limit."""

import time
from collections import defaultdict
from typing import NamedTuple

from spamfilter.settings.schema import DEFAULT_MAX_SIZE, Settings
from spamfilter.sources import Precedence
from spamfilter.store.database import LESSON_BYTES
from spamfilter.store.lessons import CATEGORIES, DEAD, PACKED_TOKEN_BYTES, SHARED_SCOPE
from spamfilter.store.store import Store

PROTECTED_DAYS = 90  # a person's lesson never expires sooner
MAX_OTHER_DATA_FRACTION = 0.5  # If users' models and an import take more of the limit, shared training is kept.


class Candidate(NamedTuple):
    id: int
    digest: bytes
    scope: str
    label: str
    precedence: int
    time: float
    is_counted: int
    step: int
    byte_count: int

    @property
    def is_shared(self) -> bool:
        return self.scope in (SHARED_SCOPE, CATEGORIES)


class ExpiryPlan(NamedTuple):
    candidates: list[Candidate]  # In order of expiry.
    is_limit_reachable: bool


def get_size_limit(store: Store, settings: Settings) -> int:
    return settings.store.max_size or store.ledger.head().max_size or DEFAULT_MAX_SIZE


def lasting_size(store: Store) -> int:
    """Without the dead lessons, which are on their way out."""
    query = f"SELECT sum({LESSON_BYTES}) FROM lessons JOIN tokens USING (id) WHERE state = {DEAD}"
    return store.size() - int(store.ledger.database.run(query)[0][0] or 0)


def plan_expiry(store: Store, limit: int, min_class_size: int) -> ExpiryPlan:
    """Return what may expire. Manual training is included only if expiry can bring `store` within `limit`."""
    query = f"SELECT {', '.join(Candidate._fields[:-1])}, {LESSON_BYTES} FROM lessons JOIN tokens USING (id)"
    records = list(map(Candidate._make, store.ledger.database.run(f"{query} WHERE state != {DEAD}")))
    user_bytes = sum(record.byte_count for record in records if not record.is_shared)
    other_bytes = user_bytes + store.overlay_size + 2 * len(store.view.imported.packed)
    cutoff_time, keeps_shared = time.time() - PROTECTED_DAYS * 86400, other_bytes > MAX_OTHER_DATA_FRACTION * limit
    automatic = [record for record in records if record.precedence == Precedence.AUTOMATIC]
    manual = [
        record
        for record in records
        if record.precedence != Precedence.AUTOMATIC
        and record.time < cutoff_time
        and not (keeps_shared and record.is_shared)
    ]
    class_sizes = dict(zip(store.view.layout.classes, store.view.totals.tolist(), strict=True))
    automatic = _select_spare(_sort_by_usefulness(automatic), class_sizes, min_class_size)
    candidates = automatic + _select_spare(_sort_by_usefulness(manual), class_sizes, min_class_size)
    # The remaining records' tokens, repeats included, bound the remaining vocabulary.
    token_count = (_sum_counted_bytes(records) - _sum_counted_bytes(candidates)) // PACKED_TOKEN_BYTES
    overlay_fraction = sum(record.byte_count for record in candidates if not record.is_shared) / max(user_bytes, 1)
    freed_bytes = sum(record.byte_count for record in candidates) + overlay_fraction * store.overlay_size
    is_reachable = lasting_size(store) - freed_bytes - store.estimate_index_savings(token_count) <= limit
    return ExpiryPlan(candidates if is_reachable else automatic, is_reachable)


def _sum_counted_bytes(records: list[Candidate]) -> int:
    return sum(record.byte_count for record in records if record.is_shared and record.is_counted)


def _sort_by_usefulness(records: list[Candidate]) -> list[Candidate]:
    """Interleave the classes in proportion. In each: uncounted records, then those with no step, oldest first."""
    classes = defaultdict(list)
    for record in sorted(records, key=lambda record: (record.is_counted, record.step != 0, record.id)):
        classes[record.is_shared, record.label].append(record)
    ranked = [((rank + 0.5) / len(group), record) for group in classes.values() for rank, record in enumerate(group)]
    return [record for _, record in sorted(ranked)]


def _select_spare(records: list[Candidate], class_sizes: dict[str, int], min_class_size: int) -> list[Candidate]:
    """Return the `records` that leave each shared class `min_class_size`, and subtract them from `class_sizes`."""
    selected = []
    for record in records:
        if record.is_shared and record.is_counted:
            if class_sizes.get(record.label, 0) <= min_class_size:
                continue
            class_sizes[record.label] -= 1
        selected.append(record)
    return selected
