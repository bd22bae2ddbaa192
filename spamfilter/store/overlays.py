"""The folder of users' overlays. A file is named by a keyed hash, so it names nobody and fits one store only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

from spamfilter.store import files
from spamfilter.store.lessons import CATEGORIES
from spamfilter.store.overlay import FINGERPRINT_MODULUS, POINTER, SMALL, DamagedOverlayError, Overlay, Run, merged
from spamfilter.store.view import Layout

USERS = "users"
OF_USERS = f"scope NOT IN ('', '{CATEGORIES}')"  # the SQL condition on their lessons
_MERGING_RATIO = 4  # each run is this many times the next newer one, so there are few


def name_of(scope: str, layout: Layout) -> str:
    return blake2b(f"{layout.key} {layout.census} {scope}".encode(), digest_size=16).hexdigest()


def read_overlay(store: Path, scope: str, layout: Layout) -> Overlay | None:
    """None if the user has no lessons. A damaged file is removed, which makes the store rebuild it."""
    path = f"{store}/{USERS}/{name_of(scope, layout)}"
    try:
        return _read(path)
    except DamagedOverlayError:
        with suppress(OSError):  # A reader may lack write access.
            Path(path).unlink()
        raise


def _read(path: str, folder: int | None = None, trust: bool = True) -> Overlay | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)
    except FileNotFoundError:
        return None
    try:
        return Overlay.read(descriptor, trust)
    finally:
        os.close(descriptor)


class Overlays:
    """The folder, opened for changing. Hold the store's lock. No link is followed, since root may be the writer."""

    def __init__(self, store: Path, descriptor: int) -> None:
        self._store, self._folder = store, descriptor

    @classmethod
    @contextmanager
    def open(cls, store: Path) -> Iterator["Overlays"]:
        files.make_folder(store / USERS, like_parent=True, create_parents=False)
        descriptor = os.open(store / USERS, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            yield cls(store, descriptor)
        finally:
            os.close(descriptor)

    def names(self) -> list[str]:
        return os.listdir(self._folder)  # noqa: PTH208 (it is a descriptor)

    def read(self, name: str, trust: bool = True) -> Overlay | None:
        return _read(name, self._folder, trust)

    def size(self, name: str) -> int:
        try:
            return os.stat(name, dir_fd=self._folder, follow_symlinks=False).st_size
        except FileNotFoundError:
            return 0

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self._folder)

    def rename(self, name: str, new_name: str) -> None:
        os.replace(name, new_name, src_dir_fd=self._folder, dst_dir_fd=self._folder)

    def add(self, name: str, run: Run, totals: tuple[int, int], fingerprint: int) -> None:
        """The arguments are differences. An overlay that is left with no lessons is removed."""
        if old := self.read(name):
            totals = old.totals[0] + totals[0], old.totals[1] + totals[1]
            fingerprint = (fingerprint + old.fingerprint) % FINGERPRINT_MODULUS
        if min(totals) < 0:
            raise DamagedOverlayError
        if not any(totals):
            self.remove(name)
        elif old and SMALL < old.size + run.size < 2 * old.runs[-1].size:
            newer = 0
            while newer < len(old.runs) - 1 and old.runs[newer].size < _MERGING_RATIO * run.size:
                run, newer = merged([old.runs[newer], run]), newer + 1
            if any(each.size > SMALL for each in old.runs[:newer]):
                self.read(name, trust=False)  # damage must not get a new checksum
            self._append(name, run.packed(old.offsets[newer], totals, fingerprint), old.size)
        else:
            if old and old.size > SMALL:
                self.read(name, trust=False)
            self._replace(name, (merged([*old.runs, run]) if old else run).packed(0, totals, fingerprint))

    def _append(self, name: str, run: bytearray, offset: int) -> None:
        with os.fdopen(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=self._folder), "wb") as file:
            file.seek(offset)
            file.write(run)
            file.flush()
            os.pwrite(file.fileno(), POINTER.pack(offset), 0)

    def _replace(self, name: str, run: bytearray) -> None:
        self.remove(draft := name + ".new")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._folder), "wb") as file:
            os.fchmod(file.fileno(), 0o660)
            files.give_away(file.fileno(), self._store)
            file.writelines([POINTER.pack(POINTER.size), run])
        self.rename(draft, name)
