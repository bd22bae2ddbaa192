import fcntl
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from spamfilter.store.lock import LOCK
from spamfilter.store.store import LEDGER, VIEW
from tests.cli.commands import complaint
from tests.store.damage import DAMAGE
from tests.store.letters import letter, write_mbox
from tests.support.needs import require
from tests.support.product import SPAM, run


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(("-wal", "-shm")))
    return {path: (path.read_bytes(), path.stat().st_mode) for path in files}


def test_a_sound_store_is_left_as_it_is(clinic):
    before = contents(clinic.store)
    found = clinic.doctor()
    assert "all 200 lessons" in found["store"] and found["training"] == "ok: 100 ham and 100 spam"
    assert contents(clinic.store) == before


def test_no_store_is_created(clinic, tmp_path):
    found = clinic.doctor("--store", tmp_path / "none/store")
    assert found["store"].startswith("problem: there is no store") and found["next hop"].startswith("ok")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("damage", ["deleted", "halved", "noise"])
@pytest.mark.parametrize(
    ("name", "expected"), [(LEDGER, "problem: .* restore a backup"), (VIEW, "warning: .* rebuilds")]
)
def test_damage_is_reported_and_not_mended(clinic, name, expected, damage):
    DAMAGE[damage](clinic.store / name)
    before = contents(clinic.store)
    assert re.match(expected, clinic.doctor()["store"])
    assert contents(clinic.store) == before


def test_a_changed_lesson_is_found(clinic):
    with closing(sqlite3.connect(clinic.store / LEDGER, isolation_level=None)) as ledger:
        ledger.execute("UPDATE lessons SET step = step + 1 WHERE id = 200")
    assert "fails its checksum" in clinic.doctor()["store"]


def test_a_held_lock_is_reported_and_stops_no_check(clinic):
    with (clinic.store / LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        found = clinic.doctor("--timeout", 2)
    assert (
        f"process {os.getpid()} " in found["lock"]
        and found["store"].startswith("ok")
        and found["next hop"].startswith("ok")
    )


def test_unreachable_size_limit_is_reported(clinic):
    clinic.set(store={"location": clinic.store, "max_size": "1KiB"})
    clinic.doctor()
    assert "expiry cannot reach it" in clinic.output


def test_too_little_or_lopsided_training(clinic, tmp_path):
    write_mbox(tmp_path / "few", [letter(number) for number in range(6)])
    run("train", "--store", tmp_path / "new", "--ham", tmp_path / "few", "--spam", SPAM)
    clinic.set(store={"location": tmp_path / "new"})
    assert re.match("problem: 6 ham .* 44 more ham", clinic.doctor()["training"])
    clinic.set(scoring={"least_messages": 5})
    assert re.match("warning: .* at least 4 more ham", clinic.doctor()["training"])


def test_a_bad_configuration_is_not_replaced_by_defaults(clinic):
    clinic.set(proxy={"lissen": 1})
    found = clinic.doctor(status=2)
    assert list(found) == ["configuration", "the rest"] and "did you mean `listen`" in found["configuration"]
    assert clinic.doctor("--store", clinic.store, status=2)["training"].startswith("ok")


def test_unwise_settings(clinic):
    secret = "0123456789abcdef"
    clinic.set(reports={"secret": secret}, actions={"reject_threshold": 0.999}, access={"networks": "0.0.0.0/0"})
    clinic.file.chmod(0o644)
    clinic.doctor()
    assert all(words in clinic.output for words in ("holds a secret", "no effect", "open relay"))
    assert secret not in clinic.output


@pytest.fixture
def reachable(clinic):
    """The store and the configuration, where other users can get to them."""
    require(os.geteuid() == 0, "needs root")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        clinic.file, clinic.store = Path(name, "config.yaml"), shutil.copytree(clinic.store, Path(name, "a store"))
        clinic.set(store={"location": clinic.store})
        clinic.file.chmod(0o644)
        yield clinic


def follow_advice(finding):
    subprocess.run(re.search("`(.*)`", finding)[1], shell=True, check=True)


def test_root_checks_for_the_daemons_user_and_the_fixes_work(reachable):
    def permissions(*options):
        return reachable.doctor(*options)["permissions"]

    found = permissions("--daemon-user", "nobody")
    assert found.startswith("problem: nobody cannot write")
    follow_advice(found)
    assert permissions().startswith("ok: nobody can write")
    os.chown(reachable.store / LEDGER, 0, 0)
    assert f"nobody cannot write {reachable.store / LEDGER};" in permissions()
    reachable.store.parent.chmod(0o700)
    assert "nobody cannot enter" in permissions() and "nobody cannot read" in reachable.output


def test_a_store_open_to_all(reachable):
    reachable.store.chmod(0o755)
    (reachable.store / LEDGER).chmod(0o664)
    reachable.doctor()
    follow_advice(reachable.output.partition("any user may")[2])
    reachable.doctor()
    assert "any user may" not in reachable.output


def test_an_unknown_user(clinic):
    assert "no user" in complaint(run("doctor", "--config", clinic.file, "--daemon-user", "no one", status=64))
