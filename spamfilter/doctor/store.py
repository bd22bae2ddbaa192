"""Is the store whole, has it learned enough, and is it the one that the daemon uses?"""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from spamfilter.doctor.findings import Finding, ok, problem, warning
from spamfilter.engine.status import open_for_reading, status_of
from spamfilter.errors import LockTimeoutError
from spamfilter.settings.schema import Settings
from spamfilter.store import files, imported
from spamfilter.store.bursts import find_bursts
from spamfilter.store.expiry import plan_expiry
from spamfilter.store.ledger import Ledger
from spamfilter.store.lock import LOCK, Lock
from spamfilter.store.store import OWN_VIEW, VIEW, exists
from spamfilter.store.view import View

_MAX_REPORTED_BURSTS = 20
_LOPSIDED = 10  # docs/accuracy.md measures the cost at this ratio


def integrity(settings: Settings, seconds: float) -> Iterator[Finding]:
    location = settings.store.locate()
    with open_for_reading(settings) as store:
        yield _read_through(store.ledger, time.monotonic() + seconds)
    if not all(_is_whole(location.folder / name) for name in (VIEW, OWN_VIEW)):
        fix = "run `spamfilter status`, which rebuilds it"
        yield warning(f"a view in {location.folder} is missing, damaged or from before a reboot", fix)


def _read_through(ledger: Ledger, deadline: float) -> Finding:
    """Reading tests checksums, and raises if one fails."""
    database, count = ledger.database, 0
    with database.reading():
        database.check()
        imported.load(database)
        for count, _ in enumerate(ledger.kept(), 1):
            if time.monotonic() > deadline:
                return ok(f"{database.name}: the first {count} lessons are sound; a longer --timeout reads more")
    return ok(f"{database.name}: all {count} lessons are sound")


def _is_whole(path: Path) -> bool:
    with files.explained(path.parent):
        view = View.open(path)
        return bool(view and (view.is_changing or view.sound) and not view.is_corrupt())


def check_lock(settings: Settings, timeout_seconds: float) -> Iterator[Finding]:
    directory = settings.store.locate().folder
    try:
        if (directory / LOCK).exists():
            with closing(Lock(directory, timeout_seconds)) as lock, lock.held():
                pass
    except LockTimeoutError as error:
        cause, _, fix = str(error).rpartition("; ")
        yield warning(f"training is blocked: {cause}", fix)


def training(settings: Settings) -> Iterator[Finding]:
    status = status_of(settings)
    counts = f"{status.ham} ham and {status.spam} spam"
    (few, scarce), (many, _) = sorted([(status.ham, "ham"), (status.spam, "spam")])
    if not status.ready:
        yield problem(f"{counts}, so mail is tagged `untrained`", status.advice)
    elif status.imported:
        yield ok(f"{counts}, and an import from SpamAssassin")
    elif many > _LOPSIDED * few:
        fix = f"learn at least {-(-many // _LOPSIDED) - few} more {scarce} with `spamfilter train`"
        yield warning(f"{counts}: over {_LOPSIDED} to 1, which costs accuracy", fix)
    else:
        yield ok(counts)
    if status.over_limit:
        with open_for_reading(settings) as store:
            is_reachable = plan_expiry(store, status.limit, settings.scoring.least_messages).is_limit_reachable
        outlook = "training will expire" if is_reachable else "expiry cannot reach it"
        text = f"the store is over its limit ({status.size} of {status.limit} bytes), and {outlook}"
        yield warning(text, "raise store.max_size, or take lessons back with `spamfilter undo`")


def check_bursts(settings: Settings) -> Iterator[Finding]:
    with open_for_reading(settings) as store:
        bursts = find_bursts(store.ledger)
    for burst in bursts[:_MAX_REPORTED_BURSTS]:
        yield warning(
            f"a burst of {burst.label_count} labels by {burst.user} has {burst.contradicted_count} contradicted",
            f"remove them with `{burst.format_undo_command()}`, or keep them with `confirm` in place of `undo`",
        )


def in_use(settings: Settings) -> Iterator[Finding]:
    """For when a daemon answers. It keeps a socket in its store's folder."""
    location = settings.store.locate()
    if not (exists(location) and location.is_served):
        fix = "give it and your commands one store.location, or it never sees what you teach"
        yield warning(f"it does not seem to use {location.folder}", fix)
