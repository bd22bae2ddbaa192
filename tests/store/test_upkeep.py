import time
from dataclasses import replace

import pytest

from spamfilter.engine.teacher import FORGET
from spamfilter.settings.schema import ScoringSettings, Settings, StoreSettings
from spamfilter.store.database import LESSON_BYTES
from spamfilter.store.expiry import lasting_size, plan_expiry
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store
from spamfilter.store.upkeep import Upkeep, keep_up
from tests.store.letters import letter, scores, teach
from tests.store.test_history import entries, teach_as


def limited(size):
    return replace(Settings(), store=StoreSettings(max_size=size))


def rows(store, table):
    return store.ledger.database.run(f"SELECT count(*) FROM {table}")[0][0]


def age(store, table, seconds):
    with store.writing() as ledger:
        ledger.database.run(f"UPDATE {table} SET time = time - ?", [seconds])


def test_dead_lessons_and_old_changes_are_purged_without_a_rebuild(store, mail):
    teach(store, mail[:10], FORGET)
    before, inode = scores(store.view, mail), store.view.inode
    for grace in (0, 3601):
        age(store, "changes", grace)
        keep_up(store, Settings())
        waiting = store.ledger.database.shared and not grace
        assert [rows(store, each) for each in ("lessons", "tokens", "changes")] == (
            [120, 120, 130] if waiting else [110, 110, 0]
        )
    assert (scores(store.view, mail), store.view.inode) == (before, inode)


def test_other_machines_get_an_hour(store, mail, monkeypatch):
    monkeypatch.setattr(store.ledger.database, "shared", True)
    teach(store, [letter(number) for number in range(400)], "spam", "auto-trap")
    store.compact_indexes()
    settings = limited(store.size() - 1)
    keep_up(store, settings)
    expired = store.ledger.head().expired
    keep_up(store, settings)
    assert (rows(store, "lessons"), store.ledger.head().expired) == (520, expired)
    age(store, "changes", 3601)
    keep_up(store, settings)
    assert 120 < rows(store, "lessons") == 520 - expired < 520


def test_the_oldest_auto_learned_expire_first(store):
    age(store, "lessons", 100 * 86400)
    teach(store, [letter(number) for number in range(900)], "spam", "auto-trap")
    keep_up(store, Settings())
    store.compact_indexes()
    keep_up(store, limited(limit := store.size() - 1))
    expired = store.ledger.head().expired
    assert 0 < expired < 450 and lasting_size(store) < limit
    kept = [entry.message_id for entry in entries(store, sources=["auto"])]
    assert kept == [f"<{number}@example.com>" for number in reversed(range(expired, 900))]
    assert len(entries(store, sources=["train"])) == 120


def add_old_training(store):
    """Add 600 ham and 300 spam from `train`, 100 days old, and return the size of the compacted store."""
    teach(store, [letter(number, 200) for number in range(600)], "ham", "train")
    teach(store, [letter(number, 200) for number in range(600, 900)], "spam", "train")
    store.refit_models(CHANGED)
    age(store, "lessons", 100 * 86400)
    keep_up(store, Settings())
    store.compact_indexes()
    return lasting_size(store)


def test_small_excess_expires_few_records_in_proportion_and_is_logged(store, caplog):
    limit = add_old_training(store) * 99 // 100
    keep_up(store, limited(limit))
    ham_loss, spam_loss = 660 - store.view.totals[0], 360 - store.view.totals[1]
    assert lasting_size(store) <= limit
    assert 0 < ham_loss + spam_loss < 100 and abs(ham_loss / 660 - spam_loss / 360) < 0.005
    assert f"expired {ham_loss} ham, {spam_loss} spam" in caplog.text


def test_interrupted_round_is_logged(store, caplog):
    upkeep = Upkeep(store, limited(add_old_training(store) * 99 // 100))
    upkeep.step()
    upkeep.close()
    assert f"expired {660 - store.view.totals[0]} ham" in caplog.text


def test_records_without_a_step_expire_first(store):
    limit = add_old_training(store) - 1
    steps = [record.step != 0 for record in plan_expiry(store, limit, 50).candidates if record.label == "ham"]
    assert steps == sorted(steps) and len(set(steps)) == 2


def test_oversized_index_is_compacted_before_anything_expires(store):
    add_old_training(store)
    store.reserve_index_space(store.view.layout.slots, 0)
    keep_up(store, limited(limit := store.size() - 1))
    assert (store.ledger.head().expired, store.size() < limit) == (0, True)


def test_recent_manual_training_never_expires(store):
    limit = add_old_training(store) - 1
    age(store, "lessons", -11 * 86400)
    keep_up(store, limited(limit))
    assert store.ledger.head().expired == 0


@pytest.mark.parametrize("cause", ["the index", "users' marks"])
def test_unreachable_limit_keeps_manual_training_and_is_logged(store, cause, caplog):
    size = add_old_training(store)
    limit = size if cause == "users' marks" else 100_000
    for user in range(12 if cause == "users' marks" else 0):
        teach_as(store, [letter(number, 400) for number in range(100)], "spam", "mark", "root", f"user{user}")
    teach(store, [letter(1000)], "spam", "auto-trap")
    keep_up(store, limited(limit))
    assert store.view.totals.tolist() == [660, 360]
    assert "expiry cannot reach" in caplog.text


def test_expiry_leaves_each_class_its_minimum(store):
    teach(store, [letter(number) for number in range(30)], "spam", "auto-trap")
    keep_up(store, replace(limited(1), scoring=ScoringSettings(least_messages=80)))
    assert store.view.totals.tolist() == [60, 80]


def test_expiry_reinstates_nothing(store):
    teach(store, [letter(1, 3000)], "ham")
    teach(store, [letter(1, 3000)], "spam")
    with store.writing() as ledger:
        ledger.database.run("UPDATE lessons SET time = 0 WHERE source = 'mark' AND label = 'spam'")
    keep_up(store, Settings())
    store.compact_indexes()
    keep_up(store, limited(store.size() - 1))
    assert (store.view.totals.tolist(), entries(store, sources=["mark"])) == ([60, 60], [])


@pytest.mark.parametrize("stored_limit", [1 << 40, 0], ids=["set by the daemon", "unknown"])
def test_command_without_a_limit_does_not_apply_the_default(store, monkeypatch, stored_limit):
    monkeypatch.setattr("spamfilter.store.expiry.DEFAULT_MAX_SIZE", 1)
    teach(store, [letter(1)], "spam", "auto-trap")
    if stored_limit:
        keep_up(store, limited(stored_limit))
    else:
        store.ledger.database.run("UPDATE store SET max_size = 0")
    keep_up(store, Settings())
    assert (store.ledger.head().max_size, store.ledger.head().expired) == (stored_limit, 0)


def test_size_counter_equals_the_sum_over_the_records(store, mail):
    teach(store, mail[:10], FORGET)
    age(store, "changes", 3601)
    keep_up(store, Settings())
    database = store.ledger.database
    assert database.run("SELECT record_bytes FROM store") == database.run(f"SELECT sum({LESSON_BYTES}) FROM tokens")
    size = store.size()
    database.run("DELETE FROM tokens")
    assert store.size() == size  # So it does not read that table.


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_the_size_on_disk_stops_growing(location):
    limit, sizes = 24 << 20, []
    with Store(location) as store:
        for start in range(0, 9000, 300):
            teach(store, [letter(number, 300) for number in range(start, start + 300)], "spam", "auto-trap")
            keep_up(store, limited(limit))
            assert store.size() <= limit
            sizes.append(sum(path.stat().st_size for path in location.folder.iterdir() if "view" not in path.name))
        assert store.view.totals[1] > 500
        assert store.ledger.head().expired > 4000
    assert sizes[-1] <= max(sizes[:20]) * 1.05


def test_a_round_begins_once_a_minute(store, mail, monkeypatch):
    upkeep, now = Upkeep(store, Settings()), time.monotonic()

    def steps():
        age(store, "changes", 3601)
        for _ in range(5):
            upkeep.step()
        return rows(store, "changes")

    assert steps() == 0
    teach(store, mail[:1], FORGET)
    assert steps() == 1
    monkeypatch.setattr("spamfilter.store.upkeep.time.monotonic", lambda: now + 120)
    assert steps() == 0
