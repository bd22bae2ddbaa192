"""The say that an import has in a batch's scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamfilter.bag import Bags, Floats
from spamfilter.bayes.imported import log_odds, strangeness
from spamfilter.store.imported import Imported
from spamfilter.store.table import HAM, SPAM, Rows
from spamfilter.tokens.fields import Fields
from spamfilter.tokens.spamassassin import keys_in


class Blend(NamedTuple):
    """A message's log-odds is `own_share` of what our own lessons give, plus `imported`."""

    own_share: Floats
    imported: Floats


def blend(imported: Imported, weight: float, messages: Sequence[Fields], bags: Bags, rows: Rows) -> Blend:
    shares = weight * strangeness(bags, np.logical_or(rows[:, HAM], rows[:, SPAM]))
    scores = [
        score_imported(imported, message) if share else 0.0 for message, share in zip(messages, shares, strict=True)
    ]
    return Blend(1 - shares, shares * scores)


def score_imported(imported: Imported, message: Fields) -> float:
    keys = np.sort(np.fromiter(keys_in(message), np.int64))  # in order, so that every process gets the same sum
    return log_odds(imported.look_up(keys), (imported.ham, imported.spam))
