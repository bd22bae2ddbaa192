"""The conversation with one SMTP or LMTP client. Whatever goes wrong on our side, the client gets a 4xx.

aiosmtpd supplies the streams, the session and the simple commands. Its command loop, timer, MAIL, RCPT and DATA are
replaced: they rewrite addresses, answer our trouble with 5xx, and cancel a delivery when the client leaves.
"""

import asyncio
import logging
import ssl
from contextlib import aclosing

from aiosmtpd.smtp import BOGUS_LIMIT, SMTP

from spamfilter.doors.site import Refusal, Site, Visit
from spamfilter.doors.spool import Spool
from spamfilter.proxy import replies
from spamfilter.proxy.commands import XFORWARD_NAMES, parse_path, parse_xforward
from spamfilter.proxy.data import DataDecoder
from spamfilter.proxy.relay import HOSTNAME, NextHop
from spamfilter.proxy.transaction import Transaction, log_failure

log = logging.getLogger(__name__)
logging.getLogger("mail.log").setLevel(logging.WARNING)  # aiosmtpd's, which reports every connection

LARGEST_QUEUED = 2 << 30  # bounds the temporary file where limits.message_size refuses nothing

_HANDSHAKE_SECONDS = 10
_NAME = HOSTNAME.encode()
_EXTENSIONS = b"250-PIPELINING\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250 XFORWARD %s\r\n" % b" ".join(XFORWARD_NAMES)


class Hangup(Exception):
    """The conversation is over. The argument is our last reply."""


class Server(SMTP):
    line_length_limit = 32 << 10  # of a command; a message's lines have no limit

    def __init__(self, site: Site, hop: NextHop, context: ssl.SSLContext | None) -> None:
        super().__init__(self, hostname=HOSTNAME, loop=asyncio.get_running_loop())
        self._site, self._hop, self._context = site, hop, context
        self._lmtp = site.settings.proxy.placement == "lmtp"
        # The client would bounce queued mail that we refuse, or that is over the SIZE we offer.
        self._queued = site.settings.proxy.placement != "before-queue"
        self._size_limit = LARGEST_QUEUED if self._queued else site.settings.limits.message_size
        self._transaction: Transaction | None = None
        self._unknown_commands = 0

    def __dir__(self) -> list[str]:
        return []  # aiosmtpd's constructor would inspect every attribute, which costs more than relaying a message

    def connection_lost(self, error: Exception | None) -> None:
        asyncio.StreamReaderProtocol.connection_lost(self, error)

    def eof_received(self) -> bool | None:
        return asyncio.StreamReaderProtocol.eof_received(self)

    def _reset_timeout(self, duration: float | None = None) -> None:
        """The visit has the deadlines."""

    def _set_post_data_state(self) -> None:
        """End any transaction. aiosmtpd calls it too: on connecting, HELO and RSET."""
        if self._transaction:
            self._transaction.close()
        self._transaction = None
        self._forward: dict[bytes, bytes] = {}
        self._deferred = False

    async def push(self, status: str | bytes) -> None:
        await self._reply((status.encode() if isinstance(status, str) else status) + b"\r\n")

    async def _reply(self, reply: bytes) -> None:
        await self._visit.send(reply, self._site.settings.limits.idle_seconds)

    async def _handle_client(self) -> None:
        await self._site.host(self._converse, self._reader, self._writer)

    async def _converse(self, visit: Visit, refusal: Refusal | None) -> bytes:
        if refusal:
            return replies.REFUSALS[refusal]
        self._visit = visit
        try:
            protocol = b"LMTP" if self._lmtp else b"ESMTP"
            await self._reply(b"220 %s %s spamfilter %s\r\n" % (_NAME, protocol, replies.LOOP_TOKEN))
            while True:
                visit.busy = self._transaction is not None
                await self._command((await visit.receive(self._reader.readuntil)).strip())
        except Hangup as hangup:
            return bytes(hangup.args[0])
        except TimeoutError:
            return replies.REFUSALS["stopping"] if self._site.stopping else replies.TIMED_OUT
        except asyncio.LimitOverrunError:
            return replies.LINE_TOO_LONG
        except (OSError, EOFError):
            return b""
        except Exception as error:
            log_failure(error)
            return replies.FAILED
        finally:
            self._set_post_data_state()

    async def _command(self, line: bytes) -> None:
        verb, _, argument = line.partition(b" ")
        match verb.upper():
            case b"MAIL":
                await self._answer(await self._mail(line))
            case b"RCPT":
                await self._answer(await self._rcpt(line))
            case b"DATA":
                await self._data()
            case b"EHLO" if not self._lmtp:
                await self._reply(self._hello(argument))
            case b"LHLO" if self._lmtp:  # RFC 2033 4.1
                await self._reply(self._hello(argument))
            case b"XFORWARD":
                await self._reply(self._xforward(line))
            case b"QUIT":
                raise Hangup(replies.BYE)
            case b"STARTTLS":
                await self._starttls()
            case b"HELO" if not self._lmtp:
                await self.smtp_HELO(argument.decode("latin-1"))
            case b"RSET":
                self._set_post_data_state()
                await self._reply(replies.OK)
            case b"NOOP":
                await self._reply(replies.OK)
            case b"VRFY":
                await self._reply(replies.NO_VRFY)
            case _:
                self._unknown_commands += 1
                if self._unknown_commands >= BOGUS_LIMIT:
                    raise Hangup(replies.TOO_MANY_ERRORS)
                # Taking one protocol for the other is a mistake in the settings, which must not bounce mail.
                if verb.upper() in (b"EHLO", b"HELO", b"LHLO"):
                    log.warning("a client said %s, the wrong protocol for proxy.placement", verb.upper().decode())
                    raise Hangup(replies.WRONG_PROTOCOL)
                await self._reply(replies.UNKNOWN)

    async def _answer(self, *answers: bytes) -> None:
        """Send replies that may be the next hop's. After a 421 the connection closes (RFC 5321 3.8)."""
        reply = b"".join(map(replies.add_enhanced_code, answers) if self._lmtp else answers)
        if reply.startswith(b"421") or b"\n421" in reply:
            raise Hangup(reply)
        await self._reply(reply)

    def _out_of_order(self) -> bytes:
        """A client that pipelines has sent RCPT and DATA before it sees a deferral; they must not look final."""
        return replies.DEFERRED if self._deferred else replies.OUT_OF_ORDER

    def _hello(self, name: bytes) -> bytes:
        if not name:
            return replies.BAD_SYNTAX
        self._set_post_data_state()
        assert self.session
        self.session.host_name = name.decode("latin-1")
        return b"250-%s\r\n250-SIZE %d\r\n%s%s%s%s" % (
            _NAME,
            0 if self._queued else self._size_limit,  # RFC 1870 4: 0 is no fixed limit
            b"250-STARTTLS\r\n" if self._context else b"",
            b"250-DSN\r\n" if self._hop.offers_dsn else b"",  # else the client keeps the duty to notify
            b"250-ENHANCEDSTATUSCODES\r\n" if self._lmtp else b"",  # RFC 2033 5
            _EXTENSIONS,
        )

    def _xforward(self, line: bytes) -> bytes:
        if self._transaction:
            return replies.OUT_OF_ORDER
        if not (attributes := parse_xforward(line)):
            return replies.BAD_SYNTAX
        self._forward |= attributes
        return replies.OK

    async def _starttls(self) -> None:
        if not self._context:
            await self._reply(replies.NO_TLS)
            return
        self._set_post_data_state()  # RFC 3207 4.2
        self.session = self._create_session()
        await self._reply(replies.START_TLS)
        context, self._context = self._context, None
        try:
            await self._visit.start_tls(context, min(_HANDSHAKE_SECONDS, self._site.settings.limits.idle_seconds))
        except OSError as error:
            log.warning("TLS with the client %s failed: %s", self._visit.peer or "on the Unix socket", error)
            self._visit.abort()
            raise

    async def _mail(self, line: bytes) -> bytes:
        if self._transaction or not (self.session and self.session.host_name):
            return replies.OUT_OF_ORDER
        if not (mail := parse_path(line)):
            return replies.BAD_SYNTAX
        transaction = Transaction(self._site, self._hop, self._lmtp, mail, self._forward, self._visit.peer)
        reply = self._refuse_size() if mail.size > self._size_limit else await transaction.begin()
        self._deferred = reply.startswith(b"4")
        if replies.accepted(reply):
            self._transaction = transaction
        else:
            transaction.close()
        return reply

    async def _rcpt(self, line: bytes) -> bytes:
        if not self._transaction:
            return self._out_of_order()
        if not (recipient := parse_path(line)):
            return replies.BAD_SYNTAX
        reply = await self._transaction.add(recipient)
        self._deferred |= reply.startswith(b"4")
        return reply

    async def _data(self) -> None:
        transaction = self._transaction
        if not transaction or not transaction.recipients or transaction.broken:
            await self._answer(self._out_of_order())
            return
        await self._reply(replies.START_DATA)
        answers: list[bytes] = []
        with Spool() as message:
            if refusal := await self._receive(message):
                transaction.is_deferred |= refusal.startswith(b"4")
                answers = [refusal] * (len(transaction.recipients) if self._lmtp else 1)
            else:
                async with aclosing(transaction.deliver(message)) as delivery:
                    reply_count = 0
                    async for reply in delivery:
                        reply_count += 1
                        # A 421 closes the connection, so it waits for the replies after it.
                        if reply_count == len(transaction.recipients) or (
                            self._lmtp and (answers or reply[:3] == b"421")
                        ):
                            answers.append(reply)
                        elif self._lmtp:
                            await self._answer(reply)
        self._set_post_data_state()
        await self._answer(*answers)

    def _refuse_size(self) -> bytes:
        if self._queued:
            log.warning("mail deferred: over %d bytes; lower the mail server's own size limit", self._size_limit)
            return replies.TOO_BIG_FOR_NOW
        log.warning("refused a message of more than %d bytes; see limits.message_size", self._size_limit)
        return replies.TOO_BIG

    async def _receive(self, message: Spool) -> bytes | None:
        """Read to the final dot whatever happens, or the rest would be taken for commands. Returns any refusal."""
        decoder, refusal = DataDecoder(), None
        while decoder.rest is None:
            block = decoder.feed(await self._visit.receive_block(wanted=not refusal))
            if refusal:
                continue
            if message.size + len(block) > self._size_limit:
                refusal = self._refuse_size()
                continue
            try:
                message.write(block)
            except OSError as error:
                log.error("mail deferred: cannot write a temporary file: %s; free space in TMPDIR", error.strerror)
                refusal = replies.NO_STORAGE
        self._visit.unread(decoder.rest)
        self._visit.made_progress()
        return refusal
