"""A worker: every door on one event loop. It reads the view and never writes to the store."""

import asyncio
import signal
import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import uvloop

from spamfilter.daemon.board import Row
from spamfilter.daemon.children import Lifeline, accept_signals
from spamfilter.daemon.doors import DOORS
from spamfilter.daemon.feed import Feed
from spamfilter.daemon.judge import WorkerJudge
from spamfilter.daemon.lead import Lead
from spamfilter.daemon.listeners import BACKLOG
from spamfilter.daemon.observer import Observer
from spamfilter.doors.site import Site
from spamfilter.settings.schema import Settings

_RETIRING_SECONDS = 330  # Postfix uses a connection for at most 300, and then ends it by itself


@dataclass(frozen=True)
class Worker:
    settings: Settings
    listeners: Mapping[str, socket.socket]
    observer: Observer
    feed: Feed | None
    lead: Lead
    leads: bool

    def __call__(self, row: Row, lifeline: Lifeline) -> None:
        self.observer.bind_row(row)
        judge = WorkerJudge(self.settings, row, self.observer, self.feed)
        uvloop.run(self._serve(Site(self.settings, judge, row), row, lifeline))

    async def _serve(self, site: Site, row: Row, lifeline: Lifeline) -> None:
        """SIGUSR1 retires it, as newer workers have taken over. SIGTERM, or the supervisor's death, stops it."""
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        accepting = loop.create_task(self._accept(site))

        def stop_now() -> None:
            loop.remove_reader(lifeline)
            accepting.cancel()
            stop.set()

        def beat() -> None:
            row.beat()
            loop.call_later(1, beat)

        beat()
        loop.add_reader(lifeline, stop_now)
        loop.add_signal_handler(signal.SIGTERM, stop_now)
        loop.add_signal_handler(signal.SIGUSR1, accepting.cancel)
        accept_signals()
        await asyncio.wait([accepting])
        for listener in self.listeners.values():
            listener.close()
        loop.call_later(_RETIRING_SECONDS, stop.set)
        while not stop.is_set():  # clients that are sent away would defer their mail
            await asyncio.sleep(0.1)  # first, as a connection that was just accepted is not counted yet
            if not site.visitors:
                break
        await site.drain()
        await self.observer.close()
        if not accepting.cancelled():
            accepting.result()

    async def _accept(self, site: Site) -> None:
        """Until it is cancelled."""
        loop = asyncio.get_running_loop()
        doors = {it: partial(self._greet, site, DOORS[door](site)) for door, it in self.listeners.items()}
        while True:
            if not self.leads:
                await self.lead.until_needed(doors)
            with ExitStack() as servers:
                for listener, door in doors.items():
                    servers.callback((await loop.create_server(door, sock=listener.dup(), backlog=BACKLOG)).close)
                await (self.lead.until_help_is_called() if self.leads else self.lead.until_spare())
            if self.leads:
                await self.lead.make_way()

    def _greet(self, site: Site, door: Callable[[], asyncio.BaseProtocol]) -> asyncio.BaseProtocol:
        if self.leads:
            self.lead.note_connection(site.visitors)
        return door()
