"""The log: one line an event on standard error, as text or JSON, and never any message content.

Writing never blocks. Lines that the reader has no room for are dropped and counted.
"""

import io
import json
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial

from spamfilter.daemon.board import ROWS, shared_numbers
from spamfilter.daemon.log_output import MAX_WRITE_BYTES, STDERR, Writer, open_writer
from spamfilter.errors import cause_of, printable

log = logging.getLogger(__name__)

Facts = Mapping[str, object]  # they become name=value pairs or JSON members
_UNDER_JOURNALD = "JOURNAL_STREAM" in os.environ  # which adds the time itself
_as_json = False
_write: Writer = partial(os.write, STDERR)
_dropped_line_counts = shared_numbers(ROWS + 1)  # One counter per board row, then the supervisor's, so no lock.
_counter_index = ROWS
_reported_line_count = 0


def start(log_format: str) -> None:
    """Send all of this process's diagnostics to the log. Call it before forking, and again to change `log_format`."""
    global _as_json, _write
    _as_json = log_format == "json"
    if not isinstance(sys.stderr, _StandardError):
        _write, sys.stderr = open_writer(), _StandardError()
    logging.basicConfig(level=logging.INFO, handlers=[_Handler()], force=True)
    # The default hooks print the exception's text, which may quote mail.
    threading.excepthook = lambda failure: log.error("a thread failed", exc_info=failure.exc_value)
    sys.unraisablehook = lambda failure: log.error("exception ignored", exc_info=failure.exc_value)


def events(text: str, facts_of_each: Iterable[Facts], level: str = "info") -> None:
    """For what every message causes: `logging` would take a twentieth of a worker's time to come here."""
    stamp = _stamp(int(time.time()))
    batch = b""
    for facts in facts_of_each:
        line = _encode_line(stamp, level, text, facts)
        if len(batch) + len(line) > MAX_WRITE_BYTES:
            _write_or_drop(batch)
            batch = b""
        batch += line
    if batch:
        _write_or_drop(batch)


def get_dropped_line_count() -> int:
    """Return the number of lines that all of the daemon's processes have dropped since it started."""
    return int(sum(_dropped_line_counts))


def select_counter(row_index: int) -> None:
    """Count this child's dropped lines under `row_index`, which no other running process uses."""
    global _counter_index
    _counter_index = row_index


def report_dropped_lines() -> None:
    """Log how many lines were dropped since the last report, if the log has room. Only the supervisor calls this."""
    global _reported_line_count
    if line_count := get_dropped_line_count() - _reported_line_count:
        line = _encode_line(_stamp(int(time.time())), "warning", "log lines dropped", {"count": line_count})
        if _try_write(line):
            _reported_line_count += line_count


def _try_write(lines: bytes) -> int:
    try:
        return _write(lines)
    except OSError:
        return 0


def _write_or_drop(lines: bytes) -> None:
    if (written_bytes := _try_write(lines)) < len(lines):
        _dropped_line_counts[_counter_index] += lines.count(b"\n", written_bytes)


def _encode_line(stamp: str, level: str, text: str, facts: Facts) -> bytes:
    """Return a line of at most MAX_WRITE_BYTES. Long values are truncated before formatting, so JSON stays valid."""
    max_length = MAX_WRITE_BYTES
    while len(line := (_line(stamp, level, text, facts) + "\n").encode()) > MAX_WRITE_BYTES:
        max_length = max_length * 3 // 4
        text = _truncate_text(text, max_length)
        facts = {
            name: value if len(str(value)) <= max_length else _truncate_text(str(value), max_length)
            for name, value in list(facts.items())[:max_length]
        }
    return line


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[:max_length] + "..."


class _Handler(logging.Handler):
    """A record's facts are given as `extra`."""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.name == "asyncio":  # It appends the repr of callbacks and their arguments.
            text = re.split(r"[\n(<]", text)[0].rstrip()
        if record.exc_info and record.exc_info[1]:
            text = text.partition("\n")[0] + ": " + cause_of(record.exc_info[1])
        events(text, [getattr(record, "facts", {})], record.levelname.lower())


class _StandardError(io.TextIOBase):
    """Replaces `sys.stderr`, so that warnings and the final error message cannot block either."""

    _partial_line = ""

    def fileno(self) -> int:
        return STDERR

    def write(self, text: str) -> int:
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in lines:
            _write_or_drop(line.encode(errors="backslashreplace")[: MAX_WRITE_BYTES - 1] + b"\n")
        return len(text)


@lru_cache(1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(second))


def _line(stamp: str, level: str, text: str, facts: Facts) -> str:
    if _as_json:
        return json.dumps({"time": stamp, "level": level, "event": text, **facts})
    pairs = [f"{name}={str(value).replace(' ', '_') or '-'}" for name, value in facts.items()]
    return printable(" ".join([stamp, level, text, *pairs][_UNDER_JOURNALD:]))
