"""Keyed hashes that identify a message's sender and context without keeping text. Part of the store format."""

import re
from hashlib import blake2b

from spamfilter.tokens.fields import Fields

_ADDRESS = re.compile(r"(?<![^\s<\",;(])[^\s<>@\",;()]++@[^\s<>@\",;()]++")
_BRACKETED_ADDRESS = re.compile(r"<([^\s<>@]++@[^\s<>@]++)>")
_PLUS_EXTENSION = re.compile(r"\+[^\s<>@+]*+(?=@)")
_REPLY_PREFIX = re.compile(r"\b(?:re|aw|sv|antw|fwd?|wg|tr) ?:")


def hash_text(key: bytes, text: str) -> int:
    """Return a nonzero signed 64-bit hash of `text`."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), key=key, digest_size=8).digest(), signed=True) or 1


def hash_sender(key: bytes, fields: Fields) -> int:
    """Return the hash of the sender's address, or 0 if there is none."""
    sender = _normalize_sender(fields)
    addresses = _BRACKETED_ADDRESS.findall(sender) or _ADDRESS.findall(sender)
    return hash_text(key, addresses[0]) if addresses else 0


def hash_context(key: bytes, fields: Fields) -> int:
    """Return the hash of all that near duplicates must share exactly.

    A phish differs from the message that it copies in sender, link hosts or attachments. A reply differs from the
    message that it quotes in parent, subject prefix or quote marks.
    """
    parts = [
        _normalize_sender(fields),
        sorted(set(fields.link.lower().split())),
        [sign for sign in fields.sign.split() if sign.startswith("attachment-")],
        fields.parent_id,
        _REPLY_PREFIX.findall(fields.subject.lower()),
        "\n> " in fields.text,
    ]
    return hash_text(key, repr(parts))


def _normalize_sender(fields: Fields) -> str:
    return _PLUS_EXTENSION.sub("", " ".join(fields.sender.lower().split()))
