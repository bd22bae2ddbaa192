"""Turn the text of one setting into its type. A ValueError says what to write instead."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Literal, get_args, get_origin

from spamfilter.settings.address import Address
from spamfilter.settings.schema import Email, File, Network, Points, Probability, Secret, Size, Tag

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?|b?)", re.I)


def _number(text: str, wanted: str, below: float) -> float:
    with suppress(ValueError):
        if 0 < float(text) < below:
            return float(text)
    raise ValueError(f"{text!r} will not do; write {wanted}")


def _count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise ValueError(f"{text!r} will not do; write a whole number from 1 to 999999999")
    return int(text)


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise ValueError(f"{text!r} will not do; write true or false")
    return _FLAGS[text.lower()]


def _size(text: str) -> int:
    if not (size := _SIZE.fullmatch(text)) or float(size[1]) == 0:
        raise ValueError(f"{text!r} is no size; write one such as 500KiB, 64MiB or 2GiB")
    return math.ceil(float(size[1]) * (1 << 10 * " kmgt".index((size[2] or " ").lower())))


def _tag(text: str) -> str:
    if not (text.isprintable() and 0 < len(text.strip()) <= 40):
        raise ValueError(f"{text!r} cannot go in a header; write up to 40 printable characters")
    return text.strip()


def _points(text: str) -> float:
    if not re.fullmatch(r"[-+]?\d{1,6}(\.\d+)?", text):
        raise ValueError(f"{text!r} will not do; write a number such as 0.1 or -2")
    return float(text)


def _email(text: str) -> str:
    if not re.fullmatch(r"[^\s@<>]+@[^\s@<>]+", text):
        raise ValueError(f"{text!r} is no mail address; write one such as spam@example.org")
    return text.lower()


def _secret(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{12,200}", text, re.ASCII):
        raise ValueError("it will not do; write 12 or more letters and digits, as from `openssl rand -hex 12`")
    return text


def _network(text: str) -> Network:
    try:
        network = ip_network(text)
    except ValueError as error:
        raise ValueError(f"{error}; write a network such as 192.0.2.0/24") from None
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return IPv4Network((mapped, network.prefixlen - 96))  # Clients are compared as IPv4 too.
    return network


_PARSERS: dict[object, Callable[[str], object]] = {
    str: str,
    File: str,
    bool: _flag,
    int: _count,
    float: lambda text: _number(text, "a number between 0 and 1000000000", below=1e9),
    Probability: lambda text: _number(text, "a probability between 0 and 1, such as 0.99", below=1),
    Points: _points,
    Email: _email,
    Secret: _secret,
    Size: _size,
    Tag: _tag,
    Address: Address.parse,
    Network: _network,
}


def parse(kind: object, text: str) -> object:
    if get_origin(kind) is not Literal:
        return _PARSERS[kind](text)
    if text.lower() not in get_args(kind):
        raise ValueError(f"{text!r} will not do; write one of {', '.join(get_args(kind))}")
    return text.lower()
