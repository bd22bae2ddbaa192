"""Seeded synthetic mail, and the verdicts that a store gives it."""

import random

from spamfilter import Filter
from tests.store.letters import write_mbox
from tests.support.product import run

PHISH_TEXT = (
    "Dear customer, congratulations! You have been selected for an exclusive offer. Claim your free bonus now, 100% "
    "guaranteed, no risk. Verify your account and confirm your card details within 24 hours: http://prize.test/claim"
)


def make_message(sender, subject, text, number=0, headers=""):
    return (
        f"From: {sender}\nTo: team@example.com\nDate: Mon, 4 Jan 2027 10:{number % 60:02}:00 +0000\n"
        f"Message-ID: <{number}.{sender}>\n{headers}Subject: {subject}\n\n{text}\n"
    ).encode()


def make_report(day, sender="reports@example.com", host="ci.example.com"):
    """Return one issue of a daily report. Issues are near duplicates of each other."""
    text = (
        f"Hi all, the nightly build and the backup finished on day {day}. The review of the draft is on Tuesday "
        f"morning, before the release. {100 + day} tests passed, and the notes from the meeting are at "
        f"https://{host}/notes. Thanks"
    )
    return make_message(sender, f"Nightly report {day}", text, day)


def make_phish(number, sender="offers@prize.test"):
    return make_message(sender, f"Claim your prize {number}", PHISH_TEXT, number)


def make_corpus(message_count, seed=0):
    """Return (label, raw message) pairs. Each class has topics of its own, and all share the commonest words."""
    generator, corpus = random.Random(seed), []
    for number in range(message_count):
        label, topic = generator.choice(["ham", "spam"]), generator.randrange(8)
        prefixes = generator.choices(["common", label, f"{label}{topic}x", "ham", "spam"], [12, 2, 3, 1, 1], k=80)
        text = " ".join(f"{prefix}{int(generator.paretovariate(0.5)) % 300}" for prefix in prefixes)
        corpus.append((label, make_message(f"s{number}@example.net", "note", text, number)))
    return corpus


def train_store(store, *options, **messages_by_label):
    paths = {label: write_mbox(store.with_name(f"{label}.mbox"), rows) for label, rows in messages_by_label.items()}
    return run("train", "--store", store, *options, *[word for label in paths for word in (f"--{label}", paths[label])])


def mark_messages(store, label, messages, *options):
    return run("mark", label, "--store", store, *options, write_mbox(store.with_name("marked.mbox"), messages))


def classify_message(store, raw, user=None):
    with Filter.open(store) as engine:
        return engine.classify(raw, user)


def get_decision(store, raw, user=None):
    result = classify_message(store, raw, user)
    return result.verdict, result.reason
