"""Train from mboxes of half a public corpus, then relay the other half through the daemon."""

import re

from tests.support import shared
from tests.support.product import Daemon, crlf, free_address, run
from tests.support.smtp import Client, Sink

OURS = re.compile(
    rb"(?:X-Spam-Flag: YES\r\n)?X-Spam-Status: .*\r\nX-Spam-Level:.*\r\n"
    rb"X-Spam-Probability: ([\d.]+)\r\nX-Spam-Verdict: (?:ham|unsure|spam)\r\nX-Spam-Reason: \w+\r\n"
)
BARE_CR = re.compile(rb"\r(?!\n)")  # SMTP forbids it (RFC 5321 2.3.8), and the proxy makes it a space


def as_mbox_entry(raw):
    return b"From a@example.org Thu Jan  1 00:00:00 2026\n" + re.sub(rb"(?m)^(>*From )", rb">\1", raw) + b"\n"


def test_the_daemon_relays_a_corpus_unchanged_and_rightly_scored(tmp_path):
    mail = [(label, raw if raw.endswith(b"\n") else raw + b"\n") for label, raw in shared.labelled("spamassassin")]
    for wanted in ("ham", "spam"):
        (tmp_path / wanted).write_bytes(b"".join(as_mbox_entry(raw) for label, raw in mail[::2] if label == wanted))
    store, proxy = tmp_path / "store", free_address()
    run("train", "--store", store, "--ham", tmp_path / "ham", "--spam", tmp_path / "spam")

    rest = [(label, crlf(raw)) for label, raw in mail[1::2]]
    with Sink() as sink, Daemon("--store", store, "--listen", proxy, "--relay", sink.address), Client(proxy) as client:
        for _, raw in rest:
            assert client.send(raw).startswith("250")

    right, changed = 0, []
    for number, ((label, raw), delivery) in enumerate(zip(rest, sink.messages, strict=True)):
        ours = OURS.match(delivery.data)
        if delivery.data[ours.end() :] != BARE_CR.sub(b" ", raw):
            changed.append(number)
        right += (float(ours[1]) > 0.5) == (label == "spam")
    print(f"{right} of {len(rest)} on the right side of 0.5")
    assert not changed
    assert sum(bool(BARE_CR.search(raw)) for _, raw in rest) == 5  # all the others are the same byte for byte
    assert len(rest) > 3000
    assert right >= 0.98 * len(rest)
