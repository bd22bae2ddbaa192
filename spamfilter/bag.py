"""The tokens of a batch of messages: what the tokenizer hands to the scorer and the store."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
MOST_REPEATS = 127

# A token's place is 2 * its stage, plus 1 for a pair. Places are stored, and fit a byte. Stage 0 is for tokens from
# store format 1, whose place is unknown. Stages 1 to 9 are the fields after `text`, in the order of `Fields`. Later
# stages are stretches of the text that start at these word positions.
FIRST_TEXT_STAGE = 10
STAGE_STARTS = (0, 10, 20, 25, 30, 36, 43, 51, 60, 72, 86, 104, 125, 150, 180, 220, 270, 340, 440, 600, 900, 1400)
STAGES = FIRST_TEXT_STAGE + len(STAGE_STARTS)


class Bags(NamedTuple):
    """Message `i` has the tokens from `offsets[i]` to `offsets[i + 1]`, each once, in order of key."""

    keys: NDArray[np.uint32]
    places: NDArray[np.uint8]
    repeats: NDArray[np.uint8]
    offsets: NDArray[np.intp]

    @property
    def messages(self) -> int:
        return len(self.offsets) - 1

    def owners(self) -> NDArray[np.intp]:
        """Each token's message."""
        return np.arange(self.messages).repeat(self.offsets[1:] - self.offsets[:-1])

    def only(self, messages: list[int]) -> "Bags":
        """These messages, which are given in order."""
        if len(messages) == self.messages:
            return self
        if len(messages) == 1:
            span = self.span(messages[0])
            return Bags(self.keys[span], self.places[span], self.repeats[span], np.array([0, span.stop - span.start]))
        sizes, wanted = np.diff(self.offsets), np.zeros(self.messages, bool)
        wanted[messages] = True
        kept = wanted.repeat(sizes)
        offsets = np.concatenate([[0], sizes[wanted].cumsum()])
        return Bags(self.keys[kept], self.places[kept], self.repeats[kept], offsets)

    def span(self, message: int) -> slice:
        return slice(self.offsets[message], self.offsets[message + 1])


def select_text_pairs(bags: Bags) -> NDArray[np.bool_]:
    """Return a mask of the tokens that are word pairs of the text."""
    return np.logical_and(bags.places >= 2 * FIRST_TEXT_STAGE, bags.places % 2)
