"""The milter for Postfix and Sendmail. Our own trouble gives a tempfail or a closed connection, and both defer mail."""

import asyncio
import logging
import socket
from functools import partial

from spamfilter.doors.site import Refusal, Site, Visit
from spamfilter.errors import cause_of
from spamfilter.milter import wire
from spamfilter.milter.conversation import Conversation

log = logging.getLogger(__name__)

# An MTA says nothing until it has all of a message, however long the upload takes. By default this makes two hours.
_UPLOAD_PATIENCE = 24


class MilterDoor:
    """A protocol factory for `loop.create_server`."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def __call__(self) -> asyncio.BaseProtocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), partial(self._site.host, self._serve))

    async def _serve(self, visit: Visit, refusal: Refusal | None) -> bytes:
        site = self._site
        conversation = Conversation(site.judge, site.settings.limits)
        try:
            if not refusal:
                await self._converse(visit, conversation)
        except wire.ProtocolError as error:
            log.warning("closed a milter connection that sent %s; check what connects to milter.listen", error)
        except TimeoutError:
            if not site.stopping:
                log.warning("closed a silent milter connection; if senders are that slow, raise limits.idle_seconds")
        except (OSError, EOFError):
            pass
        except Exception as error:
            log.error("mail deferred: %s", cause_of(error))
        finally:
            conversation.drop_message()
        return b""

    async def _converse(self, visit: Visit, conversation: Conversation) -> None:
        decoder, seconds = wire.Decoder(), self._site.settings.limits.idle_seconds
        while True:
            visit.busy = conversation.expects_mail
            visit.patience = _UPLOAD_PATIENCE if conversation.waits_for_sender else 1
            wanted = bool(conversation.message and conversation.message.wants_more)
            command = None
            for command, data in decoder.feed(await visit.receive_block(wanted)):
                if command == wire.END:
                    if (reply := await conversation.finish(data)) == wire.TRY_LATER:
                        self._site.monitor.count_deferred()
                    await visit.send(reply, seconds)
                    visit.made_progress()
                    await asyncio.sleep(0)  # one block may hold thousands of messages, and others are waiting
                elif reply := conversation.take(command, data):
                    await visit.send(reply, seconds)
            if command != wire.END:
                _acknowledge(visit)


def _acknowledge(visit: Visit) -> None:
    """Postfix holds a small write back until the last is acknowledged, which takes 40 ms if no reply is due."""
    if visit.peer and hasattr(socket, "TCP_QUICKACK") and not visit.writer.is_closing():
        visit.writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
