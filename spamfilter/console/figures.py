"""What the daemon tells the console about itself. None of it comes from the content of mail."""

from typing import NamedTuple, get_args

from spamfilter.policy.result import Verdict

VERDICTS: tuple[str, ...] = get_args(Verdict)
# The upper bounds of two histograms. The first is about even in log-odds.
PROBABILITIES = (0.0001, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999)
SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)
MINUTES = 24 * 60


class Histogram(NamedTuple):
    counts: list[float]  # up to each bound, and then past the last
    total: float  # of the values


class Figures(NamedTuple):
    """Counts are since the daemon started."""

    started: float
    workers: int  # that are alive and answering
    verdicts: dict[str, float]
    rejected: float
    size: float
    restarts: float
    probabilities: Histogram
    seconds: Histogram
    deferred_count: float
    relay_failure_count: float
    is_relay_failing: bool
    is_store_failing: bool
    dropped_training_count: float
    has_recent_dropped_training: bool
    dropped_log_line_count: int = 0
