"""Interrupt work in the main thread after limits.scan_seconds."""

import signal
from collections.abc import Callable
from typing import TypeVar

from spamfilter.errors import TemporaryError

T = TypeVar("T")


class _ScanTimeout(BaseException):
    """Not an Exception, so that no handler in the interrupted code can swallow it."""


def _raise_timeout(*_: object) -> None:
    raise _ScanTimeout


def install_timeout_handler() -> None:
    signal.signal(signal.SIGALRM, _raise_timeout)


def run_with_timeout(timeout_seconds: float, function: Callable[..., T], *arguments: object) -> T:
    """Return `function(*arguments)`, or raise TemporaryError after `timeout_seconds`. Calls must not be nested."""
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, timeout_seconds)
            return function(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _ScanTimeout:
        raise TemporaryError("it took longer than limits.scan_seconds") from None
