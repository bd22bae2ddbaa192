"""Hash the words and adjacent pairs of many messages in one NumPy pass, with no Python step for each token.

The hash of a field and a word under a store's key is part of the store format.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import shake_128
from itertools import accumulate, pairwise
from string import ascii_lowercase, ascii_uppercase, digits, punctuation
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import FIRST_TEXT_STAGE, MOST_REPEATS, STAGE_STARTS, Bags
from spamfilter.tokens.fields import TOKEN_FIELDS, Fields
from spamfilter.tokens.folding import fold

MAX_TEXT = 6000  # bytes of each field, after blank space is squeezed out
_WORD_BYTES = (ascii_lowercase + digits + "_").encode() + bytes(range(128, 256))
_SPACE, _WORD, _PUNCTUATION = range(3)


def _keeping(marks: str) -> bytes:
    kept = _WORD_BYTES + (ascii_uppercase + marks).encode()
    return bytes(byte if byte in kept else 32 for byte in range(256)).lower()


# In prose a run of punctuation is a word of its own. Elsewhere it only separates words, or joins those of a sign.
_PROSE, _NAMES, _SIGNS = _keeping(punctuation), _keeping(""), _keeping("-=").translate(bytes.maketrans(b"-=", b"__"))
_TABLES = [{"text": _PROSE, "subject": _PROSE, "sign": _SIGNS}.get(name, _NAMES) for name in TOKEN_FIELDS]
_CLASSES = bytes(_WORD if byte in _WORD_BYTES else _SPACE if byte == 32 else _PUNCTUATION for byte in range(256))
_FIELDS = len(TOKEN_FIELDS)
_PADDING = b" " * 8
_FIRST_BYTES = np.array([(1 << 8 * min(length, 8)) - 1 for length in range(9)], np.uint64)

_CAPPED = np.arange(MOST_REPEATS + 1, dtype=np.uint8)

# In the text, a word's place grows with its position. The first entry is for the other fields, whose places are fixed.
_STAGES_BY_POSITION = np.searchsorted(STAGE_STARTS, np.arange(STAGE_STARTS[-1] + 1), "right") + FIRST_TEXT_STAGE - 1
_TEXT_PLACES = 2 * np.append(0, _STAGES_BY_POSITION).astype(np.uint64)
_FIXED_PLACES = [2 * index for index in range(_FIELDS)]
_POSITION_SHIFTS = [-1 if name == "text" else 1 << 40 for name in TOKEN_FIELDS]
# NumPy takes these faster than Python's numbers.
_ONE, _BYTE, _HALF = (np.array(number, np.uint64) for number in (1, 8, 32))


class Words(NamedTuple):
    """Every word of some messages, in order, with the key of the word and of the pair that it starts."""

    buffer: bytes
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    firsts: NDArray[np.intp]  # the index of the first word of each field of each message
    counts: NDArray[np.intp]  # of each field's words
    keys: NDArray[np.uint64]  # two rows: words, pairs


class _Batch(NamedTuple):
    """What depends only on how many messages there are. The first three have an entry for each field of each."""

    fields: NDArray[np.intp]
    labels: NDArray[np.uint64]  # the message, and the field's fixed place
    shifts: NDArray[np.intp]
    bounds: NDArray[np.uint64]  # the least label of each message


@lru_cache(32)
def _batch(messages: int) -> _Batch:
    bounds = np.arange(messages + 1, dtype=np.uint64) << np.uint64(40)
    labels = (bounds[:-1, None] | np.array(_FIXED_PLACES, np.uint64)).ravel()
    fields = np.arange(messages * _FIELDS) % _FIELDS
    return _Batch(fields, labels, np.take(_POSITION_SHIFTS, fields), bounds)


def get_word_place(field_name: str) -> int:
    """Return the place of the single words in a field other than `text`."""
    return _FIXED_PLACES[TOKEN_FIELDS.index(field_name)]


def _prepared(text: str, table: bytes) -> bytes:
    piece = fold(text[:MAX_TEXT]).encode(errors="replace").translate(table)
    if len(text) <= MAX_TEXT and len(piece) <= MAX_TEXT:
        return piece
    kept = b""
    for start in range(MAX_TEXT, len(text) + MAX_TEXT, MAX_TEXT):
        # The dots keep a space at either end of a piece, so that words are neither joined nor split.
        lead = b"." if kept[-1:].strip() else b""
        kept += b" ".join((lead + piece + b".").split())[len(lead) : -1]
        if len(kept) >= MAX_TEXT:
            break
        piece = fold(text[start : start + MAX_TEXT]).encode(errors="replace").translate(table)
    return kept[:MAX_TEXT]


class Hasher:
    def __init__(self, key: bytes) -> None:
        randoms = np.frombuffer(shake_128(key).digest(8 * 64), "<u8") | np.uint64(1)
        self._head, self._tail, self._length, self._mix, self._left, self._right = map(np.array, randoms[:6])
        self._salts = randoms[8:]

    def words(self, messages: Sequence[Fields]) -> Words:
        texts = [
            text.encode().translate(table) if len(text) <= MAX_TEXT and text.isascii() else _prepared(text, table)
            for message in messages
            for text, table in zip(message, _TABLES, strict=False)
        ]
        buffer = b" ".join([b"", *texts, _PADDING])
        classes = np.frombuffer(buffer.translate(_CLASSES), np.uint8)
        edges = (classes[1:] != classes[:-1]).nonzero()[0]
        edges += 1
        runs = classes.take(edges).astype(bool).nonzero()[0]  # those that are not _SPACE
        starts, ends = edges.take(runs), edges[1:].take(runs)
        firsts = starts.searchsorted(np.fromiter(accumulate([len(text) + 1 for text in texts], initial=0), np.intp))
        counts = firsts[1:] - firsts[:-1]

        # A word is known by its first eight bytes, its last eight and its length.
        eights = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=1)
        lengths = ends - starts
        mask = _FIRST_BYTES.take(lengths, mode="clip")
        hashes = eights[starts]
        hashes &= mask
        hashes *= self._head
        hashes ^= hashes >> _HALF
        mask &= eights[np.maximum(ends - 8, starts)]
        mask *= self._tail
        hashes += mask
        hashes += lengths.view(np.uint64) * self._length
        hashes += self._salts.take(_batch(len(messages)).fields).repeat(counts)
        hashes ^= hashes >> _HALF
        following = np.empty(len(hashes) + 1, np.uint64)
        np.multiply(hashes, self._right, following[:-1])
        following[firsts] = 0  # a field's last word is paired with its end
        keys = np.empty((2, len(hashes)), np.uint64)
        np.multiply(hashes, self._mix, keys[0])
        hashes *= self._left
        np.add(hashes, following[1:], keys[1])
        keys >>= _HALF
        np.maximum(keys, _ONE, out=keys)  # 0 marks an empty slot in the store
        return Words(buffer, starts, ends, firsts[:-1], counts, keys)

    def bags(self, messages: Sequence[Fields]) -> Bags:
        words, batch = self.words(messages), _batch(len(messages))
        positions = np.arange(len(words.starts)) - (words.firsts + batch.shifts).repeat(words.counts)
        labels = _TEXT_PLACES.take(positions, mode="clip")
        labels |= batch.labels.repeat(words.counts)
        # Sorting by message, key and place brings repeats together, with the earliest in front.
        tokens = words.keys.ravel()
        tokens <<= _BYTE
        tokens[: len(labels)] |= labels
        tokens[len(labels) :] |= labels | _ONE
        tokens.sort()
        identities = tokens >> _BYTE
        is_first = np.empty(len(tokens) + 1, bool)
        is_first[0] = is_first[-1] = True
        np.not_equal(identities[1:], identities[:-1], is_first[1:-1])
        bounds = is_first.nonzero()[0]
        firsts = bounds[:-1]
        tokens = tokens.take(firsts)
        repeats = _CAPPED.take(bounds[1:] - firsts, mode="clip")
        keys = identities.take(firsts).astype(np.uint32)
        return Bags(keys, tokens.astype(np.uint8), repeats, tokens.searchsorted(batch.bounds))

    def names(self, message: Fields) -> dict[int, tuple[str, str]]:
        """{key: (field, text)}, for showing tokens to people."""
        words = self.words([message])
        spans = zip(words.starts.tolist(), words.ends.tolist(), strict=True)
        texts = [words.buffer[start:end].decode(errors="replace") for start, end in spans]
        keys, names = words.keys.T.tolist(), {}
        for field, first, count in zip(TOKEN_FIELDS, words.firsts.tolist(), words.counts.tolist(), strict=True):
            for index, (text, following) in enumerate(pairwise([*texts[first : first + count], "(end)"]), first):
                names[keys[index][0]], names[keys[index][1]] = (field, text), (field, f"{text} {following}")
        return names
