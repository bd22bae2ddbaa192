"""Memory that all of the daemon's processes share. A cell has one writer at a time, so there is no lock."""

import mmap
import os
import time
from bisect import bisect_left

from spamfilter.console.figures import PROBABILITIES, SECONDS, VERDICTS, Figures, Histogram
from spamfilter.doors.monitor import DeliveryMonitor

ROWS = 1024
OUTAGE_FAILURE_COUNT = 3
RELAY_WINDOW_SECONDS = 60
DROPPED_WINDOW_SECONDS = 3600
# The columns. A histogram is its sum and then its counts.
_HEARTBEAT, _SERVING, _RESTARTS, _REJECTED, _SIZE = range(5)
_STORE_FAILING, _STORE_REPORTER_PID, _STORE_REPORTED_AT, _DROPPED_TRAINING, _DROPPED_AT = range(5, 10)
_DEFERRED, _RELAY_FAILURES, _RELAYED_AT, _UNREACHABLE_AT, _FIRST_FAILED_AT = range(10, 15)
_FIRST_VERDICT = _FIRST_FAILED_AT + OUTAGE_FAILURE_COUNT  # A ring buffer holds the times of the latest failures.
_VERDICTS = {verdict: column for column, verdict in enumerate(VERDICTS, _FIRST_VERDICT)}
_PROBABILITIES = _FIRST_VERDICT + len(VERDICTS)
_SECONDS = _PROBABILITIES + len(PROBABILITIES) + 2
_WIDTH = _SECONDS + len(SECONDS) + 2


def shared_numbers(count: int) -> "memoryview[float]":
    return memoryview(mmap.mmap(-1, 8 * count)).cast("d")


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _is_recent(timestamp: float, window_seconds: float) -> bool:
    """`timestamp` is from the monotonic clock, or 0 for never."""
    return timestamp > 0 and time.monotonic() - timestamp < window_seconds


class Row(DeliveryMonitor):
    """A process that takes over a row goes on from its counts."""

    def __init__(self, cells: "memoryview[float]") -> None:
        self._cells = cells

    def beat(self) -> None:
        self._cells[_HEARTBEAT] = time.monotonic()

    @property
    def silence(self) -> float:
        return time.monotonic() - self._cells[_HEARTBEAT]

    def set_serving(self, serving: bool) -> None:
        """The supervisor's word on whether the process takes new mail."""
        self._cells[_SERVING] = serving

    def set_store_failing(self, is_failing: bool) -> None:
        """Record whether the keeper can use the training log."""
        self._cells[_STORE_FAILING] = is_failing
        self._cells[_STORE_REPORTER_PID] = os.getpid()
        self._cells[_STORE_REPORTED_AT] = time.monotonic()

    def count_dropped_training(self, message_count: int = 1) -> None:
        self._cells[_DROPPED_TRAINING] += message_count
        if message_count:
            self._cells[_DROPPED_AT] = time.monotonic()

    def count_deferred(self) -> None:
        self._cells[_DEFERRED] += 1

    def record_relay_success(self) -> None:
        self._cells[_RELAYED_AT] = time.monotonic()

    def record_relay_failure(self, is_unreachable: bool) -> None:
        cells, now = self._cells, time.monotonic()
        cells[_FIRST_FAILED_AT + int(cells[_RELAY_FAILURES]) % OUTAGE_FAILURE_COUNT] = now
        cells[_RELAY_FAILURES] += 1
        if is_unreachable:
            cells[_UNREACHABLE_AT] = now

    def count_restart(self) -> None:
        self._cells[_RESTARTS] += 1

    def count(self, verdict: str, probability: float, seconds: float, size: int, rejected: bool) -> None:
        cells = self._cells
        cells[_VERDICTS[verdict]] += 1
        cells[_SIZE] += size
        cells[_REJECTED] += rejected
        cells[_SECONDS] += seconds
        cells[_SECONDS + 1 + bisect_left(SECONDS, seconds)] += 1
        if verdict not in ("untrained", "error"):
            cells[_PROBABILITIES] += probability
            cells[_PROBABILITIES + 1 + bisect_left(PROBABILITIES, probability)] += 1


class Board:
    def __init__(self) -> None:
        self._cells = shared_numbers(ROWS * _WIDTH)
        self._started = time.time()

    def row(self, number: int) -> Row:
        return Row(self._cells[number * _WIDTH : (number + 1) * _WIDTH])

    def _total(self, column: int) -> float:
        return sum(self._cells[column::_WIDTH])

    def _histogram(self, start: int, end: int) -> Histogram:
        return Histogram([self._total(column) for column in range(start + 1, end)], self._total(start))

    def verdicts(self) -> dict[str, float]:
        return {verdict: self._total(column) for verdict, column in _VERDICTS.items()}

    def totals(self) -> dict[str, float]:
        return self.verdicts() | {"seconds": self._total(_SECONDS)}

    def _get_column(self, column: int) -> "memoryview[float]":
        return self._cells[column::_WIDTH]

    def _is_relay_failing(self) -> bool:
        """Apply the rule of docs/monitoring.md to the recent failures that no success has followed."""
        relayed_at = max(self._get_column(_RELAYED_AT))
        failure_count = sum(
            failed_at > relayed_at and _is_recent(failed_at, RELAY_WINDOW_SECONDS)
            for column in range(_FIRST_FAILED_AT, _FIRST_VERDICT)
            for failed_at in self._get_column(column)
        )
        if failure_count and max(self._get_column(_UNREACHABLE_AT)) > relayed_at:
            return True
        return failure_count >= (OUTAGE_FAILURE_COUNT if _is_recent(relayed_at, RELAY_WINDOW_SECONDS) else 1)

    def _is_store_failing(self) -> bool:
        """Return the latest report of a running process, so that a dead or replaced keeper's flag has no effect."""
        columns = map(self._get_column, (_STORE_REPORTED_AT, _STORE_REPORTER_PID, _STORE_FAILING))
        reports = [(at, flag) for at, pid, flag in zip(*columns, strict=True) if pid and _is_running(int(pid))]
        return bool(reports and max(reports)[1])

    def figures(self, longest_silence: float) -> Figures:
        serving = [self.row(number) for number, flag in enumerate(self._cells[_SERVING::_WIDTH]) if flag]
        return Figures(
            started=self._started,
            workers=sum(row.silence <= longest_silence for row in serving),
            verdicts=self.verdicts(),
            rejected=self._total(_REJECTED),
            size=self._total(_SIZE),
            restarts=self._total(_RESTARTS),
            probabilities=self._histogram(_PROBABILITIES, _SECONDS),
            seconds=self._histogram(_SECONDS, _WIDTH),
            deferred_count=self._total(_DEFERRED),
            relay_failure_count=self._total(_RELAY_FAILURES),
            is_relay_failing=self._is_relay_failing(),
            is_store_failing=self._is_store_failing(),
            dropped_training_count=self._total(_DROPPED_TRAINING),
            has_recent_dropped_training=_is_recent(max(self._get_column(_DROPPED_AT)), DROPPED_WINDOW_SECONDS),
        )
