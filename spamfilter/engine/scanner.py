"""The one path from a message to a result. It reads the index with no lock, no query and no write access."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from spamfilter.engine.explanation import Explanation, explain
from spamfilter.engine.model import Model
from spamfilter.errors import LockTimeoutError, NoStoreError, SpamfilterError
from spamfilter.policy.result import Result
from spamfilter.settings.schema import Settings
from spamfilter.store import files
from spamfilter.store.follower import current, next_check_after
from spamfilter.store.lock import LOCK_TIMEOUT_SECONDS
from spamfilter.store.overlay import DamagedOverlayError, Overlay
from spamfilter.store.overlay_follower import OverlayFollower
from spamfilter.store.overlays import read_overlay
from spamfilter.store.store import BRIEF_TIMEOUT_SECONDS, VIEW, Store
from spamfilter.store.view import View
from spamfilter.tokens.fields import Fields

log = logging.getLogger(__name__)


class Scanner:
    """Threads may share one. A `user` is a name from `scope_of`, or empty for the shared model."""

    def __init__(self, settings: Settings, repairs_index: bool = False) -> None:
        """`repairs_index` is for a process with no keeper: it verifies the index now and then, and repairs it."""
        self._settings, self._location, self._repairs_index = settings, settings.store.locate(), repairs_index
        self._path, self._view = self._location.folder / VIEW, View.empty()
        self._next_check_time = 0.0

    def get_model(self, user: str = "") -> Model:
        """Return the model as it is now, with `user`'s own on top. Without an index it is empty."""
        with files.explained(self._location.folder):
            view = self._get_view()
            if self._repairs_index and (time.monotonic() >= self._next_check_time or not view.inode):
                self._verify_index(view)
                view = self._get_view()
            return Model(view, self._get_overlay(user, view) if user else None, user)

    def classify(self, messages: Sequence[Fields], user: str = "") -> list[Result]:
        return self.get_model(user).classify(messages, self._settings.scoring)

    def explain(self, message: Fields, max_reasons: int | None, user: str = "") -> Explanation:
        return explain(self.get_model(user), message, self._settings.scoring, max_reasons)

    def update_index(self, create: bool = False, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> None:
        """Bring the index up to date if that is possible at once.

        Only without a usable index does this wait `timeout_seconds` for the lock, or raise the store's error.
        """
        with files.explained(self._location.folder):
            view = self._get_view()
        is_usable = bool(view.inode) and not view.is_corrupt()
        try:
            Store.open(self._settings, create, BRIEF_TIMEOUT_SECONDS if is_usable else timeout_seconds).close()
        except SpamfilterError as error:
            if not is_usable and not isinstance(error, NoStoreError):
                raise
            if is_usable and not isinstance(error, LockTimeoutError):
                log.warning("scoring from the index as it is: %s", str(error))

    def _get_view(self) -> View:
        self._view = view = current(self._view, self._path)
        return view

    def _verify_index(self, view: View) -> None:
        start_time = time.monotonic()
        if (
            self._location.url  # Other nodes may have learned.
            or not (view.inode and view.sound and view.layout.census >= self._settings.scoring.needs_census)
            or not OverlayFollower(self._location.folder).is_current(view)
            or view.is_corrupt()
        ):
            self.update_index()
        self._next_check_time = next_check_after(start_time)

    def _get_overlay(self, user: str, view: View) -> Overlay | None:
        try:
            return read_overlay(self._location.folder, user, view.layout)
        except DamagedOverlayError:
            if self._repairs_index:
                self.update_index()
                with suppress(DamagedOverlayError):
                    return read_overlay(self._location.folder, user, view.layout)
            log.warning("a user's model is damaged; the shared one scores their mail until it is rebuilt")
            return None
