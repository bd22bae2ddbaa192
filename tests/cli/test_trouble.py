import os
import pwd
import resource
import subprocess
import sys
import time
from contextlib import closing

import pytest

from spamfilter.settings.location import Location
from spamfilter.store.lock import Lock
from spamfilter.store.store import LEDGER, VIEW, Store
from tests.cli.commands import complaint, counts, log_odds
from tests.store.damage import DAMAGE
from tests.store.letters import letter, write_mbox
from tests.support.needs import require
from tests.support.product import COMMAND, HAM, SPAM, run
from tests.support.smtp import wait_until


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write_mbox(tmp_path_factory.mktemp("mail") / "large", [letter(number, 200) for number in range(2000)])


@pytest.mark.parametrize("delay", [0, 0.03, 0.15])
def test_a_killed_train_is_finished_by_the_next(tmp_path, large, delay):
    store = tmp_path / "store"
    arguments = ["train", "--store", store, "--ham", large, "--spam", SPAM]
    process = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE)
    wait_until(store.exists, 30)
    time.sleep(delay)
    process.kill()
    process.communicate(timeout=10)  # the pipe stays open while any of its children lives
    run(*arguments)
    assert counts(store) == (2000, len(resumed := log_odds(store)))
    (store / VIEW).unlink()
    assert log_odds(store) == resumed


@pytest.mark.parametrize("limit", [1 << 16, 1 << 21])
def test_a_full_disk_loses_nothing(trained, large, limit):
    ham, spam = counts(trained)
    arguments = ["train", "--store", trained, "--ham", large]
    done = run(*arguments, status=74, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert "free some" in complaint(done)
    run(*arguments)
    assert counts(trained) == (ham + 2000, spam)


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_ledger_is_named_and_never_gives_a_wrong_score(trained, how):
    before = log_odds(trained)
    DAMAGE[how](trained / LEDGER)
    assert log_odds(trained) == before  # the view is still right, and scoring needs no more
    (trained / VIEW).write_bytes(view := b"")
    for arguments in (["check", SPAM], ["mark", "ham", HAM]):
        assert "restore a backup" in complaint(run(*arguments, "--store", trained, status=74))
    assert (trained / VIEW).read_bytes() == view


@pytest.mark.parametrize("command", [["check", HAM], ["status"], ["train", "--ham", HAM]])
def test_a_path_that_holds_something_else_is_left_alone(tmp_path, command):
    (notes := tmp_path / "notes").write_text("mine")
    for path in (notes, tmp_path):
        assert "--store" in complaint(run(*command, "--store", path, status=74))
    assert (list(tmp_path.iterdir()), notes.read_text()) == ([notes], "mine")


@pytest.mark.parametrize("existing", [False, True])
@pytest.mark.parametrize("umask", [0, 0o077])
def test_files_are_for_owner_and_group(tmp_path, existing, umask):
    store = tmp_path / "store"
    if existing:
        store.mkdir(0o755)
    run("train", "--ham", "-", "--store", store, stdin=letter(1), umask=umask)
    with Store(Location(store)):  # SQLite's own files are there while it is open
        assert {path.stat().st_mode & 0o777 for path in store.iterdir()} == {0o660}
    assert existing or store.stat().st_mode & 0o7777 == 0o2770


def test_what_root_trains_stays_with_the_stores_owner(tmp_path, large):
    require(os.geteuid() == 0, "needs root")
    owner = pwd.getpwnam("nobody")[2:4]
    os.chown(tmp_path, *owner)
    run("train", "--store", tmp_path, "--ham", large)
    with Store(Location(tmp_path)):
        assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()} == {owner}


def close_reader():
    reader, writer = os.pipe()
    os.close(reader)
    os.dup2(writer, 2)


@pytest.mark.parametrize(
    "spoil", [close_reader, lambda: os.close(2), lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 2)]
)
def test_a_spoilt_standard_error_changes_neither_the_mail_nor_the_exit_code(tmp_path, spoil, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    arguments = "--config", tmp_path / "missing"
    expected = run("filter", *arguments, stdin=letter(1)).stdout
    assert run("filter", *arguments, stdin=letter(1), preexec_fn=spoil).stdout == expected
    assert not run("status", *arguments, status=78, preexec_fn=spoil).stdout


def test_a_closed_standard_error_ends_a_command_as_closed_output_does(trained, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (empty := tmp_path / "empty").touch()
    run("check", "--store", trained, empty, status=141, preexec_fn=close_reader)


def test_filter_passes_mail_when_a_stopped_writer_leaves_no_index(trained, monkeypatch):
    program = "from spamfilter.store import lock; lock.LOCK_TIMEOUT_SECONDS = 0.1; import spamfilter.__main__"
    monkeypatch.setattr("tests.support.product.COMMAND", [sys.executable, "-c", program])
    (trained / VIEW).unlink()
    with closing(Lock(trained)) as lock, lock.held():
        done = run("filter", "--store", trained, stdin=letter(1))
    assert f"process {os.getpid()} " in complaint(done)
    assert done.stdout.endswith(letter(1)) and b"X-Spam-Verdict: error" in done.stdout
