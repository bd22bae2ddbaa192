"""Import SpamAssassin's counts from half of a corpus, and score the other half. It needs SpamAssassin installed.

python -m benchmarks.importing [--corpora FOLDER] [--corpus NAME] [--keep FOLDER]
"""

import io
import subprocess
import tempfile
import time
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import corpora
from spamfilter.engine.learning import learn
from spamfilter.engine.model import Model
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.teacher import Teacher
from spamfilter.evaluation.measures import Scored
from spamfilter.settings.location import Location
from spamfilter.settings.schema import ScoringSettings
from spamfilter.store.backup import restore
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store

SCORING = ScoringSettings()
STAGES = (0, 20, 100, 200, 500, 1000, 1500)


def run_spamassassin(mail, folder):
    """It leaves its `backup` from the even messages in the folder, and its `scores` for the odd ones."""
    for number, (_, raw) in enumerate(mail):
        (folder / f"{number}.eml").write_bytes(raw)
    (folder / "index").write_text("".join(f"{label} {number}.eml\n" for number, (label, _) in enumerate(mail)))
    script = Path(__file__).with_name("spamassassin-halves.pl")
    (folder / "scores").write_bytes(subprocess.check_output(["perl", script, folder, folder]))


def figures(log_odds, lessons):
    scored = Scored(np.array(log_odds), np.array([label == "spam" for _, label in lessons]))
    errors = scored.errors(SCORING.spam_threshold, SCORING.ham_threshold)
    lost, missed = f"{errors.ham_lost}/{len(scored.ham)}", f"{errors.spam_missed}/{len(scored.spam)}"
    return f"ranking error {scored.ranking_error():.4%}, ham lost {lost}, spam missed {missed}"


def ours(store, lessons):
    model = Model(store.view)
    return [model.classify([specimen.fields], SCORING)[0].log_odds for specimen, _ in lessons]


def timed(store, lessons):
    start = time.process_time()
    return ours(store, lessons), 1000 * (time.process_time() - start) / len(lessons)


def teach(store, lessons, source="train"):
    for start in range(0, len(lessons), 20):
        learn(store, lessons[start : start + 20], Teacher(source, "benchmark"))
    store.refit_models(CHANGED)


def growth(imported, plain, rest):
    """Our own training comes from a random half of the rest, and the scores from what remains."""
    shuffled = [rest[index] for index in np.random.default_rng(0).permutation(len(rest))]
    own, held, done = shuffled[: len(rest) // 2], shuffled[len(rest) // 2 :], 0
    for stage in STAGES:
        for store in (imported, plain):
            teach(store, own[done:stage])
        done, model = stage, Model(imported.view)
        print(f"{model.totals[0]} ham and {model.totals[1]} spam of our own, weight {model.import_weight:.0%}")
        print(f"  with the import: {figures(ours(imported, held), held)}")
        print(f"  without:         {figures(ours(plain, held), held)}")
    return own, held


def million_tokens(folder):
    keys = np.random.default_rng(0).integers(0, 1 << 40, 1_000_000).tolist()
    head = b"v\t3\tdb_version\nv\t9\tnum_spam\nv\t9\tnum_nonspam\n"
    backup = io.BytesIO(head + b"".join(b"t\t1\t2\t1700000000\t%010x\n" % key for key in keys))
    start = time.process_time()
    restore(backup, partial(Store, Location(folder)))
    print(f"a million tokens are imported in {time.process_time() - start:.1f} s of processor time")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=Path, default=corpora.BESIDE_CHECKOUT)
    parser.add_argument("--corpus", default="spamassassin", choices=corpora.NAMES)
    parser.add_argument("--keep", type=Path, help="a folder for SpamAssassin's results, to be used again")
    args = parser.parse_args()
    mail = corpora.load(args.corpus, args.corpora)
    rest = [(specimen_of(raw, ""), label) for label, raw in mail[1::2]]
    with tempfile.TemporaryDirectory(prefix="spamfilter-benchmark-") as name:
        scratch = Path(name)
        theirs = args.keep or scratch
        if not (theirs / "scores").exists():
            theirs.mkdir(parents=True, exist_ok=True)
            run_spamassassin(mail, theirs)
        chances = np.loadtxt(theirs / "scores").clip(1e-300, 1 - 2**-53)
        print(f"SpamAssassin: {figures(np.log(chances / (1 - chances)), rest)}")

        def opened(name, with_import=True):
            if with_import:
                restore(io.BytesIO((theirs / "backup").read_bytes()), partial(Store, Location(scratch / name)))
            return Store(Location(scratch / name))

        with opened("imported") as imported, opened("plain", False) as plain, opened("marked") as marked:
            scores, milliseconds = timed(imported, rest)
            print(f"imported:     {figures(scores, rest)}")
            print(f"scoring takes {milliseconds:.2f} ms a message with it, and {timed(plain, rest)[1]:.2f} without")
            own, held = growth(imported, plain, rest)
            teach(marked, spam := [each for each in own if each[1] == "spam"], "mark")
            print(f"{len(spam)} spam marked and no ham: {figures(ours(marked, held), held)}")
        million_tokens(scratch / "large")


if __name__ == "__main__":
    main()
