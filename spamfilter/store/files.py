"""Files in a store's folder: private to its owner and group, whoever makes them."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spamfilter.errors import AccessError, DiskFullError, StoreError

DISK_FULL_ERRNOS = (errno.EFBIG, errno.ENOSPC, errno.EDQUOT)


def make_folder(path: Path, like_parent: bool = False, create_parents: bool = True) -> None:
    """Create the directory `path`, writable by its group.

    With `like_parent` it gets its parent's group and, from root, its owner. An existing one that has mode 0700,
    as an interrupted creation leaves it, is then repaired if this process may do so.
    """
    try:
        if create_parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        # In a set-group-ID parent it inherits the group and that bit, and may then need no chmod.
        path.mkdir(0o770 if path.parent.stat().st_mode & stat.S_ISGID else 0o700)
    except FileExistsError:
        with suppress(OSError):
            if like_parent and path.lstat().st_mode & 0o777 == 0o700:
                _set_directory_permissions(path, like_parent)
    else:
        _set_directory_permissions(path, like_parent)


def _set_directory_permissions(path: Path, like_parent: bool) -> None:
    """Set mode 2770, or 0770 if the set-group-ID bit is denied, as by systemd's RestrictSUIDSGID=yes.

    Mode 0770 suffices because `give_away` sets the group of each new file.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if like_parent:
            give_away(descriptor, path.parent)
        try:
            os.fchmod(descriptor, 0o2770)
        except PermissionError:
            if os.fstat(descriptor).st_mode & 0o777 != 0o770:  # Otherwise keep the inherited bit.
                os.fchmod(descriptor, 0o770)
    finally:
        os.close(descriptor)


def create(path: Path) -> int:
    """Open a new file. Root gives it to the folder's owner, so that the daemon can still write its store."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.fchmod(descriptor, 0o660)
    give_away(descriptor, path.parent)
    return descriptor


def give_away(descriptor: int, folder: Path) -> None:
    owner = folder.stat()
    with suppress(PermissionError):
        os.fchown(descriptor, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)


def share(socket: Path) -> None:
    owner = socket.parent.stat()
    socket.chmod(0o660)
    with suppress(PermissionError):
        os.chown(socket, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid, follow_symlinks=False)


def ensure(path: Path) -> None:
    with suppress(FileExistsError):
        os.close(create(path))


@contextmanager
def replacing(path: Path) -> Iterator[int]:
    """Fill a new file, which then takes the place of `path` at once. Hold the store's lock."""
    draft = path.with_name(path.name + ".new")
    draft.unlink(missing_ok=True)
    descriptor = create(draft)
    try:
        yield descriptor
        draft.replace(path)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise AccessError(f"no access to the store {folder}; run as its owner or join its group") from error
    except OSError as error:
        cause = f"store {folder}: {error.strerror}"
        if error.errno in DISK_FULL_ERRNOS:
            raise DiskFullError(
                f"{cause}; free some space and run this again. Nothing already learned is lost"
            ) from error
        if error.errno == errno.EROFS:
            raise AccessError(f"{cause}; mount it for writing") from error
        raise StoreError(f"{cause}; check --store") from error


def get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode at `path`, or None if it cannot be reached."""
    try:
        info = path.stat()
    except OSError:
        return None
    return info.st_dev, info.st_ino
