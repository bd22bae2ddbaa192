"""One message's way to the next hop, in lockstep with the client.

Each step returns the next hop's reply. Trouble on our side is logged and gives a 4xx; no step raises.
"""

import logging
from collections.abc import AsyncGenerator, Iterable, Mapping
from itertools import chain

from spamfilter.doors.site import Site
from spamfilter.doors.spool import Spool
from spamfilter.errors import TemporaryError, cause_of
from spamfilter.message.splice import head_end
from spamfilter.policy.decision import Decision, Envelope, group_recipients
from spamfilter.proxy import data, replies
from spamfilter.proxy.commands import PathCommand, client_address, forwarded_text, xforward_lines
from spamfilter.proxy.relay import Link, NextHop, RelayError
from spamfilter.proxy.replies import accepted

log = logging.getLogger(__name__)


def log_failure(error: Exception) -> None:
    log.error("mail deferred: %s", cause_of(error))


class Transaction:
    def __init__(
        self, site: Site, hop: NextHop, lmtp: bool, mail: PathCommand, forward: Mapping[bytes, bytes], peer: str | None
    ) -> None:
        self.limits = site.settings.limits
        self.recipients: list[PathCommand] = []
        self.broken = False
        self.is_deferred = False  # Some reply was a 4xx.
        self._has_relay_failed = False
        self._is_connecting = False
        self._head_size = 0
        self._site, self._hop, self._lmtp = site, hop, lmtp
        self._mail, self._forward, self._peer = mail, forward, peer
        self._link: Link | None = None

    async def begin(self) -> bytes:
        try:
            return self._record_reply(await self._open())
        except Exception as error:
            return self._defer(error)

    async def add(self, recipient: PathCommand) -> bytes:
        if self.broken:
            return replies.DEFERRED
        # An SMTP client takes one answer for all recipients, and an LMTP hop may give each a different one.
        if len(self.recipients) >= (1 if self._hop.lmtp and not self._lmtp else self.limits.recipients):
            return replies.TOO_MANY_RECIPIENTS
        try:
            reply = self._record_reply(await self._pass_on(recipient), is_per_recipient=True)
        except Exception as error:
            return self._defer(error)
        if accepted(reply):
            self.recipients.append(recipient)
        return reply

    async def deliver(self, message: Spool) -> AsyncGenerator[bytes, None]:
        """Yield a reply for each recipient in order (RFC 2033 4.2), each as soon as it and all before it are known.

        For an SMTP client they are all the same.
        """
        answers: dict[int, bytes] = {}
        failure, next_index = replies.LOCAL_ERROR, 0
        try:
            if not (copies := await self._prepare_copies(message)):
                failure = replies.SPAM
            for group, decision in copies:
                with Spool() as head:
                    head.write(decision.new_head(message.read(self._head_size))[0])
                    async for _ in self._send(chain(head.blocks(), message.blocks(self._head_size)), group, answers):
                        while next_index in answers:
                            yield answers[next_index]
                            next_index += 1
        except Exception as error:
            failure = self._defer(error)
        for index in range(next_index, len(self.recipients)):
            yield answers.get(index, failure)

    def close(self) -> None:
        if self.is_deferred:
            self._site.monitor.count_deferred()
            self.is_deferred = False
        self._quit_link()

    def _quit_link(self) -> None:
        if self._link:
            self._link.quit()
            self._link = None

    def _record_reply(self, reply: bytes, is_per_recipient: bool = False) -> bytes:
        """Return the next hop's `reply`. A 4xx for one recipient, such as a full mailbox, is no relay failure."""
        if reply.startswith(b"4"):
            self.is_deferred = True
            if reply.startswith(b"421") or not (is_per_recipient or reply == replies.NO_UTF8):
                self._record_relay_failure()
        return reply

    def _record_relay_failure(self) -> None:
        if not self._has_relay_failed:
            self._has_relay_failed = True
            self._site.monitor.record_relay_failure(is_unreachable=self._is_connecting)

    async def _prepare_copies(self, message: Spool) -> list[tuple[list[int], Decision]]:
        """Return each group of indexes in `recipients` with its decision; empty to reject the message."""
        judge, queue_id = self._site.judge, self._forward.get(b"IDENT")
        addresses = tuple(recipient.address for recipient in self.recipients)
        envelope = Envelope(
            door="proxy",
            sender=self._mail.address,
            recipients=addresses,
            client=client_address(self._forward.get(b"ADDR"), self._peer),
            queue_id=forwarded_text(queue_id) if queue_id else "",
            user=judge.user_of(addresses[0]) if len(addresses) == 1 else "",
            may_reject=self._hop.settings.placement == "before-queue" and not self._lmtp,
        )
        raw = message.read(self.limits.message_size)
        if self._lmtp and len(addresses) > 1:
            decisions = await judge.decide_per_recipient(raw, envelope)
            copies = [(group, decisions[group[0]]) for group in group_recipients(decisions)]
        else:
            decision = await judge.decide(raw, envelope)
            if decision.reject and envelope.may_reject:
                return []
            copies = [(list(range(len(addresses))), decision)]
        self._head_size = head_end(raw)
        if self._head_size == len(raw) < message.size:  # a forged header could lie in the part not read
            raise TemporaryError("its headers alone are over limits.message_size; raise that limit")
        return copies

    async def _send(
        self, blocks: Iterable[bytes], group: list[int], answers: dict[int, bytes]
    ) -> AsyncGenerator[None, None]:
        """Send one copy to `group`, and yield whenever `answers` may have grown."""
        # The open transaction will not do for only some recipients, or if the hop tired of a slow client.
        if len(group) < len(self.recipients) or not (self._link and self._link.quiet):
            group = await self._reopen(group, answers)
            yield
            if not group:
                return
        link = self._link
        assert link
        reply = await link.ask(b"DATA")
        if not reply.startswith(b"3"):
            answers.update(dict.fromkeys(group, self._record_reply(reply)))
            yield
            return
        await link.tell(data.encode(blocks))
        for indexes in [[index] for index in group] if self._hop.lmtp else [group]:
            reply = self._record_reply(await link.reply(), is_per_recipient=self._hop.lmtp)
            answers.update(dict.fromkeys(indexes, reply))
            if accepted(reply):
                self._site.monitor.record_relay_success()
            if indexes[-1] == group[-1]:
                self._link = None
                self._hop.keep(link)
            yield

    async def _reopen(self, group: list[int], answers: dict[int, bytes]) -> list[int]:
        """Say MAIL and RCPT again, and return the recipients that are still accepted."""
        self._quit_link()
        opening = self._record_reply(await self._open())
        refusals = {}
        for index in group:
            reply = await self._pass_on(self.recipients[index]) if accepted(opening) else opening
            if not accepted(reply):
                refusals[index] = self._record_reply(reply, is_per_recipient=True)
        if refusals and not self._lmtp:
            raise RelayError("it closed the connection, then refused what it had accepted")
        answers.update(refusals)
        return [index for index in group if index not in refusals]

    async def _open(self) -> bytes:
        seconds = self.limits.relay_seconds
        if kept := self._hop.take(seconds):
            try:
                if accepted(reply := await self._say_mail(kept)):
                    return reply
            except RelayError:
                pass
            kept.abort()  # its age may be the cause, so only a fresh connection's answer counts
        self._is_connecting = True
        link = await self._hop.connect(seconds)
        self._is_connecting = False
        return await self._say_mail(link)

    async def _say_mail(self, link: Link) -> bytes:
        self._link = link
        if self._forward:
            for line in xforward_lines(self._forward, link.extensions.get(b"XFORWARD", ())):
                if not accepted(reply := await link.ask(line)):  # Postfix's own client goes on too
                    log.warning(
                        "the next hop %s refused XFORWARD with %s", self._hop.settings.relay, reply[:3].decode()
                    )
        return await self._pass_on(self._mail)

    async def _pass_on(self, command: PathCommand) -> bytes:
        link = self._link
        assert link
        reply = await link.ask(command.for_hop(link.extensions, self._hop.lmtp))
        if reply.startswith(b"530"):  # RFC 3207 4, RFC 4954 6: about our session, not this message
            raise RelayError("it wants STARTTLS or a login; set proxy.relay_tls, or let this host send without one")
        if reply.startswith(b"5") and not command.start.isascii() and b"SMTPUTF8" not in link.extensions:
            log.warning("mail deferred: the next hop %s needs SMTPUTF8 for an address", self._hop.settings.relay)
            return replies.NO_UTF8
        return reply

    def _defer(self, error: Exception) -> bytes:
        self.broken = self.is_deferred = True
        if self._link:
            self._link.abort()  # with no final dot, the hop discards what it has
            self._link = None
        if isinstance(error, RelayError):
            self._record_relay_failure()
            cause = f"{error}; {error.advice}" if error.advice else str(error)
            log.warning("mail deferred by trouble with the next hop %s: %s", self._hop.settings.relay, cause)
            return error.reply
        log_failure(error)
        return replies.NO_STORAGE if isinstance(error, OSError) else replies.LOCAL_ERROR
