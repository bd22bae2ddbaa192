import multiprocessing

import pytest

from spamfilter.engine.teacher import FORGET
from spamfilter.store.fit_state import CHANGED, DUE
from spamfilter.store.follower import current
from spamfilter.store.ledger import Ledger
from spamfilter.store.refit import compute_fit, save_fit
from spamfilter.store.store import VIEW, Store
from spamfilter.store.table import HAM
from spamfilter.store.view import View
from tests.message.delivery import spliced
from tests.store.letters import letter, scores, teach, view_at
from tests.support.product import crlf

processes = multiprocessing.get_context("spawn")


def rebuilt(location):
    (location.folder / VIEW).unlink()
    return view_at(location)


def test_learning_again_changes_nothing(store, mail):
    assert teach(store, [mail[121]] * 2, "spam") == ["learned", "already known"]
    before = scores(store.view, mail)
    assert teach(store, [mail[121]], "spam") + teach(store, [mail[0]], "ham", "train") == ["already known"] * 2
    assert (scores(store.view, mail), store.view.totals.tolist()) == (before, [60, 61])


def test_a_batch_that_fails_leaves_no_trace(store, location, mail, monkeypatch):
    before = scores(store.view, mail)
    batch = [mail[0], mail[121]]
    add = Ledger.add
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "add", lambda *arguments: (add(*arguments), 1 / 0))
        teach(store, batch, "spam")
    assert scores(store.view, mail) == scores(rebuilt(location), mail) == before
    assert teach(store, batch, "spam") == ["relabelled", "learned"]


def test_a_delivered_copy_relabels_the_original(store, mail):
    delivered = crlf(b"Received: from a.example\n\tby b.example; 4 Jan 2021\n" + spliced(mail[1], "[SPAM]"))
    assert teach(store, [delivered], "ham") == ["relabelled"]
    assert store.view.totals.tolist() == [61, 59]
    assert scores(store.view, [mail[1]])[0] < 0


def test_forget_restores_the_scores_exactly(store, mail):
    before = scores(store.view, mail)
    news = [*mail[120:], letter(1, 20000)]
    teach(store, news, "spam")
    teach(store, news[::2], "ham")
    assert scores(store.view, mail) != before
    assert set(teach(store, news, FORGET)) == {"forgotten"}
    assert set(teach(store, news, FORGET)) == {"not known"}
    assert (scores(store.view, mail), store.view.totals.tolist()) == (before, [60, 60])


@pytest.mark.parametrize("repeats", [False, True])
def test_a_rebuilt_view_gives_the_same_scores(store, location, mail, repeats):
    with Store(location, repeats) as other:
        teach(other, mail[:9], "spam")
        teach(other, mail[5:20], FORGET)
        assert other.view.intact()
        assert scores(rebuilt(location), mail) == scores(other.view, mail)


def learn_letters(location, numbers, words=60):
    with Store(location) as store:
        return [teach(store, [letter(number, words)], "spam", "train")[0] for number in numbers]


def test_several_processes_create_and_teach_one_store(location):
    with processes.Pool(3) as pool:
        outcomes = pool.starmap(learn_letters, [(location, range(start, start + 60)) for start in (0, 10, 20)])
    assert sum(each.count("learned") for each in outcomes) == 80
    view, letters = view_at(location), [letter(number) for number in range(80)]
    assert view.totals.tolist() == [0, 80]
    assert scores(view, letters) == scores(rebuilt(location), letters)


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)  # it is about the view alone
def test_a_reader_never_loses_counts_while_the_view_grows(store, location, mail):
    view, sizes = View.empty(), set()
    writer = processes.Process(target=learn_letters, args=(location, range(250), 1500))
    ham_counts = int(store.view.table[:, HAM].sum())
    writer.start()
    while writer.is_alive():
        view = current(view, location.folder / VIEW)
        sizes.add(view.size)
        assert (view.totals[0], view.table[:, HAM].sum()) == (60, ham_counts)
        assert scores(view, [mail[0]])[0] < 0
        writer.join(0.005)
    assert (writer.exitcode, len(sizes) > 1) == (0, True)
    assert store.fresh_view().totals.tolist() == [60, 310]


def test_fit_keeps_changes_made_while_it_was_computed(store, location, mail):
    fit = compute_fit(store.ledger, "", store.view)
    teach(store, mail[:2], "spam")
    teach(store, mail[2:4], FORGET)
    with store.writing() as ledger:
        assert save_fit(ledger, fit)
        assert not save_fit(ledger, fit)
    assert store.view.totals.tolist() == [58, 60]
    assert scores(store.view, mail) == scores(rebuilt(location), mail)
    assert store.ledger.fits.find_scopes(DUE) == [""]


def test_reader_never_sees_part_of_a_fit(store, mail):
    old_index, expected = store.view, scores(store.view, mail)
    store.refit_models(CHANGED)
    assert scores(old_index, mail) == expected != scores(store.view, mail)
