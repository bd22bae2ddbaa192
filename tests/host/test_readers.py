"""Readers work whatever a writer or the disk does."""

import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing

import pytest

from spamfilter import Filter
from spamfilter.errors import LockTimeoutError
from spamfilter.settings.location import Location
from spamfilter.store.store import LEDGER, Store
from tests.cli.commands import counts, log_odds
from tests.daemon.conftest import serve  # noqa: F401
from tests.store.letters import letter, teach
from tests.support.host import Disk, suspend_writer
from tests.support.product import COMMAND, HAM, SPAM, free_address, run, run_json, samples
from tests.support.smtp import wait_until


@pytest.fixture(params=["suspended writer", "full disk", "read-only disk"])
def faulty_store(request, trained):
    run("mark", "spam", "--user", "ann", "--store", trained, stdin=samples(HAM)[0])
    with ExitStack() as stack:
        if request.param == "suspended writer":
            stack.enter_context(suspend_writer(trained))
            yield trained
        else:
            disk = stack.enter_context(Disk(32))
            store = shutil.copytree(trained, disk.path / "store")
            disk.fill() if request.param == "full disk" else disk.make_read_only()
            yield store


def test_commands_and_library_read_faulty_store(faulty_store, tmp_path):
    assert b"X-Spam-Verdict: spam" in run("filter", "--store", faulty_store, stdin=samples(SPAM)[0]).stdout
    assert counts(faulty_store) == (100, 100)
    assert len(run_json("history", "--store", faulty_store)) == 50
    with Filter.open(faulty_store) as engine:
        assert [engine.classify(samples(HAM)[0], user).verdict for user in ("ann", None)] == ["spam", "ham"]
    run("restore", "-", "--store", tmp_path / "copy", stdin=run("backup", "-", "--store", faulty_store).stdout)
    assert log_odds(tmp_path / "copy") == log_odds(faulty_store)


def test_daemon_starts_and_scores_with_faulty_store(faulty_store, serve):  # noqa: F811
    daemon = serve(store={"location": str(faulty_store)}, console={"listen": str(free_address())})
    assert daemon.verdict() == "spam"
    wait_until(lambda: " error " in daemon.log and str(faulty_store) in daemon.log.partition(" error ")[2], 20)


def test_daemon_starts_while_sqlite_is_locked_exclusively(trained, serve):  # noqa: F811
    with closing(sqlite3.connect(trained / LEDGER, isolation_level=None)) as connection:
        connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")  # As while a writer closes it.
        daemon = serve()
        assert daemon.verdict() == "spam"
        daemon.wait_for(f"process {os.getpid()} ", seconds=20)


def test_writer_times_out_and_names_the_holder(trained):
    with suspend_writer(trained) as pid:
        with pytest.raises(LockTimeoutError, match=rf"process {pid} \(.*suspended\) holds"):
            Store(Location(trained), lock_timeout_seconds=0.05)
        options = ["--store", trained, "--timeout", 3, "--listen", free_address(), "--relay", free_address()]
        assert f"training is blocked: process {pid}" in run("doctor", *options, status=None).stdout.decode()


def test_daemon_learns_what_waited_for_a_suspended_writer(trained, serve):  # noqa: F811
    daemon = serve()
    wait_until((trained / "control.sock").exists)
    with suspend_writer(trained):
        assert b"autolearn=spam" in daemon.deliver(
            samples(SPAM)[0].replace(b"Message-ID: <", b"Message-ID: <new").replace(b"\n", b"\r\n")
        )
        assert counts(trained) == (100, 100)
    wait_until(lambda: counts(trained) == (100, 101), 20)


def test_classify_does_not_wait_for_a_thread_that_learns(trained):
    with Filter.open(trained) as engine:
        learner = threading.Thread(target=engine.learn, args=(letter(1), "spam"))
        with suspend_writer(trained):
            learner.start()
            wait_until(engine._lock.locked)
            assert engine.classify(samples(SPAM)[0]).verdict == "spam"
        learner.join()
    assert counts(trained) == (100, 101)


def test_stalled_backup_does_not_pin_the_wal(trained):
    with subprocess.Popen([*COMMAND, "backup", "-", "--store", trained], stdout=subprocess.PIPE) as backup:
        first_bytes = backup.stdout.read(100)
        with Store(Location(trained)) as store:
            teach(store, [letter(1)], "spam")
            assert store.ledger.database.run("PRAGMA busy_timeout = 0") == [(0,)]
            store.ledger.database.run("PRAGMA wal_checkpoint(TRUNCATE)")
            assert (trained / f"{LEDGER}-wal").stat().st_size == 0
        content = first_bytes + backup.stdout.read()
    assert run("restore", "-", "--replace", "--store", trained, stdin=content).stdout == b"200 lessons restored\n"


def test_backup_to_stream_needs_no_temporary_space(trained, monkeypatch):
    expected = run("backup", "-", "--store", trained).stdout
    with Disk(1) as disk:
        disk.fill(free_bytes=1 << 16)
        monkeypatch.setenv("TMPDIR", str(disk.path))
        assert run("backup", "-", "--store", trained).stdout == expected
