"""Tell from its first bytes what a file holds, and take the messages out. What is not mail gets a reason."""

import re
from collections.abc import Iterator
from itertools import chain

from spamfilter.mailboxes import mbox
from spamfilter.mailboxes.folders import Entry

_HEADER = re.compile(mbox.FIELD)
# A From_ line or header, and two more lines, all terminated by a bare CR. One stray CR does not match.
_CR_ONLY_START = re.compile(rb"\r*+(?:From |%s)(?:[^\r\n]*+\r){3}(?!\n)" % mbox.FIELD)
_NOT_TEXT = {
    (b"PK\3\4", b"PK\5\6"): "zip archive: unpack it first",
    (b"7z\xbc\xaf", b"Rar!\x1a", b"\x28\xb5\x2f\xfd", b"\4\x22\x4d\x18", b"Dovecot-LZ4\r"): (
        "7z, RAR, zstd or LZ4 archive: unpack it first"
    ),
    (b"CRYPTED\3\7",): "encrypted by Dovecot: export it with doveadm",
    (b"!BDN",): "Outlook PST: convert it with readpst",
    (b"\xd0\xcf\x11\xe0",): "Outlook or Office file: save the message as .eml",
    (b"%PDF-",): "PDF, not mail",
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"): "image, not mail",
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text: save it as UTF-8",
}


def messages(blocks: Iterator[bytes], entry: Entry) -> Iterator[tuple[bytes | str, int, bool]]:
    """Yield as mbox.split does. The first block must be long enough to judge the file by."""
    start = next(blocks, b"").removeprefix(b"\xef\xbb\xbf")
    if _CR_ONLY_START.match(start):
        blocks = _convert_cr_to_lf(chain([start], blocks))
        start = next(blocks)
    unpadded = start.lstrip(b"\r\n")  # some exporters write the blank line before every separator, the first too
    from_line = mbox.from_line_length(unpadded)
    if from_line and not entry.in_maildir:
        yield from mbox.split(chain([unpadded], blocks))
    elif from_line:
        yield _whole(unpadded[from_line:], blocks), 0, True
    elif entry.path.lower().endswith(".emlx") and (count := re.match(rb"(\d{1,10}) *\r?\n", start)):
        yield _emlx(_whole(start[count.end() :], blocks), int(count[1])), 0, True
    else:
        yield _refusal(start, entry) or _whole(start, blocks), 0, True


def _convert_cr_to_lf(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `blocks` with each CR or CRLF replaced by LF, including a CRLF that spans two blocks."""
    previous_ends_with_cr = False
    for block in blocks:
        remainder = block.removeprefix(b"\n") if previous_ends_with_cr else block
        previous_ends_with_cr = block.endswith(b"\r")
        yield remainder.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _refusal(start: bytes, entry: Entry) -> str:
    if start.startswith((b"ustar\0", b"ustar  \0"), 257):
        return "tar archive: unpack it first"
    if not start or _HEADER.match(start):
        return ""
    for magic, reason in _NOT_TEXT.items():
        if start.startswith(magic):
            return reason
    return "" if entry.in_maildir or (entry.named and b"\0" not in start[:512]) else "not mail"


def _whole(start: bytes, blocks: Iterator[bytes]) -> bytes | str:
    parts, size = [start], len(start)
    for block in blocks:
        parts.append(block)
        size += len(block)
        if size > mbox.MAX_MESSAGE:
            return mbox.TOO_LARGE
    raw = b"".join(parts)
    return raw if raw and not raw.isspace() else "empty file"


def _emlx(content: bytes | str, length: int) -> bytes | str:
    """Apple Mail follows the message with a property list, where bit 1 of `flags` means deleted."""
    if isinstance(content, str):
        return content
    flags = re.search(rb"<key>flags</key>\s*<integer>(\d{1,20})<", content[length:])
    return mbox.DELETED if flags and int(flags[1]) & 2 else content[:length] or "empty file"
