"""The secret that signs one in: the configured one, or else one kept in a file that only the daemon's user can read."""

import logging
import os
import secrets
import stat
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from spamfilter.settings.schema import Secret, Settings
from spamfilter.settings.values import parse

log = logging.getLogger(__name__)

FILE = ".console-secret"


@dataclass(frozen=True)
class SignInSecret:
    text: str = field(repr=False)
    place: str


def secret_of(settings: Settings) -> SignInSecret:
    if settings.console.secret:
        return SignInSecret(settings.console.secret, "the setting console.secret")
    path = settings.store.locate().folder / FILE
    try:
        return SignInSecret(_read(path) or _make(path), str(path))
    except OSError as error:
        log.warning("cannot write %s: %s; set console.secret to sign in to the console", path, error.strerror)
        return SignInSecret(secrets.token_hex(16), "the setting console.secret, once it is set")


def _read(path: Path) -> str | None:
    """The store's group can write to the folder, so a file that others made or could read is not trusted."""
    with suppress(OSError, ValueError), os.fdopen(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        found = os.fstat(file.fileno())
        if stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
            return str(parse(Secret, file.read(1000).decode("utf-8-sig").strip()))
    return None


def _make(path: Path) -> str:
    secret = secrets.token_hex(16)
    descriptor, draft = tempfile.mkstemp(prefix=FILE, dir=path.parent)
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(secret + "\n")
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return secret
