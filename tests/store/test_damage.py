import pytest

from spamfilter.engine.teacher import FORGET
from spamfilter.errors import StoreError
from spamfilter.store.follower import current
from spamfilter.store.store import VIEW, Store
from tests.store.damage import DAMAGE
from tests.store.letters import letter, scores, teach, view_at
from tests.support.smtp import wait_until


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_view_is_rebuilt(store, location, mail, how):
    before = scores(store.view, mail)
    DAMAGE[how](location.folder / VIEW)
    assert scores(view_at(location), mail) == before


@pytest.mark.parametrize("how", ["halved", "zeros"])
def test_a_store_that_stays_open_mends_its_view(store, location, mail, how):
    before = scores(store.view, mail)
    DAMAGE[how](location.folder / VIEW)
    assert len(scores(current(store.view, location.folder / VIEW), mail)) == len(mail)  # and no SIGBUS
    wait_until(lambda: scores(store.fresh_view(), mail) == before, 20)


def test_growth_does_not_hide_damage(store, location):
    DAMAGE["zeros"](location.folder / VIEW)
    assert not store.view.with_room(location.folder / VIEW, store.view.layout.slots).intact()


def test_a_sound_view_is_kept(store, location):
    teach(store, [letter(number, 2000) for number in range(100)], "spam", "train")
    store.seal()
    assert view_at(location).inode == store.view.inode


def test_wrong_totals_are_noticed(store, location):
    store.view.totals[0] = 7
    assert view_at(location).totals.tolist() == [60, 60]


def test_a_change_that_was_cut_off_is_made_good(store, location, mail):
    before = scores(store.view, mail)
    with pytest.raises(KeyboardInterrupt), store.view.changing(store.view.sequence):
        store.view.apply([store.ledger.read_record(1)])
        raise KeyboardInterrupt
    assert scores(view_at(location), mail) == before


def test_a_damaged_lesson_is_never_counted(store, location, mail):
    before = scores(store.view, mail)
    store.ledger.database.run("UPDATE tokens SET tokens = ? WHERE id = 1", [b"noise"])
    for label in (FORGET, "spam"):
        with pytest.raises(StoreError, match="damaged"):
            teach(store, [mail[0]], label)
    assert scores(view_at(location), mail) == before
    (location.folder / VIEW).unlink()
    with pytest.raises(StoreError, match="damaged"):
        Store(location)


@pytest.mark.parametrize(
    ("column", "value", "complaint"), [("format", 99, "upgrade spamfilter"), ("key", bytes(16), "damaged")]
)
def test_another_format_or_key_is_refused(store, location, column, value, complaint):
    store.ledger.database.run(f"UPDATE store SET {column} = ?", [value])
    with pytest.raises(StoreError, match=complaint):
        Store(location)
