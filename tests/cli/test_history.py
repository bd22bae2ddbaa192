import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter import Filter
from spamfilter.engine.selection import selection_of
from spamfilter.errors import UsageError
from spamfilter.settings.location import Location
from spamfilter.store.store import Store
from tests.cli.commands import complaint, counts, log_odds, said
from tests.store.letters import letter, teach
from tests.support.product import HAM, SPAM, Daemon, free_address, run, run_json, samples
from tests.support.smtp import wait_until


def test_a_mark_is_listed_and_undone(trained):
    before = log_odds(trained)
    run("mark", "spam", "--by", "Ann", "--store", trained, stdin=letter(1).replace(b"<1@", b"<\x1b[2J@"))
    mark, _ = run_json("history", "--limit", 2, "--store", trained)
    assert [mark[key] for key in ("label", "by", "user", "source", "in_force")] == ["spam", "Ann", None, "mark", True]
    _, line = said("history", "--user", "ann", "--since", "2h", "--store", trained).splitlines()
    assert line.split()[2:] == ["spam", "disputed", "mark", "Ann", "(shared)", "<\\x1b[2J@example.com>"]
    assert said("undo", "--source", "mark", "--dry-run", "--store", trained) == "1 would be undone, 0 reinstated\n"
    assert said("undo", mark["id"], "--store", trained) == "1 undone, 0 reinstated\n"
    assert log_odds(trained) == before


@pytest.mark.parametrize("arguments", [[], ["--since", "7"], ["--user", ""], ["--source", ""], ["all"]])
def test_undo_refuses_an_unclear_choice(trained, arguments):
    complaint(run("undo", *arguments, "--store", trained, status=64))
    assert counts(trained) == (100, 100)


@given(st.text("0123456789-:+TZhdw. ", min_size=1) | st.text(min_size=1))
def test_a_time_is_read_or_refused(text):
    try:
        assert isinstance(selection_of(since=text).since, float)
    except UsageError as error:
        assert "is not a time" in str(error)


def test_times():
    assert selection_of(since="1970-01-02T01:00+01:00", until="1970-01-03t00:00z")[3:5] == (86400, 172800)
    selection = selection_of(since="1W", until="2h")
    assert selection.until - selection.since == pytest.approx(166 * 3600, abs=5)


def test_a_mistyped_store_is_not_backed_up(tmp_path):
    assert "no store" in complaint(run("backup", tmp_path / "file", "--store", tmp_path / "typo", status=66))
    assert not list(tmp_path.iterdir())


def test_users_and_categories_through_backup_and_deletion(trained, tmp_path):
    (config := tmp_path / "config.yaml").write_text("users:\n  enabled: true\n")
    copy, ann = tmp_path / "copy", ["--config", config, "--user", "ann"]
    run("mark", "spam", *ann, "--store", trained, stdin=samples(HAM)[0])
    run("train", "--category", "news", "-", "--store", trained, stdin=letter(1))
    run("restore", "-", "--store", copy, stdin=run("backup", "-", "--store", trained).stdout)
    assert run_json("check", *ann, "--store", copy, HAM) == run_json("check", *ann, "--store", trained, HAM)
    (status,) = run_json("status", *ann, "--store", copy)
    assert (status["users"], status["user"], status["categories"]) == (1, {"ham": 0, "spam": 1}, {"news": 1})
    assert said("delete-user", "Ann", "--store", copy) == "ann: 1 lesson deleted, name removed from 0 others\n"
    assert run_json("check", *ann, "--store", copy, HAM) == run_json("check", "--store", copy, HAM)


def test_backup_replaces_only_a_backup(trained, tmp_path):
    (path := tmp_path / "file").write_bytes(letter(1))
    assert "not a backup" in complaint(run("backup", path, "--store", trained, status=64))
    assert "not a backup" in complaint(run("restore", path, "--replace", "--store", trained, status=65))
    assert path.read_bytes() == letter(1)
    path.unlink()
    for _ in range(2):
        assert said("backup", path, "--store", trained).startswith("200 lessons")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_daemon_and_a_filter_follow_a_restore(trained, tmp_path):
    other, path, spam = tmp_path / "other", tmp_path / "backup", samples(SPAM)[0]
    run("train", "--ham", SPAM, "--spam", HAM, "--store", other)
    run("backup", path, "--store", other)
    with Daemon("--listen", free_address(), "--relay", free_address(), "--store", trained), Filter.open(trained) as f:
        assert "--replace" in complaint(run("restore", path, "--store", trained, status=64))
        run("restore", path, "--replace", "--store", trained)
        assert f.classify(spam).log_odds == pytest.approx(log_odds(other)[0])
        assert "1 relabelled" in said("mark", "spam", "--store", trained, stdin=spam)
        assert f.forget(spam) == "forgotten"
    assert counts(trained) == (99, 100)


def test_the_daemon_expires_by_itself_and_status_says_so(trained, tmp_path):
    (config := tmp_path / "config.yaml").write_text("store:\n  max_size: 1 MB\n")
    options = "--config", config, "--store", trained
    with Store(Location(trained)) as store:
        teach(store, [letter(1), letter(2)], "spam", "auto-trap")
        assert run_json("status", *options)[0]["auto_learned"] == 2
        with Daemon("--listen", free_address(), "--relay", free_address(), *options):
            wait_until(lambda: store.ledger.head().expired == 2)
    (status,) = run_json("status", *options)
    assert [status[key] for key in ("expired", "auto_learned", "spam", "over_limit")] == [2, 0, 100, True]
    assert "raise store.max_size" in said("status", *options)
