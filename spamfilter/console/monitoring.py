"""What /healthz and /metrics say. They are open to all, so they hold no mail data, take no lock and make no query."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from spamfilter import __version__
from spamfilter.console.figures import PROBABILITIES, SECONDS, Figures, Histogram
from spamfilter.engine.model import Model
from spamfilter.settings.schema import ScoringSettings


class Health(NamedTuple):
    state: str  # ok, untrained or failing
    detail: str
    warnings: tuple[str, ...] = ()


def health_of(figures: Figures, model: Model, scoring: ScoringSettings) -> Health:
    warnings = []
    if figures.is_store_failing:
        warnings.append("the store or its database is unavailable, so training is not saved; see the daemon's log")
    if figures.has_recent_dropped_training:
        count = int(figures.dropped_training_count)
        warnings.append(f"training was dropped in the last hour ({count} since the start); see the daemon's log")
    return _get_state(figures, model, scoring)._replace(warnings=tuple(warnings))


def _get_state(figures: Figures, model: Model, scoring: ScoringSettings) -> Health:
    if not figures.workers:
        return Health("failing", "no worker is answering, so mail waits; see the daemon's log")
    if figures.is_relay_failing:
        return Health("failing", "the next hop is failing, so mail is deferred; see the daemon's log")
    if not model.view.inode:
        return Health("failing", "the store cannot be read, so mail passes unscored; see the daemon's log")
    if not model.is_trained(scoring):
        least = scoring.least_messages
        return Health("untrained", f"mail passes tagged untrained until {least} ham and {least} spam are learned")
    return Health("ok", f"{figures.workers} {'worker is' if figures.workers == 1 else 'workers are'} taking mail")


class Metrics(Collector):
    def __init__(self, figures: Figures, model: Model, scoring: ScoringSettings) -> None:
        self._figures, self._model, self._scoring = figures, model, scoring

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        figures, model = self._figures, self._model
        messages = CounterMetricFamily("spamfilter_messages", "Messages scored.", labels=["verdict"])
        for verdict, count in figures.verdicts.items():
            messages.add_metric([verdict], count)
        learned = GaugeMetricFamily("spamfilter_learned_messages", "Messages in the shared model.", labels=["label"])
        for label, count in zip(("ham", "spam"), model.totals, strict=True):
            learned.add_metric([label], count)
        build = GaugeMetricFamily("spamfilter_build_info", "The version that is running.", labels=["version"])
        build.add_metric([__version__], 1)
        yield from (messages, learned, build)
        yield CounterMetricFamily("spamfilter_rejected", "Messages refused as spam.", figures.rejected)
        yield CounterMetricFamily("spamfilter_scanned_bytes", "The size of the messages scored.", figures.size)
        yield CounterMetricFamily("spamfilter_restarts", "Processes that died and were replaced.", figures.restarts)
        yield CounterMetricFamily("spamfilter_deferred", "Messages answered with a 4xx.", figures.deferred_count)
        yield CounterMetricFamily("spamfilter_relay_failures", "Next-hop failures.", figures.relay_failure_count)
        yield GaugeMetricFamily("spamfilter_relay_failing", "1 during a next-hop outage.", figures.is_relay_failing)
        yield GaugeMetricFamily("spamfilter_store_failing", "1 while the store is unusable.", figures.is_store_failing)
        yield CounterMetricFamily(
            "spamfilter_dropped_training", "Training messages dropped.", figures.dropped_training_count
        )
        yield CounterMetricFamily("spamfilter_dropped_log_lines", "Log lines dropped.", figures.dropped_log_line_count)
        yield _histogram("spamfilter_probability", "The probability of spam.", PROBABILITIES, figures.probabilities)
        yield _histogram("spamfilter_scan_seconds", "The time spent scoring a message.", SECONDS, figures.seconds)
        limited_count = model.view.limited_count
        yield GaugeMetricFamily(
            "spamfilter_limited_labels", "Users' labels that are kept but not counted.", limited_count
        )
        yield GaugeMetricFamily("spamfilter_workers", "Workers that are answering.", figures.workers)
        yield GaugeMetricFamily("spamfilter_trained", "1 once it gives verdicts.", model.is_trained(self._scoring))
        yield GaugeMetricFamily("spamfilter_start_time_seconds", "When the daemon started.", figures.started)


def _histogram(name: str, meaning: str, bounds: Sequence[float], histogram: Histogram) -> Metric:
    names = [*(str(float(bound)) for bound in bounds), "+Inf"]
    buckets = list(zip(names, accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(name, meaning, buckets, histogram.total)
