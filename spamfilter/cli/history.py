import json
from argparse import ArgumentParser, Namespace
from datetime import datetime

from spamfilter.cli.parser import named, setting
from spamfilter.engine.selection import selection_of
from spamfilter.engine.status import open_for_reading
from spamfilter.errors import printable
from spamfilter.settings.load import load
from spamfilter.settings.schema import Settings
from spamfilter.store.history import Entry, Selection, history
from spamfilter.store.lessons import ACCEPTED, CATEGORIES, STANDING_NAMES

_LINE = "{:>8}  {:19}  {:5}  {:8}  {:13}  {:16}  {:16}  {}"


def add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="only these lessons")
    parser.add_argument("--source", action="append", help="only from this source; `auto` is all auto-learning")
    parser.add_argument("--user", metavar="NAME", type=named, help="only those taught by or for this user")
    parser.add_argument("--since", metavar="TIME", type=named, help="from an ISO date or time, or an age such as 2h")
    parser.add_argument("--until", metavar="TIME", type=named, help="before this time; a date means its start")
    parser.add_argument("--contradicted", action="store_true", help="only labels that the model contradicts")


def selected(args: Namespace, settings: Settings) -> Selection:
    times = args.since or "", args.until or ""
    return selection_of(
        args.ids, args.source or (), args.user or "", *times, settings.users.local_domains, args.contradicted
    )


def arguments(parser: ArgumentParser) -> None:
    add_filters(parser)
    parser.add_argument("--limit", metavar="N", type=setting(int), default=50, help="the newest N (default: 50)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(args: Namespace) -> None:
    settings = load(args.config, args.store)
    selection = selected(args, settings)
    with open_for_reading(settings) as store:
        if not args.json:
            print(_LINE.format("id", "when", "label", "state", "source", "by", "model", "Message-ID"))
        for entry in history(store, selection, args.limit):
            print(_as_json(entry) if args.json else _as_text(entry))


def _as_json(entry: Entry) -> str:
    facts = {
        "id": entry.id,
        "time": datetime.fromtimestamp(entry.time).astimezone().isoformat(),
        "label": entry.label,
        "in_force": entry.in_force,
        "standing": STANDING_NAMES[entry.standing],
        "source": entry.source,
        "by": entry.actor or None,
        "user": _user(entry),
        "message_id": entry.message_id or None,
    }
    return json.dumps(facts)


def _as_text(entry: Entry) -> str:
    when = datetime.fromtimestamp(entry.time).isoformat(timespec="seconds")
    texts = entry.source, entry.actor, _user(entry) or "(shared)", entry.message_id
    state = "in force" if entry.standing == ACCEPTED else STANDING_NAMES[entry.standing]
    if not entry.in_force:
        state = "replaced"
    return _LINE.format(entry.id, when, entry.label, state, *(printable(text) or "-" for text in texts))


def _user(entry: Entry) -> str | None:
    return None if entry.scope in ("", CATEGORIES) else entry.scope
