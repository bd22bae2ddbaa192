"""Non-blocking output of whole lines to standard error, whose file description other programs may share."""

import atexit
import os
import select
import signal
import socket
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

MAX_WRITE_BYTES = select.PIPE_BUF  # A pipe or Unix socket accepts a write of this size entirely or not at all.
STDERR = 2
MAX_INHERITED_DESCRIPTORS = 65536
RELAY_EXIT_TIMEOUT_SECONDS = 1.0

Writer = Callable[[bytes], int]


def open_writer() -> Writer:
    """Return a function that writes up to MAX_WRITE_BYTES of whole lines. Call this before forking.

    The function returns the number of bytes written, or raises OSError if it would have to wait.
    """
    with suppress(OSError):
        mode = os.fstat(STDERR).st_mode
        if stat.S_ISFIFO(mode):  # Reopening creates a private file description. It fails for another user's pipe.
            return partial(os.write, os.open(f"/proc/self/fd/{STDERR}", os.O_WRONLY | os.O_NONBLOCK))
        if stat.S_ISSOCK(mode):
            connection = socket.socket(fileno=os.dup(STDERR))
            if connection.family == socket.AF_UNIX:
                return lambda lines: connection.send(lines, socket.MSG_DONTWAIT)
            connection.close()
        elif not os.isatty(STDERR):
            return _write_to_file
    return _start_relay()


def _write_to_file(lines: bytes) -> int:
    """Write `lines`, and remove the partial line that a full disk leaves."""
    written_bytes = os.write(STDERR, lines)
    if written_bytes == len(lines):
        return written_bytes
    complete_bytes = lines.rfind(b"\n", 0, written_bytes) + 1
    if os.lseek(STDERR, 0, os.SEEK_CUR) == os.fstat(STDERR).st_size:
        os.ftruncate(STDERR, os.lseek(STDERR, complete_bytes - written_bytes, os.SEEK_CUR))
    return complete_bytes


def _start_relay() -> Writer:
    """Return a writer to a private pipe, which a child process copies to standard error with blocking writes.

    A terminal or TCP socket would accept part of a line from a non-blocking write.
    """
    read_end, write_end = os.pipe()
    if not (relay_pid := os.fork()):
        _run_relay(read_end)
    os.close(read_end)
    os.set_blocking(write_end, False)
    atexit.register(_stop_relay, relay_pid, write_end)
    return partial(os.write, write_end)


def _stop_relay(relay_pid: int, write_end: int) -> None:
    """Wait briefly for the last lines to be copied. A stalled relay exits later, when its reader resumes or closes."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), write_end)
    deadline = time.monotonic() + RELAY_EXIT_TIMEOUT_SECONDS
    while not os.waitpid(relay_pid, os.WNOHANG)[0] and time.monotonic() < deadline:
        time.sleep(0.01)


def _run_relay(read_end: int) -> NoReturn:
    """Copy lines from `read_end` until every writer has exited."""
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP, signal.SIGTERM})
        os.dup2(read_end, 0)
        os.closerange(STDERR + 1, MAX_INHERITED_DESCRIPTORS)  # The listeners must close with the daemon.
        for line in os.fdopen(0, "rb"):
            while line:
                select.select([], [STDERR], [])  # Another program may have set O_NONBLOCK.
                with suppress(BlockingIOError):
                    line = line[os.write(STDERR, line) :]
    finally:
        os._exit(0)
