import threading

import pytest

from tests.proxy.rig import MESSAGE, TAG
from tests.support.smtp import DROP, Sink

THREE = ["a@x", "b@x", "c@x"]


def codes(client, recipients=THREE, message=MESSAGE):
    found = [client.send(message, recipients)] + [client.reply() for _ in recipients[1:]]
    assert client.ask("VRFY a").startswith("252"), "more replies than recipients"
    return [reply[:3] for reply in found]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ({}, ["250", "250", "250"]),
        ({".": [None, "552 5.2.2 Full", "450 4.2.0 Later"]}, ["250", "552", "450"]),
        ({".": [None, DROP]}, ["250", "451", "451"]),
        ({"DATA": "452 4.3.1 Full"}, ["452", "452", "452"]),
    ],
)
def test_one_reply_for_each_recipient(start, script, expected):
    assert codes(start(Sink(script, lmtp=True), placement="lmtp").client()) == expected


def test_our_own_refusals_come_once_for_each_recipient(start, monkeypatch):
    monkeypatch.setattr("spamfilter.proxy.server.LARGEST_QUEUED", 100)
    rig = start(Sink(lmtp=True), placement="lmtp")
    assert codes(rig.client(), message=MESSAGE * 9) == ["452"] * 3
    rig.judge.decide = None
    assert codes(rig.client()) == ["451"] * 3


def test_a_refused_recipient_gets_no_second_reply_and_a_repeated_one_does(start):
    client = start(Sink({"RCPT": [None, "550 5.1.1 Unknown"]}, lmtp=True), placement="lmtp").client()
    client.write_line("MAIL FROM:<>\r\nRCPT TO:<a@x>\r\nRCPT TO:<b@x>\r\nRCPT TO:<a@x>\r\nDATA\r\n.\r\nQUIT")
    assert [client.reply()[:3] for _ in range(8)] == ["250", "250", "550", "250", "354", "250", "250", "221"]


def test_each_user_gets_a_copy_of_their_own(start):
    rig = start(Sink({".": lambda rcpt: "552 5.2.2 Full" if b"c@x" in rcpt else None}, lmtp=True), placement="lmtp")
    rig.judge.users = {"a@x": "al", "b@x": "bo", "c@x": "al"}
    assert codes(rig.client()) == ["250", "250", "552"]
    assert [(message.rcpts, message.data) for message in rig.sink.messages] == [
        ([b"RCPT TO:<a@x>", b"RCPT TO:<c@x>"], TAG + b"X-Spam-User: al\r\n" + MESSAGE),
        ([b"RCPT TO:<b@x>"], TAG + b"X-Spam-User: bo\r\n" + MESSAGE),
    ]


@pytest.mark.parametrize(
    ("step", "actions", "expected"),
    [
        (".", [None, DROP], ["250", "451", "451"]),
        ("DATA", ["450 4.2.0 Later"], ["450", "250", "250"]),
        ("MAIL", [None, "450 4.2.0 Later"], ["450", "250", "250"]),
        ("RCPT", [None] * 4 + ["550 5.1.1 Gone"], ["250", "550", "250"]),
    ],
)
def test_one_users_trouble_leaves_the_others_answers_true(start, step, actions, expected):
    rig = start(Sink({step: actions}, lmtp=True), placement="lmtp")
    rig.judge.users = {address: address[0] for address in THREE}
    assert codes(rig.client()) == expected
    assert len(rig.sink.messages) == expected.count("250")


def test_an_lmtp_hop_gets_no_parameter_it_did_not_offer(start):
    rig = start(Sink(lmtp=True, extensions=["8BITMIME"]), placement="lmtp")
    rig.client().ask("MAIL FROM:<a@x> SIZE=1 BODY=8BITMIME XOTHER=1")
    assert rig.sink.commands[1] == b"MAIL FROM:<a@x> BODY=8BITMIME"


def test_smtp_in_and_lmtp_out_takes_one_recipient_at_a_time(start):
    rig = start(Sink(lmtp=True), relay_lmtp=True)
    client = rig.client()
    assert client.begin(THREE).startswith("452 4.5.3")
    client.ask("DATA")
    assert client.ask(MESSAGE + b".").startswith("250")
    assert rig.sink.messages[0].rcpts == [b"RCPT TO:<a@x>"]


@pytest.mark.parametrize(("placement", "hello"), [("lmtp", "EHLO"), ("lmtp", "HELO"), ("after-queue", "LHLO")])
def test_a_client_of_the_other_protocol_is_deferred(start, placement, hello):
    assert start(placement=placement).client(hello=None).ask(f"{hello} a").startswith("421")


def test_first_recipient_is_answered_before_the_second_copy_completes(start):
    answered = threading.Event()

    def hold_second_copy(recipient):
        return "450 4.2.0 Not answered" if b"b@x" in recipient and not answered.wait(5) else None

    rig = start(Sink({".": hold_second_copy}, lmtp=True), placement="lmtp")
    rig.judge.users = {"a@x": "al", "b@x": "bo"}
    client = rig.client()
    assert client.send(MESSAGE, THREE[:2]).startswith("250")
    answered.set()
    assert client.reply().startswith("250")


def test_lmtp_offers_and_sends_enhanced_status_codes(start):
    client = start(Sink({".": ["250 Saved", "452", "550 5.1.1 No"]}, lmtp=True), placement="lmtp").client()
    assert "ENHANCEDSTATUSCODES" in client.ask("LHLO a")
    replies = [client.ask("NOOP"), client.ask("RSET"), client.send(MESSAGE, THREE), client.reply(), client.reply()]
    assert [reply[:9] for reply in replies] == ["250 2.0.0"] * 3 + ["452 4.0.0", "550 5.1.1"]
