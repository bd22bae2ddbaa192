"""Reconstruct the Received header that the MTA adds to a message and hides from milters."""

import re
import socket

from spamfilter.milter import wire
from spamfilter.milter.message import Message

_UNSAFE_CHARACTERS = re.compile(r'[^!-~]|[<>()\\";@]')  # Postfix replaces these in a HELO name.
_LOCAL_HOST_NAME = socket.gethostname()


def _sanitize_name(name: str) -> str:
    return _UNSAFE_CHARACTERS.sub("?", name[:255])


class Connection:
    """The SMTP client of one MTA session, from the data and the macros of CONNECT and HELO."""

    def __init__(self, data: bytes = b"", macros: bytes = b"") -> None:
        self.address = wire.client(data)
        name, _, rest = data.partition(b"\0")
        # Postfix presents mail from local programs as from loopback port 0; no SMTP client sent it.
        self._is_smtp = self.address is not None and not (self.address.is_loopback and rest[1:3] == b"\0\0")
        self._name = "unknown" if name.startswith(b"[") else _sanitize_name(name.decode(errors="replace"))
        self._helo_name, self._is_tls = self._name, False
        self._server_name = _sanitize_name(wire.macro(macros, b"j")) or _LOCAL_HOST_NAME
        self._mail_name = _sanitize_name(wire.macro(macros, b"v").rpartition(" ")[0]) or "Postfix"

    def set_helo(self, data: bytes, macros: bytes) -> None:
        self._helo_name = _sanitize_name(data.partition(b"\0")[0].decode(errors="replace")) or self._name
        self._is_tls = bool(wire.macro(macros, b"{tls_version}"))

    def format_received_header(self, message: Message) -> bytes:
        """Return the header in Postfix's default format. The queue id and date are omitted: they yield no tokens."""
        if not (self._is_smtp and self.address):
            return b""
        literal = f"IPv6:{self.address}" if self.address.version == 6 else self.address
        protocol = "UTF8SMTP" if message.is_smtputf8 else "ESMTP"  # RFC 6531 4.3, and RFC 3848 for the suffixes
        protocol += ("S" if self._is_tls else "") + ("A" if message.login else "")
        recipient = f"\r\n\tfor <{' '.join(message.recipients[0].split())}>" if len(message.recipients) == 1 else ""
        return (
            f"Received: from {self._helo_name} ({self._name} [{literal}])\r\n"
            f"\tby {self._server_name} ({self._mail_name}) with {protocol} id 0{recipient};\r\n"
        ).encode()
