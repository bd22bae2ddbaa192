import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spamfilter import __version__
from spamfilter.policy.actions import decide
from spamfilter.policy.result import FAILED, logit, result_of
from spamfilter.settings.schema import ActionSettings, ScoringSettings, Settings

THRESHOLD = logit(0.99)


def decision(log_odds, trained=True, **sections):
    settings = Settings(**sections)
    return decide(result_of(log_odds, trained, settings.scoring), settings)


def test_the_headers_of_spam():
    assert decision(THRESHOLD + 2.08).headers == (
        ("X-Spam-Flag", "YES"),
        ("X-Spam-Status", f"Yes, score=7.1 required=5.0 autolearn=no version={__version__}"),
        ("X-Spam-Level", "*******"),
        ("X-Spam-Probability", "0.9987"),
        ("X-Spam-Verdict", "spam"),
        ("X-Spam-Reason", "classifier"),
    )


@pytest.mark.parametrize("threshold", [0.5, 0.9, 0.99, 0.9999])
def test_the_threshold_scores_five(threshold):
    above, below = (decision(logit(threshold) + by, scoring=ScoringSettings(threshold)) for by in (1e-9, -1e-9))
    assert (above.verdict, above.score, below.score) == ("spam", 5.0, 4.9)


@pytest.mark.parametrize(("log_odds", "verdict"), [(-1e6, "ham"), (-0.01, "ham"), (0, "unsure"), (1e6, "spam")])
def test_verdicts(log_odds, verdict):
    assert decision(log_odds).verdict == verdict


@given(st.floats(-1e6, 1e6) | st.floats(-10, 10), st.booleans())
@example(THRESHOLD - 5.01, True)
def test_every_header_tells_the_same_story(log_odds, trained):
    found = decision(log_odds, trained)
    headers, spam = dict(found.headers), found.verdict == "spam"
    assert re.match(r"(Yes|No), score=(?!-0\.0)-?\d+\.\d required=5\.0 ", headers["X-Spam-Status"])
    assert ("yes" in str(found.headers).lower()) == ("X-Spam-Flag" in headers) == spam
    assert (found.score >= 5) == (len(headers["X-Spam-Level"]) >= 5) == spam
    assert len(headers["X-Spam-Level"]) <= 50
    assert not found.subject_tag and not found.reject


def test_only_spam_is_tagged_or_refused():
    actions = ActionSettings(subject_threshold=0.1, reject_threshold=0.999)
    found = [decision(log_odds, actions=actions) for log_odds in (3, 5, 8)]
    found += [decision(99, trained=False, actions=actions), decide(FAILED, Settings(actions=actions))]
    assert [each.subject_tag for each in found] == ["", "[SPAM]", "[SPAM]", "", ""]
    assert [each.reject for each in found] == [False, False, True, False, False]
