"""From log-odds to a probability and a verdict."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from spamfilter.settings.schema import ScoringSettings

Verdict = Literal["spam", "unsure", "ham", "untrained", "error"]
VerdictReason = Literal["classifier", "duplicate"]


class Result(NamedTuple):
    probability: float
    log_odds: float
    verdict: Verdict
    categories: Mapping[str, float] = {}  # every class's posterior, once a category is trained
    reason: VerdictReason = "classifier"  # What decided `verdict`. The probability is always the classifier's.

    @property
    def category(self) -> str | None:
        return max(self.categories, key=self.categories.__getitem__, default=None)

    @property
    def category_summary(self) -> str:
        return f"{self.category}; " + " ".join(f"{name}={share:.4f}" for name, share in self.categories.items())

    def as_dict(self) -> dict[str, object]:
        plain: dict[str, object] = {
            name: getattr(self, name) for name in ("probability", "log_odds", "verdict", "reason")
        }
        return {**plain, "category": self.category, "categories": self.categories} if self.categories else plain


FAILED = Result(0.5, 0.0, "error")


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def result_of(log_odds: float, trained: bool, scoring: ScoringSettings) -> Result:
    probability = 1 / (1 + math.exp(min(-log_odds, 700)))
    if not trained:
        return Result(probability, log_odds, "untrained")
    if probability >= scoring.spam_threshold:
        return Result(probability, log_odds, "spam")
    return Result(probability, log_odds, "ham" if probability < scoring.ham_threshold else "unsure")
