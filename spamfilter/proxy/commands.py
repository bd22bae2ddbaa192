"""Read the arguments of MAIL, RCPT and XFORWARD without rewriting them. Bad syntax gives None. No I/O."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from spamfilter.errors import printable
from spamfilter.settings.address import parse_ip_address

XFORWARD_NAMES = (b"NAME", b"ADDR", b"PORT", b"PROTO", b"HELO", b"IDENT", b"SOURCE")

_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_QUOTED = rb'"(?:\\.|[^"\\])*+"?'
_PATH = re.compile(rb"(MAIL\s+FROM|RCPT\s+TO)\s*+:\s*+(?:<((?:%s|[^>])*+)>?|((?:%s|\S)++))" % (_QUOTED, _QUOTED), re.I)
_XTEXT = re.compile(rb"\+([0-9A-Fa-f]{2})")
_EXTENSION_OF = {
    b"SIZE": b"SIZE",
    b"BODY": b"8BITMIME",
    b"SMTPUTF8": b"SMTPUTF8",
    b"AUTH": b"AUTH",
    **dict.fromkeys((b"RET", b"ENVID", b"NOTIFY", b"ORCPT"), b"DSN"),
}


class PathCommand(NamedTuple):
    """MAIL or RCPT. `line` is as it came, and `start` is the part of it before the parameters."""

    line: bytes
    start: bytes
    address: str
    parameters: list[bytes]

    @property
    def size(self) -> float:
        """The size that the client declares (RFC 1870), or 0."""
        for parameter in self.parameters:
            if parameter[:5].upper() == b"SIZE=" and parameter[5:].isdigit():
                return float(parameter[5:])  # int() refuses thousands of digits
        return 0

    def for_hop(self, offered: Container[bytes], lmtp: bool) -> bytes:
        """The line without the parameters that the hop would answer with 555, which bounces mail."""
        kept = []
        for parameter in self.parameters:
            extension = _EXTENSION_OF.get(parameter.partition(b"=")[0].upper())
            if extension in offered if extension else not lmtp:
                kept.append(parameter)
        return self.line if kept == self.parameters else b" ".join([self.start, *kept])


def parse_path(line: bytes) -> PathCommand | None:
    """As lenient as Postfix, which passes on even `MAIL FROM: a@b`."""
    if _CONTROL.search(line) or not (match := _PATH.match(line)):
        return None
    address = match[2] or match[3] or b""
    if address.startswith(b"@"):  # RFC 5321 4.1.2: a source route is ignored
        address = address.split(b":", 1)[-1]
    return PathCommand(line, match[0], address.decode(errors="replace"), line[match.end() :].split())


def parse_xforward(line: bytes) -> dict[bytes, bytes] | None:
    """Values stay xtext, as the next hop wants them."""
    pairs = [word.partition(b"=") for word in line.split()[1:]]
    if _CONTROL.search(line) or not all(equals and name.upper() in XFORWARD_NAMES for name, equals, _ in pairs):
        return None
    return {name.upper(): value for name, _, value in pairs} or None


def xforward_lines(attributes: Mapping[bytes, bytes], offered: Container[bytes]) -> Iterator[bytes]:
    """As few commands as fit in 512 octets each (RFC 5321 4.5.3.1.4)."""
    words = b""
    for name, value in attributes.items():
        if name in offered:
            word = b" %s=%s" % (name, value)
            if words and len(words) + len(word) > 500:
                yield b"XFORWARD" + words
                words = b""
            words += word
    if words:
        yield b"XFORWARD" + words


def forwarded_text(value: bytes) -> str:
    """Decode xtext (RFC 3461 4). A value that the MTA did not have is empty."""
    text = _XTEXT.sub(lambda match: bytes([int(match[1], 16)]), value).decode(errors="replace")
    return "" if text.upper() in ("[UNAVAILABLE]", "[TEMPUNAVAIL]") else printable(text)


def client_address(forwarded: bytes | None, peer: str | None) -> str:
    """XFORWARD's ADDR if it is an IP address, else the peer unless that is this machine."""
    if forwarded:
        try:
            return str(parse_ip_address(forwarded_text(forwarded)))
        except ValueError:
            pass
    if peer in (None, "", "127.0.0.1"):
        return ""
    address = parse_ip_address(str(peer))
    return "" if address.is_loopback else str(address)
