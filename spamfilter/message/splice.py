"""Put our headers on a message in place of any that it brought. No other byte changes, so DKIM survives."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from io import BytesIO

_BLANK_LINE = re.compile(rb"\n\r?\n")
_REST_OF_HEADER = rb".*+(?:\n[ \t].*+)*+\n?"
_SPAM_HEADER = re.compile(rb"^x-spam(?:-[^\s:]*+)?[ \t\r]*+(?:\n[ \t][ \t\r]*+)*+:" + _REST_OF_HEADER, re.I | re.M)
_BLOCK = 1 << 16  # a substitution takes some 100 bytes a match, so it gets no more than this at once
_BLOCK_OR_ONE_HEADER = re.compile(rb"(?s:.{1,%d})(?<=\n)(?![ \t])|" % _BLOCK + _REST_OF_HEADER)
_SUBJECT = re.compile(rb"^(subject[ \t]*+:[ \t]?)" + _REST_OF_HEADER, re.I | re.M)
_ENVELOPE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*+:).*+\n)?")  # a BOM and an mbox line stay in front
_CRLF = re.compile(rb"(?:From .*\n)?.*\r\n")
_ENCODED_WORD_CHARACTERS = 11  # At most 44 bytes, so an encoded word stays within 75 characters.


def newline_of(raw: bytes) -> bytes:
    """That of the first header. An mbox line may have been added with another."""
    return b"\r\n" if _CRLF.match(raw) else b"\n"


def head_end(raw: bytes) -> int:
    """The offset of the blank line that ends the headers, or of the end if there is none."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    blank = _BLANK_LINE.search(raw)
    return blank.start() + 1 if blank else len(raw)


def is_spam_header(header: bytes) -> bool:
    """Whether `splice` would remove this header, given with its colon."""
    return _SPAM_HEADER.match(header) is not None


def encode_header_text(text: str) -> str:
    """Return `text` unchanged if it is ASCII, and otherwise as RFC 2047 encoded words."""
    if text.isascii():
        return text
    chunks = (text[start : start + _ENCODED_WORD_CHARACTERS] for start in range(0, len(text), _ENCODED_WORD_CHARACTERS))
    return " ".join(f"=?UTF-8?B?{b64encode(chunk.encode()).decode()}?=" for chunk in chunks)


def _get_subject_prefix(value: memoryview, tag: str) -> bytes:
    """Return the bytes that go before the Subject's `value`; empty if it already starts with `tag`."""
    start = bytes(value[:1000])
    plain, spaced = encode_header_text(tag).encode(), encode_header_text(f"{tag} ").encode()
    if start.startswith((plain, spaced, tag.encode())):
        return b""
    # RFC 2047 6.2: white space between two encoded words is not displayed, so the tag carries its own.
    return (spaced if not tag.isascii() and start.lstrip().startswith(b"=?") else plain) + b" "


def splice(head: bytes | memoryview, headers: Sequence[tuple[str, str]], subject_tag: str, newline: bytes) -> bytes:
    """Return `head`, a message up to `head_end`, with `headers` on top and the subject tagged if there is a tag.

    All of a message may be head, so the result is the only copy made.
    """
    envelope = line[0] if (line := _ENVELOPE.match(head)) else b""
    rest, tag = memoryview(head)[len(envelope) :], encode_header_text(subject_tag).encode()
    lines = [f"{name}: {value}".encode() for name, value in headers]
    subject = _SUBJECT.search(rest) if tag else None
    if tag and not subject:
        lines.append(b"Subject: " + tag)
    if bytes(rest[:1]) in (b" ", b"\t"):  # or the sender's first line would continue our last header
        lines.append(b"X-Spam-Note: the message starts with an indented line")
    result = BytesIO()
    result.writelines([envelope, *[line + newline for line in lines]])
    if subject and (prefix := _get_subject_prefix(value := rest[subject.end(1) : subject.end()], subject_tag)):
        result.writelines(_without_spam_headers(rest[: subject.start()]))
        result.writelines([subject[1], prefix, value])
        rest = rest[subject.end() :]
    result.writelines(_without_spam_headers(rest))
    return result.getvalue()


def _without_spam_headers(head: memoryview) -> Iterator[bytes | memoryview]:
    for block in _BLOCK_OR_ONE_HEADER.finditer(head):
        if block.end() - block.start() <= _BLOCK:
            headers = block[0]
            yield _SPAM_HEADER.sub(b"", headers) if b"x-spam" in headers.lower() else headers
        elif not _SPAM_HEADER.match(head, block.start()):
            yield head[block.start() : block.end()]
