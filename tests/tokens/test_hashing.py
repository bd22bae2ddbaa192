import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.bag import FIRST_TEXT_STAGE
from spamfilter.tokens.fields import Fields
from spamfilter.tokens.hashing import MAX_TEXT, Hasher

HASHER = Hasher(b"key")
EMPTY = Fields(*[""] * len(Fields._fields))
TEXT = st.lists(st.sampled_from([*"aAb1_!-= \n", "abcdefgh", "я "]), max_size=12).map("".join)
MESSAGES = st.builds(EMPTY._replace, text=TEXT, subject=TEXT, sign=TEXT, hidden=TEXT)


def reference(fields):
    """Count tokens the plain way. A word is known by its ends and its length."""
    tokens = Counter()
    for field, text in fields._asdict().items():
        text = re.sub("[-=]", "_", text) if field == "sign" else text
        found = re.findall(r"\w+|[^\w\s]+" if field in ("text", "subject") else r"\w+", text.lower())
        words = [(word[:8], word[-8:], len(word)) for word in map(str.encode, found)]
        tokens.update((field, word) for word in words)
        tokens.update((field, *pair) for pair in zip(words, [*words[1:], None], strict=False))
    return tokens


def counts(bags, index=0):
    span = slice(*bags.offsets[index : index + 2])
    return dict(zip(bags.keys[span].tolist(), bags.repeats[span].tolist(), strict=True))


@given(MESSAGES, MESSAGES)
def test_keys_are_equal_where_tokens_are(one, other):
    bags = HASHER.bags([one, EMPTY, other])
    first, last = counts(bags), counts(bags, 2)
    assert sorted(first.values()) == sorted(reference(one).values())
    assert len(first.keys() & last.keys()) == len(reference(one).keys() & reference(other).keys())
    assert counts(bags, 1) == {}
    assert last == counts(HASHER.bags([other]))
    assert list(first) == sorted(HASHER.names(one))


def test_no_messages():
    assert HASHER.bags([]).messages == 0


def test_keys_depend_on_the_stores_key():
    message = [EMPTY._replace(text="some words")]
    assert not counts(HASHER.bags(message)).keys() & counts(Hasher(b"other").bags(message)).keys()


def test_a_token_has_its_earliest_place_and_a_capped_count():
    message = EMPTY._replace(text="a " * 10 + "b " + "a " * 300, subject="c", sender="d")
    bags, names = HASHER.bags([message]), HASHER.names(message)
    found = {names[key][1]: (place, repeats) for key, place, repeats in zip(*bags[:3], strict=True)}
    text = 2 * FIRST_TEXT_STAGE
    expected = {"a": (text, 127), "a b": (text + 1, 1), "b": (text + 2, 1), "c": (2, 1), "d (end)": (7, 1)}
    assert expected.items() <= found.items()


@pytest.mark.parametrize("blanks", range(MAX_TEXT - 9, MAX_TEXT + 2))
def test_words_of_a_long_text_are_neither_joined_nor_split(blanks):
    assert HASHER.names(EMPTY._replace(text=" " * blanks + "one two")) == HASHER.names(EMPTY._replace(text="one two"))
