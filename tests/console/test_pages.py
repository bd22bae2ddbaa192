import fcntl
import re
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter import Filter
from spamfilter.console.colouring import coloured
from spamfilter.console.graphs import traffic_chart
from spamfilter.engine.explanation import Reason
from spamfilter.tokens.fields import Fields
from tests.console.rig import letter
from tests.daemon.service import A_HAM, A_SPAM
from tests.support.postgresql import PASSWORD, Server
from tests.support.product import HAM, SPAM, run, run_json

LONG = letter(body="\n".join(f"prize{n} money for you" for n in range(9000)))
WRAPPED = (
    b"X-Spam-Checker-Version: SpamAssassin\r\nSubject: report\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
    b"--b\r\nContent-Type: message/rfc822; x-spam-type=original\r\n\r\n" + letter() + b"\r\n--b--\r\n"
)
NO_FIELDS = Fields(*[""] * len(Fields._fields))


@pytest.mark.parametrize("message", [letter(), A_SPAM, LONG, WRAPPED], ids=["new", "tagged", "long", "wrapped"])
def test_a_click_teaches_what_mark_would_on_the_delivered_copy(start, trained, tmp_path, message):
    twin = shutil.copytree(trained, tmp_path / "twin")
    console = start(actions={"subject_threshold": 0.5}).sign_in()
    delivered, path = console.pass_through(message)
    assert console.ask(path, {"label": "ham"}).status == 303
    run("mark", "ham", "--store", twin, stdin=delivered)
    with Filter.open(trained) as clicked, Filter.open(twin) as marked:
        assert clicked.explain(delivered, None) == marked.explain(delivered, None)
        assert clicked.forget(delivered) == "forgotten"


def test_what_is_held_only_in_part_is_not_learned(start):
    console = start(limits={"message_size": "200KiB"}).sign_in()
    for body in ("word\n" * 50_000, ("\u200b" * 200 + "\n") * 130 + "the prize"):
        _, path = console.pass_through(letter(body=body))
        assert "Too little of it is held" in console.reads(path)
        assert console.ask(path, {"label": "spam"}).status == 422
    assert console.lessons() == []


def test_a_users_mail_teaches_their_model_unless_everyone_is_chosen(start):
    console = start(users={"enabled": True}).sign_in()
    _, path = console.pass_through(letter())
    assert "for b@example.org" in console.reads("/messages")
    console.ask(path, {"label": "spam"})
    assert [lesson["user"] for lesson in console.lessons()] == ["b@example.org"]
    (theirs,) = run_json("check", "--store", console.store, "--user", "b@example.org", stdin=letter())
    assert f"{theirs['log_odds']:+.2f}" in console.reads(path).partition("Total")[2]
    console.ask(path, {"label": "spam", "model": "shared"})
    assert {lesson["user"] for lesson in console.lessons()} == {None, "b@example.org"}


def test_undo_reinstates_and_refuses_a_stale_page(console):
    _, path = console.pass_through(A_SPAM)
    assert console.ask(path, {"label": "ham"}).headers["Location"] == "/?done=relabelled"
    learned_at, id_ = re.search(
        r'"time" value="(.*?)".*?"id" value="(\d+)"', console.ask("/history").text, re.S
    ).groups()
    assert console.ask("/undo", {"id": id_, "time": "1.5"}).headers["Location"] == "/?done=gone"
    assert console.ask("/undo", {"id": id_, "time": learned_at}).headers["Location"] == "/?done=reinstated"
    assert "as spam, from train" in console.reads(path)


def test_finding_messages_and_counting_traffic(console):
    ham, spam = console.pass_through(A_HAM)[1], console.pass_through(A_SPAM)[1]
    zebra = console.pass_through(letter())[1]
    assert console.listed() == [zebra, spam, ham] and console.listed("?find=ZEBRA") == [zebra]
    assert spam in console.listed("?verdict=spam") and ham not in console.listed("?verdict=spam")
    assert "Scored 3 " in console.reads("/?hours=24") and "100 ham, 100 spam" in console.reads("/")


def test_files_are_read_as_the_commands_read_them(console):
    run("train", "--store", console.store, "--category", "zoo", "-", stdin=letter())
    saved = b"\xef\xbb\xbfFrom ann@example.org Mon Jan  4 10:00:00 2027\n" + letter()
    shown = console.reads(console.upload(saved).headers["Location"])
    (result,) = run_json("check", "--store", console.store, stdin=letter())
    assert f"{result['log_odds']:+.2f}" in shown.partition("Total")[2] and re.search(r" zoo [<>]?[\d.]+%", shown)
    for content, cause in ((b"%PDF-1.7", "PDF"), (HAM.read_bytes(), "several"), (b"", "empty")):
        answer = console.upload(content)
        assert answer.status == 422 and cause in answer.text


def test_verdicts_are_shown_while_the_store_is_locked(console):
    console.pass_through(letter())
    with (console.store / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shown = console.reads("/")
        assert "The store is busy" not in shown and "Quarterly zebra audit" in shown
        assert console.ask("/healthz").status == 200


def test_a_message_that_cannot_be_scored_is_listed(start):
    console = start(limits={"scan_seconds": 0.00001}).sign_in()
    _, path = console.pass_through(LONG)
    assert "error" in console.reads(path) and console.ask(path, {"label": "ham"}).status == 422


def test_a_word_carries_its_own_weight_and_half_of_its_pairs():
    reasons = [
        Reason("text", "free", 0, 1, 2.0),
        Reason("text", "free cafe", 0, 1, 1.0),
        Reason("text", "!", 1, 0, -1.0),
    ]
    words = coloured(NO_FIELDS._replace(text="FR\u200bEE Café! so"), reasons)["text"]
    assert [word[:2] for word in words if word.text != " "] == [("FREE", 2.5), ("Café", 0.5), ("!", -1), ("so", 0)]


@given(st.text())
def test_coloured_text_holds_nothing_invisible(text):
    words = coloured(NO_FIELDS._replace(text=text), []).get("text", [])
    assert "".join(word.text for word in words).replace("\n", "").isprintable()


def test_traffic_falls_into_its_bars():
    now = int(time.time() // 60)
    minutes = {now - 5: [1, 0, 2, 0, 0], now - 90: [4, 0, 0, 0, 0], now - 2000: [9, 9, 9, 9, 9]}
    for hours, spam in ((1, [1]), (24, [4, 1])):
        chart = traffic_chart(minutes, hours)
        assert [series.name for series in chart.series] == ["spam", "unsure", "ham"]
        (*_, newest), (ham,) = bars = list(chart.bars(chart.series[0])), list(chart.bars(chart.series[2]))
        assert [bar[-1] for bar in bars[0]] == spam
        assert newest[1] + newest[3] == pytest.approx(ham[1])  # it stands on the ham


def test_a_node_of_a_cluster_shows_verdicts_while_the_database_is_away(start, tmp_path):
    with Server() as server:
        url = server.new_database()
        console = start(url, store={"location": url, "views": str(tmp_path / "node")}).sign_in()
        run("train", "--config", console.config, "--ham", HAM, "--spam", SPAM)
        _, path = console.pass_through(letter())
        assert console.ask(path, {"label": "spam"}).status == 303
        assert "as spam, from console" in console.reads(path)
        with server.away():
            refused, shown = console.ask(path, {"label": "ham"}), console.reads(path)
            assert refused.status == 503 and console.ask("/healthz").status == 200
        assert "Strongest evidence" in shown and PASSWORD not in refused.text + shown + console.log
