"""What the console holds of a scored message."""

from typing import NamedTuple

from spamfilter.engine.reading import Specimen, abridged, known_specimen
from spamfilter.message.entity import Entity
from spamfilter.settings.schema import Settings
from spamfilter.tokens.fields import Fields
from spamfilter.tokens.hashing import Hasher

SHOWN = 200  # characters of a header
_ANY_HASHER = Hasher(b"")


class Gist(NamedTuple):
    """All that is kept of a message's content."""

    subject: str
    sender: str
    specimen: Specimen
    learnable: bool  # it has the digest and the tokens of the whole message
    original: Specimen | None = None  # The message inside a pasted SpamAssassin report, which marking learns.


class Scored(NamedTuple):
    time: float
    door: str
    verdict: str
    probability: float
    gist: Gist | None  # None if it could not be read
    user: str = ""
    queue_id: str = ""
    rejected: bool = False


def gist_of(message: Entity, fields: Fields, settings: Settings) -> Gist:
    whole = known_specimen(message, fields, settings.actions.subject_tag)
    kept = abridged(whole)
    learnable = len(message.raw) < settings.limits.message_size and (kept == whole or _tokens(kept) == _tokens(whole))
    return Gist(whole.fields.subject, message.text_of("from")[:SHOWN], kept, learnable)


def _tokens(specimen: Specimen) -> bytes:
    return _ANY_HASHER.bags([specimen.fields]).keys.tobytes()
