"""The reasons for a score: the prior, the strongest tokens, the rest and any import, which add up to its log-odds."""

from typing import NamedTuple

import numpy as np

from spamfilter.engine.model import Model
from spamfilter.policy.result import Result
from spamfilter.settings.schema import ScoringSettings
from spamfilter.store.table import HAM, SPAM
from spamfilter.tokens.fields import Fields


class Reason(NamedTuple):
    field: str
    text: str  # from the message: show it as text only
    ham: int  # learned messages that have it
    spam: int
    weight: float  # in log-odds, towards spam


class Explanation(NamedTuple):
    result: Result
    prior: float
    reasons: list[Reason]  # the strongest first
    other_tokens: int
    rest: float
    imported: float | None = None  # the part of counts from SpamAssassin, until they have faded


def explain(model: Model, message: Fields, scoring: ScoringSettings, most: int | None = None) -> Explanation:
    bags = model.hasher.bags([message])
    rows = model.rows(bags)
    marked = model.apply_marks([message], bags, rows)
    evidence, mix = model.evidence(bags, rows, scoring), model.blend([message], bags, rows)
    share, imported = (float(mix.own_share[0]), float(mix.imported[0])) if mix else (1.0, None)
    (result,) = model.results(bags, rows, evidence, mix, scoring, marked)
    prior, weights = share * evidence.prior, share * evidence.contributions()
    names = model.hasher.names(message)
    reasons = [
        Reason(*names[int(bags.keys[index])], int(rows[index, HAM]), int(rows[index, SPAM]), float(weights[index]))
        for index in np.argsort(-np.abs(weights), kind="stable")[:most]
        if weights[index]
    ]
    rest = result.log_odds - prior - (imported or 0) - sum(reason.weight for reason in reasons)
    return Explanation(result, prior, reasons, len(weights) - len(reasons), rest, imported)
