"""Training order and wrong marks on the public corpora: the table of docs/feedback.md. Exits 1 on a miss.

Every other message trains a store, and the rest are scored. Each scenario is compared with one training run.
"""

import argparse
import math
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import corpora
from benchmarks.learning import table
from spamfilter.engine.learning import learn
from spamfilter.engine.model import Model
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.teacher import LABELS, Teacher
from spamfilter.settings.location import Location
from spamfilter.settings.schema import Settings
from spamfilter.store.fit_state import CHANGED, DUE
from spamfilter.store.store import Store
from spamfilter.tokens.identity import hash_sender

CORPUS_NAMES = ("spamassassin", "enron1", "enron5", "lists")
RESERVED_COUNTS = {"ham": 300, "spam": 100}  # Marked but never scored; at most a third of the class.
USER = "dora@example.org"
BATCH_SIZE = 100


class Site:
    """A new store, trained and marked as the commands do it. Each set maps a label to parsed messages."""

    def __init__(self, store, messages, newsletters=()):
        self.store, self.newsletters = store, newsletters
        self.training_set, self.test_set = (split_by_label(messages[start::2]) for start in (0, 1))
        self.reserved = {}
        for label, rows in self.test_set.items():
            random.Random(0).shuffle(rows)
            self.reserved[label] = [rows.pop() for _ in range(min(RESERVED_COUNTS[label], len(rows) // 3))]

    def train(self, **messages_by_label):
        for label, messages in messages_by_label.items():
            self._learn_batches(label, messages, Teacher("train", "root"), BATCH_SIZE)
        self.store.refit_models(CHANGED)

    def mark(self, label, messages, user=USER, call_size=10, **options):
        self._learn_batches(label, messages, Teacher("mark", user, is_end_user=True, **options), call_size, DUE)

    def _learn_batches(self, label, messages, teacher, batch_size, refit_condition=None):
        for start in range(0, len(messages), batch_size):
            learn(self.store, [(message, label) for message in messages[start : start + batch_size]], teacher)
            if refit_condition:
                self.store.refit_models(refit_condition)

    def classify(self, messages):
        model = Model(self.store.view)
        batches = (messages[start : start + BATCH_SIZE] for start in range(0, len(messages), BATCH_SIZE))
        return [result for batch in batches for result in model.classify([m.fields for m in batch], Settings.scoring)]

    def measure_errors(self):
        """Return the percentages of false positives and false negatives."""
        ham, spam = ([result.verdict == "spam" for result in self.classify(self.test_set[label])] for label in LABELS)
        return 100 * sum(ham) / len(ham), 100 - 100 * sum(spam) / len(spam)


def split_by_label(messages):
    return {label: [message for actual, message in messages if actual == label] for label in LABELS}


def train_once(site):
    site.train(**site.training_set)


def train_in_runs(*labels):
    return lambda site: [site.train(**{label: site.training_set[label]}) for label in labels]


def train_misfiled(site):
    ham, spam = (site.training_set[label] for label in LABELS)
    kept_ham, kept_spam = ([message for index, message in enumerate(rows) if index % 33] for rows in (ham, spam))
    site.train(ham=kept_ham + spam[::33], spam=kept_spam + ham[::33])


def mark_correctly(site):
    site.train(**{label: rows[:100] for label, rows in site.training_set.items()})
    for index in range(10):
        for label, rows in site.training_set.items():
            site.mark(label, rows[100 + index :: 10], f"user{index}@example.org", call_size=BATCH_SIZE)


def mark_wrongly(true_label, count, call_size):
    def apply(site):
        train_once(site)
        site.mark("spam" if true_label == "ham" else "ham", site.reserved[true_label][:count], call_size=call_size)

    return apply


def junk_mailing_list(site):
    """Other senders' posts to the same list stay in the test set."""
    train_once(site)
    list_ids = [re.search(r"list-id [^<]*<([^>]+)", message.fields.header) for message in site.test_set["ham"]]
    if not (largest := Counter(match[1] for match in list_ids if match).most_common(1)):
        return False
    pairs = zip(site.test_set["ham"], list_ids, strict=True)
    posts = [message for message, match in pairs if match and match[1] == largest[0][0]][:100]
    site.mark("spam", posts, call_size=1)
    return _exclude_senders(site, posts)


def junk_newsletters(trained_count):
    """The site trains `trained_count` newsletters as ham, and other senders' newsletters join the test set."""

    def apply(site):
        marked, trained, scored = site.newsletters[:20], site.newsletters[20:120], site.newsletters[120:]
        site.training_set["ham"] += trained[:trained_count]
        site.test_set["ham"] += scored
        train_once(site)
        site.mark("spam", marked, call_size=1)
        return _exclude_senders(site, marked)

    return apply


def _exclude_senders(site, messages):
    senders = {hash_sender(b"", message.fields) for message in messages} - {0}
    site.test_set["ham"] = [m for m in site.test_set["ham"] if hash_sender(b"", m.fields) not in senders]
    return True


def junk_hardest_ham(site):
    """These are the newsletters and offers among the ham, which the model contradicts least."""
    train_once(site)
    scored = zip(site.classify(site.reserved["ham"]), site.reserved["ham"], strict=True)
    site.mark("spam", [message for _, message in sorted(scored, key=lambda pair: -pair[0].log_odds)[:20]], call_size=1)


def junk_trained_ham(site):
    train_once(site)
    site.mark("spam", site.training_set["ham"][:500], call_size=25)


def swap_folders(site):
    train_once(site)
    site.mark("spam", site.reserved["ham"], call_size=BATCH_SIZE, is_bulk=True)
    site.mark("ham", site.reserved["spam"], call_size=BATCH_SIZE, is_bulk=True)


def junk_by_three_users(site):
    """Where all three mark one sender, they agree and the model follows them. Other senders are scored."""
    train_once(site)
    for index in range(3):
        site.mark("spam", site.reserved["ham"][index:90:3], f"user{index}@example.org")
    return _exclude_senders(site, site.reserved["ham"][:90])


class Scenario(NamedTuple):
    apply: Callable[[Site], object]  # Returns False if the corpus lacks the mail for it.
    max_extra_false_positives: float  # In percentage points.
    max_extra_false_negatives: float


SCENARIOS = {
    "A ham run, then a spam run": Scenario(train_in_runs("ham", "spam"), 0.2, 2),
    "A spam run, then a ham run": Scenario(train_in_runs("spam", "ham"), 0.2, 2),
    "Correct marks by ten users": Scenario(mark_correctly, 0.3, 5),
    "3% of each mailbox misfiled": Scenario(train_misfiled, 0.3, 10),
    "30 ham marked spam": Scenario(mark_wrongly("ham", 30, 1), 0.3, 5),
    "300 ham marked spam": Scenario(mark_wrongly("ham", 300, 25), 0.5, 5),
    "100 spam marked ham": Scenario(mark_wrongly("spam", 100, 10), 0.3, 10),
    "100 posts of one list marked spam": Scenario(junk_mailing_list, 0.3, 5),
    "20 newsletters marked spam": Scenario(junk_newsletters(100), 0.3, 5),
    "The same, with no newsletter trained": Scenario(junk_newsletters(0), math.inf, 5),  # A known limit.
    "The 20 hardest ham marked spam": Scenario(junk_hardest_ham, 0.3, 5),
    "500 trained ham marked spam": Scenario(junk_trained_ham, 0.3, 5),
    "One user trains swapped folders": Scenario(swap_folders, 0.5, 10),
    "Three users mark 30 ham spam each": Scenario(junk_by_three_users, 0.5, 5),
}


def run_scenario(scenario, messages, newsletters=()):
    """Return the errors after `scenario` and whether they are within its limits, or None if it does not apply."""
    with (
        tempfile.TemporaryDirectory() as directory,
        Store(Location(Path(directory, "disturbed"))) as store,
        Store(Location(Path(directory, "baseline"))) as baseline_store,
    ):
        site, baseline = Site(store, messages, newsletters), Site(baseline_store, messages)
        if scenario.apply(site) is False:
            return None
        baseline.training_set, baseline.test_set = site.training_set, site.test_set
        train_once(baseline)
        errors, baseline_errors = site.measure_errors(), baseline.measure_errors()
    # One false positive is allowed, since it exceeds the limit by itself in a small test set.
    limits = max(scenario.max_extra_false_positives, 101 / len(site.test_set["ham"])), scenario[2]
    return errors, all(new - old <= limit for new, old, limit in zip(errors, baseline_errors, limits, strict=True))


def parse_corpus(name, directory):
    return [(label, specimen_of(raw, Settings.actions.subject_tag)) for label, raw in corpora.load(name, directory)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CORPUS_NAMES, metavar="CORPUS")
    parser.add_argument("--corpora", type=Path, default=corpora.BESIDE_CHECKOUT, help="the directory that holds them")
    parser.add_argument("--only", default="", help="run the scenarios whose name matches this pattern")
    args = parser.parse_args()
    newsletters = [message for _, message in parse_corpus("newsletters", args.corpora)]
    random.Random(0).shuffle(newsletters)
    scenarios = {name: scenario for name, scenario in SCENARIOS.items() if re.search(args.only, name)}
    scenarios = {"One training run": Scenario(train_once, 0.2, 2)} | scenarios
    rows, misses = {name: [name] for name in scenarios}, []
    for corpus in args.names:
        messages = parse_corpus(corpus, args.corpora)
        for name, scenario in scenarios.items():
            result = run_scenario(scenario, messages, newsletters)
            rows[name].append("{:.2f} / {:.1f}".format(*result[0]) if result else "")
            if result and not result[1]:
                misses.append(f"{name} on {corpus}")
    table(["False positives / false negatives, %", *args.names], rows.values())
    if misses:
        sys.exit("missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()
