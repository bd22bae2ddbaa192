"""The milter wire format: a four-byte length, a command letter and its data. No I/O.

The letters and flags are those of libmilter's mfdef.h.
"""

import struct
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from spamfilter.settings.address import parse_ip_address

LARGEST_FRAME = 1 << 20  # libmilter's largest. Postfix sends 64 KB of body, or one header of up to 100 KB.
_LONGEST_TEXT = 1000

NEGOTIATE, MACROS, CONNECT, HELO, UNKNOWN, QUIT, NEXT_CONNECTION = b"ODCHUQK"
MAIL, RCPT, DATA, HEADER, END_OF_HEADERS, BODY, END, ABORT = b"MRTLNBEA"

_ADD_AND_CHANGE_HEADERS = 0x01 | 0x10
_NO_UNKNOWN, _LEADING_SPACE = 0x100, 0x100000
_NO_REPLY = {
    HEADER: 0x80,
    CONNECT: 0x1000,
    HELO: 0x2000,
    MAIL: 0x4000,
    RCPT: 0x8000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}
_NUMBER, _OPTIONS = struct.Struct(">I"), struct.Struct(">III")


class ProtocolError(Exception):
    """The client broke the protocol. The text never quotes mail."""


class Decoder:
    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, block: bytes) -> Iterator[tuple[int, bytes]]:
        """The command and data of each frame that `block` completes. Read them all before feeding again."""
        held, start = self._held, 0
        held += block
        while start + 4 <= len(held):
            (size,) = _NUMBER.unpack_from(held, start)
            if not 0 < size <= LARGEST_FRAME:
                raise ProtocolError(f"a frame of {size} bytes, where 1 to {LARGEST_FRAME} are allowed")
            end = start + 4 + size
            if end > len(held):
                break
            yield held[start + 4], bytes(held[start + 5 : end])
            start = end
        del held[:start]


class Options(NamedTuple):
    reply: bytes
    answered: frozenset[int]  # the commands after which the MTA waits for CONTINUE
    implied_space: bytes  # what the MTA takes from the start of header values, and adds to ours


def negotiate(data: bytes) -> Options:
    if len(data) < _OPTIONS.size:
        raise ProtocolError("a short offer of options")
    version, actions, offered = _OPTIONS.unpack_from(data)
    if version < 2 or ~actions & _ADD_AND_CHANGE_HEADERS:
        raise ProtocolError("an offer that does not let us add and remove headers")
    flags = offered & (_NO_UNKNOWN | _LEADING_SPACE | sum(_NO_REPLY.values()))
    return Options(
        frame(b"O", _OPTIONS.pack(min(version, 6), _ADD_AND_CHANGE_HEADERS, flags)),
        frozenset(command for command, flag in _NO_REPLY.items() if not flags & flag),
        b"" if flags & _LEADING_SPACE else b" ",
    )


def header(data: bytes) -> tuple[bytes, bytes]:
    parts = data.split(b"\0", 2)
    if len(parts) != 3 or parts[2]:
        raise ProtocolError("a header that is not one name and one value")
    return parts[0], parts[1]


def macro(data: bytes, name: bytes) -> str:
    """Empty if it is not there. `data` starts with the letter of the command that the macros are for."""
    words = data[1:].split(b"\0", 200)
    return next((_text(value) for key, value in zip(words[::2], words[1::2], strict=False) if key == name), "")


def address(data: bytes) -> str:
    """The bare address in MAIL or RCPT. RFC 5321 4.1.2: a source route is ignored."""
    path = data.partition(b"\0")[0].removeprefix(b"<").removesuffix(b">")
    return _text(path.split(b":", 1)[-1] if path.startswith(b"@") else path)


def client(data: bytes) -> IPv4Address | IPv6Address | None:
    """CONNECT holds a host name, a family letter, and for IP a two-byte port and the address."""
    rest = data.partition(b"\0")[2]
    if not rest.startswith((b"4", b"6")):
        return None
    try:
        return parse_ip_address(_text(rest[3:].partition(b"\0")[0]))
    except ValueError:
        return None


def _text(data: bytes) -> str:
    return data[:_LONGEST_TEXT].decode(errors="replace")


def frame(command: bytes, data: bytes = b"") -> bytes:
    return _NUMBER.pack(len(data) + 1) + command + data


def insert_on_top(name: bytes, value: bytes) -> bytes:
    return frame(b"i", b"%s%s\0%s\0" % (_NUMBER.pack(0), name, value))


def change(name: bytes, index: int, value: bytes) -> bytes:
    """`index` counts the headers of that name, in any case, from 1. An empty value removes the header."""
    return frame(b"m", b"%s%s\0%s\0" % (_NUMBER.pack(index), name, value))


CONTINUE, TRY_LATER = frame(b"c"), frame(b"t")
REFUSE_SPAM = frame(b"y", b"550 5.7.1 Message refused as spam\0")
