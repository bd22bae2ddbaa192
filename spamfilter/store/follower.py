"""Keep one view in step with the ledger, and rebuild it when it cannot be trusted. Hold the store's lock."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path

from spamfilter.errors import DiskFullError
from spamfilter.store import files
from spamfilter.store.imported import Imported, load
from spamfilter.store.ledger import Head, Ledger
from spamfilter.store.lessons import CATEGORIES, SHARED_SCOPE, Change
from spamfilter.store.mark_table import MIN_MARK_SLOTS, is_mark
from spamfilter.store.view import Layout, View, slots_for

_CHECKING_SHARE = 0.01  # of the time that a store is open, at most, goes on checking a view for damage


def next_check_after(start: float) -> float:
    """When to repeat the check that began at `start` and has just ended."""
    return start + max((time.monotonic() - start) / _CHECKING_SHARE, 1)


def current(view: View, path: Path, writable: bool = False) -> View:
    """The view that is at `path` now, which is mostly the one in hand. It needs no lock."""
    try:
        found = os.stat(path)  # noqa: PTH116 (this is on every message's way)
        if found.st_ino == view.inode and found.st_size == view.size:  # reading past a cut would be a SIGBUS
            return view
    except FileNotFoundError:
        return View.empty()
    return View.open(path, writable) or View.empty()


class Follower:
    def __init__(self, path: Path, lessons: str, census: bool = False, is_main: bool = False) -> None:
        """`lessons` is the SQL condition on those that the view takes. The main view also has marks and imports."""
        self.path, self._lessons, self._census, self._is_main = path, lessons, census, is_main
        self.view = View.empty()
        self.next_check = 0.0

    def follow(self, ledger: Ledger, head: Head, anew: bool = False) -> None:
        self.view = view = current(self.view, self.path, writable=True)
        if anew or not (view.inode and view.sound and self._fits(view, head) and self._passes_check(view)):
            self._rebuild(ledger, head)
        elif view.sequence < head.sequence and not (
            view.sequence < head.fit_sequence and self._apply_to_copy(ledger, head)
        ):
            pages = ledger.changes(view.sequence, head.sequence, self._lessons)
            self.view = self._apply_pages(ledger, view, self.path, pages)

    def _apply_to_copy(self, ledger: Ledger, head: Head) -> bool:
        """Apply the pending changes atomically. Return False if the disk has no room for a copy of the view."""
        try:
            with files.explained(self.path.parent), self._replace_atomically() as draft:
                pages = ledger.changes(self.view.sequence, head.sequence, self._lessons)
                self.view = self._apply_pages(ledger, self.view.copy_to(draft), draft, pages)
        except DiskFullError:
            return False
        return True

    def _fits(self, view: View, head: Head) -> bool:
        return (
            (view.layout.key, tuple(view.layout.classes[2:])) == (head.key.hex(), head.categories)
            and view.layout.census >= self._census
            and head.horizon <= view.sequence <= head.sequence
        )

    def _passes_check(self, view: View) -> bool:
        if (start := time.monotonic()) < self.next_check:
            return True
        if intact := view.intact():
            self.next_check = next_check_after(start)
        return intact

    def _rebuild(self, ledger: Ledger, head: Head) -> None:
        """Readers go on with the old view until the new one is whole."""
        ledger.database.check()
        census = self._census or self.view.layout.census
        imported = load(ledger.database) if self._is_main else Imported()
        classes = ("ham", "spam", *head.categories)
        mark_slots = MIN_MARK_SLOTS if self._is_main else 0
        layout = Layout(
            head.key.hex(), classes, census, slots_for(0), imported=imported.summary(), mark_slots=mark_slots
        )
        with self._replace_atomically() as draft:
            with View.building(draft, layout, imported) as view:
                pass
            pages = chain(ledger.read_records(self._lessons), [[]])  # The empty page sets an empty view's sequence.
            self.view = self._apply_pages(ledger, view, draft, zip(pages, repeat(head.sequence)))

    @contextmanager
    def _replace_atomically(self) -> Iterator[Path]:
        """Yield a temporary path that replaces the view on success."""
        temporary_path = self.path.with_name(self.path.name + ".draft")
        try:
            yield temporary_path
            temporary_path.replace(self.path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _apply_pages(self, ledger: Ledger, view: View, path: Path, pages: Iterable[tuple[list[Change], int]]) -> View:
        """Return `view`, or its larger replacement at `path`, with each page of changes and its sequence applied."""
        limited_count = ledger.count_limited_labels() if self._is_main else 0
        for page, sequence in pages:
            marks = list(filter(is_mark, page)) if self._is_main else []
            added = [change for change in page if change.sign > 0 and change.record.scope in (SHARED_SCOPE, CATEGORIES)]
            view = view.with_room(path, sum(change.size for change in added), view.marks.count_new_entries(marks))
            with view.changing(sequence):
                view.apply(page)
                view.apply_marks(marks)
                view.limited_count = limited_count
        return view
