"""List lessons, take them back, and delete a user's."""

import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from spamfilter.errors import UsageError
from spamfilter.store.database import Database
from spamfilter.store.ledger import PAGE, Ledger
from spamfilter.store.lessons import ACCEPTED, ACTIVE, CANDIDATE, DEAD, NO_USER, REPLACED, RecordHeader
from spamfilter.store.schema import AUTOMATIC, CONTRADICTED, IN_SHARED_BY_END_USER
from spamfilter.store.store import Store
from spamfilter.store.upkeep import purging

ALL_AUTOMATIC = "auto"  # in place of a source
_TURN_SECONDS = 0.002  # between transactions: the store's lock has no queue
_FOLLOWING_SECONDS = 1


class User(NamedTuple):
    scope: str
    is_called: Callable[[str], bool]  # a teacher's name is kept as it was spelled


class Selection(NamedTuple):
    """The lessons that meet all that is given."""

    ids: Sequence[int] = ()
    sources: Sequence[str] = ()
    user: User | None = None  # taught by or for
    since: float | None = None
    until: float | None = None
    only_contradicted: bool = False


class Entry(NamedTuple):
    id: int
    time: float
    label: str
    actor: str
    scope: str
    source: str
    message_id: str
    standing: int
    in_force: bool


class Undone(NamedTuple):
    lessons: int
    reinstated: int


class Condition(NamedTuple):
    sql: str
    values: Sequence[object]


def history(store: Store, selection: Selection, most: int) -> Iterator[Entry]:
    """Newest first."""
    database, below = store.ledger.database, store.ledger.head().sequence + 1
    sql, values = _condition(database, selection)
    query = (
        f"SELECT {', '.join(Entry._fields[:-1])}, state FROM lessons WHERE id < ? AND {sql} ORDER BY id DESC LIMIT ?"
    )
    while rows := database.run(query, [below, *values, min(most, PAGE)]):
        yield from (Entry._make([*row, state == ACTIVE]) for *row, state in rows)
        below, most = rows[-1][0], most - len(rows)


def undo(store: Store, selection: Selection, dry_run: bool = False) -> Undone:
    """Where a lesson in force goes, the newest that is left under it comes back."""
    _require_filter(selection, "undo")
    condition = _condition(store.ledger.database, selection)
    return _forecast(store.ledger.database, condition) if dry_run else _take_back(store, condition)


def confirm_labels(store: Store, selection: Selection) -> int:
    """Give the selected end users' labels the administrator's authority. Return their number."""
    _require_filter(selection, "confirm")
    sql, values = _condition(store.ledger.database, selection)

    def confirm_page(ledger: Ledger, records: list[RecordHeader]) -> None:
        ledger.edit_records([record._replace(user_hash=NO_USER, standing=ACCEPTED) for record in records])

    condition = Condition(f"{sql} AND {IN_SHARED_BY_END_USER} AND state != {REPLACED}", values)
    return _edit_in_pages(store, condition, confirm_page)


def _require_filter(selection: Selection, command: str) -> None:
    if selection._replace(ids=tuple(selection.ids), sources=tuple(selection.sources)) == Selection():
        filters = "an id from `history`, --source, --user, --since, --until or --contradicted"
        raise UsageError(f"nothing was chosen to {command}; give {filters}")


def delete_user(store: Store, user: User) -> tuple[int, int]:
    """Returns how many lessons of their own went, and how many others lost their name."""
    database = store.ledger.database
    sql, names = _naming(database, "scope", user)  # a model from before users.local_domains has the whole address
    own = _take_back(store, Condition(f"state != {DEAD} AND {sql}", names)).lessons
    sql, names = _naming(database, "actor", user)
    pseudonym = 1 + secrets.randbits(62)  # The labels stay one user's, and stay limited.
    with store.writing() as ledger:
        records = ledger.find_headers(f"{sql} AND {IN_SHARED_BY_END_USER}", names)
        ledger.update_records((record, record._replace(user_hash=pseudonym)) for record in records)
        for scope in ledger.fits.find_scopes("scope != ''"):
            if user.is_called(scope):
                ledger.fits.delete_scope(scope)
        ((shared,),) = database.run(f"SELECT count(*) FROM lessons WHERE state != {DEAD} AND {sql}", names)
        database.run(f"UPDATE lessons SET actor = '' WHERE {sql}", names)
    before = math.inf
    if database.shared:  # a node that has not followed a change by the time it is purged rebuilds its views
        before = time.time()
        time.sleep(_FOLLOWING_SECONDS)
    for _ in purging(store, before):
        time.sleep(_TURN_SECONDS)
    store.scrub()
    return own, shared


def _naming(database: Database, column: str, user: User) -> Condition:
    names = [name for (name,) in database.run(f"SELECT DISTINCT {column} FROM lessons") if user.is_called(name)]
    return _among(column, names)


def _among(column: str, values: Sequence[object]) -> Condition:
    return Condition(f"{column} IN ({', '.join('?' * len(values))})" if values else "FALSE", values)


def _either(first: Condition, second: Condition) -> Condition:
    return Condition(f"({first.sql} OR {second.sql})", [*first.values, *second.values])


def _condition(database: Database, selection: Selection) -> Condition:
    parts = [Condition(f"state != {DEAD}", [])]
    if selection.ids:
        parts.append(_among("id", selection.ids))
    if selection.sources:
        automatic = Condition(AUTOMATIC if ALL_AUTOMATIC in selection.sources else "FALSE", [])
        parts.append(_either(_among("source", selection.sources), automatic))
    if selection.user:
        parts.append(_either(_among("scope", [selection.user.scope]), _naming(database, "actor", selection.user)))
    if selection.only_contradicted:
        parts.append(Condition(CONTRADICTED, []))
    for sql, moment in (("time >= ?", selection.since), ("time < ?", selection.until)):
        if moment is not None:
            parts.append(Condition(sql, [moment]))
    return Condition(" AND ".join(part.sql for part in parts), [value for part in parts for value in part.values])


def _forecast(database: Database, condition: Condition) -> Undone:
    sql, values = condition
    ((lessons, reinstated),) = database.run(
        f"SELECT count(*), count(*) FILTER (WHERE state = {ACTIVE} AND EXISTS (SELECT 1 FROM lessons "
        f"WHERE digest = chosen.digest AND scope = chosen.scope AND state IN ({REPLACED}, {CANDIDATE}) "
        f"AND NOT ({sql}))) "
        f"FROM lessons AS chosen WHERE {sql}",
        [*values, *values],
    )
    return Undone(lessons, reinstated)


def _take_back(store: Store, condition: Condition) -> Undone:
    """Oldest first, so that nothing comes back only to go again."""
    reinstated_count = 0

    def remove_page(ledger: Ledger, records: list[RecordHeader]) -> None:
        nonlocal reinstated_count
        ledger.remove_records(records)
        reinstated_count += sum(bool(ledger.get_stacks(r.scope, [r.digest])) for r in records if r.state == ACTIVE)

    removed_count = _edit_in_pages(store, condition, remove_page)
    return Undone(removed_count, reinstated_count)


def _edit_in_pages(store: Store, condition: Condition, edit: Callable[[Ledger, list[RecordHeader]], None]) -> int:
    """Call `edit` on the records that meet `condition`, one transaction a page, except those learned meanwhile.

    Return their number.
    """
    last_id, newest_id, count = 0, store.ledger.head().sequence, 0
    page = f"id IN (SELECT id FROM lessons WHERE id > ? AND id <= ? AND {condition.sql} ORDER BY id LIMIT {PAGE})"
    while True:
        with store.writing() as ledger:
            records = ledger.find_headers(page, [last_id, newest_id, *condition.values])
            edit(ledger, records)
        count += len(records)
        if len(records) < PAGE:
            return count
        last_id = records[-1].id
        time.sleep(_TURN_SECONDS)
