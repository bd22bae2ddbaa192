"""Real spamc and aiospamc against the real daemon. Debian builds spamc without zlib, so aiospamc compresses."""

import asyncio
import re

import aiospamc
import pytest
from aiospamc.header_values import ActionOption
from aiospamc.responses import UnavailableException

from spamfilter.settings.address import Address
from tests.spamd.rig import A_HAM, A_SPAM, NEW, untagged
from tests.support.product import crlf, run, run_json
from tests.support.spamd import connect

TELL = {"allow_tell": True}
LEARNED, KNOWN = (0, b"Message successfully un/learned\n"), (0, b"Message was already un/learned\n")
SHAPES = {
    "lf": A_SPAM,
    "crlf": crlf(A_SPAM),
    "mbox line": b"From a@example.com Mon Jan  4 10:00:00 2021\n" + A_HAM,
    "mixed ends": b"Subject: a\n\r\nfirst\n\nsecond\r\n\r\nthird",
    "no headers": b"\nfirst\n\nsecond\n",
    "binary": b"Subject: \xff\0\n\n\r.\n.\n\xfe",
    "large": A_HAM + b"A line of filler.\n" * 20_000,
}


def learned(spamd):
    (status,) = run_json("status", "--store", spamd.store)
    return status["ham"], status["spam"]


def test_check(spamd):
    for raw, code in ((A_HAM, 0), (A_SPAM, 1)):
        assert spamd.spamc("-c", message=raw) == (code, b"%.1f/5.0\n" % spamd.ask("CHECK", raw).score)


def test_reports(spamd):
    assert re.match(rb"-?[\d.]+/5.0\nX-Spam-Status: No.*Verdict: ham\n", spamd.spamc("-R", message=A_HAM)[1], re.S)
    assert b"X-Spam-Verdict: spam\n" in spamd.spamc("-r", message=A_SPAM)[1]
    assert spamd.spamc("-r", "-x", message=A_HAM) == (0, b"")


def test_symbols(spamd):
    assert spamd.spamc("-y", message=A_HAM) == (0, b"BAYES_00")
    assert spamd.spamc("-y", message=A_SPAM)[1].startswith(b"BAYES_99")


def test_exit_code_and_ping(spamd):
    assert [spamd.spamc("-E", message=raw)[0] for raw in (A_HAM, A_SPAM)] == [0, 1]
    assert spamd.spamc("-K") == (0, b"SPAMD/1.5 0\n")


@pytest.mark.parametrize("flags", [(), ("--headers",)])
@pytest.mark.parametrize("raw", SHAPES.values(), ids=SHAPES)
def test_only_our_headers_change(spamd, raw, flags):
    code, tagged = spamd.spamc("-x", *flags, message=raw)
    assert (code, untagged(tagged)) == (0, raw)
    assert re.findall(rb"X-Spam-Verdict: \w+(\r?\n)", tagged) == [b"\r\n" if raw is SHAPES["crlf"] else b"\n"]


@pytest.mark.parametrize("flags", [(), ("--headers",)])
def test_forged_headers_go(spamd, flags):
    forged = b"X-Spam-Flag: NO\nx-spam-other: a\n b\n" + A_SPAM
    assert spamd.spamc(*flags, message=forged) == spamd.spamc(message=A_SPAM)


def test_a_body_with_a_nul_is_never_damaged(spamd):
    raw = A_HAM + b"before\0after\n"
    assert spamd.spamc("--headers", message=raw) == (0, raw)
    assert "leave that flag out" in spamd.log
    tagged = spamd.spamc(message=raw)[1]
    assert tagged != untagged(tagged) == raw


def test_unix_socket_and_trouble(start, tmp_path_factory):
    spamd = start(listen=Address(path=str(tmp_path_factory.mktemp("s") / "s")), limits={"connections": 1})
    assert spamd.spamc("-c", message=A_SPAM)[0] == 1
    with connect(spamd.address):
        assert spamd.spamc(message=A_SPAM) == (0, A_SPAM)
        assert spamd.spamc("-x", "-X", message=A_SPAM)[0] in (74, 75)


def test_tell_is_refused_unless_enabled(spamd):
    before = learned(spamd)
    assert spamd.spamc("-L", "spam", message=NEW) == (74, b"")
    assert spamd.ask("TELL", NEW, set="local", message_class="spam").code == 69
    with pytest.raises(UnavailableException):
        asyncio.run(aiospamc.tell(NEW, "spam", ActionOption(local=True), host="127.0.0.1", port=spamd.address.port))
    assert "set spamd.allow_tell" in spamd.log
    assert learned(spamd) == before


def test_learning_teaches_the_shared_model(start):
    spamd = start(spamd=TELL)
    (ham, spam), score = learned(spamd), spamd.ask("CHECK", NEW).score
    assert spamd.spamc("-u", "al", "-L", "spam", message=NEW) == LEARNED
    assert spamd.ask("CHECK", NEW, user="al").score >= 5 > score == spamd.ask("CHECK", NEW, user="bo").score
    assert learned(spamd) == (ham, spam + 1)
    assert re.search(rb"spamd\s+al\b", run("history", "--store", spamd.store).stdout)
    assert spamd.spamc("-L", "ham", message=NEW) == LEARNED
    assert spamd.spamc("-L", "ham", message=spamd.spamc(message=NEW)[1]) == KNOWN
    assert learned(spamd) == (ham + 1, spam)
    assert [spamd.spamc("-L", "forget", message=NEW) for _ in range(2)] == [LEARNED, KNOWN]
    assert spamd.ask("CHECK", NEW).score == score

    for kind, counts in (("report", (ham, spam + 1)), ("revoke", (ham + 1, spam))):
        assert spamd.spamc("-C", kind, message=NEW) == (0, b"Unable to report/revoke message\n")
        assert learned(spamd) == counts


def test_learning_teaches_only_that_user(start):
    spamd = start(spamd=TELL, users={"enabled": True})
    before = spamd.spamc("-c", "-u", "al", message=NEW)
    assert spamd.spamc("-u", "Al+lists", "-L", "spam", message=NEW) == LEARNED
    assert spamd.ask("TELL", NEW, set="local", message_class="spam", user="a" * 400).code == 65
    assert spamd.spamc("-c", "-u", "al", message=NEW)[0] == 1
    assert spamd.spamc("-c", "-u", "bo", message=NEW) == before


def test_aiospamc(start):
    spamd = start(spamd=TELL)
    where = {"host": spamd.address.host, "port": spamd.address.port}

    async def each_verb():
        assert (await aiospamc.ping(**where)).message == "PONG"
        for verb in ("check", "symbols", "report", "report_if_spam", "process", "headers"):
            for raw in (A_HAM, A_SPAM):
                ours = spamd.ask(verb.upper().replace("IF_", "IF"), raw)
                reply = await getattr(aiospamc, verb)(raw, user="al", compress=raw is A_SPAM, **where)
                assert (reply.headers.spam.value, reply.headers.spam.score) == (raw is A_SPAM, ours.score)
                assert reply.body == ours.body
        assert (await aiospamc.tell(NEW, "spam", set_action=ActionOption(local=True), **where)).headers.did_set.local
        reply = await aiospamc.tell(NEW, "spam", remove_action=ActionOption(local=True), **where)
        assert reply.headers.did_remove.local

    asyncio.run(each_verb())
