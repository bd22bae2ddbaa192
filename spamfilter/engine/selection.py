"""Which lessons a person means, from what they typed."""

import re
import time
from collections.abc import Sequence
from datetime import datetime

from spamfilter.errors import UsageError
from spamfilter.policy.users import normalize_user, scope_of
from spamfilter.store.history import Selection, User

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MOST_IDS = 10_000


def selection_of(
    ids: Sequence[str] = (),
    sources: Sequence[str] = (),
    user: str = "",
    since: str = "",
    until: str = "",
    local_domains: Sequence[str] = (),
    only_contradicted: bool = False,
) -> Selection:
    if len(ids) > _MOST_IDS:
        raise UsageError(f"at most {_MOST_IDS} ids can be given at once; give fewer, or choose by source, user or time")
    for id_ in ids:
        if not re.fullmatch(r"[0-9]{1,18}", id_):
            raise UsageError(f"{id_[:80]!r} is not a lesson's id; give a number from the first column of `history`")
    for source in sources:
        if not re.fullmatch(r"[A-Za-z-]+", source):
            raise UsageError(f"{source[:80]!r} is not a source; give one that `history` shows, or `auto`")
    start, end = (_moment(text) if text else None for text in (since, until))
    if start is not None and end is not None and start >= end:
        raise UsageError(f"--since {since} is not before --until {until}; give an earlier start or a later end")
    named = user_named(user, local_domains) if user else None
    return Selection(
        [int(id_) for id_ in ids], [source.lower() for source in sources], named, start, end, only_contradicted
    )


def user_named(name: str, local_domains: Sequence[str] = ()) -> User:
    scope = scope_of(name, local_domains)
    return User(scope, lambda actor: normalize_user(actor, local_domains) == scope)


def _moment(text: str) -> float:
    if age := re.fullmatch(r"([0-9]{1,9})([smhdw])", text.lower()):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        return datetime.fromisoformat(text.upper()).timestamp()
    except (ValueError, OverflowError):
        advice = "give a date such as 2026-03-01, a time such as 2026-03-01T14:30, or an age such as 2h or 7d"
        raise UsageError(f"{text[:80]!r} is not a time; {advice}") from None
