"""The score from imported counts, and how it gives way to our own. docs/from-spamassassin.md has the measurements."""

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import Bags, Floats, select_text_pairs
from spamfilter.bayes.corrected import DOUBT, log_ratios

FADED_AT = 500  # ham and spam of our own, each
_SLOPE = 3.0
_STRANGE, _FAMILIAR = 0.8, 0.9  # shares of a text's word pairs that our own lessons have


def weight(own: tuple[int, int], imported: tuple[int, int]) -> float:
    """The most say that an import has. A small one fades sooner: once we have learned as much ourselves."""
    horizon = min(FADED_AT, *imported)
    return 1 - min(own) / horizon if min(own) < horizon else 0.0


def strangeness(bags: Bags, known: NDArray[np.bool_]) -> Floats:
    """0 for a near copy of learned mail, so that the import cannot overrule a mark; 1 for mail that is news to us.

    Unrelated mail shares headers and single words, so those count only in a message with no text.
    """
    owners = bags.owners()
    telling = select_text_pairs(bags)
    telling |= (np.bincount(owners, telling, bags.messages) == 0)[owners]
    found, sought = (np.bincount(owners, each, bags.messages) for each in (known & telling, telling))
    shares = found / np.maximum(sought, 1)
    strange: Floats = np.clip((_FAMILIAR - shares) / (_FAMILIAR - _STRANGE), 0, 1)
    return strange


def log_odds(counts: NDArray[np.int32], totals: tuple[int, int]) -> float:
    """`counts` has the ham and spam of each of one message's tokens."""
    ratios = log_ratios(counts[:, 0], counts[:, 1], totals)
    strength = np.abs(ratios)
    return _SLOPE * float(ratios @ strength / (strength.sum() + DOUBT))
