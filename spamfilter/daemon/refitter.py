"""The process that refits the models in the background. It has low priority and holds no lock while it computes."""

import logging
import math
import os
import select
import signal
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass

from spamfilter.daemon.board import Row
from spamfilter.daemon.children import Lifeline, accept_signals
from spamfilter.daemon.queue import LessonQueue
from spamfilter.errors import SpamfilterError
from spamfilter.settings.schema import Settings
from spamfilter.store.fit_state import CHANGED, DUE
from spamfilter.store.store import Store

log = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_SECONDS = math.inf
NICENESS = 10
POLL_SECONDS = 1.0
MAX_DELAY_SECONDS = 30  # A fit waits for a pause in training, but no longer than this.
MAX_PENDING_SECONDS = 3600  # Changes too few to make a fit due are fitted this often.
IDLE_FACTOR = 4  # After a fit, sleep this many times its duration.


@dataclass(frozen=True)
class Refitter:
    settings: Settings
    listeners: Iterable[socket.socket]
    queue: LessonQueue

    def __call__(self, row: Row, lifeline: Lifeline) -> None:
        """Run until a signal terminates the process. An interrupted fit changes nothing."""
        for listener in self.listeners:
            listener.close()
        self.queue.leave()
        for number in (signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, signal.SIG_DFL)
        os.nice(NICENESS)
        accept_signals()
        while not _wait_for_exit(lifeline, POLL_SECONDS):
            try:
                # Wait for SQLite's own lock without holding the store's, or errors would name this process.
                Store.open(self.settings, access="read").close()
                with Store.open(self.settings, create=False) as store:
                    _poll_store(store, lifeline)
            except SpamfilterError as error:  # The keeper reports an unavailable store.
                log.debug("cannot refit: %s", error)


def _wait_for_exit(lifeline: Lifeline, timeout_seconds: float) -> bool:
    return bool(select.select([lifeline], [], [], timeout_seconds)[0])


def _poll_store(store: Store, lifeline: Lifeline) -> None:
    last_sequence, delay_seconds = None, POLL_SECONDS
    last_check_time = last_full_time = time.monotonic()
    while not (_wait_for_exit(lifeline, delay_seconds) or store.replaced):
        start_time, sequence, delay_seconds = time.monotonic(), store.ledger.head().sequence, POLL_SECONDS
        is_training, last_sequence = sequence != last_sequence, sequence
        if is_training and start_time - last_check_time < MAX_DELAY_SECONDS:
            continue
        last_check_time, condition = start_time, DUE
        if start_time - last_full_time >= MAX_PENDING_SECONDS:
            last_full_time, condition = start_time, CHANGED
        if model_count := store.refit_models(condition, skip_leased=True):
            seconds = time.monotonic() - start_time
            log.info("refitted", extra={"facts": {"models": model_count, "ms": round(1000 * seconds)}})
            delay_seconds = max(POLL_SECONDS, IDLE_FACTOR * seconds)
