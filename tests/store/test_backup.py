import io
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.engine.teacher import FORGET
from spamfilter.errors import DataError, StoreError, UsageError
from spamfilter.store.backup import back_up, backup_file, restore
from spamfilter.store.backup_format import Record, read_records, read_version, write_records
from spamfilter.store.history import Selection, undo
from spamfilter.store.ledger import Ledger
from spamfilter.store.store import Store
from tests.store.letters import letter, scores, teach
from tests.store.test_history import entries, teach_as


def saved(store):
    back_up(store, file := io.BytesIO())
    return file.getvalue()


def restored(data, location, replace=False):
    return restore(io.BytesIO(data), partial(Store, location), replace)


def written(records):
    write_records(file := io.BytesIO(), records)
    return file.getvalue()


def test_a_copy_has_the_same_scores_and_history(store, elsewhere, mail):
    teach(store, mail[:3], "spam")
    teach(store, mail[4:6], FORGET)
    teach(store, mail[:9], "news", "train")
    teach(store, mail[9:12], "bills", "train")
    teach_as(store, mail[:2], "spam", "report", "Zoë", "zoë")
    assert restored(saved(store), elsewhere) == len(entries(store))
    with Store(elsewhere) as copy:
        assert saved(copy) == saved(store)
        assert [entry[1:] for entry in entries(copy)] == [entry[1:] for entry in entries(store)]
        assert (scores(copy.view, mail), copy.view.totals.tolist()) == (
            scores(store.view, mail),
            store.view.totals.tolist(),
        )
        assert undo(copy, Selection(sources=["mark"])) == undo(store, Selection(sources=["mark"]))
        assert scores(copy.view, mail) == scores(store.view, mail)


def test_a_backup_is_of_one_moment(store, location, mail):
    teach(store, [letter(number, 5) for number in range(600)], "spam", "train")
    before = saved(store)

    class Busy(io.BytesIO):
        def write(self, data):
            if self.tell() > 1000 and other.view.totals[1] != 659:
                teach(other, [letter(599, 5)], FORGET)
            return super().write(data)

    with Store(location) as other:
        back_up(store, file := Busy())
    assert file.getvalue() == before != saved(store)


@pytest.mark.parametrize("same_key", [True, False])
def test_an_open_store_follows_a_restore(store, location, elsewhere, mail, same_key):
    with Store(location if same_key else elsewhere) as source:
        teach(source, mail[120:130], "spam")
        data, expected = saved(source), scores(source.view, mail)
    teach(store, mail[130:140], "ham")
    with pytest.raises(UsageError, match="--replace"):
        restored(data, location)
    restored(data, location, replace=True)
    assert scores(store.fresh_view(), mail) == expected
    assert teach(store, [letter(1)], "ham") + teach(store, [letter(1)], FORGET) == ["learned", "forgotten"]
    assert saved(store) == data


def test_a_restore_that_fails_changes_nothing(store, location, monkeypatch):
    data = saved(store)
    teach(store, [letter(1)], "ham")
    before = saved(store)
    monkeypatch.setattr(Ledger, "outdate_views", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        restored(data, location, replace=True)
    assert saved(store) == before


def parse_backup(data):
    file = io.BytesIO(data)
    read_version(file)
    return read_records(file)


def test_a_bad_file_does_not_even_make_a_store(store, elsewhere):
    data = saved(store)
    head, lesson, *_ = parse_backup(data)
    for bad, cause in [
        (b"", "not a backup"),
        (data[:-1], "cut short"),
        (data + data, "after its end"),
        (data.replace(b"\n", b"\r\n"), "line ends"),
        (data.replace(b" 2\n", b" 3\n", 1), "format 3"),
        (written([lesson]), "does not begin"),
        (written([head, lesson._replace(data=b"abc")]), "malformed"),
        (written([head, lesson._replace(fields=[*lesson.fields[:2], "\ud800", *lesson.fields[3:]])]), "malformed"),
        (written([head, Record("later", [])]), "section 'later'"),
    ]:
        with pytest.raises(DataError, match=cause):
            restored(bad, elsewhere)
    assert not elsewhere.folder.exists()


def test_a_failed_backup_keeps_the_older_one(store, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    (path := folder / "backup").write_bytes(data := saved(store))
    with store.writing() as ledger:
        ledger.database.run("UPDATE tokens SET tokens = ? WHERE id = 100", [b"noise"])
    with pytest.raises(StoreError, match="checksum"), backup_file(path) as file:
        back_up(store, file)
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], data)


RECORDS = st.lists(st.builds(Record, st.just("some"), st.lists(st.text() | st.integers()), st.binary()), max_size=4)


@given(RECORDS, st.integers(0), st.integers(1, 255))
def test_records_come_back_and_any_change_shows(records, place, flip):
    data = written(records)
    assert list(parse_backup(data)) == records
    place %= len(data)
    for bad in (data[:place], data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :]):
        with pytest.raises(DataError):
            list(parse_backup(bad))
