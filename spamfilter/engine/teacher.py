"""Where a lesson comes from, and what became of it. Light enough for `mark` to import."""

import re
from collections import Counter
from typing import Literal, NamedTuple

from spamfilter.errors import UsageError
from spamfilter.sources import Precedence, is_automatic

Outcome = Literal["learned", "relabelled", "reinforced", "already known", "in conflict", "forgotten", "not known"]
Tally = Counter[tuple[str, str]]  # by label and outcome
LABELS = ("ham", "spam")
FORGET = ""  # in place of a label


def category_named(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,23}", name.lower()) or name.lower() in LABELS:
        raise UsageError(f"{name!r} cannot name a category; use up to 24 letters, digits, - and _, but not ham or spam")
    return name.lower()


class Teacher(NamedTuple):
    source: str
    actor: str
    scope: str = ""
    is_end_user: bool = False  # `actor` is a mailbox's user, whose influence on the shared model is limited.
    is_bulk: bool = False  # Whole folders, from a source other than `train`.
    may_relabel: bool = False  # Replace labels of higher precedence too.

    @property
    def precedence(self) -> Precedence:
        if is_automatic(self.source):
            return Precedence.AUTOMATIC
        return Precedence.BULK if self.is_bulk or self.source == "train" else Precedence.MARK
