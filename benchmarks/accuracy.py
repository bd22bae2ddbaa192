"""Accuracy on the public corpora, as the Markdown tables of docs/accuracy.md. Exits 1 if a goal is missed."""

import argparse
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks import corpora
from benchmarks.padding import padded
from spamfilter import Filter
from spamfilter.engine.learning import learn
from spamfilter.engine.model import Model
from spamfilter.engine.reading import fields_of, specimen_of
from spamfilter.engine.teacher import LABELS, Teacher
from spamfilter.policy.result import logit
from spamfilter.settings.location import Location
from spamfilter.settings.schema import ScoringSettings, Settings, StoreSettings
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store
from spamfilter.tokens.fields import TOKEN_FIELDS

BATCH, WARM_UP, PADDING = 100, 50, 200
DEFAULT, TAG = ScoringSettings(), Settings.actions.subject_tag
FIGURES = ["Ranking error", "Ham lost", "Spam missed"]
# Recorded, as docs/accuracy.md describes: the best peer's ranking error and the mean spam missed, in percent.
PEER_RANKING, PEER_MISSED = {"spamassassin": 0.1153, "enron1": 0.4142, "enron3": 0.1847, "enron5": 0.1086}, 32.75


class Corpus:
    """`known` is the first half, read for learning, and `fresh` the second."""

    def __init__(self, name, folder):
        self.name, self.mail = name, corpora.load(name, folder)
        self.half = len(self.mail) // 2
        self.is_spam = np.array([label == "spam" for label, _ in self.mail[self.half :]])

    @cached_property
    def known(self):
        return [(specimen_of(raw, TAG), label) for label, raw in self.mail[: self.half]]

    @cached_property
    def fresh(self):
        return [fields_of(raw, TAG) for _, raw in self.mail[self.half :]]

    @cached_property
    def view(self):
        return trained(self.known, census=True)

    def figures(self, view, scoring=DEFAULT):
        return figures(self.is_spam, scores(view, self.fresh, scoring))


def trained(lessons, census=False):
    with tempfile.TemporaryDirectory() as folder, Store(Location(Path(folder)), census) as store:
        for batch in batches(lessons):
            learn(store, batch, Teacher("train", "benchmark"))
        store.refit_models(CHANGED)
        return store.view


def batches(items):
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def scores(view, messages, scoring=DEFAULT):
    return np.array([result.log_odds for batch in batches(messages) for result in Model(view).classify(batch, scoring)])


def flagged(log_odds):
    return log_odds >= logit(DEFAULT.spam_threshold)


def figures(is_spam, log_odds):
    """FIGURES in percent. The ranking error is 1 - the area under the ROC curve."""
    ham, spam = np.sort(log_odds[~is_spam]), log_odds[is_spam]
    below = (ham.searchsorted(spam, "left") + ham.searchsorted(spam, "right")).mean() / 2
    return 100 * np.array([1 - below / len(ham), flagged(ham).mean(), 1 - flagged(spam).mean()])


def table(head, rows):
    print(f"| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3f}%' if isinstance(cell, float) else str(cell) for cell in row)} |")
    print(flush=True)


def report(runs):
    """Print the figures and the pooled calibration of {corpus: (is_spam, log_odds)}. Yields the tenths that are off."""
    found = {name: figures(*run) for name, run in runs.items()}
    found["mean"] = np.mean(list(found.values()), axis=0)
    table(["Corpus", *FIGURES], [(name, *each) for name, each in found.items()])
    is_spam, log_odds = map(np.concatenate, zip(*runs.values(), strict=True))
    said = 100 / (1 + np.exp(-log_odds))
    tenths, rows = np.minimum(said // 10, 9), []
    for tenth in np.unique(tenths):
        span, inside = f"{tenth / 10:.1f} to {(tenth + 1) / 10:.1f}", tenths == tenth
        mean, real = said[inside].mean(), 100 * is_spam[inside].mean()
        rows.append((span, inside.sum(), f"{mean:.1f}%", f"{real:.1f}%"))
        if inside.sum() >= 100 and abs(mean - real) > 10:
            yield f"probabilities from {span} are off by {abs(mean - real):.1f} points"
    table(["Probability", "Messages", "Mean probability", "Share of spam"], rows)


def replay(sets):
    """Score each message, then learn it, through the library"""
    runs = {}
    for corpus in sets:
        log_odds = []
        with tempfile.TemporaryDirectory() as folder, Filter(Settings(StoreSettings(folder))) as engine:
            for label, raw in corpus.mail:
                log_odds.append(engine.classify(raw).log_odds)
                engine.learn(raw, label)
        is_spam = np.array([label == "spam" for label, _ in corpus.mail])
        start = 1 + max(side.nonzero()[0][WARM_UP - 1] for side in (is_spam, ~is_spam))
        runs[corpus.name] = is_spam[start:], np.array(log_odds[start:])
    yield from report(runs)
    ranking, lost, missed = np.array([figures(*run) for run in runs.values()]).T
    ratios = ranking / [PEER_RANKING[name] for name in runs]
    mean = ratios.prod() ** (1 / len(ratios))
    print(f"Ranking error over the best peer's: geometric mean {mean:.2f}, worst {ratios.max():.2f}\n")
    if mean > 0.2 or ratios.max() > 0.5:
        yield "the ranking error is over a fifth of the best peer's, or over half on one corpus"
    if lost.mean() > 0.1 or missed.mean() > PEER_MISSED / 3:
        yield "over 0.1% of ham is lost, or over a third of what the best peer misses is missed"


def first_day(sets):
    """Train on the first half, then score the second"""
    yield from report({corpus.name: (corpus.is_spam, scores(corpus.view, corpus.fresh)) for corpus in sets})


def methods(sets):
    """Each method, trained on the first half: means over the corpora"""
    rows = [
        (method, *np.mean([corpus.figures(corpus.view, ScoringSettings(method=method)) for corpus in sets], axis=0))
        for method in ("corrected", "multinomial", "bernoulli", "fisher")
    ]
    table(["Method", *FIGURES], rows)


def lopsided(sets):
    """One class thinned to a tenth of the other: means over the corpora"""

    def thinned(corpus, scarce):
        few, many = ([each for each in corpus.known if (each[1] == scarce) == side] for side in (True, False))
        return corpus.figures(trained(many + random.Random(0).sample(few, len(many) // 10)))

    rows = [
        (title, *np.mean([thinned(corpus, scarce) for corpus in sets], axis=0))
        for title, scarce in (("10 ham to 1 spam", "spam"), ("1 ham to 10 spam", "ham"))
    ]
    table(["Training", *FIGURES], rows)


def tokens(sets):
    """One field left out: figures on the SpamAssassin corpus, then the mean of the Enron sets"""

    def without(corpus, field):
        blank = {field: ""}
        if not any(getattr(fields, field) for fields in corpus.fresh):
            return corpus.figures(corpus.view)
        view = trained([(each._replace(fields=each.fields._replace(**blank)), label) for each, label in corpus.known])
        return figures(corpus.is_spam, scores(view, [fields._replace(**blank) for fields in corpus.fresh]))

    found = {"nothing": [corpus.figures(corpus.view) for corpus in sets]}
    found |= {f"`{field}`": [without(corpus, field) for corpus in sets] for field in TOKEN_FIELDS}
    rows = [(field, *each[0], *np.mean(each[1:], axis=0)[:1]) for field, each in found.items()]
    table(["Left out", *FIGURES, "Ranking error on Enron"], rows)


def padding(sets):
    """Spam missed with 200 common ham words appended: means over the corpora"""
    if not shutil.which("bogofilter"):
        raise SystemExit("the padding part needs bogofilter; install it")
    rows = []
    ours, theirs, arrived = np.mean([_padding_figures(corpus) for corpus in sets], axis=0).transpose(2, 0, 1)
    for index, way in enumerate(("visible", "hidden")):
        rows.append((way, *ours[index], *theirs[index], arrived[index, 1]))
        if ours[index, 1] > 2 * ours[index, 0]:
            yield f"{way} padding more than doubles the spam missed"
    table(["Words", "Without", "With", "bogofilter without", "bogofilter with", "Spam that they changed"], rows)


def _padding_figures(corpus):
    """[visible, hidden][without, with][we missed, bogofilter missed, read differently], in percent."""
    holders = {label: Counter() for label in LABELS}
    for specimen, label in corpus.known:
        holders[label].update(sorted(set(re.findall(r"\b[a-z]{3,12}\b", specimen.fields.text.lower()))))
    sizes = Counter(label for _, label in corpus.known)
    ham, spam = ({word: n / sizes[label] for word, n in holders[label].most_common()} for label in LABELS)
    common = [word for word, share in ham.items() if share > spam.get(word, 0)][:PADDING]
    originals, chance, found = (
        [raw for label, raw in corpus.mail[corpus.half :] if label == "spam"],
        random.Random(0),
        [],
    )
    with tempfile.TemporaryDirectory() as folder:
        for flag, wanted in (("-n", "ham"), ("-s", "spam")):
            _bogofilter(folder, flag, [raw for label, raw in corpus.mail[: corpus.half] if label == wanted])
        for hidden in (False, True):
            mail = [[padded(raw, chance.sample(common, n), hidden) for raw in originals] for n in (0, PADDING)]
            read = [[fields_of(raw, TAG) for raw in each] for each in mail]
            for messages, fields in zip(mail, read, strict=True):
                theirs = np.array(_bogofilter(folder, "-TT", messages).split(), float)
                changed = [now != before for now, before in zip(fields, read[0], strict=True)]
                found.append([np.mean(~flagged(scores(corpus.view, fields))), np.mean(theirs < 0.99), np.mean(changed)])
    return 100 * np.reshape(found, (2, 2, 3))


def _bogofilter(folder, flag, messages):
    quoted = (re.sub(rb"(?m)^(>*From )", rb">\1", raw.replace(b"\r\n", b"\n")) for raw in messages)
    mbox = b"".join(b"From MAILER-DAEMON Thu Jan  1 00:00:00 2004\n%s\n\n" % raw for raw in quoted)
    done = subprocess.run(["bogofilter", "-C", "-d", folder, "-M", flag], input=mbox, capture_output=True)
    if done.returncode > 2:  # 0 to 2 are verdicts
        raise SystemExit(f"bogofilter failed: {done.stderr.decode()}")
    return done.stdout


def main():
    parts = {f.__name__.replace("_", "-"): f for f in (first_day, methods, lopsided, padding, tokens, replay)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    parser.add_argument("--corpora", type=Path, default=corpora.BESIDE_CHECKOUT, metavar="FOLDER")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(parts)}")
    sets, failures = [Corpus(name, args.corpora) for name in corpora.NAMES], []
    for name in args.parts or parts:
        print(f"## {parts[name].__doc__}\n")
        failures += [f"{name}: {failure}" for failure in parts[name](sets) or ()]
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
