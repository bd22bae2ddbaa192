"""What one MTA connection has said so far, and our replies. It touches no socket."""

import logging

from spamfilter.errors import cause_of, printable
from spamfilter.milter import wire
from spamfilter.milter.message import Message
from spamfilter.milter.received import Connection
from spamfilter.policy.decision import Envelope, Judge
from spamfilter.settings.schema import LimitSettings

log = logging.getLogger(__name__)

_STAGES = (wire.END, wire.DATA, wire.MAIL)  # whose macros we read
_SESSION_STAGES = (wire.CONNECT, wire.HELO)
_CONTENT_COMMANDS = (wire.HEADER, wire.END_OF_HEADERS, wire.BODY)


class Conversation:
    """`finish` takes the END command and `take` all others. Both raise ProtocolError for one that is out of place."""

    def __init__(self, judge: Judge, limits: LimitSettings) -> None:
        self.message: Message | None = None
        self.expects_mail = False  # a sender is connected to the MTA, and waits for an answer or has had none yet
        self._judge, self._limits = judge, limits
        self._options: wire.Options | None = None
        self._connection = Connection()
        self._session_macros: dict[int, bytes] = {}
        self._macros: dict[int, bytes] = {}

    @property
    def waits_for_sender(self) -> bool:
        return bool(self._options) and not (self.message and self.message.size)

    def take(self, command: int, data: bytes) -> bytes:
        """The reply, which may be empty. Raises EOFError at QUIT."""
        message, options = self.message, self._options
        if message and not message.size and command in _CONTENT_COMMANDS:
            message.add_received_header(self._connection.format_received_header(message))
        match command:
            case wire.QUIT:
                raise EOFError
            case wire.NEGOTIATE if not message:
                self._options, self.expects_mail = wire.negotiate(data), True
                return self._options.reply
            case _ if not options:
                raise _out_of_place(command)
            case wire.MACROS:
                if data and data[0] in _STAGES:
                    self._macros[data[0]] = data
                elif data and data[0] in _SESSION_STAGES:
                    self._session_macros[data[0]] = data
            case wire.HEADER if message and not message.in_body:
                message.add_header(*wire.header(data))
            case wire.BODY if message:
                message.add_body(data)
            case wire.END_OF_HEADERS if message and not message.in_body:
                message.add_body(b"")
            case wire.MAIL:  # libmilter too takes it without an ABORT of the last message
                macros = self._macros.get(wire.MAIL, b"")
                self.drop_message()
                self._macros[wire.DATA] = macros  # for the queue id; under MAIL the login could reach the next message
                login = wire.macro(macros, b"{auth_authen}")
                self.message = Message(wire.address(data), login, self._limits, options.implied_space)
                self.message.is_smtputf8 = b"\0SMTPUTF8\0" in data.upper()
                self.expects_mail = True
            case wire.RCPT if message and not message.size:
                message.add_recipient(wire.address(data))
            case wire.DATA if message and not message.size:
                pass
            case wire.ABORT:
                self.drop_message()
            case wire.CONNECT | wire.NEXT_CONNECTION:
                self.drop_message()
                macros = self._session_macros.pop(wire.CONNECT, b"")
                self._connection = Connection(data, macros) if command == wire.CONNECT else Connection()
            case wire.HELO:
                self._connection.set_helo(data, self._session_macros.pop(wire.HELO, b""))
            case wire.UNKNOWN:
                pass
            case _:
                raise _out_of_place(command)
        return wire.CONTINUE if command in options.answered else b""

    async def finish(self, last_of_body: bytes) -> bytes:
        if not (message := self.message):
            raise _out_of_place(wire.END)
        message.add_body(last_of_body)
        envelope = self._envelope(message)
        try:
            decision = await self._judge.decide(message.content(), envelope)
            if decision.reject and envelope.may_reject:
                return wire.REFUSE_SPAM
            return b"".join([*message.edits(decision), wire.CONTINUE])
        except Exception as error:
            log.error("mail deferred: %s", cause_of(error), extra={"facts": {"queue_id": envelope.queue_id}})
            return wire.TRY_LATER
        finally:
            self.drop_message()
            self.expects_mail = False

    def drop_message(self) -> None:
        if self.message:
            self.message.__exit__()
        self.message = None
        self._macros.clear()

    def _envelope(self, message: Message) -> Envelope:
        queue_ids = (wire.macro(self._macros.get(stage, b""), b"i") for stage in _STAGES)
        client = self._connection.address
        return Envelope(
            door="milter",
            sender=message.sender,
            recipients=tuple(message.recipients),
            client=str(client or ""),
            login=message.login,
            queue_id=printable(next(filter(None, queue_ids), "")),
            user=self._judge.user_of(message.recipients[0]) if len(message.recipients) == 1 else "",
            # Postfix presents mail that is already queued (non_smtpd_milters) as from 127.0.0.1, and bounces it if
            # we refuse. So do Sendmail's submission agent and content filters, which really connect from there.
            may_reject=bool(client and not client.is_loopback),
        )


def _out_of_place(command: int) -> wire.ProtocolError:
    return wire.ProtocolError(f"the command {chr(command)!a}, which is unknown or out of order")
