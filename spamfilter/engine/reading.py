"""The half of tokenizing that needs neither the store nor NumPy, so that other processes can do it."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from spamfilter.message.entity import Entity
from spamfilter.message.identity import digest, untagged_subject
from spamfilter.message.mime import Structure
from spamfilter.tokens.fields import Fields, read_fields

_MAX_MESSAGE_ID = 200
_MOST_CHARACTERS = 24_000  # of a field: well past what is hashed


class Specimen(NamedTuple):
    """A message that is ready to be learned."""

    digest: bytes
    message_id: str
    fields: Fields
    date: str = ""  # The Date header, without white space.


def fields_of(raw: bytes, subject_tag: str) -> Fields:
    return fields_in(Entity(raw), subject_tag)


def fields_in(message: Entity, subject_tag: str) -> Fields:
    return read_fields(message, untagged_subject(message, subject_tag))


def specimen_of(raw: bytes, subject_tag: str) -> Specimen:
    message = unwrapped(Entity(raw))
    return known_specimen(message, fields_in(message, subject_tag), subject_tag)


def known_specimen(message: Entity, fields: Fields, subject_tag: str) -> Specimen:
    """SpamAssassin's wrapper stays on passing mail: its delivered copy lacks the header that shows it to `mark`."""
    message_id = message.first.get("message-id", "").strip()[:_MAX_MESSAGE_ID].replace("\0", "")
    date = "".join(message.first.get("date", "")[:_MAX_MESSAGE_ID].split())
    return Specimen(digest(message, untagged_subject(message, subject_tag)), message_id, fields, date)


def abridged(specimen: Specimen) -> Specimen:
    """Small enough to keep, or to send to another process."""
    return specimen._replace(fields=Fields._make(map(_trimmed, specimen.fields)))


def _trimmed(text: str) -> str:
    if len(text) <= _MOST_CHARACTERS:
        return text
    return " ".join(text.split(None, _MOST_CHARACTERS // 2))[:_MOST_CHARACTERS]


def attached_specimens(report: Entity, subject_tag: str) -> tuple[int, Iterator[Specimen]]:
    """How many messages are attached, and each of them. Some clients attach them as plain .eml files."""
    structure = Structure(report)
    inside = [(each.start, each.body_end) for each in structure.attached if each.raw is report.raw]
    files = [
        leaf
        for leaf in structure.leaves
        if leaf.raw is report.raw
        and leaf.filename.lower().endswith(".eml")
        and not any(start <= leaf.start < end for start, end in inside)
    ]
    mail = chain(
        (each.raw[each.start : each.body_end] for each in structure.attached),
        (leaf.content(len(leaf.raw)) for leaf in files),
    )
    return len(structure.attached) + len(files), (specimen_of(raw, subject_tag) for raw in mail if raw.strip())


def unwrapped(message: Entity) -> Entity:
    """SpamAssassin's default is to attach spam to a report of its own, which would give the label away."""
    wrapped = message.media_type == "multipart/mixed" and "x-spam-checker-version" in message.first
    if wrapped and b"x-spam-type=original" in message.raw:
        return next(iter(Structure(message).attached), message)
    return message
