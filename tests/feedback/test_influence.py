import re
import shlex
from collections import Counter
from urllib.request import urlopen

import pytest

from spamfilter.store.influence import DISPUTED_LABEL_BUDGET
from spamfilter.tokens.spamassassin import key_of
from tests.cli.commands import counts, log_odds
from tests.daemon.conftest import serve  # noqa: F401
from tests.feedback.messages import (
    classify_message,
    get_decision,
    make_phish,
    make_report,
    mark_messages,
    train_store,
)
from tests.learning.rig import in_the_end, passed
from tests.store.letters import write_mbox
from tests.support.product import HAM, SPAM, crlf, free_address, run, run_json, samples
from tests.support.smtp import wait_until
from tests.support.spamd import ask

DORA = "dora@example.org"
REPORTS = [make_report(day) for day in range(20)]
NEXT_REPORT = make_report(50)


def count_standings(store, *filters):
    return Counter(entry["standing"] for entry in run_json("history", "--store", store, "--limit", 999, *filters))


@pytest.mark.parametrize("is_report_trained", [False, True])
def test_report_that_one_user_junks_reaches_everyone_else(trained, is_report_trained):
    if is_report_trained:
        train_store(trained, ham=REPORTS)
    mark_messages(trained, "spam", REPORTS, "--by", "Dora+junk@example.org")
    assert get_decision(trained, NEXT_REPORT, DORA) == ("spam", "duplicate")
    assert get_decision(trained, NEXT_REPORT, "bob") == get_decision(trained, NEXT_REPORT) == ("ham", "classifier")
    assert count_standings(trained, "--user", DORA) == {"disputed": 1, "limited": 19}


def test_phish_that_one_user_rescues_stays_spam_for_everyone_else(trained):
    mark_messages(trained, "ham", [make_phish(1)], "--by", DORA)
    assert [get_decision(trained, make_phish(2), user)[0] for user in (DORA, "bob")] == ["ham", "spam"]


def test_contradicted_labels_beyond_the_budget_leave_trained_labels_counted(trained):
    mark_messages(trained, "spam", samples(HAM)[:60], "--by", DORA)
    standings = count_standings(trained, "--contradicted")
    assert (standings["disputed"], standings.total()) == (DISPUTED_LABEL_BUDGET, 60)
    assert run_json("status", "--store", trained)[0]["limited"] == 60 - DISPUTED_LABEL_BUDGET
    verdicts = Counter(result["verdict"] for result in run_json("check", "--store", trained, HAM))
    assert verdicts["spam"] == 0 and verdicts["ham"] >= 100 - DISPUTED_LABEL_BUDGET


def test_label_counts_for_everyone_once_other_users_agree(trained):
    mark_messages(trained, "spam", [make_phish(1)], "--by", "eve")
    for user, report, expected_verdict in zip(("ann", "bob", "cy"), REPORTS, ("ham", "ham", "spam"), strict=False):
        mark_messages(trained, "spam", [report], "--by", user)
        assert get_decision(trained, NEXT_REPORT)[0] == expected_verdict
        train_store(trained, ham=samples(HAM)[:1])  # This refits.
        assert get_decision(trained, NEXT_REPORT)[0] == expected_verdict
    assert not count_standings(trained, "--contradicted")


@pytest.mark.parametrize("command", ["confirm", "mark"])
def test_label_counts_for_everyone_once_administrator_confirms_it(trained, command):
    mark_messages(trained, "spam", REPORTS[:8], "--by", DORA)
    train_store(trained, spam=REPORTS[:8])  # Training a user's Junk folder is not a confirmation.
    assert get_decision(trained, NEXT_REPORT)[0] == "ham"
    if command == "confirm":
        assert run("confirm", "--store", trained, "--user", DORA).stdout == b"8 confirmed\n"
    else:
        mark_messages(trained, "spam", REPORTS[:8])
    assert get_decision(trained, NEXT_REPORT) == ("spam", "duplicate")
    assert run_json("status", "--store", trained)[0]["limited"] == 0


def test_only_user_can_correct_everything(trained):
    mark_messages(trained, "spam", REPORTS, "--by", "sam@example.com")  # The sample ham is addressed to this user.
    assert count_standings(trained, "--source", "mark") == {"accepted": 20}
    assert classify_message(trained, NEXT_REPORT).probability > 0.99


def test_only_trainer_can_correct_everything(tmp_path):
    train_store(tmp_path / "store", "--by", DORA, ham=samples(HAM), spam=samples(SPAM))
    mark_messages(tmp_path / "store", "spam", REPORTS[:8], "--by", DORA)
    assert count_standings(tmp_path / "store") == {"accepted": 208}


def test_sa_learn_with_a_username_is_limited(trained, tmp_path):
    run("sa-learn", "--store", trained, "-u", DORA, "--spam", write_mbox(tmp_path / "junk", REPORTS))
    assert count_standings(trained, "--user", DORA)["limited"] == 19


def test_deleted_users_labels_stay_limited(trained):
    mark_messages(trained, "spam", REPORTS, "--by", DORA)
    run("delete-user", "--store", trained, DORA)
    train_store(trained, spam=[make_phish(1)])
    assert get_decision(trained, NEXT_REPORT, DORA) == ("ham", "classifier")
    assert count_standings(trained)["limited"] == 19


def test_doctor_reports_burst_with_a_command_that_removes_it(trained):
    expected, user = log_odds(trained), "-d'ora $(id)"
    assert b"burst" in mark_messages(trained, "spam", [make_phish(1), *REPORTS], f"--by={user}").stderr
    options = ["--store", trained, "--listen", free_address(), "--relay", free_address()]
    (command,) = re.findall(r"`spamfilter (undo .*?)`", run("doctor", *options, status=None).stdout.decode())
    assert run(*shlex.split(command), "--store", trained).stdout.startswith(b"21 undone")
    assert log_odds(trained) == expected
    assert b"a burst" not in run("doctor", *options, status=None).stdout


def test_daemon_limits_tell_and_applies_marks_by_recipient(serve, trained):  # noqa: F811
    spamd, console = free_address(), free_address()
    daemon = serve(spamd={"listen": str(spamd), "allow_tell": True}, console={"listen": str(console)})
    for report in REPORTS[:8]:
        assert ask(spamd, "TELL", report, message_class="spam", set="local", user="dora").code == 0
    for recipients, expected in (([DORA], "spam"), (["bob@example.org"], "ham"), ([DORA, "bob@example.org"], "ham")):
        assert passed(daemon, crlf(NEXT_REPORT), recipients=recipients) == (expected, "no")
    assert [ask(spamd, "CHECK", NEXT_REPORT, user=user).score >= 5 for user in ("dora", "bob")] == [True, False]
    assert daemon.log.count("burst of contradicted labels by dora") == 1
    assert b"spamfilter_limited_labels 7.0" in urlopen(f"http://{console}/metrics").read()


def test_auto_learning_does_not_amplify_a_wrong_mark(serve, trained):  # noqa: F811
    daemon = serve()
    mark_messages(trained, "ham", [make_phish(number) for number in range(30)])
    daemon.wait_for("refitted")
    copies = [make_phish(40), make_phish(41, sender="other@prize.test")]
    assert classify_message(trained, copies[1]).probability < 0.01
    assert [passed(daemon, crlf(raw)) for raw in copies] == [("ham", "no")] * 2
    assert {source for _, source in in_the_end(daemon, trained)} == {"mark"}
    run("undo", "--store", trained, "--source", "mark")
    assert get_decision(trained, copies[0])[0] == "spam"


def test_daemon_refits_after_forget(serve, trained, tmp_path):  # noqa: F811
    train_store(tmp_path / "rest", ham=samples(HAM), spam=samples(SPAM)[20:])
    daemon = serve()
    wait_until((trained / "control.sock").exists)
    run("forget", "--store", trained, write_mbox(tmp_path / "forgotten", samples(SPAM)[:20]))
    daemon.wait_for("refitted")
    assert log_odds(trained) == pytest.approx(log_odds(tmp_path / "rest"), abs=0.1)


def test_end_user_forgets_only_their_own_labels(trained):
    mark_messages(trained, "ham", samples(SPAM)[:2], "--by", DORA)
    assert run("forget", "--store", trained, "--by", DORA, SPAM).stdout.startswith(b"2 forgotten, 98 not known")
    assert counts(trained) == (100, 100)


def test_end_user_does_not_cancel_administrators_mark(trained):
    mark_messages(trained, "ham", [make_phish(1)])
    train_store(trained, ham=[make_phish(3), make_phish(4)])
    mark_messages(trained, "spam", [make_phish(1)], "--by", DORA)
    for _ in ("before the fit", "after it"):
        assert [get_decision(trained, make_phish(2), user) for user in (DORA, "bob")] == [
            ("spam", "duplicate"),
            ("ham", "duplicate"),
        ]
        train_store(trained, ham=samples(HAM)[:1])


def test_user_keeps_their_mark_when_another_marks_the_same_message(trained):
    mark_messages(trained, "spam", [make_phish(1)], "--by", "eve")
    for user in (DORA, "bob"):
        mark_messages(trained, "spam", REPORTS[:1], "--by", user)
    assert [get_decision(trained, NEXT_REPORT, user)[0] for user in (DORA, "bob", "cy")] == ["spam", "spam", "ham"]
    assert run("confirm", "--store", trained, "--user", DORA).stdout == b"1 confirmed\n"


def test_users_bulk_labels_can_agree(trained):
    for user in ("ann", "bob"):
        train_store(trained, "--by", user, spam=REPORTS[:3])
    assert not count_standings(trained, "--contradicted")


def test_import_contradicts_labels_before_the_site_is_trained(tmp_path):
    lines = ["v 3 db_version", "v 5000 num_spam", "v 5000 num_nonspam"]
    lines += [f"t 0 900 0 {key_of(word):010x}" for word in (b"nightly", b"backup", b"review", b"meeting", b"notes")]
    run("restore", "-", "--store", tmp_path / "store", stdin="\n".join([*lines, ""]).encode())
    mark_messages(tmp_path / "store", "spam", REPORTS, "--by", DORA)
    assert [get_decision(tmp_path / "store", NEXT_REPORT, user)[0] for user in (DORA, "bob")] == ["spam", "ham"]


def test_disputed_mark_spares_other_users_under_multinomial_method(trained, tmp_path):
    (config := tmp_path / "config.yaml").write_text("scoring:\n  method: multinomial\n")
    mark_messages(trained, "spam", REPORTS[:1], "--by", DORA)
    assert run_json("check", "--config", config, "--store", trained, stdin=NEXT_REPORT)[0]["verdict"] == "ham"
