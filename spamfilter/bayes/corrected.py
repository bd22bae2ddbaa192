"""The default method: a weighted mean of naive Bayes log-ratios, plus corrections. docs/method.md has the reasons."""

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import FIRST_TEXT_STAGE, STAGE_STARTS, STAGES, Bags, Floats
from spamfilter.bayes.calibration import calibration

SMOOTHING = 0.1  # added to each count
DOUBT = 10.0  # weight of an imagined neutral token, which keeps thin evidence near zero
BAYES_SHARE = 0.5
CORRECTION_DOUBT = 30.0
CORRECTION_UNIT = 2.0**-18  # corrections are whole numbers of this, so taking one back is exact

_FIRST_CUT = FIRST_TEXT_STAGE + 1  # the stage that ends at 20 words
_LEAST_PADDING = 60  # known words

_FIELD_WEIGHTS = [0.4, 1.0, 1.0, *[0.5] * (FIRST_TEXT_STAGE - 3)]  # unknown, subject, signs, the other fields
_STAGE_WEIGHTS = np.concatenate([_FIELD_WEIGHTS, (1 + 0.02 * (np.array(STAGE_STARTS) + 5)) ** -0.5])
_PLACE_WEIGHTS = np.outer(_STAGE_WEIGHTS, [1.0, 0.5])  # words, pairs
# Matrices that turn a sum for each place into one for all up to each stage, or for all the text after it.
_UP_TO = np.triu(np.ones((STAGES, STAGES))).repeat(2, axis=0)
_RUNNING = np.stack([_UP_TO * _PLACE_WEIGHTS.reshape(-1, 1) ** power for power in (1, 1, 1, 2)])[:, None]
_LEFT = np.stack([(1 - _UP_TO) * (np.arange(2 * STAGES) % 2 == pair)[:, None] for pair in (0, 1)])
_DOUBTS = np.array([0, DOUBT, 0, CORRECTION_DOUBT])[:, None, None]
_LEAST_COSTS = np.array([np.inf] * _FIRST_CUT + [0.1] * (STAGES - _FIRST_CUT))


def log_ratios(against: NDArray[np.int32], towards: NDArray[np.int32], totals: tuple[int, int]) -> Floats:
    """Each token's log-likelihood ratio, with both classes scaled to one size; 0 for a token never seen."""
    size = (totals[0] + totals[1]) / 2 + 1
    ratios: Floats = np.multiply(towards, size / (totals[1] + 1))
    ratios += SMOOTHING
    ratios /= against * (size / (totals[0] + 1)) + SMOOTHING
    np.log(ratios, out=ratios)
    return ratios


class Scores:
    """The scores of a batch. Each message is also scored as if it ended at each stage of its text, since words
    appended to spam can only hide it from a filter that reads on."""

    def __init__(
        self,
        bags: Bags,
        ham: NDArray[np.int32],
        spam: NDArray[np.int32],
        corrections: NDArray[np.int32],
        totals: tuple[int, int],
        self_taught: int = 0,
    ) -> None:
        self.slope, midpoint = calibration(*totals, self_taught)
        ratios = log_ratios(ham, spam, totals)
        strength = np.abs(ratios)
        reach = strength + 1
        self._reach: Floats = reach
        self._votes, self._corrections = ratios * strength, reach * corrections
        self._cells = cells = bags.owners() * (2 * STAGES) + bags.places
        size = bags.messages * 2 * STAGES
        terms = self._votes, strength, self._corrections, reach * reach, np.logical_or(ham, spam)
        sums = np.concatenate([np.bincount(cells, term, size) for term in terms]).reshape(5, -1, 2 * STAGES)
        # A product for each message, so that its score is the same to the last bit in any batch.
        votes, weight, corrected, squares = (sums[:4, :, None] @ _RUNNING)[:, :, 0] + _DOUBTS
        self._bayes_scale = BAYES_SHARE / weight
        self._correction_scale = CORRECTION_UNIT / np.sqrt(squares)
        self._by_stage = votes * self._bayes_scale + corrected * self._correction_scale - _cost_of_stopping(sums[4])
        self.raw: Floats = np.maximum.reduce(self._by_stage, 1)
        self.log_odds: Floats = self.slope * (self.raw - midpoint)
        self.prior = -self.slope * midpoint

    def leverage(self) -> Floats:
        """How far one unit of correction on each token moves its message's raw score."""
        return self._shares(self._correction_scale) * self._reach

    def contributions(self) -> Floats:
        """Each token's part in its message's log-odds."""
        corrected = self._corrections * self._shares(self._correction_scale)
        parts: Floats = self._votes * self._shares(self._bayes_scale) + corrected
        return self.slope * parts

    def _shares(self, scale: Floats) -> Floats:
        cuts = self._by_stage.argmax(axis=1)
        by_stage = (np.arange(STAGES) <= cuts[:, None]) * scale[np.arange(len(cuts)), cuts, None]
        shares: Floats = (by_stage[..., None] * _PLACE_WEIGHTS).take(self._cells)
        return shares


def _cost_of_stopping(known: Floats) -> Floats:
    """Prose has about as many known pairs as known words, and a word list far fewer: only that is cheap to ignore."""
    words, pairs = known @ _LEFT + 1
    cost: Floats = np.square(np.square(pairs / words))
    cost += cost + _LEAST_COSTS
    cost[words <= _LEAST_PADDING] = np.inf
    cost[:, -1] = 0
    return cost
