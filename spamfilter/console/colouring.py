"""Lay an explanation over the message's own words."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamfilter.engine.explanation import Reason
from spamfilter.tokens.fields import TOKEN_FIELDS, Fields
from spamfilter.tokens.folding import fold
from spamfilter.tokens.hashing import MAX_TEXT

_PIECE = re.compile(r"[\w\x80-\U0010ffff]+|[!-/:-@\[-^`{-~]+|[\0- \x7f]+")  # a word, punctuation, or space
_SHADES = (0.04, 0.12, 0.3, 0.6)  # shares of the strongest word's weight


class Word(NamedTuple):
    text: str
    weight: float = 0
    shade: int = 0


def coloured(fields: Fields, reasons: Sequence[Reason]) -> dict[str, list[Word]]:
    """By field. A word weighs what it does alone, and half of each pair that it is in."""
    weights: defaultdict[tuple[str, str], float] = defaultdict(float)
    for reason in reasons:
        words = reason.text.removesuffix(" (end)").split(" ")
        for word in words:
            weights[reason.field, word] += reason.weight / len(words)
    strongest = max(map(abs, weights.values()), default=0) or 1

    def word_in(field: str, text: str) -> Word:
        token = fold(text).lower().strip()
        weight = weights[field, token] + (weights["text", token] if field == "subject" else 0)  # it counts in both
        return Word(text, weight, bisect(_SHADES, abs(weight) / strongest))

    shown = fields._replace(text=fields.text.removeprefix(fields.subject), sign=re.sub("[-=]", "_", fields.sign))
    return {
        field: [word_in(field, piece) for piece in _pieces(_tidy(text))]
        for field, text in zip(TOKEN_FIELDS, shown, strict=False)
        if text.strip()
    }


def _tidy(text: str) -> str:
    lines = "\n".join(" ".join(line.split()) for line in text.splitlines())
    short = re.sub(r"\n{3,}", "\n\n", lines).strip()
    return short if len(short) <= MAX_TEXT else short[:MAX_TEXT] + " …"


def _pieces(text: str) -> Iterator[str]:
    """As written, unless the filter reads it as several words or it holds characters that cannot be seen."""
    for piece in _PIECE.findall(text):
        parts = _PIECE.findall(fold(piece).strip(" ") or " ")
        for part in [piece] if len(parts) == 1 and piece.isprintable() else parts:
            yield part if part.isprintable() else "\n" * part.count("\n") or " "
