"""Small seeded versions of the scenarios in `benchmarks.feedback`."""

import numpy as np
import pytest
from pytest import approx

from benchmarks.feedback import SCENARIOS, Site, run_scenario, train_once
from spamfilter import Filter
from spamfilter.engine.reading import specimen_of
from spamfilter.settings.location import Location
from spamfilter.store.store import Store
from tests.cli.commands import log_odds
from tests.feedback.messages import make_corpus, mark_messages, train_store
from tests.store.letters import write_mbox
from tests.support.product import HAM, SPAM, run, samples


@pytest.fixture(scope="module")
def corpus():
    return [(label, specimen_of(raw, "[SPAM]")) for label, raw in make_corpus(1400)]


@pytest.mark.parametrize("name", [name for name in SCENARIOS if "list" not in name and "newsletter" not in name])
def test_scenario_stays_within_its_limits(corpus, name):
    errors, is_within_limits = run_scenario(SCENARIOS[name], corpus)
    assert is_within_limits, errors


def test_administrators_wrong_marks_do_exceed_the_limits(corpus, tmp_path):
    """Shows that the synthetic corpus can fail a scenario."""
    with Store(Location(tmp_path)) as store:
        site = Site(store, corpus)
        train_once(site)
        _, baseline_false_negatives = site.measure_errors()
        site.train(ham=site.reserved["spam"] + site.training_set["spam"][::3])
        assert site.measure_errors()[1] > baseline_false_negatives + 10


@pytest.mark.parametrize("labels", [("ham", "spam"), ("spam", "ham")])
def test_separate_runs_in_reverse_order_give_the_same_scores(trained, tmp_path, labels):
    for label in labels:
        train_store(tmp_path / "store", **{label: samples({"ham": HAM, "spam": SPAM}[label])[::-1]})
    for mbox in (HAM, SPAM):
        assert log_odds(tmp_path / "store", mbox) == approx(log_odds(trained, mbox), abs=0.1)


@pytest.mark.parametrize("removal", ["forget", "undo", "library"])
def test_removal_refits_to_the_remaining_records(trained, tmp_path, removal):
    expected, extra = log_odds(trained), [raw for _, raw in make_corpus(4)]
    train_store(trained, "--by", "temporary", ham=extra[:2], spam=extra[2:])
    assert log_odds(trained) != expected
    if removal == "forget":
        run("forget", "--store", trained, write_mbox(tmp_path / "extra", extra))
    elif removal == "undo":
        run("undo", "--store", trained, "--user", "temporary")
    else:
        with Filter.open(trained) as engine:
            assert {engine.forget(raw) for raw in extra} == {"forgotten"}
    assert log_odds(trained) == expected


def test_library_learning_in_class_order_does_not_skew_scores(tmp_path):
    ham, spam = samples(HAM), samples(SPAM)
    with Filter.open(tmp_path / "store") as engine:
        for label, messages in (("ham", ham[:70]), ("spam", spam[:70])):
            for raw in messages:
                engine.learn(raw, label)
        assert "spam" not in {engine.classify(raw).verdict for raw in ham[70:]}
        assert np.median([engine.classify(raw).probability for raw in spam[70:]]) > 0.9


def test_user_model_is_independent_of_order_and_keeps_its_ham(trained):
    marked = samples(HAM)[:20]
    for user, messages in (("ann", marked), ("bob", marked[::-1])):
        mark_messages(trained, "spam", messages, "--user", user)
    with Filter.open(trained) as engine:
        ann, bob = ([engine.classify(raw, user) for raw in samples(HAM)] for user in ("ann", "bob"))
    assert ann == bob
    assert [result.verdict == "spam" for result in ann] == [True] * 20 + [False] * 80


def test_user_model_is_refitted_after_many_small_changes_to_the_shared_one(trained):
    mark_messages(trained, "spam", samples(HAM)[:1], "--user", "ann")
    messages = [raw for _, raw in make_corpus(30)]
    train_store(trained, ham=messages[:1])
    with Store(Location(trained)) as store:
        fit_count = store.ledger.fits.get_state("ann").fit_count
        for start in range(0, 30, 10):
            train_store(trained, ham=messages[start : start + 10])
        assert store.ledger.fits.get_state("ann").fit_count == fit_count + 1
