"""Sort what a message says into fields. The same word in two fields is two tokens."""

import re
from typing import NamedTuple

from spamfilter.message.decoding import header_text, to_text
from spamfilter.message.entity import Entity
from spamfilter.message.html import MAX_MARKUP, read_html
from spamfilter.message.mime import Structure
from spamfilter.tokens.signs import link_signs, sender_signs

MAX_CONTENT = 6 << 20  # bytes of text parts that are decoded, in all: as text, one may take twelve of memory
_MAX_HIDDEN = 200  # characters: room for a newsletter's preview line, but not for a word list
_MAX_HEADER = 200
_MAX_LINKS = 200

# Only headers named here are read. So earlier filters' verdicts, mail clients' flags, signature blobs
# and dates, which tell how the training folders were kept, never become tokens.
_SENDER_HEADERS = ("from", "reply-to", "sender")
_RECIPIENT_HEADERS = ("to", "cc")
_VALUED_HEADERS = (
    "auto-submitted content-transfer-encoding importance list-id message-id organization precedence user-agent "  # noqa: SIM905
    "x-mailer x-priority".split()
)
_NOTED_HEADERS = frozenset(
    "cc date dkim-signature errors-to feedback-id in-reply-to list-post list-unsubscribe list-unsubscribe-post "  # noqa: SIM905
    "mime-version references reply-to thread-index to x-mimeole x-originating-ip x-php-originating-script".split()
)
_URL = re.compile(r"://(?:[^/\s\"'<>?#@]{1,200}+@)?([^/\s\"'<>?#]{1,200}+)[^\s\"'<>]*+")
_QUEUE_ID = re.compile(r"id(?<=\sid)\s+\S+")
_AUTHENTICATION = re.compile(r"\b(?:spf|dkim|dmarc|arc)=[a-z]{1,10}")


class Fields(NamedTuple):
    """A field's position here goes into its tokens' hashes: add after `hidden`, and never reorder."""

    text: str
    subject: str
    sign: str
    sender: str
    recipient: str
    route: str
    header: str
    link: str
    part: str
    hidden: str
    parent_id: str = ""  # In-Reply-To. It yields no tokens.


TOKEN_FIELDS = Fields._fields[: Fields._fields.index("parent_id")]
EMPTY_FIELDS = Fields(*[""] * len(TOKEN_FIELDS))


def read_fields(message: Entity, subject: str) -> Fields:
    first = message.first
    structure = Structure(message)
    body = _Body(structure)
    sender = [message.text_of(name)[:_MAX_HEADER] for name in _SENDER_HEADERS]
    text = " ".join(body.visible)
    hosts = body.hosts
    if "://" in text:
        pieces = _URL.split(text, _MAX_LINKS)
        hosts += pieces[1::2]
        text = " ".join(pieces)
        del pieces  # a copy of a text that may be large
    hidden = " ".join(" ".join(body.hidden).split(None, 500)[:500]) if body.hidden else ""
    signs = [*sorted(structure.defects | body.signs), *sender_signs(sender[0], sender[1])]
    if hidden:
        signs.append(f"hidden-text-{min(len(hidden) // _MAX_HIDDEN, 4)}")
    if "authentication-results" in first:  # the top one is the receiving site's own
        signs += _AUTHENTICATION.findall(first["authentication-results"].lower())[:10]
    relays = [value[: 2 * _MAX_HEADER].partition(";")[0] for name, value in message.headers if name == "received"]
    headers = [f"{name} {first[name][:_MAX_HEADER]}" for name in _VALUED_HEADERS if name in first]
    return Fields(
        f"{subject[:_MAX_HEADER]} {text}",
        subject[:_MAX_HEADER],
        " ".join(signs),
        " ".join(sender),
        header_text(" ".join([first.get(name, "")[:_MAX_HEADER] for name in _RECIPIENT_HEADERS])),
        _QUEUE_ID.sub("", " ".join(relays[:20])),
        " ".join([*headers, *sorted(_NOTED_HEADERS.intersection(first))]),
        " ".join(dict.fromkeys(hosts)),
        " ".join(body.parts),
        hidden[:_MAX_HIDDEN],
        first.get("in-reply-to", "")[:_MAX_HEADER].strip(),
    )


class _Body:
    """What the parts of a message hold."""

    def __init__(self, structure: Structure) -> None:
        self.visible: list[str] = []
        self.hidden: list[str] = []
        self.hosts: list[str] = []
        self.parts: list[str] = []
        self.signs: set[str] = set()
        content_left, self._markup_left = MAX_CONTENT, MAX_MARKUP
        # Attached text goes last, so that it cannot use up the limits before what the reader sees first.
        for part in sorted(structure.leaves, key=_is_attachment):
            self.parts.append(part.media_type)
            if (_is_attachment(part) or not part.media_type.startswith("text/")) and (name := part.filename):
                self.parts.append(name[-_MAX_HEADER:])
                self.signs.add("attachment-" + name.rpartition(".")[2].strip().lower()[:8])
            if part.media_type.startswith("text/") and part not in structure.spare and content_left > 0:
                charset = part.parameter("content-type", "charset")
                self.parts.append(charset[:40])
                text = to_text(part.content(content_left), charset)
                content_left -= part.body_end - part.body_start
                if part.media_type == "text/html":
                    self._add_html(text)
                else:
                    self.visible.append(text)

    def _add_html(self, source: str) -> None:
        page = read_html(source, self._markup_left)
        self._markup_left -= page.size if page.size <= self._markup_left else 0
        self.visible.append(page.visible)
        self.hidden.append(page.hidden)
        links = page.links[:_MAX_LINKS]
        self.hosts += _URL.findall(" ".join([address for address, _ in links] + page.pictures[:_MAX_LINKS]))
        self.parts += page.markup
        self.signs.update(link_signs(links))


def _is_attachment(part: Entity) -> bool:
    return part.first.get("content-disposition", "")[:10].lower() == "attachment"
