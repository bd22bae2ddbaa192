"""The CPU time and memory of a refit, at two store sizes. Exits 1 on a miss."""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import corpora
from benchmarks.learning import table
from benchmarks.rig import conclude
from spamfilter.engine.learning import learn
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.teacher import Teacher
from spamfilter.settings.location import Location
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store

MAX_CPU_SECONDS, MAX_MEGABYTES = 60, 1000  # For 100,000 records.
MAX_GROWTH = 12  # For ten times the records.
BATCH_SIZE, USER_COUNT = 100, 50


def build_store(directory, corpora_directory, record_count):
    """Learn variants of the corpus. A tenth are end users' marks and a tenth are auto-learned, so both are screened."""
    messages = corpora.load("spamassassin", corpora_directory)
    with Store(Location(directory)) as store:
        for batch_index, start in enumerate(range(0, record_count, BATCH_SIZE)):
            batch = []
            for number in range(start, start + BATCH_SIZE):
                label, raw = messages[number * 7919 % len(messages)]
                batch.append((specimen_of(corpora.variant(raw, number), "[SPAM]"), label))
            user = Teacher("mark", f"user{batch_index // 10 % USER_COUNT}", is_end_user=True)
            learn(
                store,
                batch,
                {8: user, 9: Teacher("auto-verdict", "daemon")}.get(batch_index % 10, Teacher("train", "root")),
            )


def measure_refit(directory):
    """Return the CPU seconds and the peak megabytes, mapped index files included."""
    with Store(Location(directory)) as store:
        start_time = time.process_time()
        assert store.refit_models(CHANGED) == 1
        return time.process_time() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000, help="the larger store's size")
    parser.add_argument("--corpora", type=Path, default=corpora.BESIDE_CHECKOUT, help="the directory that holds them")
    args = parser.parse_args()
    results = {}
    for record_count in (args.records // 10, args.records):
        with tempfile.TemporaryDirectory() as directory:
            run_in_new_process(build_store, Path(directory), args.corpora, record_count)
            results[record_count] = run_in_new_process(measure_refit, Path(directory))
    rows = [[f"{count:,}", f"{seconds:.1f}", f"{megabytes:.0f}"] for count, (seconds, megabytes) in results.items()]
    table(["Records", "CPU, s", "Peak memory, MB"], rows)
    (small_seconds, _), (large_seconds, _) = results.values()
    failures = [f"growth is {large_seconds / small_seconds:.1f}"] if large_seconds > MAX_GROWTH * small_seconds else []
    seconds, megabytes = results.get(100_000, (0, 0))
    if seconds > MAX_CPU_SECONDS or megabytes > MAX_MEGABYTES:
        failures.append(f"100,000 records take over {MAX_CPU_SECONDS} s or {MAX_MEGABYTES} MB")
    conclude(failures)


if __name__ == "__main__":
    main()
