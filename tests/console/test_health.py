import os
import time

from spamfilter.console.monitoring import health_of
from spamfilter.daemon.board import Board
from spamfilter.engine.model import Model
from spamfilter.settings.schema import Settings
from spamfilter.store.view import View
from tests.support.product import free_address
from tests.support.smtp import wait_until


def test_next_hop_outage_is_reported_until_a_success(start):
    console = start(proxy={"relay": str(free_address())}).sign_in()
    assert console.send().startswith("451")
    assert console.ask("/healthz").status == 503
    assert "next hop is failing" in console.reads("/")
    assert console.metrics()["spamfilter_deferred_total"] == 1
    console.reload(proxy={})
    wait_until(lambda: console.send().startswith("250"))
    assert console.ask("/healthz").status == 200


def test_isolated_failure_is_no_outage_and_an_outage_expires(monkeypatch):
    board = Board()
    board.row(0).record_relay_success()
    states = []
    for index in range(3):
        board.row(index % 2).record_relay_failure(is_unreachable=False)
        states.append(board.figures(1).is_relay_failing)
    assert states == [False, False, True]
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert not board.figures(1).is_relay_failing


def test_store_warning_follows_the_current_keeper():
    board = Board()

    def get_warnings():
        return health_of(board.figures(1), Model(View.empty()), Settings().scoring).warnings

    if not (pid := os.fork()):
        board.row(0).set_store_failing(True)
        os._exit(0)
    os.waitpid(pid, 0)
    assert not get_warnings()
    board.row(1).set_store_failing(True)
    assert "database is unavailable" in get_warnings()[0]
    board.row(2).set_store_failing(False)
    board.row(2).count_dropped_training(4)
    assert ["dropped" in warning for warning in get_warnings()] == [True]
