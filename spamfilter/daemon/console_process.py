"""The console's process. It shares no lock and no event loop with the workers, so it cannot hold up mail."""

import asyncio
import logging
import signal
import socket
from dataclasses import dataclass
from ipaddress import ip_address

from spamfilter.console.figures import Figures
from spamfilter.console.secret import SignInSecret
from spamfilter.daemon import logs
from spamfilter.daemon.board import Board, Row
from spamfilter.daemon.children import Lifeline, accept_signals
from spamfilter.daemon.feed import Feed
from spamfilter.daemon.listeners import BACKLOG, address_of
from spamfilter.daemon.queue import LessonQueue
from spamfilter.daemon.traffic import Traffic
from spamfilter.settings.schema import Settings

log = logging.getLogger(__name__)

CONSOLE_PATIENCE = 60
_SPARE_SECONDS = 2  # a worker beats every second, unless it is scoring
_PARTING_SECONDS = 2


@dataclass(frozen=True)
class ConsoleProcess:
    settings: Settings
    secret: SignInSecret
    listener: socket.socket
    queue: LessonQueue
    board: Board
    traffic: Traffic
    feed: Feed | None

    def announce(self) -> None:
        address = address_of(self.listener)
        log.info("the console is at %s; sign in with the secret in %s", address, self.secret.place)
        if address.host and not ip_address(address.host).is_loopback:
            log.warning("the console speaks plain HTTP beyond loopback; reach it through SSH or a TLS proxy instead")

    def __call__(self, row: Row, lifeline: Lifeline) -> None:
        self.queue.leave()
        asyncio.new_event_loop().run_until_complete(self._serve(row, lifeline))  # `run` would wait for threads

    def _get_figures(self) -> Figures:
        figures = self.board.figures(self.settings.limits.scan_seconds + _SPARE_SECONDS)
        return figures._replace(dropped_log_line_count=logs.get_dropped_line_count())

    async def _serve(self, row: Row, lifeline: Lifeline) -> None:
        from aiohttp import web

        from spamfilter.console.app import application
        from spamfilter.console.recent import Recent

        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        recent, feed = Recent(self.settings.console.recent_seconds), self.feed
        app = application(self.settings, self.secret.text, recent, self._get_figures, self.traffic.minutes)

        def beat() -> None:
            row.beat()
            recent.expire()
            loop.call_later(1, beat)

        beat()
        if feed:
            loop.add_reader(feed, lambda: recent.extend(feed.take()))
        loop.add_reader(lifeline, stop.set)
        for number in (signal.SIGTERM, signal.SIGUSR1):
            loop.add_signal_handler(number, stop.set)
        accept_signals()
        logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # it would log every malformed request
        runner = web.AppRunner(
            app, access_log=None, keepalive_timeout=75, shutdown_timeout=_PARTING_SECONDS, auto_decompress=False
        )
        await runner.setup()
        await (site := web.SockSite(runner, self.listener, backlog=BACKLOG)).start()
        await stop.wait()
        loop.remove_reader(lifeline)
        if feed:
            loop.remove_reader(feed)  # the rest is the next console's
        await site.stop()
        await asyncio.sleep(0.2)  # for the request of a client that was just accepted
        await runner.cleanup()
