import re
import shlex
import shutil
import subprocess

import pytest

from tests.cli.commands import complaint, said
from tests.store.letters import letter, write_mbox
from tests.support.needs import require
from tests.support.product import COMMAND, HAM, SPAM, crlf, run, run_json, samples

OUR_HEADER = re.compile(rb"(?m)^X-Spam-(\w+): ?(.*?)\r?\n")


def test_check_keeps_the_order_and_an_empty_messages_place(trained, tmp_path):
    ham, spam = samples(HAM)[0], samples(SPAM)[0]
    box = write_mbox(tmp_path / "box", [ham, b"", spam] * 400)  # enough for several processes
    results = run_json("check", "--store", trained, box)
    assert [result["verdict"] for result in results] == ["ham", "error", "spam"] * 400
    assert [result["origin"] for result in results] == [f"{box}:{number}" for number in range(1, 1201)]


def test_scoring_creates_no_store(tmp_path):
    store = tmp_path / "store"
    assert re.fullmatch(r"untrained 0\.\d{4}  -\n", said("check", "--store", store, stdin=letter(1)))
    assert "X-Spam-Verdict: untrained\n" in said("filter", "--store", store, stdin=letter(1))
    assert "not created yet" in said("status", "--store", store)
    assert not store.exists()


@pytest.mark.parametrize("ends", [bytes, crlf])
@pytest.mark.parametrize(
    ("box", "forged"), [(SPAM, b"X-Spam-Status: No,\n\tscore=-9\nx-spam-flag : NO\n"), (HAM, b"X-Spam: Yes\n")]
)
def test_filter_gives_one_verdict_and_changes_nothing_else(trained, box, forged, ends):
    raw = samples(box)[0]
    out = run("filter", "--store", trained, stdin=ends(forged + raw)).stdout
    assert out == run("filter", "--store", trained, stdin=ends(raw)).stdout
    assert out == ends(out) and out.endswith(ends(raw)) and OUR_HEADER.sub(b"", out) == ends(raw)
    headers = {name.decode(): value.decode() for name, value in OUR_HEADER.findall(out)}
    assert list(headers) == ["Flag"] * (box == SPAM) + ["Status", "Level", "Probability", "Verdict", "Reason"]
    word, score = re.fullmatch(
        r"(Yes|No), score=(\S+) required=5.0 autolearn=no version=\S+", headers["Status"]
    ).groups()
    assert (word, float(score) >= 5, headers["Verdict"]) == (
        ("Yes", True, "spam") if box == SPAM else ("No", False, "ham")
    )
    assert headers["Level"] == "*" * min(int(float(score)), 50)
    assert re.fullmatch(r"[01]\.\d{4}", headers["Probability"])


@pytest.mark.parametrize("option", ["--store", "--config"])
def test_filter_passes_mail_in_trouble(option):
    done = run("filter", option, HAM, stdin=letter(1))
    assert "unscored" in complaint(done)
    assert done.stdout.endswith(b"X-Spam-Verdict: error\nX-Spam-Reason: classifier\n" + letter(1))


def test_procmail_files_by_our_header(trained, tmp_path):
    require(shutil.which("procmail"), "procmail is not installed")
    command = shlex.join([*COMMAND, "filter", "--store", str(trained)])
    rules = tmp_path / "rules"
    rules.write_text(
        f"MAILDIR={tmp_path}\nDEFAULT=inbox\n:0fw\n| {command}\n:0\n* ^X-Spam-Status: Yes\njunk\n:0\ninbox\n"
    )
    for box, folder in ((HAM, "inbox"), (SPAM, "junk")):
        raw = samples(box)[0]
        given = b"From a@example.com Mon Jan  4 10:00:00 2021\n" + raw
        subprocess.run(["procmail", "-p", "-m", rules], input=given, check=True, timeout=60)
        (filed,) = samples(tmp_path / folder)
        assert filed.startswith(b"X-Spam-") and OUR_HEADER.sub(b"", filed).rstrip() == raw.rstrip()
