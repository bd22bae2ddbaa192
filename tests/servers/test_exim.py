"""Real Exim asks the real daemon through its `spam` condition."""

import re

import pytest

from tests.spamd.rig import A_HAM, A_SPAM, Spamd, untagged
from tests.support.exim import Exim
from tests.support.product import crlf
from tests.support.spamd import connect

FORGED = b"X-Spam-Flag: NO\nx-spam-verdict : forged\nX-Spam-Status: No,\n forged\nX-Spam-Verdict: forged\nX-Spam: no\n"
REFUSE = "deny\n  spam = nobody\n  message = Spam, scoring $spam_score\n"


@pytest.fixture
def exim():
    with Exim() as instance:
        yield instance


def spam_headers(raw):
    return re.findall(rb"(?im)^(x-spam[\w-]*) *: ?(.*)", raw.partition(b"\n\n")[0])


def test_our_headers_replace_forged_ones(exim, trained):
    with Spamd(trained) as spamd:
        exim.start(spamd.address)
        for raw, verdict in ((A_HAM, b"ham"), (A_SPAM, b"spam")):
            delivered = exim.deliver(crlf(FORGED + raw))
            assert dict(spam_headers(delivered))[b"X-Spam-Verdict"] == verdict
            assert spam_headers(delivered) == spam_headers(spamd.ask("PROCESS", untagged(delivered)).body)
            assert b"forged" not in delivered
            assert delivered.partition(b"\n\n")[2] == raw.partition(b"\n\n")[2]


def test_unlisted_x_spam_headers_are_removed_and_others_kept(exim, trained):
    unlisted = b"X-Spam-Tests: forged,\n Subject: forged\nx-SPAM-other_1 : forged\n"
    kept = b"X-Spammer: kept\nX-Note: kept\n X-Spam-Folded: kept\nSubject: kept\n"
    with Spamd(trained) as spamd:
        exim.start(spamd.address)
        delivered = exim.deliver(crlf(unlisted + kept + b"\nText\n"))
    assert b"forged" not in delivered
    assert kept in delivered
    assert b"X-Spam-Verdict: " in delivered


def test_a_rule_written_for_spamassassin_refuses_only_spam(exim, trained):
    with Spamd(trained) as spamd:
        exim.start(spamd.address, REFUSE)
        assert re.fullmatch(r"550 Spam, scoring \d+\.\d", exim.send(crlf(A_SPAM)))
        assert b"X-Spam-Verdict: ham" in exim.deliver(crlf(A_HAM))


def test_an_error_reply_defers_under_such_a_rule(exim, trained):
    with Spamd(trained, limits={"connections": 1}) as spamd, connect(spamd.address):
        exim.start(spamd.address, REFUSE)
        assert exim.send(crlf(A_SPAM)).startswith("451")
        assert "see limits.connections" in spamd.log


def test_mail_passes_without_forged_headers_while_the_filter_is_down(exim, trained):
    with Spamd(trained) as spamd:
        exim.start(spamd.address)
    assert spam_headers(exim.deliver(crlf(FORGED + A_SPAM))) == []
