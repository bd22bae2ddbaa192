"""Failures a user can act on. Each message is one line that names the cause and the fix."""

import re

MAX_FRAME_COUNT = 20  # Per exception. The middle of a deeper stack is omitted.
MAX_CHAINED_EXCEPTIONS = 3


class SpamfilterError(Exception):
    """`exit_code` is from sysexits.h."""

    exit_code = 70


class UsageError(SpamfilterError):
    exit_code = 64


class DataError(SpamfilterError):
    """The input is not what it should be."""

    exit_code = 65


class InputError(SpamfilterError):
    """The input is missing or cannot be opened."""

    exit_code = 66


class NoStoreError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no store at {name}; check --store, or run `spamfilter train`")


class UnavailableError(SpamfilterError):
    """A port or a server cannot be had."""

    exit_code = 69


class StoreError(SpamfilterError):
    exit_code = 74


class DiskFullError(StoreError):
    pass


class TemporaryError(SpamfilterError):
    """Trying again later may work."""

    exit_code = 75


class LockTimeoutError(TemporaryError):
    """Another process holds the store's lock."""


class AccessError(SpamfilterError):
    exit_code = 77


class ConfigError(SpamfilterError):
    exit_code = 78


def printable(text: str) -> str:
    """Escape what could move a terminal's cursor or start a new line in a log."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def without_passwords(text: str) -> str:
    """An error may quote the command line, with a database's URL in the wrong place."""
    return re.sub(r"(?is)(postgres[\w+]*:/*[^:/@\s]*):.*@|(password=)\S+", lambda m: m[2] or f"{m[1]}@", text)


def cause_of(error: BaseException) -> str:
    """Return one line: the text of a SpamfilterError, or else the type and frames of `error` and of its causes.

    An unexpected exception's own text and its local variables may quote mail, so they are omitted.
    """
    if isinstance(error, SpamfilterError):
        return str(error)
    descriptions: list[str] = []
    current: BaseException | None = error
    while current is not None and len(descriptions) < MAX_CHAINED_EXCEPTIONS:
        descriptions.append(_describe_exception(current))
        if isinstance(current, BaseExceptionGroup):
            current = current.exceptions[0]
        else:
            current = current.__cause__ if current.__suppress_context__ else current.__context__
    return ", caused by ".join(descriptions)


def _describe_exception(error: BaseException) -> str:
    """Return `TYPE at FILE:LINE in FUNCTION < ...`, innermost frame first."""
    name = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
    frames = []
    traceback = error.__traceback__
    while traceback:
        code = traceback.tb_frame.f_code
        short_path = "/".join(code.co_filename.split("/")[-3:])
        frames.append(f"{short_path}:{traceback.tb_lineno} in {code.co_name}")
        traceback = traceback.tb_next
    if len(frames) > MAX_FRAME_COUNT:
        frames[MAX_FRAME_COUNT // 2 : -MAX_FRAME_COUNT // 2] = [f"{len(frames) - MAX_FRAME_COUNT} more frames"]
    return f"{name} at {' < '.join(reversed(frames))}" if frames else name
