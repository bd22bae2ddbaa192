import pytest
from pytest import approx

from spamfilter import Filter
from spamfilter.bayes.calibration import calibration
from tests.store.letters import letter
from tests.support.product import HAM, SPAM, samples


def test_the_prior_and_every_token_add_up_to_the_score(trained):
    with Filter.open(trained) as engine:
        for raw in [*samples(HAM)[:10], *samples(SPAM)[:10], letter(1)]:
            why = engine.explain(raw, most=None)
            assert why.result == engine.classify(raw)
            assert why.prior + sum(reason.weight for reason in why.reasons) == approx(why.result.log_odds)


@pytest.mark.parametrize(("mbox", "label"), [(HAM, "spam"), (SPAM, "ham")])
def test_a_mark_lands_on_the_next_copy_and_spares_other_mail(trained, mbox, label):
    first, *others = samples(mbox)
    with Filter.open(trained) as engine:
        assert engine.classify(first).verdict != label
        engine.learn(first, label)
        assert engine.classify(first.replace(b"Subject: ", b"Subject: Again ")).verdict == label
        assert label not in {engine.classify(raw).verdict for raw in others}


def test_calibration_allows_for_small_and_lopsided_stores():
    slope, midpoint = calibration(1000, 1000)
    assert calibration(50, 50)[0] < slope
    assert calibration(0, 0)[1] == 0
    assert calibration(2000, 1000)[1] == midpoint
    assert calibration(10_000, 1000)[1] < midpoint < calibration(1000, 10_000)[1]
