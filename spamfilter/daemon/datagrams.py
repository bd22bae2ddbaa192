"""A queue between forked processes. Each item is one datagram, so senders need no lock and may die at any time."""

import pickle
import select
import socket
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")

_LARGEST = 200_000  # bytes: a datagram's limit under Linux's defaults
_MOST_TAKEN = 200


class Datagrams(Generic[Item]):
    """Make it before forking. It outlives any one reader."""

    def __init__(self) -> None:
        self._in, self._out = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._in.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)

    def fileno(self) -> int:
        return self._out.fileno()

    def send(self, item: Item, patience: float = 0) -> bool:
        """False if there is no room within `patience` seconds."""
        packet = pickle.dumps(item)
        if patience:
            room = select.poll()
            room.register(self._in, select.POLLOUT)
            room.poll(1000 * patience)
        try:
            return len(packet) <= _LARGEST and bool(self._in.send(packet, socket.MSG_DONTWAIT))
        except OSError:
            return False

    def has_capacity(self) -> bool:
        poller = select.poll()
        poller.register(self._in, select.POLLOUT)
        return bool(poller.poll(0))

    def take(self) -> list[Item]:
        items: list[Item] = []
        with suppress(BlockingIOError):
            while len(items) < _MOST_TAKEN:
                items.append(pickle.loads(self._out.recv(_LARGEST, socket.MSG_DONTWAIT)))
        return items
