import gc

import numpy as np
import pytest

from spamfilter import Filter
from spamfilter.engine.model import Model
from spamfilter.engine.reading import fields_of
from spamfilter.engine.selection import user_named
from spamfilter.errors import TemporaryError
from spamfilter.settings.schema import Settings
from spamfilter.store import imported
from spamfilter.store.history import Selection, delete_user, undo
from spamfilter.store.upkeep import _round, keep_up, lasting_size
from tests.cluster.nodes import configured
from tests.store.letters import letter, teach
from tests.store.test_history import teach_as
from tests.store.test_upkeep import age, limited
from tests.support.postgresql import name_in
from tests.support.product import run, run_json
from tests.support.smtp import wait_until


def seen(store, mail, user=""):
    store.follow()
    model = Model(store.view, store.overlay(user))
    return [each.log_odds for each in model.classify([fields_of(raw, "") for raw in mail[100:130]], Settings.scoring)]


@pytest.mark.parametrize("since", [0, 1, 2, 3])
@pytest.mark.parametrize("purged", [False, True])
def test_a_database_put_back_in_time_is_noticed(node, other, url, postgresql, tmp_path, mail, caplog, since, purged):
    """Two lessons are lost, and `since` others take their numbers before `other` looks again."""
    name = name_in(url)
    for store in (node, other):
        store.ledger.database.close()
    postgresql.sql(f"CREATE DATABASE earlier_{name} TEMPLATE {name} OWNER mail")
    teach_as(other, [mail[120]], "spam", "mark", "ann", "ann")
    teach(other, [mail[122]], "spam")
    postgresql.sql(f"DROP DATABASE {name} WITH (FORCE)")
    postgresql.sql(f"ALTER DATABASE earlier_{name} RENAME TO {name}")
    for raw, user in zip(mail[124 : 124 + since], ["ann", "", ""], strict=False):
        teach_as(node, [raw], "spam", "mark", "ann", user)
    if purged:
        age(node, "changes", 3601)
        keep_up(node, Settings())
    assert (seen(other, mail), seen(other, mail, "ann")) == (seen(node, mail), seen(node, mail, "ann"))
    assert ("gone back" in caplog.text) == (not purged or since < 3)


def test_following_and_purging_rebuild_nothing(node, other, mail, caplog):
    inode = other.view.inode
    teach(node, mail[:4], "spam")
    assert seen(other, mail) == seen(node, mail)
    age(node, "changes", 3601)
    keep_up(node, Settings())
    teach(node, mail[:4], "ham")
    assert (seen(other, mail), other.view.inode, caplog.text) == (seen(node, mail), inode, "")


def test_a_writer_sees_what_was_learned_while_it_waited(node, other, mail, monkeypatch):
    writing = other.ledger.database.writing
    monkeypatch.setattr(other.ledger.database, "writing", lambda _: teach(node, [mail[120]], "ham") and writing())
    with other.writing():
        assert other.view.totals.tolist() == [61, 60]


def test_undo_and_an_import_reach_other_nodes(node, other, mail):
    before = seen(other, mail)
    teach(node, mail[100:110], "spam")
    assert seen(other, mail) != before
    undo(other, Selection(sources=["mark"]))
    assert seen(node, mail) == before
    counts = imported.Imported.of(300, 200, np.arange(5), np.ones((5, 2), np.int32))
    with node.writing() as ledger:
        imported.save(ledger, counts)
    other.follow()
    assert other.view.imported.summary() == counts.summary()


def test_a_deleted_user_leaves_other_nodes_and_the_tables(node, other, url, postgresql, mail):
    def tables():
        postgresql.sql("CHECKPOINT")
        ((path,),) = postgresql.sql("SELECT pg_relation_filepath('lessons')", name_in(url))
        return (postgresql.folder / "data" / path).read_bytes()

    teach_as(node, mail[100:110], "spam", "mark", "zebedee", "zebedee")
    assert seen(other, mail, "zebedee") != seen(other, mail)
    assert b"zebedee" in tables()
    with other.ledger.database.reading(), pytest.raises(TemporaryError, match="run this again"):
        other.ledger.database.run("SELECT 1 FROM lessons")  # as a backup does
        node.ledger.database.scrub()
    assert delete_user(node, user_named("zebedee")) == (10, 0)
    assert seen(other, mail, "zebedee") == seen(other, mail)
    assert b"zebedee" not in tables() and not list((other.folder / "users").iterdir())


def test_nodes_that_expire_at_once_do_not_each_take_a_share(node, other, mail, monkeypatch):
    monkeypatch.setattr("spamfilter.store.upkeep.PAGE", 5)
    teach(node, [letter(number, 300) for number in range(300)], "spam", "auto-trap")
    node.compact_indexes()
    other.compact_indexes()
    whole = node.ledger.get_size()
    rounds = [_round(store, limited(store.size() - whole // 15), is_daemon=True) for store in (node, other)]
    while rounds := [each for each in rounds if next(each, "ended") != "ended"]:
        pass
    assert 1 / 15 < (node.size() - lasting_size(node)) / whole < 0.09
    assert seen(other, mail) == seen(node, mail)


def test_the_library_follows_and_never_waits_for_the_database(node, url, postgresql, tmp_path, mail):
    config = configured(url, tmp_path / "views")
    with Filter.open(config=config) as library:
        shared = library.classify(mail[120])
        teach_as(node, [mail[120]], "ham", "mark", "ann", "ann")
        wait_until(lambda: library.classify(mail[120], "ann").log_odds < shared.log_odds)
        with postgresql.hung():
            assert library.classify(mail[120]) == shared
    with pytest.raises(ValueError, match="closed"):
        library.classify(mail[120])
    with postgresql.away():
        library = Filter.open(config=config)
        assert library.classify(mail[120], "ann").verdict == "ham"
        with pytest.raises(TemporaryError):
            library.learn(mail[120], "spam")
        with pytest.raises(TemporaryError):
            Filter.open(config=configured(url, tmp_path / "new"))
        assert b"X-Spam-Verdict: spam" in run("filter", "--config", config, stdin=mail[1]).stdout
    teach(node, [mail[1]], "ham")
    wait_until(lambda: library.classify(mail[1]).verdict == "ham")
    assert library.learn(mail[120], "spam") == "learned"
    library = None  # not closed
    clients = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{name_in(url)}'"
    gc.collect()
    wait_until(lambda: postgresql.sql(clients) == [(1,)])


def test_commands_carry_a_store_into_postgresql_and_back(trained, url, tmp_path, mail):
    def checked(*store):
        return [each["log_odds"] for each in run_json("check", *store, stdin=mail[0])]

    cluster = "--config", configured(url, tmp_path / "views")
    assert b"no store at postgresql://mail@" in run("backup", "-", *cluster, status=66).stderr
    run("restore", "-", *cluster, stdin=(original := run("backup", "-", "--store", trained).stdout))
    assert run("backup", "-", *cluster).stdout == original
    assert checked("--config", configured(url, tmp_path / "far")) == checked("--store", trained)
