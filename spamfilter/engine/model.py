"""Scores from a view of the counts. It makes no database query and takes no lock."""

import mmap
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from spamfilter.bag import Bags, Floats
from spamfilter.bayes import imported, textbook
from spamfilter.bayes.categories import claims
from spamfilter.bayes.corrected import Scores
from spamfilter.bayes.fisher import Fisher
from spamfilter.engine.blending import Blend, blend
from spamfilter.engine.duplicates import choose_label, find_similar_marks, subtract_disputed_marks
from spamfilter.policy.result import Result, Verdict, result_of
from spamfilter.settings.schema import ScoringSettings
from spamfilter.store.census import Census, census_size
from spamfilter.store.mark_table import Entries
from spamfilter.store.overlay import Overlay, merged
from spamfilter.store.table import CORRECTION, HAM, SPAM, Rows, look_up
from spamfilter.store.view import View
from spamfilter.tokens.fields import Fields
from spamfilter.tokens.hashing import Hasher
from spamfilter.tokens.identity import hash_context, hash_text


class Evidence(Protocol):
    """What a method makes of a batch."""

    log_odds: Floats
    prior: float

    def contributions(self) -> Floats:
        """Each token's part in its message's log-odds."""


@lru_cache(8)
def _hasher(key: str) -> Hasher:
    return Hasher(bytes.fromhex(key))


class Model:
    """Cheap to make, and good for one batch: it reads the totals once."""

    def __init__(self, view: View, overlay: Overlay | None = None, user: str = "") -> None:
        """`user` is the recipient, whose marks apply. With their `overlay` it is their own model."""
        self.view, self._overlay, self.user = view, overlay, user
        self.has_overlay = overlay is not None
        self.key = bytes.fromhex(view.layout.key)
        self.hasher = _hasher(view.layout.key)
        self._messages: list[int] = view.totals.tolist()
        if overlay:
            self._messages[0] += overlay.totals[0]
            self._messages[1] += overlay.totals[1]
        self.totals = self._messages[0], self._messages[1]
        self.import_weight = imported.weight(self.totals, view.imported[:2]) if view.imported.packed else 0.0

    def rows(self, bags: Bags) -> Rows:
        rows = look_up(self.view.table, bags.keys)
        if self._overlay:
            self._overlay.add_to(rows, bags.keys)
        return rows

    def _census(self, shared: Census) -> Census:
        """A user's takes a pass over all their tokens."""
        if not self._overlay:
            return shared
        classes, bins = len(self._messages), max(self._messages) + 1
        census = Census(mmap.mmap(-1, census_size(classes)), 0, classes)
        census.copy_from(shared, bins)
        keys = merged(self._overlay.runs).keys
        before = look_up(self.view.table, keys)
        self._overlay.add_to(after := before.copy(), keys)
        census.update(before, after)
        return census

    def scores(self, bags: Bags, rows: Rows) -> Scores:
        return Scores(bags, rows[:, HAM], rows[:, SPAM], rows[:, CORRECTION], self.totals, self.view.self_taught)

    def classify(self, messages: Sequence[Fields], scoring: ScoringSettings) -> list[Result]:
        return self.classify_bags(messages, self.hasher.bags(messages), scoring)

    def classify_bags(
        self, messages: Sequence[Fields], bags: Bags, scoring: ScoringSettings, users: Sequence[str] | None = None
    ) -> list[Result]:
        """`users` gives each message a recipient of its own, in place of `user`."""
        rows = self.rows(bags)
        marked = self.apply_marks(messages, bags, rows, users)
        evidence, mix = self.evidence(bags, rows, scoring), self.blend(messages, bags, rows)
        return self.results(bags, rows, evidence, mix, scoring, marked)

    def find_marks(self, message: Fields, bags: Bags, index: int) -> Entries | None:
        """Return the marks of which `message`, at `index` in `bags`, is a near duplicate."""
        table = self.view.marks
        return find_similar_marks(table, hash_context(self.key, message), bags, index) if len(table) else None

    def apply_marks(
        self, messages: Sequence[Fields], bags: Bags, rows: Rows, users: Sequence[str] | None = None
    ) -> dict[int, Verdict]:
        """Return the verdicts that marks decide, by index, and remove other users' disputed marks from `rows`."""
        verdicts = {}
        for index, message in enumerate(messages):
            if (marks := self.find_marks(message, bags, index)) is not None:
                user = users[index] if users else self.user
                # A login without a domain marks the mail that is addressed to it in any domain.
                user_hashes = [hash_text(self.key, name) for name in (user, user.rpartition("@")[0]) if name]
                repeats_offset = len(self._messages) if self.view.census else None
                subtract_disputed_marks(rows[bags.span(index)], marks, user_hashes, repeats_offset)
                if label := choose_label(marks, user_hashes, hash_text(self.key, user) if self._overlay else None):
                    verdicts[index] = label
        return verdicts

    def blend(self, messages: Sequence[Fields], bags: Bags, rows: Rows) -> Blend | None:
        return blend(self.view.imported, self.import_weight, messages, bags, rows) if self.import_weight else None

    def is_trained(self, scoring: ScoringSettings) -> bool:
        return max(min(self.totals), min(self.view.imported[:2]) if self.import_weight else 0) >= scoring.least_messages

    def evidence(self, bags: Bags, rows: Rows, scoring: ScoringSettings) -> Evidence:
        census, smoothing = self.view.census, scoring.smoothing
        # A view lacks its census only if it is empty, or for the moment after a change of method.
        if scoring.method == "corrected" or (scoring.needs_census and not census):
            return self.scores(bags, rows)
        messages, uniform = np.array(self._messages), scoring.priors == "uniform"
        if scoring.method == "fisher" or not census:
            return Fisher(bags, textbook.log_priors(messages[:2], uniform), rows[:, HAM], rows[:, SPAM], self.totals)
        census = self._census(census)
        priors, (holders, counts) = textbook.log_priors(messages, uniform), np.hsplit(rows[:, HAM:], 2)
        if scoring.method == "multinomial":
            return textbook.multinomial(bags, priors, counts, census.words, census.vocabulary, smoothing)
        absent = textbook.all_absent(census.spread, messages, census.vocabulary, smoothing)
        return textbook.bernoulli(bags, priors, holders, messages, absent, smoothing)

    def results(
        self,
        bags: Bags,
        rows: Rows,
        evidence: Evidence,
        mix: Blend | None,
        scoring: ScoringSettings,
        marked: dict[int, Verdict],
    ) -> list[Result]:
        trained = self.is_trained(scoring)
        log_odds = evidence.log_odds * mix.own_share + mix.imported if mix else evidence.log_odds
        results = [result_of(each, trained, scoring) for each in log_odds.tolist()]
        for index, verdict in marked.items() if trained else ():
            results[index] = results[index]._replace(verdict=verdict, reason="duplicate")
        if not any(self._messages[2:]):
            return results
        holders, messages = rows[:, HAM : HAM + len(self._messages)], np.array(self._messages)
        logs = evidence.logs if isinstance(evidence, textbook.Joint) else claims(bags, holders, messages)
        shares = textbook.posteriors(np.where(self._messages, logs, -np.inf))
        if min(self.totals):  # what no category claims is split as the verdict splits it
            shares[:, :2] = shares[:, :2].sum(axis=1, keepdims=True) * [
                (1 - result.probability, result.probability) for result in results
            ]
        return [
            result._replace(categories=dict(zip(self.view.layout.classes, each, strict=True)))
            for result, each in zip(results, shares.tolist(), strict=True)
        ]
