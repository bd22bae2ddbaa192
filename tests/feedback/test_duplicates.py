import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter import Filter
from spamfilter.tokens.fields import EMPTY_FIELDS
from spamfilter.tokens.identity import hash_context, hash_sender
from tests.cli.commands import log_odds
from tests.feedback.messages import get_decision, make_message, make_phish, make_report, mark_messages, train_store
from tests.store.letters import letter
from tests.support.product import HAM, SPAM, run, run_json


@pytest.mark.parametrize(("make_copy", "label"), [(make_report, "spam"), (make_phish, "ham")])
def test_next_copy_gets_marked_verdict_and_other_mail_stays(trained, make_copy, label):
    before = log_odds(trained, HAM) + log_odds(trained, SPAM)
    assert get_decision(trained, make_copy(2))[0] != label
    mark_messages(trained, label, [make_copy(1)])
    assert get_decision(trained, make_copy(2)) == (label, "duplicate")
    after = log_odds(trained, HAM) + log_odds(trained, SPAM)
    assert [score > 0 for score in after] == [score > 0 for score in before]
    run("undo", "--store", trained, "--source", "mark")
    assert get_decision(trained, make_copy(2))[1] == "classifier"


@pytest.mark.parametrize(("make_copy", "label"), [(make_report, "spam"), (make_phish, "ham")])
def test_headers_agree_with_duplicate_verdict(trained, make_copy, label):
    train_store(trained, **{"ham" if label == "spam" else "spam": [make_copy(number) for number in range(10, 40)]})
    mark_messages(trained, label, [make_copy(1)])
    (result,) = run_json("check", "--store", trained, stdin=make_copy(2))
    assert (result["verdict"], result["reason"], result["probability"] > 0.5) == (label, "duplicate", label == "ham")
    output = run("filter", "--store", trained, stdin=make_copy(2)).stdout.decode()
    status, score = re.search(r"X-Spam-Status: (\w+), score=(\S+)", output).groups()
    assert (status == "Yes", float(score) >= 5, "X-Spam-Flag" in output, "*****" in output) == (label == "spam",) * 4
    assert "X-Spam-Reason: duplicate" in output


def quote_message(raw, header=b"", prefix=b"", quote=b""):
    header_block, _, body = raw.partition(b"\n\n")
    return header + header_block.replace(b"Subject: ", b"Subject: " + prefix) + b"\n\nSee below.\n" + quote + body


LOOKALIKES = {
    "another sender": make_report(2, sender="reports@examp1e.com"),
    "another link": make_report(2, host="ci.example.com.evil.test"),
    "another Reply-To": b"Reply-To: thief@evil.test\n" + make_report(2),
    "a reply with a parent": quote_message(make_report(1), header=b"In-Reply-To: <1@example.com>\n"),
    "a reply with a prefix": quote_message(make_report(1), prefix=b"Re: "),
    "a reply with quote marks": quote_message(make_report(1), quote=b"> "),
    "another text": make_message("reports@example.com", "Lunch", "Who is coming? See https://ci.example.com/menu"),
}


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_lookalike_and_original_do_not_share_marks(trained, label):
    with Filter.open(trained) as engine:
        for name, lookalike in LOOKALIKES.items():
            for marked, scored in ((make_report(3), lookalike), (lookalike, make_report(3))):
                engine.learn(marked, label)
                assert (engine.classify(marked).reason, engine.classify(scored).reason) == (
                    "duplicate",
                    "classifier",
                ), name
                engine.forget(marked)


def test_phish_marked_spam_leaves_trained_original_as_ham(trained):
    train_store(trained, ham=[make_report(1), make_report(2)])
    mark_messages(trained, "spam", [make_report(1, host="evil.test")])  # It even has the original's Message-ID.
    assert get_decision(trained, make_report(3)) == ("ham", "classifier")


def test_long_signature_does_not_make_messages_duplicates(trained):
    signature = letter(1, 300).partition(b"\n\n")[2].decode()
    first, second = (letter(number, 30).partition(b"\n\n")[2].decode() + signature for number in (2, 3))
    mark_messages(trained, "spam", [make_message("pat@example.com", "One", first)])
    assert get_decision(trained, make_message("pat@example.com", "Two", second))[1] == "classifier"


def test_newest_mark_decides_after_table_growth_rebuild_and_restore(trained, tmp_path):
    mark_messages(trained, "ham", [make_report(1)])
    mark_messages(trained, "spam", [make_report(2)])
    mark_messages(trained, "spam", [letter(number) for number in range(600)])
    run("restore", "-", "--store", tmp_path / "restored", stdin=run("backup", "-", "--store", trained).stdout)
    for store in (trained, tmp_path / "restored"):
        assert get_decision(store, make_report(3)) == get_decision(store, letter(599)) == ("spam", "duplicate")


def test_own_models_mark_stands_and_needs_one_undo(trained):
    mark_messages(trained, "spam", [make_report(1)], "--user", "ann")
    mark_messages(trained, "ham", [make_report(1)])
    assert [get_decision(trained, make_report(2), user)[0] for user in ("ann", "bob", None)] == ["spam", "ham", "ham"]
    (entry,) = run_json("history", "--store", trained, "--user", "ann")
    run("undo", "--store", trained, entry["id"])
    assert get_decision(trained, make_report(2), "ann")[0] == "ham"


@given(st.text('ab@<>+. "', max_size=30), st.from_regex(r"[a-z]{1,8}", fullmatch=True))
def test_sender_hash_ignores_display_name_case_and_extension(name, local_part):
    plain = EMPTY_FIELDS._replace(sender=f"{local_part}@example.org")
    display_name = name.replace("<", "").replace(">", "")
    decorated = plain._replace(sender=f"{display_name} <{local_part.upper()}+tag@Example.org>")
    assert hash_sender(b"key", decorated) == hash_sender(b"key", plain) != hash_sender(b"other", plain)
    assert hash_context(b"key", plain._replace(sender=name)) != hash_context(b"key", plain)


def test_replay_with_an_added_link_does_not_decide_the_genuine_messages(trained):
    train_store(trained, ham=[make_report(day) for day in range(1, 5)])
    mark_messages(trained, "spam", [make_report(1) + b"Confirm your password at https://evil.test/login\n"])
    assert get_decision(trained, make_report(9)) == ("ham", "classifier")
