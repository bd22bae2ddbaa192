import base64

import pytest

from spamfilter import Filter
from tests.cli.commands import counts
from tests.feedback.messages import get_decision, make_corpus, make_report, mark_messages, train_store
from tests.support.product import run, run_json

ORIGINAL = (
    b"From: Pat <pat@example.net>\nTo: ann@example.org\nDate: Mon, 4 Jan 2027 10:00:00 +0000\n"
    b"Message-ID: <flow6@example.net>\nSubject: Meeting notes\n\n"
    b"Hi Ann, the notes from our meeting are ready. Could you review the draft before Thursday? Thanks, Pat\n"
)
HEADER_BLOCK, _, BODY = ORIGINAL.partition(b"\n\n")
WITHOUT_ID = ORIGINAL.replace(b"Message-ID: <flow6@example.net>\n", b"")
BANNER = b"\n\nTake care: this came from outside the company. See https://help.example.org/\n\n"
WITH_BANNER = ORIGINAL.replace(b"Subject: ", b"Subject: [EXTERNAL] ").replace(b"\n\n", BANNER)
DELIVERED_COPIES = {
    "banner": (ORIGINAL, WITH_BANNER),
    "base64": (ORIGINAL, HEADER_BLOCK + b"\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(BODY)),
    "added Message-ID": (WITHOUT_ID, ORIGINAL),
    "added Message-ID and banner": (WITHOUT_ID, WITH_BANNER),
    "added Message-ID and Date": (WITHOUT_ID.replace(b"Date:", b"X-Other:"), ORIGINAL),
}
OTHER_MESSAGES = {
    "forged Message-ID": (ORIGINAL, ORIGINAL.replace(b"Pat <pat@example.net>", b"Pat <pat@evil.test>")),
    "reused Message-ID": (ORIGINAL, HEADER_BLOCK + b"\n\nPlease wire the money to my new account today.\n"),
    "another date": (WITHOUT_ID, ORIGINAL.replace(b"10:00:00", b"11:00:00")),
    "another link": (ORIGINAL + b"http://example.net/", ORIGINAL + b"http://evil.test/"),
}


@pytest.mark.parametrize("name", DELIVERED_COPIES)
def test_mark_and_forget_find_original_of_delivered_copy(tmp_path, name):
    original, delivered = DELIVERED_COPIES[name]
    with Filter.open(tmp_path / "store") as engine:
        outcomes = [engine.learn(original, "ham"), engine.learn(delivered, "spam"), engine.learn(delivered, "spam")]
        assert outcomes == ["learned", "relabelled", "already known"]
        assert [engine.forget(delivered), engine.forget(original)] == ["forgotten", "not known"]


@pytest.mark.parametrize("name", OTHER_MESSAGES)
def test_mark_does_not_relabel_another_message(tmp_path, name):
    with Filter.open(tmp_path / "store") as engine:
        assert list(map(engine.learn, OTHER_MESSAGES[name], ("ham", "spam"))) == ["learned", "learned"]


def test_mark_of_delivered_copy_decides_next_copy_without_banner(trained):
    train_store(trained, ham=[ORIGINAL])
    mark_messages(trained, "spam", [WITH_BANNER.replace(b"https://help.example.org/", b"the help desk")])
    assert get_decision(trained, ORIGINAL.replace(b"flow6", b"flow7")) == ("spam", "duplicate")


@pytest.mark.parametrize("options", [[], ["--by", "ann"]])
@pytest.mark.parametrize("trained_copy", [ORIGINAL, WITH_BANNER])
def test_train_keeps_a_conflicting_mark_unless_told_to_relabel(tmp_path, options, trained_copy):
    store = tmp_path / "store"
    train_store(store, spam=[ORIGINAL])
    mark_messages(store, "spam", [ORIGINAL], *options)
    done = train_store(store, ham=[trained_copy])
    assert (b"1 in conflict" in done.stdout, b"--relabel" in done.stderr, counts(store)) == (True, True, (0, 1))
    assert b"1 relabelled" in train_store(store, "--relabel", ham=[trained_copy]).stdout
    assert counts(store) == (1, 0)


def test_relabel_ends_a_marks_effect_on_duplicates(trained):
    mark_messages(trained, "spam", [make_report(1)], "--by", "ann")
    train_store(trained, "--relabel", ham=[make_report(1)])
    assert get_decision(trained, make_report(2), "ann") == ("ham", "classifier")


@pytest.mark.parametrize("command", ["train", "sa-learn"])
@pytest.mark.parametrize(("outer", "inner", "expected"), [("--ham", "--spam", (7, 3)), ("--spam", "--ham", (3, 7))])
def test_more_specific_path_gives_its_label(tmp_path, command, outer, inner, expected):
    (tmp_path / "mail/Junk").mkdir(parents=True)
    (tmp_path / "link").symlink_to("mail/Junk")
    for number, (_, raw) in enumerate(make_corpus(10)):
        (tmp_path / ("mail/Junk" if number < 3 else "mail") / f"{number}.eml").write_bytes(raw)
    run(command, "--store", tmp_path / "store", outer, tmp_path / "mail", inner, tmp_path / "link")
    assert counts(tmp_path / "store") == expected


@pytest.mark.parametrize("index", [0, 20, 40])
def test_message_under_both_labels_is_skipped_and_listed(tmp_path, index):
    store, messages = tmp_path / "store", [raw for _, raw in make_corpus(80)]
    train_store(store, spam=[ORIGINAL])
    spam = [*messages[40 : 40 + index], ORIGINAL, *messages[40 + index :]]
    done = train_store(store, ham=[ORIGINAL, *messages[:40]], spam=spam)
    assert done.stdout.count(b"40 learned, 0 relabelled, 0 already known, 1 skipped") == 2
    assert done.stderr.count(b"both ham and spam") == 2 and b"ham.mbox:1:" in done.stderr
    assert counts(store) == (40, 41)
    assert len(run_json("history", "--store", store, "--limit", 999)) == 81
