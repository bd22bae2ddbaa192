"""TELL: hand a lesson to the keeper. `remote` means services such as Razor, which we never report to."""

import asyncio
import time
from pathlib import Path

from spamfilter import control
from spamfilter.doors.site import Visit
from spamfilter.doors.spool import Spool
from spamfilter.engine.teacher import FORGET, LABELS, Teacher
from spamfilter.errors import DataError, TemporaryError, UnavailableError, printable
from spamfilter.spamd import replies
from spamfilter.spamd.request import ProtocolError, Request

_KEEPER_SECONDS = 3  # after a start or a reload, workers listen before the keeper does


async def tell(visit: Visit, request: Request, message: Spool) -> bytes:
    settings = visit.site.settings
    if not settings.spamd.allow_tell:
        raise UnavailableError("TELL is off; to let clients teach, set spamd.allow_tell")
    if (label := _label(request.headers)) is None:
        return replies.told()
    if not 0 < message.size <= control.MOST_BYTES:
        raise DataError(f"TELL takes 1 to {control.MOST_BYTES} bytes; for larger mail use `spamfilter mark`")
    scope = visit.site.judge.user_of(request.user)
    if settings.users.enabled and request.user and not scope:  # or the lesson would reach everyone
        raise DataError("the User header cannot name a user; give a login or an address")
    teacher = Teacher("spamd", printable(request.user[:320]) or visit.peer or "unix-socket", scope, is_end_user=True)
    if await _teach(settings.store.locate().folder, message, label, teacher) in ("already known", "not known"):
        return replies.told()
    return replies.told(b"DidRemove: local\r\n" if label == FORGET else b"DidSet: local\r\n")


async def _teach(folder: Path, message: Spool, label: str, teacher: Teacher) -> str:
    deadline = time.monotonic() + _KEEPER_SECONDS
    while time.monotonic() < deadline:
        # It is read in the thread, so that requests that wait for one hold no copy.
        if outcomes := await asyncio.to_thread(lambda: control.ask_to_learn(folder, [message.read()], label, teacher)):
            return outcomes[0]
        await asyncio.sleep(0.1)
    raise TemporaryError("the store is not taking lessons; see the daemon's log, and try again")


def _label(headers: dict[str, str]) -> str | None:
    """None if nothing is asked of the local store."""
    learn, forget = ("local" in headers.get(name, "").lower() for name in ("set", "remove"))
    if learn and forget:
        raise ProtocolError("Set and Remove both say local; send one of them")
    if not learn:
        return FORGET if forget else None
    if (label := headers.get("message-class", "").lower()) not in LABELS:
        raise ProtocolError("Set needs a class; send Message-class: spam or ham")
    return label
