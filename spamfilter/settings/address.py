"""Where a server listens or a client connects."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

_IPV6, _NAME = r"[0-9a-f]*:[0-9a-f:.]+(?:%[\w.-]+)?", r"(?:[\w-]{1,63}\.)*[\w-]{0,63}"
_TCP = re.compile(rf"(?:(?:\[({_IPV6})\]|({_NAME})):)?([0-9]{{1,5}})", re.I)


def parse_ip_address(text: str) -> IPv4Address | IPv6Address:
    """Return the address without an `IPv6:` prefix or zone, and an IPv4-mapped one as IPv4. Raises ValueError."""
    address = ip_address(text.lower().removeprefix("ipv6:").partition("%")[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


@dataclass(frozen=True)
class Address:
    """A TCP host and port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith(("unix:", "/")) and (path := text.removeprefix("unix:")):
            return cls(path=path)
        if not ((tcp := _TCP.fullmatch(text)) and 0 < int(tcp[3]) < 65536):
            raise ValueError(f"{text!r} is no address; write HOST:PORT, [IPV6]:PORT or unix:PATH")
        return cls(tcp[1] or tcp[2] or "127.0.0.1", int(tcp[3]))

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
