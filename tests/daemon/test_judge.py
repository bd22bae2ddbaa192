import asyncio
import signal
from unittest.mock import Mock

import pytest

from spamfilter.daemon.board import Board
from spamfilter.daemon.datagrams import Datagrams
from spamfilter.daemon.feed import Feed
from spamfilter.daemon.judge import WorkerJudge
from spamfilter.daemon.observer import Observer
from spamfilter.engine.autolearning import Pace
from spamfilter.message.entity import Entity
from spamfilter.policy.decision import Envelope
from spamfilter.settings.schema import Settings, StoreSettings
from tests.daemon.service import A_HAM


class Queue(Datagrams):
    put = Datagrams.send


@pytest.mark.parametrize("target", ["observer.propose", "feed.gist_of"])
def test_timeout_after_scoring_keeps_verdicts_and_rearms_the_timer(trained, monkeypatch, target):
    remaining_seconds = []

    def expire_timer(*_):
        remaining_seconds.append(signal.setitimer(signal.ITIMER_REAL, 0)[0])
        signal.raise_signal(signal.SIGALRM)

    monkeypatch.setattr(f"spamfilter.daemon.{target}", expire_timer)
    settings, handler = Settings(store=StoreSettings(str(trained))), signal.getsignal(signal.SIGALRM)
    judge = WorkerJudge(settings, Board().row(0), Observer(settings, Mock(), Pace()), Feed())
    try:
        decisions = judge._decide_all([(A_HAM, Envelope("proxy"))] * 2)
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert [decision.verdict for decision in decisions] == ["ham", "ham"]
    assert len(remaining_seconds) == 2 and all(remaining_seconds)


@pytest.mark.parametrize("is_drained", [True, False])
def test_report_to_a_full_queue_is_queued_later_or_counted(trained, monkeypatch, is_drained):
    monkeypatch.setattr("spamfilter.daemon.backlog.CLOSE_TIMEOUT_SECONDS", 5 if is_drained else 0)
    queue, board = Queue(), Board()
    observer = Observer(Settings(store=StoreSettings(str(trained))), queue, Pace())
    observer.bind_row(board.row(0))
    while queue.send("filler"):
        pass

    async def send_report():
        observer.report(Entity(b"Content-Type: message/rfc822\r\n\r\n" + A_HAM), "spam", Envelope("proxy"))
        while is_drained and queue.take():
            pass
        await observer.close()

    asyncio.run(send_report())
    assert sum(item != "filler" for item in queue.take()) == (1 if is_drained else 0)
    assert board.figures(1).dropped_training_count == (0 if is_drained else 1)
