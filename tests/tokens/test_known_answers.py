"""Released stores hold these hashes and digests. A change to either makes their training unusable."""

import pytest

from spamfilter.engine.reading import specimen_of
from spamfilter.tokens.fields import Fields
from spamfilter.tokens.hashing import Hasher

FIELDS = Fields(
    text="Free internationalization! Grüße 中文",
    subject="Re: hi",
    sign="link-with-user",
    sender="ann",
    recipient="bob",
    route="mx",
    header="mailer",
    link="example",
    part="html",
    hidden="secret",
)
EXPECTED_KEYS = {
    ("text", "free"): 1064477637,
    ("text", "free internationalization"): 26249425,
    ("text", "internationalization"): 1834427609,
    ("text", "!"): 2637194752,
    ("text", "grusse"): 330815236,
    ("text", "中 文"): 1670019222,
    ("text", "文 (end)"): 3460136919,
    ("subject", "re :"): 544876703,
    ("subject", "hi"): 3221550967,
    ("sign", "link_with_user"): 3984173740,
    ("sender", "ann"): 1195305764,
    ("recipient", "bob"): 3486990953,
    ("route", "mx"): 1100036077,
    ("header", "mailer"): 3433234639,
    ("link", "example"): 3867347965,
    ("part", "html"): 1655488630,
    ("hidden", "secret"): 3171346189,
    ("hidden", "secret (end)"): 374438719,
}
FULL_MESSAGE = (
    b"From: Ann <ann@example.org>\nTo: bob@example.org\nDate: Mon, 4 Jan 2027 10:00:00 +0000\n"
    b"Message-ID: <1@example.org>\nSubject: [SPAM] =?utf-8?q?Gr=C3=BC=C3=9Fe?=\n\n> quoted\nHello, Bob.\n"
)


def test_token_hashes_match_released_values():
    hasher = Hasher(bytes(range(16)))
    keys = {name: key for key, name in hasher.names(FIELDS).items()}
    assert {name: keys.get(name) for name in EXPECTED_KEYS} == EXPECTED_KEYS
    assert set(hasher.bags([FIELDS]).keys.tolist()) == set(keys.values())


@pytest.mark.parametrize(
    ("raw", "expected_digest"),
    [
        (FULL_MESSAGE, "cb228df76a19a4e44cad3ad513cc2f7e"),
        (b"Subject: only\n\n", "f3816ef391bd623843813f5b8cf87907"),
        (b"no headers\xff\n", "5ea827937fb31f8472cd206c129de756"),
    ],
)
def test_message_digest_matches_released_value(raw, expected_digest):
    assert specimen_of(raw, "[SPAM]").digest.hex() == expected_digest
