"""The milter on a socket, with a scripted judge."""

import socket
import tempfile

import pytest
import uvloop

from spamfilter.milter import MilterDoor
from spamfilter.policy.decision import Envelope
from spamfilter.settings.schema import AccessSettings
from tests.daemon.service import A_HAM, A_SPAM
from tests.proxy import rig as proxy_rig
from tests.proxy.rig import MESSAGE, TAG
from tests.support.milter import ALL_FLAGS, VERSION_2_FLAGS, MilterClient, commands, frame, offer
from tests.support.product import Daemon, free_address
from tests.support.smtp import Client, Sink, wait_until

OPEN = frame(*offer())
MAIL = OPEN + frame(b"M", b"<a@example.org>\0")
BAD = {
    "empty frame": b"\0\0\0\0",
    "oversized": MAIL + b"\xff\xff\xff\xffB",
    "another protocol": b"EHLO client.example\r\n",
    "short offer": frame(b"O", b"\0\0\0\6"),
    "no right to remove headers": frame(*offer(actions=1)),
    "no offer": frame(b"M", b"<>\0"),
    "offer in a message": MAIL + OPEN,
    "unknown command": OPEN + frame(b"?"),
    "recipient first": OPEN + frame(b"R", b"<b>\0"),
    "body first": OPEN + frame(b"B", b"text"),
    "end first": OPEN + frame(b"E"),
    "end after abort": MAIL + frame(b"A") + frame(b"E"),
    "header after body": MAIL + frame(b"B", b"text") + frame(b"L", b"A\0b\0"),
    "header with no value": MAIL + frame(b"L", b"A\0"),
}


@pytest.fixture
def start(monkeypatch):
    """start(**limits) gives the proxy's rig with the milter in its place."""
    monkeypatch.setattr(proxy_rig, "ProxyDoor", MilterDoor)
    rigs = []

    def start(**limits):
        rigs.append(proxy_rig.Rig(uvloop.new_event_loop(), Sink(), limits))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.close()
        assert not rig.loop_errors


def until_closed(client):
    letters = b""
    with pytest.raises(EOFError):
        while True:
            letters += client.reply()[0]
    return letters


@pytest.mark.parametrize(("flags", "version"), [(ALL_FLAGS, 6), (VERSION_2_FLAGS, 2), (0xFF, 4), (0, 6)])
def test_nothing_carries_over_between_messages(start, flags, version):
    rig = start()
    rig.judge.users = {"b@example.org": "b"}
    with MilterClient(rig.address, flags, version) as client:
        assert client.send(MESSAGE, login="al").header("X-Spam-User") == "b"
        client.tell((b"A", b""), *list(commands(b"X-Spam: 1\r\n\r\nlost", login="bo"))[:-1], (b"A", b""))
        assert client.send(MESSAGE, ["b@example.org", "@a:c"], "", queue_id="Q\n2").message == TAG + MESSAGE
        client.tell(*list(commands(MESSAGE, login="cy"))[:-1], (b"K", b""))
        client.send(MESSAGE, ["c"], queue_id="")
        client.tell((b"Q", b""))
        assert not until_closed(client)
    assert rig.judge.envelopes == [
        Envelope("milter", "a@example.org", ("b@example.org",), "192.0.2.7", "al", "Q1", "b", True),
        Envelope("milter", "", ("b@example.org", "c"), "192.0.2.7", "", "Q\\n2", "", True),
        Envelope("milter", "a@example.org", ("c",)),
    ]


@pytest.mark.parametrize("case", BAD)
def test_bad_frames_close_only_their_own_connection(start, case, caplog):
    rig = start()
    *before, end = commands(MESSAGE)
    with MilterClient(rig.address) as good, MilterClient(rig.address, flags=None) as bad:
        good.tell(*before)
        bad.socket.sendall(BAD[case])
        assert until_closed(bad) in (b"", b"O")
        good.tell(end)
        assert good.last_replies()[-1] == (b"c", b"")
    assert len(rig.judge.envelopes) == 1
    assert "closed a milter connection that sent" in caplog.text


@pytest.mark.parametrize("hangs_up", [True, False])
def test_a_truncated_frame_is_not_acted_on(start, hangs_up):
    rig = start(idle_seconds=60 if hangs_up else 0.2)
    with MilterClient(rig.address, flags=None) as client:
        client.socket.sendall(MAIL + frame(b"B", b"text") + frame(b"E", b"the end")[:-1])
        if hangs_up:
            client.socket.shutdown(socket.SHUT_WR)
        assert until_closed(client) == b"O"
    assert not rig.judge.envelopes


def test_a_connection_that_waits_for_its_sender_is_closed_in_the_end(start):
    with MilterClient(start(idle_seconds=0.1).address) as client:
        assert not until_closed(client)


def test_our_trouble_defers_one_message(start, monkeypatch, tmp_path):
    rig = start()
    rig.judge.reject = True
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with MilterClient(rig.address) as client:
        for message in (MESSAGE + b"y" * (2 << 20), b"X-Spam: 1\r\n" * 1001, b"X-Spam-%s: 1\r\n" % (b"y" * 1000)):
            assert client.send(message).reply == "tempfail"
        assert client.send(MESSAGE).reply.startswith("550")
        rig.judge.reject = False
        assert client.send(b"X-Spam: 1\r\n" * 1000 + MESSAGE).message == TAG + MESSAGE


def test_admission_is_shared(start, monkeypatch):
    rig = start(connections=1)
    with MilterClient(rig.address) as first:
        with MilterClient(rig.address, flags=None) as second:
            assert not until_closed(second)
        assert first.send(MESSAGE).reply == "accept"
    wait_until(lambda: not rig.site.visitors)
    monkeypatch.setattr(AccessSettings, "admits", lambda *_: False)
    with MilterClient(rig.address, flags=None) as stranger:
        assert not until_closed(stranger)


def test_shutdown_waits_for_the_message_in_flight(start):
    rig = start()
    *before, end = commands(MESSAGE, flags=0)
    with MilterClient(rig.address, flags=0) as busy, MilterClient(rig.address) as idle:
        idle.send(MESSAGE)
        busy.tell(*before)
        drained = rig.drain()
        assert not until_closed(idle)
        busy.tell(end)
        assert busy.last_replies()[-1] == (b"c", b"")
        drained.result(10)


def test_the_daemon_gives_the_same_mail_as_through_the_proxy(trained, tmp_path):
    proxy, milter, config = free_address(), free_address(), tmp_path / "config.yaml"
    config.write_text(f"store:\n  location: {trained}\nautolearn:\n  enabled: false\ndaemon:\n  workers: 1\n")
    with (
        Sink() as sink,
        Daemon("--config", config, "--listen", proxy, "--relay", sink.address, "--milter", milter),
        Client(proxy) as smtp,
        MilterClient(milter, client="") as client,
    ):
        for message in (A_HAM, A_SPAM, MESSAGE):
            assert smtp.send(message).startswith("250")
            assert client.send(message).message == sink.messages[-1].data
