"""The daemon's first process. It handles no mail, so nothing that a message does can stop it."""

import gc
import logging
import os
import resource
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from spamfilter import __version__
from spamfilter.bulk.feed import cores
from spamfilter.console.secret import secret_of
from spamfilter.daemon import doors, keeper, logs, refitter, systemd
from spamfilter.daemon.board import ROWS, Board
from spamfilter.daemon.children import Children, Role
from spamfilter.daemon.console_process import CONSOLE_PATIENCE, ConsoleProcess
from spamfilter.daemon.feed import Feed
from spamfilter.daemon.lead import Lead
from spamfilter.daemon.listeners import Listeners, address_of
from spamfilter.daemon.observer import Observer
from spamfilter.daemon.queue import LessonQueue
from spamfilter.daemon.traffic import Traffic
from spamfilter.daemon.worker import Worker
from spamfilter.engine.autolearning import Pace
from spamfilter.errors import ConfigError, cause_of
from spamfilter.settings.location import Location
from spamfilter.settings.schema import Settings

log = logging.getLogger(__name__)

_MOST_WORKERS = ROWS // 4  # old workers keep their rows for minutes after a reload
_STOPPING_SECONDS = 120  # then whatever is still in flight is left with its sender
_SPARE_SECONDS = 10  # a worker is stuck once it is silent for this much longer than a scan may take
_COLLECT_AFTER = 700  # objects, as Python has it. Commands wait far longer, but each broken connection leaves a cycle.


class Supervisor:
    def __init__(self, load: Callable[[], Settings]) -> None:
        self._load = load
        self._listeners = Listeners(systemd.inherited_sockets(doors.DOORS))
        self._location: Location | None = None
        self._board, self._queue, self._pace = Board(), LessonQueue(), Pace()
        self._children, self._traffic = Children(self._board), Traffic(self._board)
        self._feed: Feed | None = None
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
        try:
            self._start(self._load())
            while not (received := self._pause()) & {signal.SIGTERM, signal.SIGINT}:
                if signal.SIGHUP in received:
                    self._reload()
                self._children.tend()
                self._traffic.catch_up()
        finally:
            self._listeners.close()
            self._stop()
        log.info("stopped", extra={"facts": {name: round(count) for name, count in self._board.totals().items()}})

    def _pause(self) -> set[int]:
        """Wait for signals, but not for long."""
        systemd.notify("WATCHDOG=1")
        return set(os.read(self._signals, 4096)) if select.select([self._signals], [], [], 0.5)[0] else set()

    def _start(self, settings: Settings) -> None:
        """All that can fail comes first, and leaves the running processes as they are."""
        workers = settings.daemon.workers or min(cores(), _MOST_WORKERS)
        if workers > _MOST_WORKERS:
            raise ConfigError(f"{workers} workers are too many; lower daemon.workers or --workers to {_MOST_WORKERS}")
        addresses = doors.addresses(settings)
        if self._location is None:
            logs.start(settings.daemon.log_format)
        location, advice = settings.store.locate(), ""
        if location != self._location:  # a store in use is the keeper's concern
            advice = keeper.prepare_store(settings)
        secret = secret_of(settings) if settings.console.listen else None
        sockets = self._listeners.arrange(addresses)
        self._location = location
        logs.start(settings.daemon.log_format)
        self._feed = (self._feed or Feed()) if secret and settings.console.recent_mail else None
        mail = {door: it for door, it in sockets.items() if door != doors.CONSOLE}
        web = [sockets[doors.CONSOLE]] if secret else []
        observer, lead = Observer(settings, self._queue, self._pace), Lead(workers, settings.limits.connections)
        crew = [Worker(settings, mail, observer, self._feed, lead, leads=not number) for number in range(workers)]
        patience = settings.limits.scan_seconds + _SPARE_SECONDS
        roles = [Role("worker", worker, patience, takes_mail=True, closes=web) for worker in crew]
        roles.append(Role("keeper", keeper.Keeper(settings, sockets.values(), self._queue), keeper.PATIENCE))
        refit = refitter.Refitter(settings, sockets.values(), self._queue)
        roles.append(Role("refitter", refit, refitter.HEARTBEAT_TIMEOUT_SECONDS))
        if secret:
            shared = self._queue, self._board, self._traffic, self._feed
            console = ConsoleProcess(settings, secret, web[0], *shared)
            roles.append(Role("console", console, CONSOLE_PATIENCE, closes=[*mail.values()]))
            console.announce()
        gc.freeze()  # so that the children go on sharing these pages
        gc.set_threshold(_COLLECT_AFTER)
        self._children.replace_all(roles)
        facts = {"version": __version__, **{door: str(address_of(it)) for door, it in sockets.items()}}
        log.info("listening", extra={"facts": facts | {"workers": workers, "store": location.name}})
        if advice:
            log.warning("mail is tagged `untrained` and passed on until you %s", advice)
        if settings.actions.reject_threshold is not None and not doors.can_reject(settings):
            log.warning("actions.reject_threshold has no effect: only the milter and a before-queue proxy can reject")
        systemd.notify("READY=1")

    def _reload(self) -> None:
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            self._start(self._load())
        except Exception as error:
            log.error("keeping the old configuration: %s", cause_of(error))
            systemd.notify("READY=1")

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        self._children.dismiss(signal.SIGTERM)
        deadline = time.monotonic() + _STOPPING_SECONDS
        while self._children:
            if signal.SIGINT in self._pause() or time.monotonic() > deadline:
                self._children.dismiss(signal.SIGKILL)
            self._children.tend()
