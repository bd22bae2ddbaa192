import base64
import os
import pty
import random
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.cli.commands import complaint, counts, log_odds, said
from tests.message.delivery import spliced
from tests.store.letters import letter, write_mbox
from tests.support.product import COMMAND, HAM, SPAM, crlf, run, run_json, samples

PDF_ONLY = b"From: a@example.com\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n" + (
    base64.encodebytes(b"%PDF-1.4\n" + random.Random(0).randbytes(9000))
)


def test_copies_are_learned_once_and_senders_apart(tmp_path):
    raw, folder = b"From: a@example.com\nTo: b@example.org\nDate: 4 Jan 2021\n\nHello\n", tmp_path / "mail"
    folder.mkdir()
    for name, content in enumerate([raw, raw, crlf(raw), raw + b"\n", raw.replace(b"a@", b"c@"), b""]):
        (folder / f"{name}.eml").write_bytes(content)
    done = run("train", "--store", tmp_path / "store", "--ham", folder)
    assert done.stdout == b"ham: 2 learned, 0 relabelled, 3 already known, 1 skipped\n"
    assert done.stderr.decode() == f"skipped {folder}/5.eml: empty file\n"


def test_an_earlier_filters_tags_are_not_learned(trained, tmp_path):
    plain = [letter(number) for number in range(20)]
    tagged = [
        b"X-Spam-Flag: YES\nX-Bogosity: Spam\n" + raw.replace(b"Subject:", b"Subject: ***SPAM***") for raw in plain
    ]
    boxes = [write_mbox(tmp_path / name, mail) for name, mail in (("plain", plain), ("tagged", tagged))]
    found = []
    for box in boxes:
        run("train", "--store", trained, "--spam", box)
        found.append(log_odds(trained, boxes[1]))
        assert said("forget", "--store", trained, boxes[0]) == "20 forgotten, 0 not known, 0 skipped\n"
    assert found[0] == found[1]


@pytest.mark.parametrize("raw", [letter(1, 150_000), PDF_ONLY], ids=["over 720 KB", "only a PDF"])
def test_unusual_mail_is_learned_and_scored(trained, raw):
    assert said("mark", "spam", "--store", trained, stdin=raw).startswith("spam: 1 learned")
    assert run_json("check", "--store", trained, stdin=raw)[0]["verdict"] == "spam"


def test_status_says_how_many_ham_are_missing(tmp_path):
    ham, spam = (write_mbox(tmp_path / str(len(each)), map(letter, each)) for each in (range(12), range(12, 685)))
    run("train", "--store", tmp_path / "store", "--ham", ham, "--spam", spam)
    assert "38 more ham" in said("status", "--store", tmp_path / "store")
    (status,) = run_json("status", "--store", tmp_path / "store")
    assert (status["ham"], status["spam"], status["ready"], status["missing"]) == (12, 673, False, {"ham": 38})
    assert status["size"] > 0


def test_a_near_copy_of_marked_spam_is_spam(trained):
    text = samples(HAM)[3].partition(b"\n\n")[2]
    first, copy = (
        b"From: news@example.net\nSubject: Week %d\n\nDear %s,\n%s" % (number, name, text)
        for number, name in enumerate([b"Ann", b"Bob"])
    )
    assert run_json("check", "--store", trained, stdin=copy)[0]["verdict"] != "spam"
    run("mark", "spam", "--store", trained, stdin=first)
    assert run_json("check", "--store", trained, stdin=copy)[0]["verdict"] == "spam"


def test_marking_a_delivered_copy_relabels(trained):
    ham, spam = counts(trained)
    delivered = crlf(b"Received: by mx.example.org\n" + spliced(samples(SPAM)[0], "[SPAM]"))
    assert "0 learned, 1 relabelled" in said("mark", "HAM", "--store", trained, stdin=delivered)
    assert counts(trained) == (ham + 1, spam - 1)


def test_mark_insists_where_train_was_outvoted(trained, tmp_path):
    disputed, *others = (b"Message-ID: <%d@example.com>\n" % number + samples(HAM)[0] for number in range(6))
    run("train", "--store", trained, "--spam", "-", stdin=disputed)
    run("train", "--store", trained, "--ham", write_mbox(tmp_path / "others", others))
    before = counts(trained)
    assert "1 already known" in said("train", "--store", trained, "--spam", "-", stdin=disputed)
    assert "1 reinforced" in said("mark", "spam", "--store", trained, stdin=disputed)
    assert (counts(trained), run_json("check", "--store", trained, stdin=disputed)[0]["verdict"]) == (before, "spam")


def test_a_terminal_shows_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    shown = b""
    command = [*COMMAND, "train", "--store", tmp_path / "store", "--ham", HAM]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal) as process, suppress(OSError):
        os.close(terminal)
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert (process.returncode, b"%|" in shown) == (0, True)
    assert shown.splitlines()[-1].startswith(b"ham: ")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["train"], 64, "--ham"),
        (["train", "--ham", "-", "--spam", "-"], 64, "only once"),
        (["mark", "junk"], 64, "junk"),
        (["status", "--store", ""], 64, "empty"),
        (["learn"], 64, "no command"),
        (["check", "missing\n.eml"], 66, "missing\\n.eml"),
        (["status", "--config", "missing.yaml"], 78, "missing.yaml"),
    ],
)
def test_mistakes_get_one_line(arguments, status, cause):
    assert cause in complaint(run(*arguments, status=status))


def test_no_mail_is_an_error(tmp_path):
    assert b"found no mail" in run("mark", "spam", "--store", tmp_path, status=65).stderr
