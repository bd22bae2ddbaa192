"""How far each IMAP folder has been learned, kept in the store's folder.

A bookmark names the newest manual lesson at the time that it was saved, and holds only while the ledger has that
lesson. A new store lacks it, and so does one restored from an earlier backup.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from spamfilter.mailboxes.imap_account import Url
from spamfilter.settings.schema import Settings
from spamfilter.store import files
from spamfilter.store.schema import AUTOMATIC
from spamfilter.store.store import Store

FILE = "imap.json"


class Bookmark(NamedTuple):
    validity: int
    uid: int


def name_of(url: Url, label: str, scope: str) -> str:
    return hashlib.sha256(json.dumps([url.user, url.host, url.port, url.folder, label, scope]).encode()).hexdigest()


def load(settings: Settings, names: list[str]) -> dict[str, Bookmark]:
    if not os.path.lexists(settings.store.locate().folder / FILE):
        return {}
    found = {}
    with Store.open(settings) as store, store.writing(durable=False) as ledger:
        saved = _read(store)
        for name in names:
            match saved.get(name):
                case [int(validity), int(uid), str(digest), float(time)]:
                    lessons = ledger.database.run("SELECT digest FROM lessons WHERE time = ?", [time])
                    if digest in (each.hex() for (each,) in lessons):
                        found[name] = Bookmark(validity, uid)
    return found


def save(settings: Settings, bookmarks: Mapping[str, Bookmark]) -> None:
    """Call it once the lessons are durable. Losing the file only means reading the folders again."""
    newest = f"SELECT digest, time FROM lessons WHERE NOT {AUTOMATIC} ORDER BY id DESC LIMIT 1"
    with Store.open(settings) as store, store.writing(durable=False) as ledger:
        for digest, time in ledger.database.run(newest):
            saved = _read(store) | {name: [*bookmark, digest.hex(), time] for name, bookmark in bookmarks.items()}
            with files.replacing(store.folder / FILE) as descriptor, open(descriptor, "w", closefd=False) as file:
                json.dump(saved, file)


def _read(store: Store) -> dict[str, Any]:
    try:
        saved = json.loads((store.folder / FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return saved if isinstance(saved, dict) else {}
