"""What per-user models cost: `python -m benchmarks.users`. docs/users.md has the figures."""

import random
import resource
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from benchmarks import corpora
from spamfilter import Filter
from spamfilter.engine.learning import learn
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.teacher import Teacher
from spamfilter.settings.location import Location
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store

MARKS, ROUNDS, MOST_RATIO, MOST_MEGABYTES = 20, 7, 1.5, 1000


def build(folder: Path, mail: corpora.Mail, users: int) -> None:
    chance, lessons = random.Random(1), [(specimen_of(raw, "[SPAM]"), label) for label, raw in mail]
    shared, rest = lessons[::2], lessons[1::2]
    with Store(Location(folder)) as store:
        for start in range(0, len(shared), 50):
            learn(store, shared[start : start + 50], Teacher("train", "admin"))
        for user in range(users):
            learn(store, chance.sample(rest, MARKS), Teacher("mark", f"u{user}", f"u{user}"))
        store.refit_models(CHANGED)


def score(folder: Path, messages: list[bytes], users: int) -> tuple[dict[str, list[float]], resource.struct_rusage]:
    """CPU milliseconds a message in each round, and what the process used. The three kinds take turns."""
    chance = random.Random(2)
    kinds = {"shared model": "", "user with no marks": "new{}", "user with marks": "u{}"}
    times: dict[str, list[float]] = {kind: [] for kind in kinds}
    with Filter.open(folder) as library:
        for _ in range(ROUNDS):
            spent = dict.fromkeys(kinds, 0.0)
            for first in range(0, len(messages), 50):
                for kind, name in chance.sample(list(kinds.items()), len(kinds)):
                    start = time.process_time()
                    for raw in messages[first : first + 50]:
                        if library.classify(raw, name.format(chance.randrange(users)) or None).verdict == "error":
                            raise SystemExit("a message could not be scored")
                    spent[kind] += time.process_time() - start
            for kind in kinds:
                times[kind].append(1000 * spent[kind] / len(messages))
    return times, resource.getrusage(resource.RUSAGE_SELF)


def megabytes(paths) -> float:
    return sum(path.stat().st_blocks for path in paths) * 512 / 1e6


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--corpus", choices=corpora.NAMES, default="spamassassin")
    parser.add_argument("--corpora", type=Path, default=corpora.BESIDE_CHECKOUT)
    args = parser.parse_args()
    mail = corpora.load(args.corpus, args.corpora)
    probes = [raw for _, raw in random.Random(3).sample(mail[1::2], 1500)]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        fresh.submit(int).result()  # started now, so that its peak memory is its own
        folder, start = Path(scratch), time.process_time()
        build(folder, mail, args.users)
        print(f"{args.users} users of {MARKS} marks, learned in {time.process_time() - start:.0f} s of CPU")
        print(f"disk: {megabytes(folder.glob('users/*')):.0f} MB of overlays, ", end="")
        print(f"{megabytes(folder.glob('ledger*')):.0f} MB of ledger")
        for path in folder.glob("users/*"):
            path.read_bytes()  # into the system's cache, where a busy site has them
        times, usage = fresh.submit(score, folder, probes, args.users).result()
    ratios = {kind: median(each) / median(times["shared model"]) for kind, each in times.items()}
    for kind, each in times.items():
        print(f"{kind}: {median(each):.3f} ms a message, {ratios[kind]:.2f} times")
    memory = usage.ru_maxrss / 1000
    print(f"while scoring: {memory:.0f} MB of memory at most, {usage.ru_inblock * 512 / 1e6:.0f} MB read from disk")
    if max(ratios.values()) > MOST_RATIO or memory > MOST_MEGABYTES:
        raise SystemExit(f"over the limit of {MOST_RATIO} times or {MOST_MEGABYTES} MB")


if __name__ == "__main__":
    main()
