"""The conversation with one client. Any trouble gives an error line, on which clients pass or defer the mail."""

import logging

from spamfilter.doors.site import Refusal, Site, Visit
from spamfilter.doors.spool import Spool
from spamfilter.errors import AccessError, DataError, SpamfilterError, TemporaryError, cause_of
from spamfilter.message.splice import newline_of
from spamfilter.policy.decision import Decision, Envelope
from spamfilter.spamd import replies
from spamfilter.spamd.request import Decoder, Request
from spamfilter.spamd.tell import tell

log = logging.getLogger(__name__)

_ONE_WRITE = 64 << 10
_REFUSALS: dict[Refusal, bytes] = {
    "denied": replies.failure(AccessError("this host may not connect; see access.networks")),
    "full": replies.failure(TemporaryError("too many connections; try again later")),
    "stopping": replies.failure(TemporaryError("shutting down; try again later")),
}
_TIMED_OUT = replies.failure(TemporaryError("timed out; send Content-length, or close your side after the message"))
_FAILED = replies.failure(TemporaryError("trouble on our side; see the daemon's log, and try again"))


async def serve(visit: Visit, refusal: Refusal | None) -> bytes:
    visit.busy = True  # nobody connects to spamd and then idles
    try:
        return _REFUSALS[refusal] if refusal else await _answer(visit)
    except SpamfilterError as error:
        log.warning("refused a spamd request from %s: %s", visit.peer or "the Unix socket", error)
        return replies.failure(error)
    except TimeoutError:
        return _REFUSALS["stopping"] if visit.site.stopping else _TIMED_OUT
    except (ConnectionError, EOFError):
        return b""
    except Exception as error:
        log.error("cannot answer a spamd request: %s", cause_of(error))
        return _FAILED


async def _answer(visit: Visit) -> bytes:
    """Returns the reply, or what is still to be sent of it."""
    with Spool() as message:
        request = await _receive(visit, message)
        match request.verb:
            case "PING":
                return replies.PONG
            case "SKIP":
                return b""
            case "TELL":
                return await tell(visit, request, message)
            case "PROCESS" | "HEADERS":
                return await _hand_back(visit, request, message)
        raw = message.read(visit.site.settings.limits.message_size)
        return replies.verdict(request, await _decide(visit.site, request, raw))


async def _receive(visit: Visit, message: Spool) -> Request:
    decoder = Decoder(visit.site.settings.limits.message_size)
    block = await visit.receive_block()  # a port check says nothing, and is not logged
    while True:
        for piece in decoder.feed(block):
            message.write(piece)
        if decoder.done:
            return decoder.request
        try:
            block = await visit.receive_block()
        except EOFError:
            block = b""


async def _decide(site: Site, request: Request, raw: bytes) -> Decision:
    # Exim's X-Envelope-* lines are not read: through any other client, a sender could have written them.
    user = site.judge.user_of(request.user) if request.user else ""
    return await site.judge.decide(raw, Envelope("spamd", user=user, client_user=request.user))


async def _hand_back(visit: Visit, request: Request, message: Spool) -> bytes:
    with Spool() as reply:
        offset = await _start_reply(visit.site, request, message, reply)
        if reply.size + message.size - offset <= _ONE_WRITE:
            return b"".join([reply.read(), *message.blocks(offset)])
        try:
            for blocks in (reply.blocks(), message.blocks(offset)):
                for block in blocks:
                    await visit.send(block, visit.site.settings.limits.idle_seconds)
        except Exception:
            visit.abort()  # an error line would now be taken for mail
            raise
    return b""


async def _start_reply(site: Site, request: Request, message: Spool, reply: Spool) -> int:
    """Write the reply as far as the end of the new head. Returns the offset of what follows it in `message`."""
    raw = message.read(site.settings.limits.message_size)
    decision = await _decide(site, request, raw)
    head, offset = decision.new_head(raw, newline_of(raw))
    if offset == len(raw) < message.size:  # a forged header could lie in the part not read
        raise TemporaryError("the message's headers alone are over limits.message_size; raise that limit")
    if request.verb == "HEADERS" and (end := replies.body_start(raw)):
        if any(b"\0" in block for block in message.blocks(end)):  # spamc would blank the rest of its own copy
            raise DataError("the body has a NUL byte, which spamc --headers damages; leave that flag out")
        head, offset = head + raw[offset:end], message.size
    elif request.verb == "HEADERS" and len(raw) < message.size:
        raise TemporaryError("the message has no plain blank line within limits.message_size; raise that limit")
    reply.write(replies.before_message(request, decision, len(head) + message.size - offset))
    reply.write(head)
    return offset
