"""What doors and the engine tell each other. A door translates one protocol and decides nothing."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from spamfilter.message.splice import head_end, splice
from spamfilter.policy.result import Verdict, VerdictReason


class Envelope(NamedTuple):
    """What a door knows of a message besides its bytes. Addresses are bare, with no angle brackets."""

    door: str
    sender: str = ""
    recipients: tuple[str, ...] = ()
    client: str = ""  # the IP address that the message came from, as the MTA reports it
    login: str = ""  # who authenticated to the MTA
    queue_id: str = ""
    user: str = ""  # whose model scores it; empty for the shared one
    may_reject: bool = False  # the sender is still connected, so a refusal makes no bounce of ours
    client_user: str = ""  # The recipient as a spamd client names them.


class Decision(NamedTuple):
    verdict: Verdict
    probability: float
    headers: tuple[tuple[str, str], ...]
    subject_tag: str = ""
    reject: bool = False
    score: float = 0.0  # on SpamAssassin's scale
    reason: VerdictReason = "classifier"

    def new_head(self, raw: bytes, newline: bytes = b"\r\n") -> tuple[bytes, int]:
        """The bytes that replace `raw[:offset]`, and that offset."""
        offset = head_end(raw)
        return splice(memoryview(raw)[:offset], self.headers, self.subject_tag, newline), offset


def group_recipients(decisions: Sequence[Decision]) -> list[list[int]]:
    """Return the indexes of `decisions`, grouped by the copy that they produce, in order of first index."""
    groups: dict[object, list[int]] = {}
    for index, decision in enumerate(decisions):
        groups.setdefault((decision.headers, decision.subject_tag), []).append(index)
    return list(groups.values())


class Judge(Protocol):
    async def decide(self, raw: bytes, envelope: Envelope) -> Decision:
        """Score, count and log one message. It never raises: trouble gives the verdict `error`.

        It does not yield while it holds a large message, so only one of those at a time need be in memory.
        """

    async def decide_per_recipient(self, raw: bytes, envelope: Envelope) -> list[Decision]:
        """Like `decide`, with a decision for each of `envelope.recipients`. It parses and learns once."""

    def user_of(self, address: str) -> str:
        """The user whose model scores mail to this address; empty unless per-user models are on."""
