"""The keeper's end of the control socket. Each client has a thread, so a slow one holds up no other."""

import errno
import json
import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from spamfilter.control import MOST_BYTES, MOST_MESSAGES, socket_path
from spamfilter.engine.teacher import FORGET, LABELS, Outcome, Teacher
from spamfilter.errors import DataError, SpamfilterError, cause_of, printable
from spamfilter.policy.users import scope_of
from spamfilter.settings.location import CONTROL_SOCKET
from spamfilter.store import files

log = logging.getLogger(__name__)

Learn = Callable[[list[bytes], str, Teacher], list[Outcome]]
_SOURCES = ("mark", "forget", "sa-learn", "spamd")
_MOST_CLIENTS = 32  # the rest find no daemon, and use the store themselves
_SECONDS = 30


class ControlServer:
    def __init__(self, folder: Path, learn: Learn) -> None:
        self._learn, self._places = learn, threading.BoundedSemaphore(_MOST_CLIENTS)
        self._path = folder / CONTROL_SOCKET
        self._listen()

    def _listen(self) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        folder, draft = self._path.parent, self._path.with_name(f".control-{os.getpid()}")
        with files.explained(folder), socket_path(folder, draft.name) as path:
            draft.unlink(missing_ok=True)
            self._listener.bind(path)
            files.share(draft)
            self._listener.listen(128)
            self._inode = draft.stat().st_ino
            draft.replace(self._path)  # that of a keeper that is retiring, or that was killed
        self._listener.setblocking(False)

    def reclaim(self) -> None:
        """Of several daemons with one folder, the last to start has the socket, and another takes it once that ends."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe, socket_path(self._path.parent) as path:
            probe.setblocking(False)
            if not self._has_path() and probe.connect_ex(path) in (errno.ENOENT, errno.ECONNREFUSED):
                self._listener.close()
                self._listen()

    def _has_path(self) -> bool:
        with suppress(OSError):
            return self._path.stat().st_ino == self._inode
        return False

    def fileno(self) -> int:
        return self._listener.fileno()

    def accept(self) -> None:
        with suppress(OSError):
            client = self._listener.accept()[0]
            if self._places.acquire(blocking=False):
                threading.Thread(target=self._serve, args=[client], daemon=True).start()
            else:
                client.close()

    def close(self) -> None:
        with suppress(OSError):
            if self._has_path():
                self._path.unlink()
        self._listener.close()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, client.makefile("rb") as request:
            client.settimeout(_SECONDS)
            try:
                reply: dict[str, object] = {"outcomes": self._learn(*_read(request))}
            except SpamfilterError as error:
                reply = {"error": str(error), "kind": type(error).__name__}
            except Exception as error:
                log.error("cannot learn for a client, which will use the store itself: %s", cause_of(error))
                return
            finally:
                self._places.release()
            client.sendall(json.dumps(reply).encode() + b"\n")


def _read(request: IO[bytes]) -> tuple[list[bytes], str, Teacher]:
    with suppress(ValueError, RecursionError, TimeoutError):
        match json.loads(request.readline(1 << 16)):
            case {
                "label": label,
                "teacher": [source, str(actor), str(scope), bool(is_end_user), False, False],
                "sizes": list(sizes),
            } if (
                label in (*LABELS, FORGET)
                and source in _SOURCES
                and all(isinstance(size, int) and size > 0 for size in sizes)
                and len(sizes) <= MOST_MESSAGES
                and sum(sizes) <= MOST_BYTES
            ):
                mail = [request.read(size) for size in sizes]
                if list(map(len, mail)) == sizes:
                    return mail, label, Teacher(source, printable(actor), scope_of(scope), is_end_user)
    raise DataError("the daemon cannot read the request; restart it if spamfilter was upgraded")
