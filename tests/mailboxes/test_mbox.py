import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.mailboxes import formats
from spamfilter.mailboxes.folders import Entry
from spamfilter.mailboxes.mbox import TOO_LARGE, from_line_length, split
from tests.support import shared

SEPARATOR = b"From a@example.org Mon Jan  4 10:00:00 2021"
SEPARATORS = [
    SEPARATOR,
    b"From 123@xxx Mon Jan 04 10:00:00 +0000 2021",
    b"From 1844347792267117879@xxx",
    b"From - Mon Jan 04 10:00:00 2021",
    b"From - ",
    b"From ",
    b"From MAILER-DAEMON Mon Jan  4 10:00 2021",
    b'From "a b"@example.org  Mon Jan  4 10:00:00 CET 2021 remote from x',
    "From jörg@example.org Mo Mär  4 10:00:00 2021".encode(),
    b"From j\xf6rg@example.org Mon Jan  4 10:00:00 2021",
]
PROSE = [b"", b"text", b"From here on", b"From Russia with love", b"Year: 1963", b"From 10:00 to 11:00", b"a >From b"]
ANY_LINE = [*PROSE, *SEPARATORS, b">From x", b">>From x", b"\0\xff", b"x" * 3000]


def found(data, size=None, **options):
    size = size or len(data)
    return [item for item, _, _ in split((data[i : i + size] for i in range(0, len(data), size)), **options)]


def bodies(lines):
    return st.lists(st.lists(st.sampled_from(lines), max_size=8), min_size=1, max_size=5)


@pytest.mark.parametrize("dialect", ["unquoted", "mboxo", "mboxrd", "mboxcl", "mboxcl2"])
@given(st.data(), st.sampled_from(SEPARATORS), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 5000))
def test_round_trip(dialect, data, separator, newline, size):
    unambiguous = [line for line in ANY_LINE if not line.startswith(b">")]
    lines = {"unquoted": PROSE, "mboxrd": ANY_LINE}.get(dialect, unambiguous)
    quote = {"mboxrd": rb"(?m)^(?=>*From )", "mboxo": rb"(?m)^(?=From )", "mboxcl": rb"(?m)^(?=From )"}.get(dialect)
    box, messages = b"", []
    for body_lines in data.draw(bodies(lines)):
        body = b"".join(line + newline for line in body_lines)
        stored = re.sub(quote, b">", body) if quote else body
        length = b"Content-Length: %d" % len(stored) + newline if "cl" in dialect else b""
        header = b"Subject: x" + newline + length + newline
        messages.append(header + body)
        box += separator + newline + header + stored + newline
    assert from_line_length(box) == len(separator + newline)
    assert found(box, size) == messages


PIECES = [*ANY_LINE, b"\n", b"\n\n", b"\r\n", b"\n" + SEPARATOR + b"\nA: b\n", b"X-Mozilla-Status: 0009\n"]
NOISE = st.sampled_from(PIECES) | st.binary(max_size=5) | st.integers(0, 7000).map(b"\nContent-Length: %d\n\n".__mod__)


@given(st.lists(NOISE, max_size=40), st.integers(1, 5000), st.sampled_from([50, 4000, 10**6]))
def test_block_size_never_matters(pieces, size, limit):
    box = SEPARATOR + b"\n" + b"".join(pieces)
    items = list(split((box[i : i + size] for i in range(0, len(box), size)), limit))
    assert items == list(split(iter([box]), limit))
    ends = [end for _, end, _ in items]
    assert ends == sorted(set(ends))
    assert [(end, last) for _, end, last in items if last] == [(len(box), True)]


@given(bodies(ANY_LINE), st.sampled_from(SEPARATORS), st.sampled_from([b"\r", b"\r\n"]), st.integers(1, 5000))
def test_cr_only_mbox_splits_like_lf_mbox(body_lines, separator, later_newline, block_size):
    head = separator + b"\nSubject: x\nTo: y\nCc: z"
    tail = b"".join(b"\n\n" + b"\n".join(lines) + b"\n\n" + head for lines in body_lines)
    cr_tail = tail.replace(b"\n", later_newline)
    blocks = [head.replace(b"\n", b"\r"), *(cr_tail[i : i + block_size] for i in range(0, len(cr_tail), block_size))]
    assert [item for item, _, _ in formats.messages(iter(blocks), Entry("box"))] == found(head + tail)


def box(*messages):
    return b"".join(SEPARATOR + b"\n" + message + b"\n" for message in messages)


@pytest.mark.parametrize("length", [b"0", b"2", b"20", b"60", b"99999", b"9" * 5000, b"-1", b"x", b""])
def test_wrong_content_length_is_ignored(length):
    messages = [b"Content-Length: %s\n\nfirst\n" % length, b"Subject: 2\n\nsecond\n"]
    assert found(box(*messages)) == messages


def test_empty_and_headerless_messages_do_not_merge():
    assert found(box(b"A: b\n\nc\n", b"", b"no header\n")) == [b"A: b\n\nc\n", "empty message", b"no header\n"]


@pytest.mark.parametrize("size", [7, 1000, None])
def test_oversized_message_costs_only_itself(size):
    small = b"A: b\n\nc\n"
    assert found(box(small, b"A: b\n\n" + b"x" * 20000 + b"\n", small), size, limit=100) == [small, TOO_LARGE, small]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"X-Mozilla-Status: 0009\nReceived: x\n\n", "flagged deleted"),
        (b"X-Account-Key: a\r\nX-Mozilla-Status: 100B\r\n\r\n", "flagged deleted"),
        (b"X-Mozilla-Status: 0081\nX-Mozilla-Status2: 00080008\n\n", None),
        (b"X-Mozilla-Status: 0001\nX-Mozilla-Status: 0008\n\n", None),
        (b"Received: x\nX-Mozilla-Status: 0008\n\n", None),
        (b"A: b\n\nX-Mozilla-Status: 0008\n", None),
        (b"Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA\nX-IMAP: 1 2\n\n", "folder's internal data"),
        (b"Subject: what is FOLDER INTERNAL DATA?\nX-IMAPbase: 1 2\n\n", None),
    ],
)
def test_status_headers(message, reason):
    assert found(box(message)) == [reason or message]


@pytest.mark.parametrize("name", ["content-length", "issue1189"])
def test_public_mboxes_split_where_mimekit_does(name):
    samples = shared.files("mime-samples")
    data = samples[f"mimekit/mbox/{name}.mbox.txt"]
    starts = [m["mboxMarkerOffset"] for m in json.loads(samples[f"mimekit/mbox/{name}.unix-offsets.json"])]
    assert [end for _, end, _ in split(iter([data]))] == [*starts[1:], len(data)]
