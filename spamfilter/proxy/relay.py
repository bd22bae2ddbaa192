"""Connections to the next hop: one command, then its reply. Anything but a proper reply raises RelayError."""

import asyncio
import re
import socket
import ssl
from collections.abc import Iterable

from spamfilter.doors.channel import Channel
from spamfilter.proxy import replies, tls
from spamfilter.settings.certificates import get_certificate_advice
from spamfilter.settings.schema import ProxySettings

HOSTNAME = socket.gethostname()

# Each kept connection occupies one of the next hop's processes, so they are few and brief.
KEPT_CONNECTIONS = 8
KEPT_SECONDS = 1.0
MESSAGES_A_CONNECTION = 100

_REPLY_LINE = re.compile(rb"[2-5]\d\d(?:[ -][^\r\n]*)?(?=\r?\n)")
_REPLY_LINES = 100
_BROKEN = (OSError, EOFError, asyncio.LimitOverrunError)


class RelayError(Exception):
    """The text is for the log and `reply` is for the client."""

    def __init__(self, cause: str, reply: bytes = replies.HOP_FAILED, advice: str | None = None) -> None:
        super().__init__(cause)
        self.reply, self.advice = reply, advice


def _failure(error: Exception) -> RelayError:
    if isinstance(error, EOFError):
        return RelayError("it closed the connection")
    return RelayError(
        "it timed out" if isinstance(error, TimeoutError) else str(error), advice=get_certificate_advice(error)
    )


class Link(Channel):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, seconds: float) -> None:
        super().__init__(reader, writer)
        self.seconds = seconds
        self.extensions: dict[bytes, list[bytes]] = {}
        self.messages = 0
        self.refused = False  # Postfix slows down, then drops, a connection that collects errors
        self.kept_at = 0.0

    async def ask(self, command: bytes) -> bytes:
        await self.tell([command + b"\r\n"])
        return await self.reply(b"345" if command == b"DATA" else b"245")

    async def tell(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            try:
                await self.send(block, self.seconds)
            except _BROKEN as error:
                raise _failure(error) from error

    async def reply(self, classes: bytes = b"245") -> bytes:
        self.allow(self.seconds)
        reply = b""
        for _ in range(_REPLY_LINES):
            try:
                line = _REPLY_LINE.match(await self.reader.readuntil())
            except _BROKEN as error:
                raise _failure(error) from error
            if not line or line[0][0] not in classes or (reply and reply[:3] != line[0][:3]):
                break
            reply += line[0] + b"\r\n"
            if line[0][3:4] != b"-":
                self.deadline = float("inf")
                self.refused |= reply[0] in b"45"
                return reply
        raise RelayError("its reply is malformed or out of turn")

    async def greet(self, lmtp: bool, context: ssl.SSLContext | None, name: str) -> None:
        greeting = await self.reply()
        if replies.LOOP_TOKEN in greeting:
            raise RelayError("it is this filter itself; set proxy.relay to the mail server's port", replies.LOOP)
        _require(greeting, "the connection")
        await self._hello(lmtp)
        if context:
            if b"STARTTLS" not in self.extensions:
                raise RelayError("it does not offer STARTTLS, which proxy.relay_tls requires")
            _require(await self.ask(b"STARTTLS"), "STARTTLS")
            await self.start_tls(context, self.seconds, name)
            await self._hello(lmtp)

    async def _hello(self, lmtp: bool) -> None:
        verb = "LHLO" if lmtp else "EHLO"
        reply = await self.ask(f"{verb} {HOSTNAME}".encode())
        _require(reply, verb)
        offers = (line[4:].upper().split() for line in reply.splitlines()[1:])
        self.extensions = {words[0]: words[1:] for words in offers if words}

    def quit(self) -> None:
        """Only between commands. Nothing depends on the answer, so nothing waits for it."""
        if self.writer.is_closing() or self.writer.transport.get_write_buffer_size():
            self.abort()
            return
        self._stop_timer()
        self.writer.write(b"QUIT\r\n")
        self.writer.close()


def _require(reply: bytes, what: str) -> None:
    if not replies.accepted(reply):
        raise RelayError(f"it refused {what} with {reply[:200].strip()!r}")


class NextHop:
    """Opens connections, and keeps a few for the next message. Raises ConfigError for unusable TLS files."""

    def __init__(self, settings: ProxySettings) -> None:
        self.settings = settings
        self.lmtp = settings.relay_lmtp or settings.placement == "lmtp"
        self.offers_dsn = not self.lmtp  # until it is seen; Dovecot does not
        self._context = tls.client_context(settings)
        self._kept: list[Link] = []
        self._sweeping = False

    async def connect(self, seconds: float) -> Link:
        address = self.settings.relay
        try:
            async with asyncio.timeout(seconds):
                if address.path:
                    streams = await asyncio.open_unix_connection(address.path)
                else:
                    streams = await asyncio.open_connection(address.host, address.port)
                link = Link(*streams, seconds)
                try:
                    await link.greet(self.lmtp, self._context, self.settings.relay_tls_name or address.host)
                except BaseException:
                    link.abort()
                    raise
        except _BROKEN as error:
            raise _failure(error) from error
        self.offers_dsn = b"DSN" in link.extensions
        return link

    def take(self, seconds: float) -> Link | None:
        """The connection kept last, so that spare ones expire. It may still turn out to be stale."""
        while self._kept:
            link = self._kept.pop()
            if link.quiet:
                link.seconds = seconds
                return link
            link.abort()
        return None

    def keep(self, link: Link) -> None:
        """Only after the replies to a final dot, which ends the transaction and clears XFORWARD."""
        link.messages += 1
        if link.refused or link.messages >= MESSAGES_A_CONNECTION or len(self._kept) >= KEPT_CONNECTIONS:
            link.quit()
            return
        link.kept_at = link.loop.time()
        self._kept.append(link)
        if not self._sweeping:
            self._sweep(link.loop)

    def _sweep(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._kept and loop.time() - self._kept[0].kept_at >= KEPT_SECONDS:
            self._kept.pop(0).quit()
        self._sweeping = bool(self._kept)
        if self._sweeping:
            loop.call_later(KEPT_SECONDS / 4, self._sweep, loop)
