"""Dialects, limits and bad requests, against the real daemon."""

import os
import re
import resource
import signal
import socket
import zlib

import pytest

from spamfilter.control import socket_path
from tests.spamd.rig import A_HAM, A_SPAM, NEW, untagged
from tests.support.product import HAM, SPAM, crlf, free_address, samples
from tests.support.smtp import Client, Sink, wait_until
from tests.support.spamd import Reply, connect, exchange, read_all, request

CHECK = request("CHECK", A_SPAM)
BAD = {
    "unknown verb": (b"SCAN SPAMC/1.5\r\n\r\n", 76),
    "header first": (b"User: al\r\n" + CHECK, 76),
    "no request": (A_SPAM, 76),
    "no blank line": (b"CHECK SPAMC/1.5\r\nUser: al\r\n", 76),
    "two first lines": (b"CHECK SPAMC/1.5\r\n" + CHECK, 76),
    "two requests": (CHECK + CHECK, 76),
    "truncated": (CHECK[:-1], 76),
    "length too small": (request("PROCESS", A_HAM, length=False, content_length=50), 76),
    "two lengths": (b"CHECK SPAMC/1.5\r\nContent-length: 1\r\nContent-Length: 2\r\n\r\nab", 76),
    "negative length": (request("CHECK", length=False, content_length=-1), 76),
    "huge length": (request("CHECK", length=False, content_length=1 << 40), 65),
    "endless line": (b"CHECK" * 100_000, 76),
    "endless headers": (b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 100_000, 76),
    "control character": (request("CHECK", A_HAM, user="al\x1b"), 76),
    "gzip": (request("CHECK", A_HAM, Compress="gzip"), 76),
    "not zlib": (request("CHECK", A_HAM, Compress="zlib"), 65),
    "half of zlib": (request("PROCESS", zlib.compress(A_HAM)[:-4], Compress="zlib"), 65),
    "two of zlib": (request("PROCESS", zlib.compress(A_HAM) * 2, Compress="zlib"), 65),
}


@pytest.mark.parametrize(("data", "code"), BAD.values(), ids=BAD)
def test_a_bad_request_gets_an_error_while_another_goes_on(spamd, data, code):
    with connect(spamd.address) as other:
        other.sendall(CHECK[:100])
        assert re.fullmatch(rb"SPAMD/1\.0 %d EX_[ -~]+\r\n" % code, exchange(spamd.address, data))
        other.sendall(CHECK[100:])
        assert Reply.parse(read_all(other)).spam


def test_ways_to_send_a_message(spamd):
    expected = spamd.ask("PROCESS", A_SPAM)
    for options in ({"length": False}, {"compress": True}, {"length": False, "compress": True}):
        assert spamd.ask("PROCESS", A_SPAM, **options) == expected
    assert Reply.parse(exchange(spamd.address, request("PROCESS", A_SPAM) + b"\r\n")) == expected
    assert exchange(spamd.address, b"PROCESS SPAMC/1.0\r\n" + A_SPAM) == b"SPAMD/1.0 0 EX_OK\r\n" + expected.body
    assert spamd.ask("PROCESS", A_SPAM, version="1.2").headers == {"Content-length": str(len(expected.body))}
    assert spamd.ask("HEADERS", A_SPAM).body == expected.body.partition(b"\n\n")[0] + b"\n\n"


def test_requests_without_a_message(spamd):
    assert exchange(spamd.address, b"PING SPAMC/1.2\r\n") == b"SPAMD/1.5 0 PONG\r\n"
    assert exchange(spamd.address, b"SKIP SPAMC/1.5\r\n\r\n") == exchange(spamd.address, b"") == b""
    assert not spamd.ask("CHECK").spam


def test_exims_dialect(spamd):
    envelope = b"From a@example.com Mon Jan  4 10:00:00 2021\nX-Envelope-From: <a@example.com>\nX-Envelope-To: b@c\n"
    reply = spamd.ask("REPORT", envelope + A_SPAM, version="1.2", user="nobody")
    assert list(reply.headers) == ["Spam"]
    assert reply.body == spamd.ask("REPORT", A_SPAM).body


def test_the_same_headers_as_through_the_proxy(start):
    with Sink() as sink:
        proxy = free_address()
        spamd = start(proxy={"listen": str(proxy), "relay": str(sink.address)}, actions={"subject_threshold": 0.99})
        with Client(proxy) as client:
            for raw in [NEW, *samples(HAM)[::5], *samples(SPAM)[::5]]:
                assert client.send(crlf(raw)).startswith("250")
                assert crlf(spamd.ask("PROCESS", raw).body) == sink.messages[-1].data


def test_large_mail_and_bombs(start):
    spamd = start(limits={"message_size": 20_000})
    large = A_SPAM + b"minutes of the meeting\n" * 200_000
    reply = spamd.ask("PROCESS", large)
    assert untagged(reply.body) == large
    assert reply.score == spamd.ask("CHECK", large).score == spamd.ask("CHECK", large[:20_000]).score
    assert spamd.ask("HEADERS", large).body == reply.body.partition(b"\n\n")[0] + b"\n\n"
    assert spamd.ask("PROCESS", b"A: b\n" * 5000 + b"X-Spam-Flag: NO\n\n").code == 75
    assert spamd.ask("HEADERS", b"A: b\n\r\n" + b"c\n" * 20_000 + b"\nd\n").code == 75
    assert spamd.ask("CHECK", bytes(20_000), compress=True).code == 0
    assert spamd.ask("CHECK", bytes(20_001), compress=True).code == 65
    assert spamd.ask("CHECK", bytes(30 << 20), compress=True).code == 65

    for child in spamd.children:
        resource.prlimit(child, resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))  # as a full disk would
    assert spamd.ask("PROCESS", large).code == 75
    assert spamd.ask("CHECK", A_SPAM).spam


def test_clients_that_stall(start):
    spamd = start(limits={"idle_seconds": 0.3, "connections": 1, "message_size": 20_000})
    with connect(spamd.address) as silent:
        silent.sendall(CHECK[:100])
        assert Reply.parse(read_all(silent)).text.startswith("EX_TEMPFAIL timed out")
    large = A_HAM + bytes(30 << 20)
    with connect(spamd.address) as deaf:
        deaf.sendall(request("PROCESS", large))
        wait_until(lambda: spamd.ask("PING").code == 0)
        part = read_all(deaf).partition(b"\r\n\r\n")[2]
    assert len(part) < len(large) and large.startswith(untagged(part))


def listening(address):
    with socket.socket() as probe:
        return probe.connect_ex((address.host, address.port)) == 0


def test_shutdown_answers_a_request_in_flight(start):
    spamd = start()
    with connect(spamd.address) as client:
        client.sendall(CHECK[:100])
        assert spamd.ask("PING").code == 0
        spamd.process.terminate()
        wait_until(lambda: not listening(spamd.address))
        client.sendall(CHECK[100:])
        assert Reply.parse(read_all(client)).spam


def test_tell_in_trouble(start):
    spamd, spam = start(spamd={"allow_tell": True}), {"set": "local", "message_class": "spam"}
    assert spamd.ask("TELL", NEW, set="local").code == 76
    assert spamd.ask("TELL", NEW, remove="local", **spam).code == 76
    assert spamd.ask("TELL", b"", **spam).code == 65
    assert spamd.ask("TELL", NEW, set="remote", message_class="spam") == (0, "EX_OK", {}, b"")
    control = spamd.store / "control.sock"
    wait_until(control.exists)
    os.kill(keeper := spamd.children[-2], signal.SIGSTOP)  # or it would make a new socket
    away = control.rename(spamd.store / "away.sock")
    assert spamd.ask("TELL", NEW, **spam).code == 75

    with connect(spamd.address) as teller:
        with socket_path(spamd.store) as path, socket.create_server(path, family=socket.AF_UNIX) as dying_keeper:
            dying_keeper.settimeout(10)
            teller.sendall(request("TELL", NEW, **spam))
            with dying_keeper.accept()[0]:
                assert spamd.ask("CHECK", A_SPAM).spam
                away.rename(control)
                os.kill(keeper, signal.SIGCONT)
        assert Reply.parse(read_all(teller)).headers == {"DidSet": "local"}
