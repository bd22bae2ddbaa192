"""How far a store's training has come, and how full it is."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from spamfilter.engine.model import Model
from spamfilter.engine.teacher import LABELS
from spamfilter.errors import AccessError, DiskFullError, LockTimeoutError, NoStoreError
from spamfilter.policy.users import scope_of
from spamfilter.settings.schema import DEFAULT_MAX_SIZE, Settings
from spamfilter.store.expiry import get_size_limit, lasting_size
from spamfilter.store.lessons import ACTIVE, CATEGORIES
from spamfilter.store.lock import LOCK_TIMEOUT_SECONDS
from spamfilter.store.schema import AUTOMATIC
from spamfilter.store.store import BRIEF_TIMEOUT_SECONDS, Store


class Status(NamedTuple):
    store: str
    ham: int
    spam: int
    ready: bool
    missing: dict[str, int]  # messages still to learn, by label
    size: int  # bytes
    limit: int
    over_limit: bool
    expired: int
    auto_learned: int
    users: int
    categories: dict[str, int]
    user: dict[str, int] | None  # the messages in the own model of the user asked about, by label
    imported: dict[str, float] | None = None  # from SpamAssassin: ham, spam, tokens, and the weight that is left
    limited: int = 0  # End users' labels that are kept but not counted.

    @property
    def advice(self) -> str:
        lacking = " and ".join(f"{count} more {label}" for label, count in self.missing.items())
        return lacking and f"learn {lacking} with `spamfilter train`"


def existing_store(settings: Settings) -> Store:
    """For work that makes no sense on a new one, so that a mistyped path is not taken for an empty store."""
    return Store.open(settings, create=False)


def open_for_reading(settings: Settings) -> Store:
    """Return the existing store, without a lock or write access."""
    return Store.open(settings, access="read")


def try_update_index(settings: Settings) -> None:
    """Repair or update the index, unless the store is missing, locked or not writable."""
    with suppress(NoStoreError, LockTimeoutError, DiskFullError, AccessError):
        Store.open(settings, False, BRIEF_TIMEOUT_SECONDS).close()


def status_of(settings: Settings, user: str = "", lock_timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> Status:
    location, limit = settings.store.locate(), settings.store.max_size or int(DEFAULT_MAX_SIZE)
    scope = scope_of(user, settings.users.local_domains)
    counts: Counter[tuple[str, str]] = Counter()  # by scope and label
    size = lasting = expired = automatic = limited = 0
    imported, trained = None, False
    with (
        suppress(NoStoreError),
        Store.open(settings, False, lock_timeout_seconds, "read") as store,
        store.ledger.database.reading(),
    ):
        limit = get_size_limit(store, settings)
        size, lasting, expired = store.size(), lasting_size(store), store.ledger.head().expired
        model, (ham, spam, tokens, _) = Model(store.view), store.view.layout.imported
        limited = store.ledger.count_limited_labels()
        if tokens:
            imported = {"ham": ham, "spam": spam, "tokens": tokens, "weight": model.import_weight}
            trained = model.is_trained(settings.scoring)
        for whose, label, count, unattended in store.ledger.database.run(
            f"SELECT scope, label, count(*), count(*) FILTER (WHERE {AUTOMATIC}) FROM lessons "
            f"WHERE state = {ACTIVE} GROUP BY scope, label ORDER BY scope, label"
        ):
            counts[whose, label] = count
            automatic += unattended
    least = settings.scoring.least_messages
    missing = {label: least - counts["", label] for label in LABELS if counts["", label] < least and not trained}
    return Status(
        store=location.name,
        ham=counts["", "ham"],
        spam=counts["", "spam"],
        ready=not missing,
        missing=missing,
        size=size,
        limit=limit,
        over_limit=lasting > limit,
        expired=expired,
        auto_learned=automatic,
        users=len({whose for whose, _ in counts} - {"", CATEGORIES}),
        categories={label: count for (whose, label), count in counts.items() if whose == CATEGORIES},
        user={label: counts[scope, label] for label in LABELS} if scope else None,
        imported=imported,
        limited=limited,
    )
