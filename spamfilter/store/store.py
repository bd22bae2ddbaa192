"""A ledger with the view that follows it. The ledger is written first, so a failure never loses a lesson."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from typing import Literal, Self

from spamfilter.errors import DiskFullError, NoStoreError, StoreError, TemporaryError, UnavailableError
from spamfilter.settings.location import Location
from spamfilter.settings.schema import Settings, UserSettings
from spamfilter.sources import OWN_VERDICT, Precedence
from spamfilter.store import files
from spamfilter.store.database import Database
from spamfilter.store.fit_state import CONVERTED
from spamfilter.store.follower import Follower, current
from spamfilter.store.ledger import Ledger, check_format, read_format
from spamfilter.store.lessons import CATEGORIES, SHARED_SCOPE
from spamfilter.store.lock import LOCK, LOCK_TIMEOUT_SECONDS, Lock
from spamfilter.store.migration import open_ledger
from spamfilter.store.overlay import DamagedOverlayError, Overlay
from spamfilter.store.overlay_follower import OverlayFollower
from spamfilter.store.overlays import read_overlay
from spamfilter.store.position import POSITION, advancing
from spamfilter.store.refit import compute_fit, save_fit
from spamfilter.store.schema import FORMAT
from spamfilter.store.sqlite import SQLite
from spamfilter.store.view import View

log = logging.getLogger(__name__)

LEDGER, VIEW, OWN_VIEW = "ledger.sqlite", "view", "own-view"
BRIEF_TIMEOUT_SECONDS = 0.25  # For the lock, where the work can be left to another process or a later try.
_IN_MAIN_VIEW = f"(scope IN ('', '{CATEGORIES}') OR precedence = {Precedence.MARK.value})"
_IN_OWN_VIEW = f"scope = '' AND (source = '{OWN_VERDICT}' OR is_correction = 1)"


def exists(location: Location) -> bool:
    """False if there is room for one. A path that holds something else is refused. A database is not asked."""
    folder = location.folder
    with files.explained(folder):
        try:
            names = {path.name for path in folder.iterdir()}
        except FileNotFoundError:
            names = set()
    if location.url or names & {LEDGER, VIEW}:
        return True
    if other := sorted(name for name in names - {LOCK, "lost+found"} if not name.startswith((".", "postgresql-"))):
        raise StoreError(f"{folder} is not a store (it holds {other[0]}); give --store a new or empty folder")
    return False


def _postgresql(url: str) -> Database:
    try:
        from spamfilter.store.postgresql import PostgreSQL
    except ImportError as error:
        raise UnavailableError("a PostgreSQL store needs psycopg; run `pip install 'psycopg[binary]'`") from error
    return PostgreSQL(url)


class Store:
    def __init__(
        self,
        location: Location,
        census: bool = False,
        users: UserSettings = Settings.users,
        create: bool = True,
        lock_timeout_seconds: float = LOCK_TIMEOUT_SECONDS,
        access: Literal["write", "remove", "read"] = "write",
    ) -> None:
        """`census` asks for a view that serves the textbook methods.

        With `access` "remove", a full disk may leave the views behind the ledger. With "read", this takes no lock and
        writes nothing, except to migrate an older store.
        """
        self.location, self.users, self.is_open, self._access = location, users, True, access
        self._writing, self._lock_timeout_seconds = False, lock_timeout_seconds
        self.is_index_stale = False
        self.folder = folder = location.folder
        self._shared = Follower(folder / VIEW, _IN_MAIN_VIEW, census, is_main=True)
        self._own = Follower(folder / OWN_VIEW, _IN_OWN_VIEW)
        self._followers = self._shared, self._own
        self._overlays = OverlayFollower(folder)
        with ExitStack() as self._resources, files.explained(folder):
            if not (exists(location) or create):
                raise NoStoreError(location.name)
            if access == "read":
                self._open_for_reading()
            else:
                self._open_for_writing(create)
            self._resources = self._resources.pop_all()

    @classmethod
    def open(
        cls,
        settings: Settings,
        create: bool = True,
        lock_timeout_seconds: float = LOCK_TIMEOUT_SECONDS,
        access: Literal["write", "remove", "read"] = "write",
    ) -> Self:
        location, census = settings.store.locate(), settings.scoring.needs_census
        return cls(location, census, settings.users, create and access == "write", lock_timeout_seconds, access)

    def _open_for_writing(self, create: bool) -> None:
        database = self._connect(create) if self.location.url else None  # first, so that a wrong URL leaves no folder
        files.make_folder(self.folder, like_parent=bool(self.location.url))
        self._lock = self._resources.enter_context(closing(Lock(self.folder, self._lock_timeout_seconds)))
        with self._excluding_neighbours():
            database = database or self._connect(create)
            self._file_ids = self._get_file_ids()
            self.ledger = open_ledger(database, self.users.local_domains)
            self._finish_conversion()

    def _open_for_reading(self) -> None:
        database = self._connect(create=False)
        if not database.has_table("store"):  # Its creator has not committed yet.
            raise NoStoreError(self.location.name)
        if (store_format := read_format(database)) < FORMAT:
            Store(self.location, users=self.users, create=False).close()
        else:
            check_format(database, store_format)
        self.ledger = Ledger(database)
        for follower in self._followers:
            follower.view = current(follower.view, follower.path)
        self._overlays.is_current(self.view)

    def _connect(self, create: bool) -> Database:
        database = _postgresql(self.location.url) if self.location.url else self._sqlite()
        self._resources.callback(database.close)
        if self.location.url and not (create or database.has_table("store")):
            raise NoStoreError(self.location.name)
        return database

    def _finish_conversion(self) -> None:
        """Fit records from format 1, and update the views. The shared fit is first, so no view has the old steps."""
        if SHARED_SCOPE in self.ledger.fits.find_scopes(CONVERTED):
            fit = compute_fit(self.ledger, SHARED_SCOPE, self.view)
            with self.ledger.database.writing():
                save_fit(self.ledger, fit)
        self.follow()
        self.refit_models(CONVERTED)

    def refit_models(self, condition: str, skip_leased: bool = False) -> int:
        """Fit the models that meet an SQL `condition` from `fit_state`, and return their number.

        `skip_leased` leaves out those that another process is fitting.
        """
        scopes = self.ledger.fits.find_scopes(condition, skip_leased)
        if is_shared_due := SHARED_SCOPE in scopes:
            with self.writing(durable=False) as ledger:
                ledger.fits.take_lease(SHARED_SCOPE)
            self._refit_model(SHARED_SCOPE)
            scopes = self.ledger.fits.find_scopes(f"scope != '' AND {condition}")  # That fit may have outdated more.
        for scope in scopes:
            self._refit_model(scope)
        return len(scopes) + int(is_shared_due)

    def _refit_model(self, scope: str) -> None:
        is_saved = False
        while not is_saved:
            fit = compute_fit(self.ledger, scope, self.fresh_view())
            with self.writing(durable=False) as ledger:
                is_saved = save_fit(ledger, fit) or not ledger.fits.get_state(scope).change_count

    def _sqlite(self) -> Database:
        path = self.folder / LEDGER
        if (self.folder / VIEW).exists() and not (path.exists() and path.stat().st_size > 1):  # SQLite: 1 is empty
            raise StoreError(f"{path} is missing or empty; move the store aside, then restore a backup or train anew")
        if self._access != "read":
            files.ensure(path)
        return SQLite(path, self._access == "read", self._lock_timeout_seconds)

    @property
    def view(self) -> View:
        return self._shared.view

    @property
    def own_view(self) -> View:
        """The part of `view` from our own verdicts and corrective marks, which has no say in auto-learning."""
        return self._own.view

    def close(self) -> None:
        self.is_open = False
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _excluding_neighbours(self) -> AbstractContextManager[None]:
        """A cluster's writers take turns in the database, and must not hold the folder while they wait for it."""
        return nullcontext() if self.location.url else self._lock.held()

    @contextmanager
    def writing(self, durable: bool = True) -> Iterator[Ledger]:
        """One transaction. The view is up to date when it starts, and again when it has ended."""
        with self._excluding_neighbours():
            self.follow()
            with self.ledger.database.writing(durable):
                if self.location.url:
                    self._follow()  # others wrote while this waited for its turn
                self._writing = True
                try:
                    yield self.ledger
                finally:
                    self._writing = False
            self.follow()

    def follow(self) -> None:
        with self.ledger.database.reading():
            self._follow()

    def fresh_view(self) -> View:
        """With all that any process has learned."""
        self._shared.view = current(self.view, self._shared.path, writable=True)
        if not self.view.inode or time.monotonic() >= self._shared.next_check:
            self.follow()
        return self.view

    def overlay(self, scope: str) -> Overlay | None:
        """What a user's lessons add to `view`, if they have any. It may be called inside `writing`."""
        if scope in ("", CATEGORIES):
            return None
        with files.explained(self.folder):
            try:
                return read_overlay(self.folder, scope, self.view.layout)
            except DamagedOverlayError:
                self._overlays.next_check = 0
                if self._writing:
                    with self._lock_indexes():
                        (self.folder / POSITION).unlink(missing_ok=True)  # this transaction may yet be rolled back
                        self._overlays.follow(self.ledger, self.ledger.head(), self.view.layout)
                else:
                    self.follow()
                return read_overlay(self.folder, scope, self.view.layout)

    @property
    def replaced(self) -> bool:
        """The folder was moved or deleted since this was opened."""
        return self._get_file_ids() != self._file_ids

    def _get_file_ids(self) -> list[tuple[int, int] | None]:
        return [files.get_file_id(self.folder / name) for name in (LOCK, LEDGER)]

    @contextmanager
    def _lock_indexes(self) -> Iterator[None]:
        with self._lock.held():
            if self.replaced:  # The paths now name another store's files.
                raise TemporaryError(f"the store {self.folder} was replaced while it was open; try again")
            yield

    def reserve_index_space(self, token_count: int, mark_count: int) -> None:
        """Grow the main view before a commit, so that a full disk refuses the commit and leaves the view current."""
        with self._lock_indexes():
            view = current(self.view, self._shared.path, writable=True)  # A cluster's neighbour may have replaced it.
            if view.inode:
                self._shared.view = view.with_room(self._shared.path, token_count, mark_count)

    def compact_indexes(self) -> None:
        with self._lock_indexes():
            self.follow()
            for follower in self._followers:
                follower.view = follower.view.compact(follower.path)

    def estimate_index_savings(self, token_count: int) -> int:
        """Return the bytes that compaction would free if the vocabulary were at most `token_count`."""
        return sum(follower.view.compute_savings(token_count) for follower in self._followers)

    def scrub(self) -> None:
        """Leave no trace of deleted rows in the database's files."""
        with self._excluding_neighbours():
            self.ledger.database.scrub()

    @property
    def overlay_size(self) -> int:
        return self._overlays.size

    def sync(self) -> None:
        """Make every earlier transaction durable."""
        with self.writing() as ledger:
            ledger.touch()

    def seal(self) -> None:
        with self._lock_indexes():
            self.follow()
            for follower in self._followers:
                follower.view.seal()

    def _follow(self) -> None:
        """A transaction's moment is that of its first query, so no neighbour has taken the views beyond it."""
        try:
            with self._lock_indexes(), files.explained(self.folder):
                head = self.ledger.head()
                with advancing(self.folder, self.ledger, head) if self.location.url else nullcontext(False) as anew:
                    for follower in self._followers:
                        follower.follow(self.ledger, head, anew)
                    self._overlays.follow(self.ledger, head, self.view.layout, anew)
            self.is_index_stale = False
        except DiskFullError:
            if self._access != "remove":
                raise
            self.is_index_stale = True

    def size(self) -> int:
        return self.ledger.get_size() + self._overlays.size + sum(follower.view.size for follower in self._followers)
