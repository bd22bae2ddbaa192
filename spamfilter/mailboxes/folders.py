"""List the files under a path, in natural order, with a reason for each that is not to be read. Never raises."""

# A Path for each file is slow.
# ruff: noqa: PTH100, PTH112, PTH116, PTH118, PTH119, PTH120, PTH208
import os
import re
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from spamfilter.mailboxes.mbox import DELETED

UNREADABLE = "cannot be read"
_SUBFOLDER = "Maildir subfolder: name it on its own"


class Entry(NamedTuple):
    path: str
    size: int = 0
    reason: str = ""  # to skip it
    named: bool = False  # by the user, not found in a folder
    in_maildir: bool = False


def get_file_ids(paths: Iterable[str]) -> set[tuple[int, int]]:
    """Return the device and inode of each of `paths` that exists."""
    file_ids = set()
    for path in paths:
        with suppress(OSError, ValueError):
            info = os.stat(path)
            file_ids.add((info.st_dev, info.st_ino))
    return file_ids


def walk(top: str, excluded_files: Container[tuple[int, int]] = ()) -> Iterator[Entry]:
    seen = set()
    holder = os.path.dirname(os.path.abspath(top))
    pending = [(top, _maildir_part(holder))]
    while pending:
        path, part = pending.pop()
        named, name = path == top, os.path.basename(path)
        try:
            info = os.stat(path)
            if not named and (info.st_dev, info.st_ino) in excluded_files:
                continue
            if stat.S_ISREG(info.st_mode):
                reason = _flag_reason(name, part) or ("" if named else _file_reason(name, part))
                yield Entry(path, info.st_size, reason, named, part in ("cur", "new"))
            elif not stat.S_ISDIR(info.st_mode):
                yield Entry(path, reason="not a regular file")
            elif not named and (reason := _folder_reason(path, part)):
                yield Entry(path, reason=reason)
            elif (info.st_dev, info.st_ino) in seen:
                yield Entry(path, reason="folder already read")
            else:
                seen.add((info.st_dev, info.st_ino))
                part = _maildir_part(path)
                names = sorted(os.listdir(path), key=_natural, reverse=True)
                pending += [(os.path.join(path, name), part) for name in names]
        except OSError:
            yield Entry(path, reason=UNREADABLE, named=named)


def _natural(name: str) -> tuple[list[str | int], str]:
    return [int(run) if i % 2 else run for i, run in enumerate(re.split("([0-9]+)", name))], name


def _is_maildir(path: str) -> bool:
    # Copies often lack the empty directories, but "new" alone is too common a name.
    return os.path.isdir(f"{path}/cur") or (os.path.isdir(f"{path}/new") and os.path.isdir(f"{path}/tmp"))


def _maildir_part(folder: str) -> str:
    """Which part of a Maildir this is: "cur", "new", "tmp", "top", or "" for none."""
    parent, name = os.path.split(os.path.abspath(folder))
    if name in ("cur", "new", "tmp") and _is_maildir(parent):
        return name
    return "top" if _is_maildir(folder) else ""


def _folder_reason(path: str, part: str) -> str:
    name = os.path.basename(path)
    if part and not (part == "top" and name in ("cur", "new", "tmp")):
        return _SUBFOLDER  # or Junk would be learned along with the inbox
    if name.startswith("."):
        return _SUBFOLDER if _is_maildir(path) else "hidden"
    return ""


def _flag_reason(name: str, part: str) -> str:
    # Windows has no colon in file names, so tools there write ";" or "!".
    return DELETED if part in ("cur", "new") and re.search("[:;!]2,[A-Z]*T[A-Za-z]*$", name) else ""


def _file_reason(name: str, part: str) -> str:
    if name.startswith(("dovecot.index", "dovecot.list.index", "dovecot.mailbox.log", "dovecot-uid", "dovecot-keyw")):
        return "Dovecot index"
    if name.lower().endswith(".msf"):
        return "Thunderbird index"
    if name == "table_of_contents":
        return "Apple Mail index"
    if name.startswith("."):
        return "hidden"
    return {"tmp": "unfinished delivery", "top": "outside the Maildir's cur and new"}.get(part, "")
