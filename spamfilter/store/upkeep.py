"""Keep a store bounded: purge what no view needs any more, and past its limit compact the views and expire records.

The work comes in steps of one short transaction, so that the daemon can learn between them.
"""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence

from spamfilter.settings.schema import Settings
from spamfilter.store.expiry import Candidate, get_size_limit, lasting_size, plan_expiry
from spamfilter.store.ledger import PAGE, Ledger
from spamfilter.store.store import Store

log = logging.getLogger(__name__)

_ROUND_SECONDS = 60
_UNREACHABLE_ROUND_SECONDS = 600  # Planning reads every record's header.
_GRACE_SECONDS = 3600  # for other machines to follow a change. This one's views have, once `Store.writing` begins.
_HEADROOM_FRACTION = 0.01  # Of the ledger: freed beyond the limit, so that the next record starts no new round.
_STEP_FRACTION = 0.05  # Of the candidates: the most that expires before the size is measured again.


class Upkeep:
    """For a process that stays: call `step` often, and a round begins once a minute."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._steps, self._due = _round(store, settings, is_daemon=True), 0.0

    def step(self) -> None:
        """After an exception, the next call starts a new round."""
        if time.monotonic() >= self._due:
            steps, self._steps = self._steps, _round(self._store, self._settings, is_daemon=True)
            try:
                next(steps)
                self._steps = steps
            except StopIteration as end:
                self._due = time.monotonic() + (_UNREACHABLE_ROUND_SECONDS if end.value is False else _ROUND_SECONDS)

    def close(self) -> None:
        self._steps.close()


def keep_up(store: Store, settings: Settings) -> None:
    """A whole round."""
    for _ in _round(store, settings, is_daemon=False):
        pass


def purging(store: Store, before: float) -> Iterator[None]:
    while any(store.ledger.purgeable(before)):
        with store.writing(durable=False) as ledger:
            ledger.purge(before)
        yield


def _round(store: Store, settings: Settings, is_daemon: bool) -> Generator[None, None, bool]:
    """Return False if the store is over a limit that expiry cannot reach."""
    before = time.time() - _GRACE_SECONDS if store.ledger.database.shared else math.inf
    yield from purging(store, before)
    stored_limit = store.ledger.head().max_size
    if settings.store.max_size not in (None, stored_limit):
        with store.writing(durable=False) as ledger:
            ledger.database.run("UPDATE store SET max_size = ?", [settings.store.max_size])
    limit = get_size_limit(store, settings)
    # A store from format 1 has no stored limit, and its daemon may have a larger one than this command's default.
    if not (is_daemon or stored_limit or settings.store.max_size) or (start_size := lasting_size(store)) <= limit:
        return True
    store.compact_indexes()
    labels: Counter[str] = Counter()
    expired_count, size = store.ledger.head().expired, lasting_size(store)
    candidates, is_reachable = (
        plan_expiry(store, limit, settings.scoring.least_messages) if size > limit else ([], True)
    )
    queue, max_count = deque(candidates), min(PAGE, math.ceil(_STEP_FRACTION * len(candidates)))
    target = limit - _HEADROOM_FRACTION * store.ledger.get_size()
    try:
        while queue and size > target:
            page = _take_page(queue, size - target, max_count)
            with store.writing(durable=False) as ledger:
                if ledger.head().expired != expired_count + labels.total():  # Another node is expiring.
                    break
                _expire_records(ledger, page)
            labels.update(candidate.label for candidate in page)
            yield from purging(store, before)
            store.compact_indexes()
            yield
            size = lasting_size(store)
    finally:  # An interrupted round is logged too.
        _log_round(labels, start_size, size, limit, is_reachable)
    return is_reachable


def _take_page(queue: deque[Candidate], byte_count: float, max_count: int) -> list[Candidate]:
    page: list[Candidate] = []
    while queue and byte_count > 0 and len(page) < max_count:
        page.append(queue.popleft())
        byte_count -= page[-1].byte_count
    return page


def _expire_records(ledger: Ledger, candidates: Sequence[Candidate]) -> None:
    """Remove `candidates`, and the older records under a counted one, so that none of those counts again."""
    records = {
        record
        for candidate in candidates
        for record in ledger.get_stacks(candidate.scope, [candidate.digest]).get(candidate.digest, ())
        if record.id == candidate.id or (candidate.is_counted and record.id < candidate.id)
    }
    ledger.remove_records(records)
    ledger.database.run("UPDATE store SET expired = expired + ?", [len(candidates)])


def _log_round(labels: Counter[str], start_size: int, end_size: int, limit: int, is_reachable: bool) -> None:
    counts = ", ".join(f"{count} {label}" for label, count in sorted(labels.items())) or "no records"
    text = f"expired {counts}: the store went from {start_size} to {end_size} bytes, with a limit of {limit}"
    if not is_reachable:
        log.warning("%s that expiry cannot reach; raise store.max_size", text)
    else:
        log.log(logging.WARNING if labels else logging.INFO, "%s", text)
