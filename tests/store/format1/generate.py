"""Write the format 1 fixtures beside this file.

Run it as root in a checkout of commit 620d6cd: `PYTHONPATH=. python PATH/TO/generate.py`.
"""

import json
import lzma
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

from spamfilter.tokens.spamassassin import key_of
from tests.store.letters import write_mbox
from tests.support.postgresql import Server
from tests.support.product import HAM, SPAM, run, run_json, samples

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
TRAINED_COUNT = 70  # messages of each class; the rest of the sample corpus is held out


def populate_store(store, directory):
    """Train in two runs, which skews format 1, then add one record of each other kind."""
    ham, spam = samples(HAM), samples(SPAM)

    def run_command(*arguments, stdin=b""):
        return run(*arguments, "--store", store, stdin=stdin)

    run_command("train", "--ham", write_mbox(directory / "ham", ham[:TRAINED_COUNT]))
    run_command("train", "--spam", write_mbox(directory / "spam", spam[:TRAINED_COUNT]))
    run_command("train", "--category", "work", write_mbox(directory / "work", ham[:10]))
    run_command("mark", "spam", stdin=ham[1])
    run_command("mark", "ham", stdin=ham[1])
    run_command("mark", "spam", "--by", "bob@example.org", stdin=spam[TRAINED_COUNT])
    run_command("mark", "spam", "--user", "ann@example.org", stdin=ham[2])
    run_command("mark", "ham", "--user", "ann@example.org", stdin=spam[2])
    run_command("forget", stdin=spam[3])
    counts = {b"viagra": (40, 0), b"winner": (25, 1), b"meeting": (1, 50)}
    lines = ["v\t3\tdb_version", "v\t60\tnum_spam", "v\t60\tnum_nonspam"]
    lines += [f"t\t{spam}\t{ham}\t0\t{key_of(word):010x}" for word, (spam, ham) in counts.items()]
    run_command("restore", "-", stdin="\n".join([*lines, ""]).encode())


def describe_store(store):
    (status,) = run_json("status", "--store", store, "--user", "ann@example.org")
    return {
        "status": {key: status[key] for key in ("ham", "spam", "users", "user", "categories", "imported")},
        "history": run_json("history", "--store", store, "--limit", 1000),
        "log_odds": {
            label: [result["log_odds"] for result in run_json("check", "--store", store, mbox)]
            for label, mbox in (("ham", HAM), ("spam", SPAM))
        },
    }


def write_compressed(name, content):
    (OUTPUT_DIRECTORY / f"{name}.xz").write_bytes(lzma.compress(content))


def main():
    with tempfile.TemporaryDirectory() as name, Server() as server:
        directory, url = Path(name), server.new_database()
        config = directory / "config.yaml"
        config.write_text("store:\n  views: views\n")
        os.environ.update(SPAMFILTER_CONFIG=str(config), TZ="UTC")
        stores = {"sqlite": directory / "store", "postgresql": url}
        for store in stores.values():
            populate_store(store, directory)
        write_compressed("expected.json", json.dumps({k: describe_store(v) for k, v in stores.items()}).encode())
        write_compressed("backup", run("backup", "-", "--store", stores["sqlite"]).stdout)
        write_compressed("postgresql.sql", subprocess.check_output(["pg_dump", "--no-owner", url]))
        with tarfile.open(OUTPUT_DIRECTORY / "sqlite.tar.xz", "w:xz") as archive:
            archive.add(stores["sqlite"], "store")


if __name__ == "__main__":
    main()
