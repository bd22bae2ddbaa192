"""The sources of lessons that the store and the scorer treat apart. docs/history.md lists them all."""

from enum import IntEnum

OWN_VERDICT = "auto-verdict"


class Precedence(IntEnum):
    """A label is replaced only by one of equal or higher precedence. The values are stored."""

    AUTOMATIC = 0
    BULK = 1
    MARK = 2


def is_automatic(source: str) -> bool:
    return source.startswith("auto-")
