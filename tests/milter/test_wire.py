"""The parser and the conversation, with no socket."""

import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.milter import wire
from spamfilter.milter.conversation import Conversation
from spamfilter.policy.decision import Decision
from spamfilter.settings.schema import LimitSettings
from tests.support.milter import ALL_FLAGS, VERSION_2_FLAGS, commands, connection, frame, offer, outcome

OURS = (("X-Spam-Level", ""), ("X-Spam-Verdict", "spam"))
DECISION = Decision("spam", 1.0, OURS, "[SPAM]")


class Recorder:
    def __init__(self):
        self.seen = []

    async def decide(self, raw, envelope):
        self.seen.append((raw, envelope))
        return DECISION

    def user_of(self, address):
        return address


def decode(blocks):
    """The frames, and None after them if the decoder gave up."""
    decoder, frames = wire.Decoder(), []
    try:
        for block in blocks:
            frames.extend((bytes([command]), data) for command, data in decoder.feed(block))
    except wire.ProtocolError:
        frames.append(None)
    return frames


def converse(pairs, **limits):
    """What the judge saw, and the replies to each command before any that ended the conversation."""
    judge, replies = Recorder(), []
    conversation = Conversation(judge, LimitSettings(**limits))
    with contextlib.suppress(wire.ProtocolError, EOFError):
        for command, data in pairs:
            try:
                reply = conversation.finish(data).send(None) if command == b"E" else conversation.take(*command, data)
            except StopIteration as done:
                reply = done.value
            replies.append(decode([reply]))
    conversation.drop_message()
    return judge.seen, replies


def check_conversation(pairs):
    """Whatever is said, replies are well formed, edits follow only the end of a message, and nothing is refused."""
    seen, replies = converse(pairs, message_size=500)
    assert all(len(raw) <= 500 and envelope.queue_id.isprintable() for raw, envelope in seen)
    for (command, _), reply in zip(pairs, replies, strict=False):
        letters = b"".join(letter for letter, _ in reply)
        assert re.fullmatch({b"E": b"m*i+c|t", b"O": b"O"}.get(command, b"c?"), letters)
        for letter, data in reply[:-1]:
            name, value, rest = data[4:].split(b"\0")
            assert not rest
            if letter == b"m":
                assert b"[SPAM]" in value if name.lower() == b"subject" else name.startswith(b"x-spam") and not value


def singly(data):
    return [data[at : at + 1] for at in range(len(data))]


def joined(parts, most):
    return st.lists(st.sampled_from(parts), max_size=most).map(b"".join)


LETTERS = st.sampled_from(singly(b"ODCHUKMRTLNBEA?"))
WORDS = joined([b"\0", b"M", b"i\0", b"\xff", b"\n", b"X-Spam\0", b"Subject\0", b"\x004ab", b"::1", b"<@a:", b"a"], 5)
NAMES = st.sampled_from([b"X-Spam", b"X-Spam-Verdict", b"x-spam-VERDICT", b"X-Spammer", b"Subject", b"subject", b"To"])
VALUES = joined([b"a", b" ", b"\r\n\tb", b"[SPAM]", b"\xff", b"\r\n X-Spam: c"], 4)


@given(st.lists(st.tuples(LETTERS, st.binary(max_size=300))), st.integers(1, 5))
def test_frames_come_back_whole_and_byte_by_byte(pairs, lost):
    data = b"".join(frame(*pair) for pair in pairs)
    assert decode([data]) == decode(singly(data)) == pairs
    assert decode([data[:-lost]]) == pairs[:-1]


@given(joined([b"\0\0\0", b"\0", b"\1", b"\2", b"\x10", b"L"], 30))
def test_any_bytes_read_the_same_whole_and_byte_by_byte(data):
    assert decode([data]) == decode(singly(data))


@pytest.mark.parametrize(("size", "frames"), [(0, [None]), (1 << 20, []), ((1 << 20) + 1, [None])])
def test_a_bad_length_is_refused_before_its_data(size, frames):
    assert decode([size.to_bytes(4)]) == frames


@given(st.lists(st.tuples(LETTERS, WORDS), max_size=6))
def test_any_commands_get_sound_replies(pairs):
    check_conversation([offer(), (b"M", b"<>\0"), *pairs, (b"E", b"")])


@given(
    st.lists(st.tuples(NAMES, VALUES)),
    joined([b"text", b"\r\n", b"X-Spam: body\r\n"], 5),
    st.sampled_from([ALL_FLAGS, VERSION_2_FLAGS]),
)
def test_the_judge_sees_the_message_and_the_edits_match_the_proxys(headers, body, flags):
    raw = b"".join(b"%s: %s\r\n" % header for header in headers) + b"\r\n" + body
    ((seen, _),), replies = converse([offer(flags), connection(), *commands(raw, flags=flags)])
    head, offset = DECISION.new_head(raw)
    assert seen.startswith(b"Received: from ") and seen.partition(b";\r\n")[2] == raw
    assert outcome(raw, replies[-1], flags).message == head + raw[offset:]


@pytest.mark.parametrize(
    ("data", "client", "may_reject"),
    [
        (connection()[1], "192.0.2.7", True),
        (connection("IPv6:2001:DB8:0:0:0:0:0:1")[1], "2001:db8::1", True),
        (connection("127.0.0.1")[1], "127.0.0.1", False),
        (connection("::ffff:127.0.0.1")[1], "127.0.0.1", False),
        (connection("::1")[1], "::1", False),
        (connection("unknown")[1], "", False),
        (b"localhost\0U", "", False),
        (b"localhost\0L\0\0/run/socket\0", "", False),
    ],
)
def test_only_a_remote_sender_may_be_refused(data, client, may_reject):
    ((_, envelope),), _ = converse([offer(), (b"C", data), *commands(b"")])
    assert (envelope.client, envelope.may_reject) == (client, may_reject)


def test_recipients_past_the_limit_are_not_kept_and_not_taken_for_one():
    ((_, envelope),), _ = converse([offer(), *commands(b"", "abcde")], recipients=1)
    assert (envelope.recipients, envelope.user) == (("a", "b"), "")
