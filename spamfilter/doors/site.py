"""Who may connect to a worker, how long they may keep it waiting, and how it stops.

A client that runs out of time, or is idle at shutdown, makes `Visit.receive` raise TimeoutError.
"""

import asyncio
import logging
import math
import socket
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from spamfilter.doors.channel import BLOCK_SIZE, Channel
from spamfilter.doors.monitor import DeliveryMonitor
from spamfilter.policy.decision import Judge
from spamfilter.settings.schema import Settings

log = logging.getLogger(__name__)

Refusal = Literal["denied", "full", "stopping"]
Conversing = Callable[["Visit", Refusal | None], Awaitable[bytes]]  # a door's part; it returns the last reply

IDLE_PERIODS = 4  # all the waiting that one message may cost, in units of limits.idle_seconds
SLOWEST_BYTES_A_SECOND = 500  # content earns that time back at this rate, as with Postfix's smtpd_min_data_rate
STOPPING_SECONDS = 5.0  # the longest silence in the middle of a message at shutdown


class Site:
    """One for each worker, shared by its doors."""

    def __init__(self, settings: Settings, judge: Judge, monitor: DeliveryMonitor | None = None) -> None:
        self.monitor = monitor or DeliveryMonitor()
        self.settings = settings
        self.judge = judge
        self.stopping = False
        self._visits: dict[Visit, asyncio.Task[Any]] = {}

    @property
    def visitors(self) -> int:
        return len(self._visits)

    async def host(self, converse: Conversing, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One connection from start to end."""
        try:
            visit = Visit(self, reader, writer)
        except OSError:
            writer.transport.abort()
            return
        farewell = b""
        try:
            farewell = await converse(visit, self._admit(visit))
        finally:
            await visit.close(farewell)
            self._visits.pop(visit, None)

    def _admit(self, visit: "Visit") -> Refusal | None:
        if not self.settings.access.admits(visit.peer):
            log.warning("refused a connection from %s; to allow it, add its network to access.networks", visit.peer)
            return "denied"
        if self.stopping:
            return "stopping"
        if len(self._visits) >= self.settings.limits.connections:
            log.warning("refused a connection: %d are open; see limits.connections", len(self._visits))
            return "full"
        task = asyncio.current_task()
        assert task
        self._visits[visit] = task
        return None

    async def drain(self) -> None:
        """Send idle clients away, and return when the messages in flight have been answered."""
        self.stopping = True
        for visit in self._visits:
            visit.hurry()
        if self._visits:
            await asyncio.wait(self._visits.values())


class Visit(Channel):
    """A client's connection. The door keeps `busy` true while a message is in flight."""

    def __init__(self, site: Site, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__(reader, writer)
        self.site = site
        self.busy = False
        self.patience = 1  # the client's time runs this many times more slowly
        self._waited = 0.0
        name = writer.get_extra_info("peername")
        self.peer: str | None = None  # on a Unix socket
        if isinstance(name, tuple):
            self.peer = name[0]
            if isinstance(self.loop, asyncio.BaseEventLoop):  # uvloop always sets it
                writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        elif writer.get_extra_info("socket").family != socket.AF_UNIX:
            raise ConnectionResetError("the client left before its address was known")

    async def receive(self, read: Callable[[], Awaitable[bytes]]) -> bytes:
        """Call one of `reader`'s methods under the deadline, which a trickle of bytes does not move."""
        idle = self.site.settings.limits.idle_seconds
        seconds = self.patience * min(idle, IDLE_PERIODS * idle - self._waited)
        if self.site.stopping:
            seconds = min(seconds, STOPPING_SECONDS) if self.busy else 0
        if seconds <= 0:
            raise TimeoutError
        self.allow(seconds)
        start = self.deadline - seconds
        try:
            return await read()
        finally:
            self.deadline = math.inf
            self._waited += (self.loop.time() - start) / self.patience

    async def receive_block(self, wanted: bool = True) -> bytes:
        """The next piece of a message, which earns the client time if it is wanted. Raises EOFError at the end."""
        block = await self.receive(lambda: self.reader.read(BLOCK_SIZE))
        if not block:
            raise EOFError
        if wanted:
            self._waited = max(0, self._waited - len(block) / SLOWEST_BYTES_A_SECOND)
        return block

    def made_progress(self) -> None:
        """A whole message has arrived, so the client's time starts again."""
        self._waited = 0.0

    def hurry(self) -> None:
        grace = STOPPING_SECONDS if self.busy else 0
        if not self._sending and self.loop.time() + grace < self.deadline < math.inf:
            self.allow(grace)
