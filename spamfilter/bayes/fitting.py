"""Fit the corrections: dual coordinate descent on the hinge loss, as for a linear SVM (Hsieh et al., ICML 2008).

Each training record has a dual variable `alpha`: how far the record moves its own raw score. Its step, `sign * alpha`
over its gain, is added to the correction of each of its tokens. A sign is 1 for spam and -1 for ham.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import Bags, Floats
from spamfilter.bayes.corrected import CORRECTION_UNIT, Scores

HAM_MARGIN = 1.15  # A record whose raw score is this far on its own side needs no step.
SPAM_MARGIN = 1.33
MAX_ALPHA = 1.0
ZERO_ALPHA_MARGIN = -1.0  # The bound on alpha falls to 0 here, since such a record is probably mislabelled.
MIN_GAIN = 4.0  # Bounds the step of a message with very few tokens.
EPOCH_COUNT = 8
SHRINKING_SLACK = 0.5  # A record that is this far past its margin is not visited again.
MAX_ONLINE_ALPHA = 0.3
MAX_ONLINE_DRIFT = 1.0  # Bounds the signed sum of online alphas between two fits.


@dataclass(slots=True)
class DualVariable:
    """One training record. Both arrays have shape (token_count,)."""

    token_indices: NDArray[np.int32]
    features: NDArray[np.float16]  # The derivative of the raw score by each token's correction.
    gain: float
    sign: float
    hinge_loss: float  # With every alpha at 0. Negative if the record is past its margin.
    max_alpha: float
    alpha: float = 0.0

    @property
    def step(self) -> int:
        return round(self.sign * self.alpha / self.gain / CORRECTION_UNIT)


def compute_margins(scores: Scores, signs: Floats) -> Floats:
    """Return each raw score's distance from even odds, positive on its label's side; shape (message_count,)."""
    return signs * scores.log_odds / scores.slope


def make_dual_variables(
    bags: Bags, token_indices: NDArray[np.int32], scores: Scores, signs: Floats
) -> list[DualVariable]:
    """`scores` must exclude each record's own counts. `token_indices` is parallel to `bags.keys`."""
    leverage = scores.leverage() / CORRECTION_UNIT
    gains = np.maximum(np.bincount(bags.owners(), leverage, bags.messages), MIN_GAIN)
    losses = np.where(signs > 0, SPAM_MARGIN, HAM_MARGIN) - signs * scores.raw
    max_alphas = MAX_ALPHA * np.clip(1 - compute_margins(scores, signs) / ZERO_ALPHA_MARGIN, 0, 1)
    features, boundaries = leverage.astype(np.float16), bags.offsets[1:-1]
    arrays = np.split(token_indices, boundaries), np.split(features, boundaries)
    return list(map(DualVariable, *arrays, gains.tolist(), signs.tolist(), losses.tolist(), max_alphas.tolist()))


def solve_alphas(variables: Sequence[DualVariable], digests: Sequence[bytes], vocabulary_size: int) -> None:
    """Set each variable's `alpha`. The records' `digests` shuffle each epoch, so their given order has no effect."""
    corrections = np.zeros(vocabulary_size, np.float32)
    working_set = [
        (digest, variable) for digest, variable in zip(digests, variables, strict=True) if variable.max_alpha
    ]
    for epoch in range(EPOCH_COUNT):
        working_set.sort(key=lambda pair: pair[0][epoch:])
        retained = []
        for digest, variable in working_set:
            own_corrections = corrections.take(variable.token_indices)
            loss = variable.hinge_loss - variable.sign * float(own_corrections.dot(variable.features))
            alpha = min(max(variable.alpha + loss, 0), variable.max_alpha)
            if alpha != variable.alpha:
                own_corrections += variable.sign * (alpha - variable.alpha) / variable.gain
                corrections.put(variable.token_indices, own_corrections)
                variable.alpha = alpha
            if alpha or loss > -SHRINKING_SLACK:
                retained.append((digest, variable))
        working_set = retained


def limit_drift(variables: Sequence[DualVariable], max_drift: float) -> None:
    """Scale down the heavier class until the signed sum of alphas is within `max_drift`."""
    drift = sum(variable.sign * variable.alpha for variable in variables)
    if abs(drift) > max_drift:
        heavier_class = [variable for variable in variables if variable.sign * drift > 0]
        scale = 1 - (abs(drift) - max_drift) / sum(variable.alpha for variable in heavier_class)
        for variable in heavier_class:
            variable.alpha *= scale


def take_online_steps(variables: Sequence[DualVariable], drift: float) -> float:
    """Set a provisional `alpha` for each new record, until the next fit. Return the updated signed sum `drift`."""
    for variable in variables:
        remaining_drift = MAX_ONLINE_DRIFT - variable.sign * drift
        variable.alpha = max(min(variable.hinge_loss, MAX_ONLINE_ALPHA, remaining_drift), 0)
        drift += variable.sign * variable.alpha
    return drift
