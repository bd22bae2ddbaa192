"""Stores and backups that commit 620d6cd wrote. `format1/generate.py` describes their contents."""

import json
import lzma
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest

from spamfilter.policy.result import logit
from tests.support.needs import require
from tests.support.product import HAM, ROOT, SPAM, run, run_json, samples

FIXTURES = Path(__file__).with_name("format1")
USER = "ann@example.org"


class ReleasedStore(NamedTuple):
    options: list
    expected: dict


def read_fixture(name):
    return lzma.decompress((FIXTURES / f"{name}.xz").read_bytes())


@pytest.fixture(params=["sqlite", "postgresql", "backup"])
def released_store(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    config, location = tmp_path / "config.yaml", tmp_path / "store"
    config.write_text("store:\n  views: views\n")
    if request.param == "sqlite":
        with tarfile.open(FIXTURES / "sqlite.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
    elif request.param == "postgresql":
        location = request.getfixturevalue("new_database")()
        command = ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", location]
        subprocess.run(command, input=read_fixture("postgresql.sql"), check=True, capture_output=True)
    else:
        run("restore", "-", "--store", location, stdin=read_fixture("backup"))
    expected = json.loads(read_fixture("expected.json"))["postgresql" if request.param == "postgresql" else "sqlite"]
    return ReleasedStore(["--config", config, "--store", location], expected)


def assert_equal_counts_and_history(store):
    (status,) = run_json("status", "--user", USER, *store.options)
    assert {key: status[key] for key in store.expected["status"]} == store.expected["status"]
    history, expected_history = run_json("history", "--limit", 1000, *store.options), store.expected["history"]
    keys = expected_history[0].keys() - {"id"}  # `restore` renumbers records.
    assert [{key: entry[key] for key in keys} for entry in history] == [
        {key: entry[key] for key in keys} for entry in expected_history
    ]


def test_released_store_opens_with_equal_counts_and_history(released_store):
    assert_equal_counts_and_history(released_store)


def test_forget_removes_released_records(released_store):
    assert b"1 forgotten" in run("forget", *released_store.options, stdin=samples(SPAM)[5]).stdout
    assert b"1 forgotten" in run("forget", "--user", USER, *released_store.options, stdin=samples(HAM)[2]).stdout
    (status,) = run_json("status", "--user", USER, *released_store.options)
    assert (status["spam"], status["user"]) == (69, {"ham": 1, "spam": 0})


def count_errors(log_odds_by_label):
    """Return the false positives and the misranked (ham, spam) pairs."""
    ham, spam = log_odds_by_label["ham"], log_odds_by_label["spam"]
    return sum(score >= logit(0.99) for score in ham), sum(first >= second for first in ham for second in spam)


def assert_repaired(store):
    log_odds = {
        label: [result["log_odds"] for result in run_json("check", *store.options, mbox)]
        for label, mbox in (("ham", HAM), ("spam", SPAM))
    }
    false_positives, misranked_pairs = count_errors(log_odds)
    old_false_positives, old_misranked_pairs = count_errors(store.expected["log_odds"])
    assert (false_positives, old_false_positives > 5) == (0, True)
    assert misranked_pairs <= old_misranked_pairs


def test_upgrade_repairs_skewed_store(released_store):
    assert_repaired(released_store)


KILLING_PROGRAM = """
import os, pkgutil, signal, sys
from spamfilter.cli import main

owner, _, name = sys.argv[1].rpartition(".")
original = getattr(pkgutil.resolve_name(owner), name)
setattr(pkgutil.resolve_name(owner), name, lambda *a, **k: (original(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
main(sys.argv[2:])
"""


@pytest.mark.parametrize("released_store", ["sqlite", "postgresql"], indirect=True)
@pytest.mark.parametrize(
    "kill_after",
    [
        "spamfilter.store.ledger.Ledger.insert_records",
        "spamfilter.store.store.open_ledger",
        "spamfilter.store.store.save_fit",
        "spamfilter.store.view.View.apply",
    ],
)
def test_killed_migration_is_completed_by_next_command(released_store, kill_after):
    command = [sys.executable, "-c", KILLING_PROGRAM, kill_after, "status", *released_store.options]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert_repaired(released_store)
    assert_equal_counts_and_history(released_store)


def test_mark_relabels_released_record_that_delivery_changed(released_store):
    delivered = samples(HAM)[5].replace(b"Subject: ", b"Subject: [EXTERNAL] ")
    assert b"1 relabelled" in run("mark", "spam", *released_store.options, stdin=delivered).stdout


@pytest.mark.parametrize("released_store", ["postgresql"], indirect=True)
def test_released_code_refuses_upgraded_database(released_store, tmp_path):
    archive = subprocess.run(["git", "archive", "620d6cd", "spamfilter"], cwd=ROOT, capture_output=True)
    require(archive.returncode == 0, "needs the git history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    run("status", *released_store.options, cwd=tmp_path)
    run("status", *released_store.options)
    error = run("status", *released_store.options, cwd=tmp_path, status=74).stderr
    assert b"has format 2, but this release reads 1; upgrade spamfilter" in error
