"""A worker's way to the engine: score within the time limit, count, log, and never raise."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from spamfilter.daemon import logs
from spamfilter.daemon.board import Row
from spamfilter.daemon.feed import Feed
from spamfilter.daemon.gathering import Case, Gathering
from spamfilter.daemon.observer import Observer
from spamfilter.daemon.scoring import Scan, Scorer
from spamfilter.daemon.timeout import install_timeout_handler, run_with_timeout
from spamfilter.errors import cause_of
from spamfilter.policy.actions import decide
from spamfilter.policy.decision import Decision, Envelope, group_recipients
from spamfilter.policy.reports import reported_label
from spamfilter.policy.result import FAILED
from spamfilter.settings.schema import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")


class WorkerJudge:
    """It scores in the event loop's own thread: that is the quickest, and a signal can interrupt it there."""

    def __init__(self, settings: Settings, row: Row, observer: Observer, feed: Feed | None) -> None:
        self._settings, self._row, self._observer, self._feed = settings, row, observer, feed
        self._scorer = Scorer(settings)
        self._gathering = Gathering(self._decide_all)
        install_timeout_handler()

    def user_of(self, address: str) -> str:
        return self._scorer.get_user(address)

    async def decide(self, raw: bytes, envelope: Envelope) -> Decision:
        return await self._gathering.decide(raw, envelope)

    async def decide_per_recipient(self, raw: bytes, envelope: Envelope) -> list[Decision]:
        start = time.perf_counter()
        try:
            scan = self._run_with_timeout(self._scorer.score_recipients, raw, envelope)
            decisions = self._make_decisions(scan, envelope)
        except Exception as error:
            scan, decisions = None, [self._failed(envelope, error)] * len(envelope.recipients)
        groups = group_recipients(decisions)
        seconds = (time.perf_counter() - start) / len(groups)
        for group in groups:
            if scan:
                users = {self.user_of(envelope.recipients[index]) for index in group}
                user = users.pop() if len(users) == 1 else ""
                self._feed_console(scan, envelope._replace(user=user), decisions[group[0]])
            logs.events("scored", [self._count(raw, envelope, decisions[group[0]], seconds)])
        return decisions

    def _decide_all(self, cases: Sequence[Case]) -> list[Decision]:
        start = time.perf_counter()
        try:
            scans = self._run_with_timeout(self._scorer.score_batch, cases)
        except Exception as error:
            if len(cases) > 1:  # one message's trouble must not be the others'
                return [self._decide_all([case])[0] for case in cases]
            decisions = [self._failed(cases[0][1], error)]
        else:
            decisions = [self._conclude(scan, envelope) for scan, (_, envelope) in zip(scans, cases, strict=True)]
        seconds = (time.perf_counter() - start) / len(cases)
        logs.events("scored", [self._count(*case, made, seconds) for case, made in zip(cases, decisions, strict=True)])
        return decisions

    def _failed(self, envelope: Envelope, error: Exception) -> Decision:
        log.error("cannot score a message: %s", cause_of(error), extra={"facts": {"queue_id": envelope.queue_id}})
        decision = decide(FAILED, self._settings)
        if self._feed:
            self._feed.put(self._settings, envelope, decision)
        return decision

    def _count(self, raw: bytes, envelope: Envelope, decision: Decision, seconds: float) -> logs.Facts:
        rejected = decision.reject and envelope.may_reject
        self._row.count(decision.verdict, decision.probability, seconds, len(raw), rejected)
        return {
            "queue_id": envelope.queue_id,
            "door": envelope.door,
            "verdict": decision.verdict,
            "probability": round(decision.probability, 4),
            "reason": decision.reason,
            "action": "reject" if rejected else "tag",
            "bytes": len(raw),
            "ms": round(1000 * seconds, 2),
        }

    def _run_with_timeout(self, function: Callable[..., T], *arguments: object) -> T:
        self._row.beat()
        return run_with_timeout(self._settings.limits.scan_seconds, function, *arguments)

    def _conclude(self, scan: Scan, envelope: Envelope) -> Decision:
        try:
            (decision,) = self._make_decisions(scan, envelope)
        except Exception as error:
            return self._failed(envelope, error)
        self._feed_console(scan, envelope, decision)
        return decision

    def _make_decisions(self, scan: Scan, envelope: Envelope) -> list[Decision]:
        """Learn from the message once, and return a decision for each result. A learning failure changes no verdict."""
        label, autolearn = reported_label(envelope, self._settings.reports), "no"
        try:
            if label:
                self._run_with_timeout(self._observer.report, scan.message, label, envelope)
            else:
                arguments = scan.message, scan.fields, envelope, scan.shared, scan.view
                autolearn = self._run_with_timeout(self._observer.autolearn, *arguments)
        except Exception as error:
            self._row.count_dropped_training()
            facts = {"queue_id": envelope.queue_id}
            log.error("cannot learn from a message: %s", cause_of(error), extra={"facts": facts})
        decisions = [decide(result, self._settings, autolearn) for result in scan.results]
        # A report contains spam by design, so it is never rejected.
        return [decision._replace(reject=False) for decision in decisions] if label else decisions

    def _feed_console(self, scan: Scan, envelope: Envelope, decision: Decision) -> None:
        if not self._feed:
            return
        try:
            self._run_with_timeout(self._feed.put, self._settings, envelope, decision, (scan.message, scan.fields))
        except Exception as error:
            log.error("cannot show a message in the console: %s", cause_of(error))
