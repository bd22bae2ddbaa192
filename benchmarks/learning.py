"""Auto-learning and corrections on the public corpora: the tables of docs/auto-learning.md. Exits 1 on a miss."""

import argparse
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks import corpora
from spamfilter.engine.autolearning import Pace, admits
from spamfilter.engine.learning import learn
from spamfilter.engine.model import Model
from spamfilter.engine.reading import fields_of, specimen_of
from spamfilter.engine.teacher import LABELS, Teacher
from spamfilter.evaluation.measures import Scored
from spamfilter.message.entity import Entity
from spamfilter.policy.autolearn import propose
from spamfilter.policy.decision import Envelope
from spamfilter.settings.location import Location
from spamfilter.settings.schema import Settings
from spamfilter.store.fit_state import CHANGED, DUE
from spamfilter.store.store import Store

SETTINGS, TAG = Settings(), Settings.actions.subject_tag
FIRST, SHARES_CORRECTED, CHANGED_WORDS = 200, (0, 0.3), 5
MEAN_RATIO, WORST_RATIO, COPIES_RIGHT = 0.75, 1.1, 0.95
STAMPED = re.compile(rb"^(?:message-id|date|received):.*(?:\n[ \t].*)*", re.I | re.M)
WORD = re.compile(rb"(?<= )[A-Za-z]{3,}(?= )")


class Corpus:
    """A store in `scratch` that has learned the first of each label, and the rest of the mail."""

    def __init__(self, mail, scratch):
        self._scratch, self.rest = scratch, []
        first = {label: [] for label in LABELS}
        for label, raw in mail:
            specimen = specimen_of(raw, TAG)
            if len(first[label]) < FIRST:
                first[label].append((specimen, label))
            else:
                self.rest.append((label, raw, specimen))
        lessons = [lesson for pair in zip(*first.values(), strict=True) for lesson in pair]
        with Store(Location(scratch / "trained")) as store:
            for start in range(0, len(lessons), 100):
                learn(store, lessons[start : start + 100], Teacher("train", "benchmark"))
            store.refit_models(CHANGED)

    def replay(self, corrected, per_minute=None):
        """Yields each message's result, with the store once it has learned. Without a rate, auto-learning is off."""
        now, chance = [0.0], random.Random(1)
        pace, folder = Pace(lambda: now[0]), self._scratch / "replay"
        with Store(Location(shutil.copytree(self._scratch / "trained", folder))) as store:
            for label, raw, specimen in self.rest:
                result = classify(store, specimen.fields)
                if per_minute:
                    now[0] += 60 / per_minute
                    proposal = propose(Entity(raw), Envelope("proxy"), result, SETTINGS.autolearn)
                    if proposal and admits(
                        proposal, specimen.fields, store.view, lambda: store.own_view, pace, SETTINGS
                    ):
                        learn(store, [(specimen, proposal.label)], Teacher(proposal.source, "daemon"))
                if chance.random() < corrected and result.verdict != label:
                    learn(store, [(specimen, label)], Teacher("mark", "benchmark"))
                store.refit_models(DUE)
                yield result, store
        shutil.rmtree(folder)

    def figures(self, corrected, per_minute=None):
        """Ranking error in percent, ham lost and spam missed."""
        log_odds = np.array([result.log_odds for result, _ in self.replay(corrected, per_minute)])
        scored = Scored(log_odds, np.array([label == "spam" for label, _, _ in self.rest]))
        errors = scored.errors(SETTINGS.scoring.spam_threshold, SETTINGS.scoring.ham_threshold)
        return 100 * scored.ranking_error(), errors.ham_lost, errors.spam_missed

    def near_copies(self, per_minute):
        """Counts by label and by whether the copy of a marked mistake got the right verdict."""
        chance, counts = random.Random(2), Counter()
        words = WORD.findall(b" ".join(raw for _, raw, _ in self.rest[::20]))
        for (label, raw, _), (result, store) in zip(self.rest, self.replay(1, per_minute), strict=True):
            if result.verdict != label:
                copy = fields_of(near_copy(raw, words, chance), TAG)
                counts[label, classify(store, copy).verdict == label] += 1
        return counts


def classify(store, fields):
    return Model(store.view).classify([fields], SETTINGS.scoring)[0]


def near_copy(raw, words, chance):
    """With other digits in its ids and dates, and a few of its words, but at most a fifth, swapped for others."""
    start = Entity(raw).body_start
    head = STAMPED.sub(lambda line: re.sub(rb"\d", lambda _: b"%d" % chance.randrange(10), line[0]), raw[:start])
    body = bytearray(raw[start:])
    spans = [word.span() for word in WORD.finditer(raw[start:])]
    for left, right in sorted(chance.sample(spans, min(CHANGED_WORDS, -(-len(spans) // 5))), reverse=True):
        body[left:right] = chance.choice(words)
    return head + bytes(body)


def table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print()


def gains(results):
    """Prints the table of figures with auto-learning off and on. Returns the goals missed."""
    rows, misses = [], []
    for share in SHARES_CORRECTED:
        ratios, corrected = [], f"{share:.0%}"
        for name, (off, on) in results[share].items():
            ratios.append(on[0] / off[0])
            counts = [f"{off[index]}, {on[index]}" for index in (1, 2)]
            rows.append([corrected, name, f"{off[0]:.3f}%, {on[0]:.3f}%", f"{ratios[-1]:.2f}", *counts])
            if ratios[-1] > WORST_RATIO or on[1] > off[1]:
                misses.append(f"{name} with {corrected} corrected: ranking error or ham lost")
        rows.append([corrected, "mean", "", f"{mean(ratios):.2f}", "", ""])
        if mean(ratios) > MEAN_RATIO:
            misses.append(f"mean ratio with {corrected} corrected")
    table(["Corrected", "Corpus", "Ranking error off, on", "Ratio", "Ham lost off, on", "Spam missed off, on"], rows)
    return misses


def corrections(copies):
    """Prints the table of near copies. Returns the goals missed."""
    total = sum(copies.values(), Counter())
    rows = [
        [name, *(f"{counts[label, True]} of {counts[label, True] + counts[label, False]}" for label in LABELS)]
        for name, counts in (copies | {"all": total}).items()
    ]
    table(["Corpus", "Copies of ham right", "Copies of spam right"], rows)
    least = {label: COPIES_RIGHT * (total[label, True] + total[label, False]) for label in LABELS}
    return [f"near copies of {label}" for label in LABELS if total[label, True] < least[label]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=Path, default=corpora.BESIDE_CHECKOUT, help="the folder that holds them")
    parser.add_argument("--per-minute", type=float, default=1, help="simulated messages a minute (default: 1)")
    args = parser.parse_args()
    results, copies = {share: {} for share in SHARES_CORRECTED}, {}
    for name in corpora.NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Corpus(corpora.load(name, args.corpora), Path(scratch))
            for share in SHARES_CORRECTED:
                results[share][name] = corpus.figures(share), corpus.figures(share, args.per_minute)
            copies[name] = corpus.near_copies(args.per_minute)
    print(f"Messages a minute: {args.per_minute:g}\n")
    if misses := gains(results) + corrections(copies):
        sys.exit("missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()
