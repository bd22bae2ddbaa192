"""Writers destroy no training."""

import fcntl
import resource
import shutil
import time
from functools import partial

import pytest

from spamfilter import Filter
from spamfilter.engine.selection import user_named
from spamfilter.errors import TemporaryError
from spamfilter.settings.location import Location
from spamfilter.store import view
from spamfilter.store.history import delete_user
from spamfilter.store.lock import LOCK
from spamfilter.store.sqlite import SQLite
from spamfilter.store.store import VIEW, Store
from tests.cli.commands import complaint, counts, log_odds
from tests.store.letters import letter, teach, write_mbox
from tests.support.host import Disk
from tests.support.product import HAM, SPAM, run


@pytest.mark.parametrize("removal", ["moved", "deleted"])
def test_open_filter_follows_a_replaced_store(trained, tmp_path, removal):
    replacement = tmp_path / "replacement"
    run("train", "--store", replacement, "--ham", SPAM, "--spam", HAM)
    with Filter.open(trained) as engine:
        engine.learn(letter(1), "ham")
        trained.rename(tmp_path / "old") if removal == "moved" else shutil.rmtree(trained)
        replacement.rename(trained)
        engine.learn(letter(2), "spam")
        assert engine.classify(letter(1)).reason == "classifier"
    assert counts(trained) == (100, 101)
    assert max(log_odds(trained, SPAM)) < 0
    assert removal == "deleted" or counts(tmp_path / "old") == (101, 100)


def test_running_command_refuses_a_replaced_store(trained, tmp_path):
    with Store(Location(trained)) as store:
        shutil.copytree(trained.rename(tmp_path / "old"), trained)
        index = (trained / VIEW).read_bytes()
        with pytest.raises(TemporaryError, match="replaced"):
            teach(store, [letter(1)], "spam")
    assert (trained / VIEW).read_bytes() == index


@pytest.mark.parametrize("command", [["mark", "spam"], ["forget"]])
def test_mistyped_store_is_not_created(tmp_path, command):
    assert "there is no store" in complaint(run(*command, "--store", tmp_path / "typo", stdin=letter(1), status=66))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_enabled", [False, True])
@pytest.mark.parametrize("command", [["mark", "spam"], ["train", "--spam", "-"]])
def test_training_a_model_that_the_daemon_ignores_warns(trained, tmp_path, command, is_enabled):
    (config := tmp_path / "config.yaml").write_text(f"users:\n  enabled: {is_enabled}\n")
    done = run(*command, "--user", "ann", "--config", config, "--store", trained, stdin=letter(1))
    assert (b"users.enabled" in done.stderr) != is_enabled


@pytest.mark.parametrize("free_megabytes", [2, 6])
def test_undo_works_after_training_filled_the_disk(trained, tmp_path, free_megabytes):
    words = [" ".join(f"u{number}x{index}" for index in range(500)) for number in range(1500)]
    mbox = write_mbox(tmp_path / "large", [f"Subject: new\n\n{text}\n".encode() for text in words])
    with Disk(32) as disk:
        store = shutil.copytree(trained, disk.path / "store")
        disk.fill(free_bytes=free_megabytes << 20)
        assert "free some" in complaint(run("train", "--store", store, "--by", "bob", "--ham", mbox, status=74))
        assert counts(store) > (100, 100)
        run("undo", "--store", store, "--user", "bob")
        assert counts(store) == (100, 100)
        assert log_odds(store) == log_odds(trained)


def test_undo_works_when_the_index_cannot_be_rebuilt(trained):
    run("mark", "spam", "--by", "bob", "--store", trained, stdin=letter(1))
    (trained / VIEW).unlink()
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    done = run("undo", "--store", trained, "--user", "bob", preexec_fn=limit_file_size)
    assert done.stdout.startswith(b"1 undone") and b"no room to update the index" in done.stderr
    assert counts(trained) == (100, 100)


def test_clock_step_does_not_rebuild_the_index(trained, monkeypatch):
    with Store(Location(trained)) as store:
        teach(store, [letter(1)], "spam")
        index, now = store.view, time.time
        view.booted.cache_clear()
        monkeypatch.setattr(time, "time", lambda: now() + 3600)
        store.follow()
        assert store.view.inode == index.inode


def test_reboot_rebuilds_an_unsealed_index(trained, monkeypatch):
    with Store(Location(trained)) as store:
        index = store.view
        monkeypatch.setattr(view, "booted", lambda: 12345)
        store.follow()
        assert store.view.inode != index.inode


def test_delete_user_vacuums_inside_the_lock(trained, monkeypatch):
    lock_states = []

    def record_lock_state(_):
        with (trained / LOCK).open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        lock_states.append("held")

    monkeypatch.setattr(SQLite, "scrub", record_lock_state)
    with Store(Location(trained)) as store:
        delete_user(store, user_named("ann"))
    assert lock_states == ["held"]
