"""The guards on auto-learning: balance, rate, and a second opinion without our own verdicts or corrections."""

import mmap
import time
from collections.abc import Callable

import numpy as np

from spamfilter.bag import Bags
from spamfilter.bayes.corrected import Scores
from spamfilter.engine.model import Model
from spamfilter.engine.teacher import LABELS
from spamfilter.policy.autolearn import Proposal, is_confident, keeps_balance
from spamfilter.policy.result import result_of
from spamfilter.settings.schema import Settings
from spamfilter.sources import OWN_VERDICT
from spamfilter.store.table import CORRECTION, HAM, SPAM, look_up
from spamfilter.store.view import View
from spamfilter.tokens.fields import Fields

_BURST_SECONDS = 1800


class Pace:
    """A rate limit for each label, shared by the processes forked after it is made. A race lets one more by."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._paid_until = memoryview(mmap.mmap(-1, 8 * len(LABELS))).cast("d")

    def allows(self, label: str) -> bool:
        return self._paid_until[LABELS.index(label)] - self._clock() < _BURST_SECONDS

    def charge(self, label: str, per_hour: int) -> None:
        index = LABELS.index(label)
        self._paid_until[index] = max(self._paid_until[index], self._clock()) + 3600 / per_hour


def admits(
    proposal: Proposal, message: Fields, view: View, own: Callable[[], View], pace: Pace, settings: Settings
) -> bool:
    """`own` gives the view of our own verdicts and of corrective marks. A yes is charged to `pace`."""
    label = proposal.label
    if not (pace.allows(label) and keeps_balance(label, *view.totals.tolist()[:2])):
        return False
    model = Model(view)
    bags = model.hasher.bags([message])
    if model.find_marks(message, bags, 0) is not None:  # Its copies would outlive an undone mark.
        return False
    if proposal.source == OWN_VERDICT and not _taught_model_agrees(label, bags, model, own(), settings):
        return False
    pace.charge(label, settings.autolearn.per_hour)
    return True


def _taught_model_agrees(label: str, bags: Bags, model: Model, own: View, settings: Settings) -> bool:
    if (own.layout.key, own.sequence) != (model.view.layout.key, model.view.sequence):  # one is being changed
        return False
    rows = model.rows(bags)[:, : SPAM + 1] - look_up(own.table, bags.keys)[:, : SPAM + 1]
    ham, spam = np.maximum(model.totals - own.totals[:2], 0).tolist()
    scores = Scores(bags, np.maximum(rows[:, HAM], 0), np.maximum(rows[:, SPAM], 0), rows[:, CORRECTION], (ham, spam))
    result = result_of(float(scores.log_odds[0]), min(ham, spam) >= settings.scoring.least_messages, settings.scoring)
    return result.verdict == label and is_confident(result.probability, label, settings.autolearn)
