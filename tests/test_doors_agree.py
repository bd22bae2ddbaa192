"""A message gets the same probability whichever way it comes in."""

import re
from contextlib import ExitStack
from email import message_from_bytes, policy

import pytest
import yaml

from spamfilter import Filter
from spamfilter.console.desk import Desk
from spamfilter.engine.reading import specimen_of
from spamfilter.milter import wire
from spamfilter.milter.message import Message
from spamfilter.policy.decision import Decision
from spamfilter.proxy.commands import client_address
from spamfilter.settings import values
from spamfilter.settings.schema import Network, Settings, StoreSettings, Tag, within
from tests.support import spamd
from tests.support.milter import MilterClient, connection
from tests.support.product import HAM, SPAM, Daemon, crlf, free_address, run, run_json, samples
from tests.support.smtp import Client, Sink


def mixtures():
    """Ham with more and more words of spam. Near 0 or 1, four decimals would hide a difference."""
    words = b" ".join(raw.partition(b"\n\n")[2] for raw in samples(SPAM)[1:12]).split()
    head = b"X-Spam-Flag: YES\nFrom: zed@example.net\nSubject: caf\xc3\xa9\n\tnotes\n\n.a dot\n"
    body = samples(HAM)[0].partition(b"\n\n")[2]
    return [head + body + b"\n".join(words[:count]) + b"\n" for count in (0, 20, 40, 80, 160)]


def wrap_in_report(raw):
    head = b"X-Spam-Checker-Version: SpamAssassin\nSubject: report\nContent-Type: multipart/mixed; boundary=cut\n\n"
    text = b"--cut\n\n" + samples(SPAM)[2].partition(b"\n\n")[2]
    return head + text + b"\n--cut\nContent-Type: message/rfc822; x-spam-type=original\n\n" + raw + b"\n--cut--\n"


def probability(tagged):
    (text,) = re.findall(rb"(?m)^X-Spam-Probability: (\S+)", tagged)
    return text.decode()


def test_every_door_gives_the_same_probability(trained, tmp_path):
    smtp, lmtp, milter, spamd_address = (free_address() for _ in range(4))
    messages, found = [samples(HAM)[0], samples(SPAM)[0], *mixtures(), wrap_in_report(samples(HAM)[0])], []
    with ExitStack() as stack:

        def relay(placement, address, *more):
            """Start a daemon, and return a function that passes one message through its proxy."""
            sink, config = stack.enter_context(Sink(lmtp=placement == "lmtp")), tmp_path / f"{placement}.yaml"
            proxy = {"placement": placement, "listen": str(address), "relay": str(sink.address)}
            config.write_text(yaml.safe_dump({"proxy": proxy, "autolearn": {"enabled": False}}))
            stack.enter_context(Daemon("--config", config, "--store", trained, "--workers", 1, *more))

            def pass_on(raw):
                with Client(address, "LHLO" if placement == "lmtp" else "EHLO") as client:
                    assert client.send(crlf(raw)).startswith("250")
                return sink.messages.pop().data

            return pass_on

        doors = {
            "proxy": relay("after-queue", smtp, "--milter", milter, "--spamd", spamd_address),
            "lmtp": relay("lmtp", lmtp),
            # No client address, so no Received header; tests/servers/test_milter_route.py covers that.
            "milter": lambda raw: stack.enter_context(MilterClient(milter, client="")).send(raw).message,
            "spamd": lambda raw: spamd.ask(spamd_address, "PROCESS", raw).body,
            "filter": lambda raw: run("filter", "--store", trained, stdin=raw).stdout,
        }
        library = stack.enter_context(Filter.open(trained))
        for raw in messages:
            found.append(exact := library.classify(raw).probability)
            assert Desk(Settings(store=StoreSettings(str(trained)))).try_out(raw, "a.eml", "").probability == exact
            assert run_json("check", "--store", trained, stdin=raw)[0]["probability"] == exact
            assert {name: probability(door(raw)) for name, door in doors.items()} == dict.fromkeys(
                doors, f"{exact:.4f}"
            )
    assert len({f"{exact:.4f}" for exact in found if 0.01 < exact < 0.99}) >= 2, found


def test_console_marks_the_original_inside_a_report(trained):
    desk, original = Desk(Settings(store=StoreSettings(str(trained)))), mixtures()[1]
    scored = desk.try_out(wrap_in_report(original), "a.eml", "")
    assert desk.mark(scored.gist, "spam", "test", "") == "learned"
    assert desk.lessons([scored]) == desk.lessons([desk.try_out(original, "a.eml", "")]) != [None]


@pytest.mark.parametrize("address", ["::ffff:192.0.2.7", "IPv6:::FFFF:c000:207", "192.0.2.7"])
@pytest.mark.parametrize("network", ["192.0.2.0/24", "::ffff:192.0.2.0/120"])
def test_ipv4_mapped_address_matches_in_every_interface(address, network):
    clients = [
        client_address(address.encode(), None),
        client_address(None, address),
        str(wire.client(connection(address)[1])),
    ]
    assert clients == ["192.0.2.7"] * 3
    assert within(address, (values.parse(Network, network),))


@pytest.mark.parametrize("tag", ["[СПАМ]", "迷惑メール" * 8])
@pytest.mark.parametrize("subject", ["hello", "=?utf-8?q?caf=C3=A9?="])
def test_non_ascii_subject_tag_is_encoded_once_and_never_learned(tag, subject):
    raw = f"Subject: {subject}\r\n\r\nbody\r\n".encode()
    decision = Decision("spam", 1.0, (), values.parse(Tag, tag))
    head, offset = decision.new_head(raw)
    tagged = head + raw[offset:]
    before, after = (message_from_bytes(each, policy=policy.default)["subject"] for each in (raw, tagged))
    assert tagged.isascii() and after == f"{tag} {before}"
    assert decision.new_head(tagged)[0] == head
    assert specimen_of(tagged, tag) == specimen_of(raw, tag)


@pytest.mark.parametrize("header", [b"Subject: hello", b"To: b@example.org"])
def test_milter_and_proxy_write_the_same_non_ascii_tag(header):
    raw, decision = header + b"\r\n\r\nbody\r\n", Decision("spam", 1.0, (), "[СПАМ]")
    with Message("", "", Settings().limits, b"") as message:
        message.add_header(*header.split(b":"))
        (edit,) = message.edits(decision)
    assert edit[9:].isascii() and edit[9:-1].replace(b"\0", b":") in decision.new_head(raw)[0]
