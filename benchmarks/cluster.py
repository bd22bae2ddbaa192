"""What a cluster costs: `python -m benchmarks.cluster`. docs/cluster.md has the figures."""

import random
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import corpora
from benchmarks.corpora import variant
from benchmarks.rig import conclude, cpu_seconds
from spamfilter.engine.learning import learn
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.teacher import Teacher
from spamfilter.settings.location import Location
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store
from tests.cluster.nodes import Node
from tests.support.postgresql import Server, name_in
from tests.support.smtp import wait_until

MOST_SECONDS = {"new node": 30, "restarted node": 2, "mark on the other nodes": 1}
BATCH, MARKS, IDLE_SECONDS = 100, 60, 20


def server_cpu(server: Server) -> float:
    return sum(map(cpu_seconds, server.pids))


def fill(server: Server, location: Location, mail: corpora.Mail, lessons: int) -> None:
    with Store(location) as store:
        spent, before = 0.0, server_cpu(server)
        for first in range(0, lessons, BATCH):
            chosen = [(n, *mail[n % len(mail)]) for n in range(first, first + BATCH)]
            batch = [(specimen_of(variant(raw, n), ""), label) for n, label, raw in chosen]
            start = time.perf_counter()
            learn(store, batch, Teacher("train", "admin"))
            spent += time.perf_counter() - start
        used = server_cpu(server) - before
        print(f"in batches of {BATCH}: {lessons / spent:.0f} lessons/s, {1000 * used / lessons:.2f} ms of server CPU")
        store.refit_models(CHANGED)
        ((on_disk,),) = server.sql(f"SELECT pg_database_size('{name_in(location.url)}')")
        print(f"a lesson: {store.ledger.get_size() / lessons:.0f} B of data, {on_disk / lessons:.0f} B on disk")
        print(f"view: {store.view.size >> 20} MiB, {sum(map(len, store.view.live_rows()))} tokens")


def start_node(url: str, views: Path, sample: bytes) -> tuple[Node, float]:
    start = time.perf_counter()
    node = Node(url, views)
    wait_until(lambda: node.tell(sample, "spam"), 60)  # it filters, and its keeper is following
    return node, time.perf_counter() - start


def spread(nodes: list[Node], mail: corpora.Mail, numbers: count) -> list[float]:
    """From asking one node to learn ham as spam until both others call it spam."""
    times, chance = [], random.Random(1)
    ham = (variant(raw, next(numbers)) for label, raw in mail if label == "ham")
    for turn, raw in zip(range(MARKS), (raw for raw in ham if nodes[0].score(raw)[0] < 5), strict=False):
        time.sleep(chance.random() / 4)
        start = time.perf_counter()
        assert nodes[turn % 3].tell(raw, "spam")
        wait_until(lambda raw=raw: all(node.score(raw)[0] >= 5 for node in nodes), 30)
        times.append(time.perf_counter() - start)
    return times


def marks_per_second(nodes: list[Node], mail: corpora.Mail, numbers: count) -> float:
    def keep_marking(node: Node) -> None:
        for label, raw in mail[:MARKS]:
            assert node.tell(variant(raw, next(numbers)), label)

    start = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(keep_marking, nodes))
    return MARKS * len(nodes) / (time.perf_counter() - start)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--lessons", type=int, default=100_000)
    parser.add_argument("--corpora", type=Path, default=corpora.BESIDE_CHECKOUT)
    args = parser.parse_args()
    lessons, mail, seconds = args.lessons, corpora.load("spamassassin", args.corpora), {}
    random.Random(0).shuffle(mail)
    numbers, sample = count(lessons), mail[0][1]
    with Server(durable=True) as server, TemporaryDirectory() as scratch, ExitStack() as running:
        url, folder = server.new_database(), Path(scratch)
        fill(server, Location(folder / "filler", url), mail, lessons)
        for kind in ("new node", "restarted node"):
            seconds[kind] = []
            for name in "abc":
                node, took = start_node(url, folder / name, sample)
                with node:
                    seconds[kind].append(took)
        nodes = [running.enter_context(start_node(url, folder / name, sample)[0]) for name in "abc"]
        before = server_cpu(server)
        time.sleep(IDLE_SECONDS)
        print(f"an idle node: {1000 * (server_cpu(server) - before) / IDLE_SECONDS / 3:.1f} ms of server CPU a second")
        seconds["mark on the other nodes"] = spread(nodes, mail, numbers)
        print(f"single marks on three nodes at once: {marks_per_second(nodes, mail, numbers):.0f}/s")
    for kind, times in seconds.items():
        print(f"{kind}: median {median(times):.2f} s, slowest of {len(times)} {max(times):.2f} s")
    conclude([f"{kind} took over {most} s" for kind, most in MOST_SECONDS.items() if max(seconds[kind]) > most])


if __name__ == "__main__":
    main()
