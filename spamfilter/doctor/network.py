"""Is it our daemon that answers at each address, and a mail server at the next hop? No mail is sent."""

import asyncio
import os
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from spamfilter.doctor.findings import Finding, ok, problem, warning
from spamfilter.milter import wire
from spamfilter.proxy.relay import NextHop, RelayError
from spamfilter.proxy.replies import REFUSALS
from spamfilter.settings.address import Address, parse_ip_address
from spamfilter.settings.schema import Settings

_OUR_GREETING = re.compile(rb"220 \S+ (ESMTP|LMTP) spamfilter [0-9a-f]+\r\n")
_OFFER = struct.pack(">III", 6, 0x1FF, 0x1FFFFF)  # every action and step, so that the choice tells milters apart
_PROBES = {  # what we say, and what only our daemon answers
    "proxy": (b"", _OUR_GREETING),
    "milter": (wire.frame(b"O", _OFFER), re.compile(re.escape(wire.negotiate(_OFFER).reply))),
    # SpamAssassin answers PING as we do, and a message might be learned.
    "spamd": (b"DOCTOR SPAMC/1.5\r\n\r\n", re.compile(rb"SPAMD/1\.0 76 EX_PROTOCOL this is no spamd request")),
    "console": (b"GET /metrics HTTP/1.0\r\n\r\n", re.compile(rb"HTTP/1\.. 200 .*\nspamfilter_", re.S)),
}
_REFUSED = re.compile(b"|".join([*map(re.escape, REFUSALS.values()), rb"SPAMD/1\.0 7[57] EX_"]))
_LONGEST_ANSWER = 64 << 10


def listener(door: str, address: Address, settings: Settings, seconds: float) -> Iterator[Finding]:
    question, ours = _PROBES[door]
    try:
        answer = _ask(address, question, ours, seconds)
    except OSError as error:
        fix = f"start `spamfilter serve` or reload it, or correct {door}.listen"
        yield problem(f"cannot connect to {address}: {_cause(error)}", _fix_for(error, fix))
        return
    if not answer:
        fix = f"read the daemon's log; if another program holds the address, change {door}.listen"
        yield problem(f"{address} takes connections but does not answer as our {door}", fix)
    elif _REFUSED.match(answer):
        yield problem(f"{address} turned us away: {_quoted(answer)}", "check access.networks and limits.connections")
    elif not (match := ours.match(answer)):
        yield problem(f"{address} is not our {door}: {_quoted(answer)}", f"stop that server, or change {door}.listen")
    elif door == "proxy" and (match[1] == b"LMTP") != (settings.proxy.placement == "lmtp"):
        text = f"{address} speaks {match[1].decode()}, but proxy.placement is {settings.proxy.placement}"
        yield problem(text, "reload the daemon, or correct the setting")
    else:
        yield ok(f"spamfilter answers at {address}")


def next_hop(own: Address, settings: Settings, seconds: float) -> Iterator[Finding]:
    relay, hop = settings.proxy.relay, NextHop(settings.proxy)
    protocol = "LMTP" if hop.lmtp else "SMTP"
    fix = f"set proxy.relay to the mail server's {protocol} port for filtered mail"
    try:
        if _leads_to(relay, own):
            yield problem(f"{relay} is the proxy's own address, so mail would loop", fix)
            return
        greeting = _ask(relay, b"", _OUR_GREETING, seconds)
    except OSError as error:
        start = f"start the mail server with the lines that `spamfilter init` prints, or {fix}"
        yield problem(f"cannot connect to {relay}: {_cause(error)}", _fix_for(error, start))
        return
    if _OUR_GREETING.match(greeting):
        yield problem(f"{relay} is a spamfilter proxy, so mail would loop or be filtered twice", fix)
        return
    try:
        extensions = asyncio.run(_extensions(hop, seconds))
    except RelayError as error:
        keys = "proxy.placement and proxy.relay_lmtp" + (", and proxy.relay_tls" if settings.proxy.relay_tls else "")
        yield problem(f"{relay} is of no use: {error}", error.advice or f"{fix}; check {keys}")
        return
    yield ok(f"{relay} speaks {protocol}: {_quoted(greeting)}")
    if b"Postfix" in greeting and b"XFORWARD" not in extensions:
        text = "this Postfix port offers no XFORWARD; if it is the one that sends mail to the filter, mail loops"
        yield warning(text, "relay to the return port in the lines that `spamfilter init` prints")


async def _extensions(hop: NextHop, seconds: float) -> list[bytes]:
    link = await hop.connect(seconds)
    with suppress(RelayError):
        link.seconds = min(seconds, 1)
        await link.ask(b"QUIT")
    link.abort()
    return list(link.extensions)


def _ask(address: Address, question: bytes, wanted: re.Pattern[bytes], seconds: float) -> bytes:
    """What comes until it is `wanted`, or a mail server has greeted, or no more does. Only connecting raises."""
    answer = b""
    with _connect(address, seconds) as peer, suppress(OSError):
        peer.sendall(question)
        while len(answer) < _LONGEST_ANSWER and not wanted.match(answer) and (block := peer.recv(4096)):
            answer += block
            if re.search(rb"(?m)^[245]\d\d .*\n", answer):
                peer.sendall(b"QUIT\r\n")
                peer.settimeout(min(seconds, 1))
                peer.recv(4096)
                break
    return answer


def _connect(address: Address, seconds: float) -> socket.socket:
    if not address.path:
        return socket.create_connection((address.host, address.port), seconds)
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(seconds)
    peer.connect(address.path)
    return peer


def _leads_to(relay: Address, own: Address) -> bool:
    """Under another name, which shows even while the daemon is down."""
    if relay.path or own.path:
        return bool(relay.path and own.path) and os.path.realpath(relay.path) == os.path.realpath(own.path)
    if relay.port != own.port:
        return False
    there, here = (
        [parse_ip_address(str(it[4][0])) for it in socket.getaddrinfo(one.host, None)] for one in (relay, own)
    )
    bound = here[0]
    return any(it == bound or (bound.is_unspecified and it.is_loopback and it.version == bound.version) for it in there)


def _cause(error: OSError) -> str:
    return error.strerror or str(error)


def _fix_for(error: OSError, otherwise: str) -> str:
    return "run doctor as root, or let this user reach the socket" if isinstance(error, PermissionError) else otherwise


def _quoted(answer: bytes) -> str:
    return '"' + answer.splitlines()[0][:100].decode("ascii", "backslashreplace") + '"' if answer else "no greeting"
