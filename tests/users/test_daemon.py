import re
from contextlib import contextmanager

import pytest

from spamfilter.engine.learning import learn
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.status import existing_store
from spamfilter.engine.teacher import Teacher
from spamfilter.settings.schema import Settings, StoreSettings
from tests.daemon.service import A_HAM, A_SPAM, Service
from tests.support.product import run
from tests.support.smtp import Client, Sink, wait_until

AL, BO = "Al+news@example.com", "bo@example.com"


@contextmanager
def serving(store, lmtp=True, enabled=True, **sections):
    sections |= {"store": {"location": str(store)}, "users": {"enabled": enabled, "local_domains": ["example.com"]}}
    sections["proxy"] = {"placement": "lmtp" if lmtp else "after-queue"}
    with Sink(lmtp=lmtp) as sink, Service(store.parent / "config.yaml", sink, None, None, sections) as daemon:
        yield daemon


def verdicts(daemon, message, *recipients):
    """In each copy that is delivered."""
    daemon.sink.messages.clear()
    with Client(daemon.address, "LHLO" if daemon.sink.lmtp else "EHLO") as client:
        assert client.send(message, recipients).startswith("250")
        assert all(client.reply().startswith("250") for _ in recipients[1:] if daemon.sink.lmtp)
    return [re.search(rb"X-Spam-Verdict: (\w+)", copy.data)[1].decode() for copy in daemon.sink.messages]


def test_two_lmtp_recipients_disagree(trained):
    with serving(trained) as daemon:
        run("mark", "spam", "--user", "al", "--store", trained, stdin=A_HAM)
        run("mark", "ham", "--user", BO, "--store", trained, stdin=A_SPAM)
        assert verdicts(daemon, A_HAM, AL, BO, "al@example.org") == ["spam", "ham", "ham"]
        assert verdicts(daemon, A_SPAM, AL, BO) == ["spam", "ham"]
        for path in (trained / "users").iterdir():
            path.write_bytes(b"damaged")
        assert verdicts(daemon, A_HAM, AL) == ["ham"]
        wait_until(lambda: verdicts(daemon, A_HAM, AL) == ["spam"], 10)


@pytest.mark.parametrize(("enabled", "verdict"), [(True, "spam"), (False, "ham")])
def test_smtp_uses_the_model_of_a_lone_recipient(trained, enabled, verdict):
    run("mark", "spam", "--user", "al", "--store", trained, stdin=A_HAM)
    with serving(trained, lmtp=False, enabled=enabled) as daemon:
        assert (verdicts(daemon, A_HAM, AL), verdicts(daemon, A_HAM, AL, BO)) == ([verdict], ["ham"])


def test_auto_learning_goes_by_the_shared_verdict(trained):
    run("mark", "ham", "--user", "al", "--store", trained, stdin=A_SPAM)
    with serving(trained, autolearn={"own_verdicts": False, "outgoing_networks": ["192.0.2.0/24"]}) as daemon:
        for message, learned in (A_SPAM, b"no"), (A_HAM, b"ham"):
            with Client(daemon.address, "LHLO") as client:
                assert client.ask("XFORWARD ADDR=192.0.2.1").startswith("250")
                assert client.send(message, [AL]).startswith("250")
            data = daemon.sink.messages[-1].data
            assert b"X-Spam-Verdict: ham" in data and b"autolearn=" + learned in data


def test_lmtp_recipients_without_marks_share_one_copy(trained):
    with serving(trained) as daemon:
        assert verdicts(daemon, A_HAM, *(f"user{index}@example.com" for index in range(100))) == ["ham"]
        assert len(daemon.sink.messages[0].rcpts) == 100


def test_contradicted_mark_applies_to_its_lmtp_recipient_without_user_models(trained):
    with existing_store(Settings(store=StoreSettings(str(trained)))) as store:
        teacher = Teacher("report", "al", is_end_user=True)
        learn(store, [(specimen_of(A_HAM, "[SPAM]"), "spam")], teacher, Settings().scoring)
    with serving(trained, enabled=False) as daemon:
        assert verdicts(daemon, A_HAM, AL) == ["spam"]
        assert verdicts(daemon, A_HAM, BO, AL, "cy@example.com") == ["ham", "spam"]
        assert daemon.sink.messages[1].rcpts == [f"RCPT TO:<{AL}>".encode()]
