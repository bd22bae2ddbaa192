"""New mail that the sample store is sure of, and what a store has learned since."""

import fcntl
import re
import sqlite3
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

from spamfilter.store.ledger import ACTIVE
from spamfilter.store.store import LEDGER, LOCK
from tests.daemon.service import A_HAM, A_SPAM
from tests.support.smtp import Client, wait_until

_numbers = count()


def fresh(label, head=b""):
    return head + {"ham": A_HAM, "spam": A_SPAM}[label].replace(b"Message-ID: <", b"Message-ID: <%d." % next(_numbers))


def passed(daemon, message, client=None, **envelope):
    """The verdict and the word after `autolearn=`."""
    with Client(daemon.address) as smtp:
        assert not client or smtp.ask(f"XFORWARD ADDR={client}").startswith("250")
        assert smtp.send(message, **envelope).startswith("250"), daemon.log
    found = re.search(rb"autolearn=(\w+).*?X-Spam-Verdict: (\w+)", daemon.sink.messages[-1].data, re.S)
    return found[2].decode(), found[1].decode()


def lessons(store):
    """The label and source of each lesson in force that `train` did not give, oldest first."""
    with closing(sqlite3.connect(store / LEDGER)) as ledger:
        query = f"SELECT label, source FROM lessons WHERE state = {ACTIVE} AND source != 'train' ORDER BY id"
        return ledger.execute(query).fetchall()


def in_the_end(daemon, store):
    daemon.process.terminate()
    assert daemon.process.wait(15) == 0
    return lessons(store)


@contextmanager
def locked(store):
    with (store / LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def keeper_of(daemon, store):
    wait_until((store / "control.sock").exists)
    return next(pid for pid in daemon.children if LEDGER in Path(f"/proc/{pid}/maps").read_text())
