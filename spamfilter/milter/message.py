"""One message, put together again from the MTA's pieces, and the edits that carry out a decision on it."""

from collections import Counter
from collections.abc import Iterator

from spamfilter.doors.spool import Spool
from spamfilter.errors import TemporaryError
from spamfilter.message.splice import encode_header_text, is_spam_header, splice
from spamfilter.milter import wire
from spamfilter.policy.decision import Decision
from spamfilter.settings.schema import LimitSettings

MOST_FORGED = 1000  # Postfix reads the headers again for each one that it removes
_LONGEST_NAME = 998


class Message(Spool):
    """It keeps the first limits.message_size bytes, but looks at every header. Trouble waits until `content`."""

    def __init__(self, sender: str, login: str, limits: LimitSettings, implied_space: bytes) -> None:
        super().__init__()
        self.sender, self.login = sender, login
        self.recipients: list[str] = []
        self.in_body = False
        self.is_smtputf8 = False
        self._limits, self._space = limits, implied_space
        self._forged: list[bytes] = []
        self._subject: bytes | None = None
        self._trouble = ""

    @property
    def wants_more(self) -> bool:
        return self.size < self._limits.message_size and not self._trouble

    def add_recipient(self, address: str) -> None:
        if len(self.recipients) <= self._limits.recipients:  # one more, so that several never look like one
            self.recipients.append(address)

    def add_received_header(self, header: bytes) -> None:
        """Put `header` in the content that is scored. It is not among the edits."""
        self._keep(header)

    def add_header(self, name: bytes, value: bytes) -> None:
        header = b"%s:%s%s" % (name, self._space, value)
        if is_spam_header(header):
            if len(self._forged) < MOST_FORGED and len(name) <= _LONGEST_NAME:
                self._forged.append(name.rstrip().lower())
            else:
                self._trouble = f"it has over {MOST_FORGED} X-Spam headers, or one with a name longer than a line"
        elif self._subject is None and name.rstrip().lower() == b"subject":
            self._subject = header
        self._keep(header.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + b"\r\n")

    def add_body(self, data: bytes) -> None:
        if not self.in_body:
            self.in_body = True
            self._keep(b"\r\n")
        self._keep(data)

    def content(self) -> bytes:
        if self._trouble:
            raise TemporaryError(self._trouble)
        return self.read()

    def edits(self, decision: Decision) -> Iterator[bytes]:
        """Removals go first and from the last one up, so that no edit moves the index of a later one."""
        for name, count in Counter(self._forged).items():
            for index in range(count, 0, -1):
                yield wire.change(name, index, b"")
        headers, tag = decision.headers, decision.subject_tag
        if tag and self._subject is None:
            headers += (("Subject", encode_header_text(tag)),)
        elif tag and self._subject and (tagged := splice(self._subject, (), tag, b"\n")) != self._subject:
            name, _, value = tagged.partition(b":")
            yield wire.change(name.rstrip(), 1, value.removeprefix(self._space))
        for ours, text in reversed(headers):
            yield wire.insert_on_top(ours.encode(), f" {text}".encode().removeprefix(self._space))

    def _keep(self, data: bytes) -> None:
        if self.wants_more:
            try:
                self.write(data[: self._limits.message_size - self.size])
            except OSError as error:
                self._trouble = f"cannot write a temporary file: {error.strerror}; free space in TMPDIR"
