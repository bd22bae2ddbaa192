"""The keeper: the one process of the daemon that keeps the ledger open. Its trouble never holds up mail.

It learns what workers and clients hand it, takes in what other nodes have learned, mends the views if a command was
killed while changing them, and follows a store that is put in place of another.
"""

import logging
import math
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from spamfilter.daemon.board import Row
from spamfilter.daemon.children import Lifeline, accept_signals
from spamfilter.daemon.control_server import ControlServer
from spamfilter.daemon.queue import LessonQueue, Task
from spamfilter.engine.learning import Labelled, learn
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.scanner import Scanner
from spamfilter.engine.status import status_of
from spamfilter.engine.teacher import Outcome, Teacher
from spamfilter.errors import LockTimeoutError, SpamfilterError, StoreError, TemporaryError
from spamfilter.settings.schema import Settings
from spamfilter.store import files
from spamfilter.store.lock import LOCK_TIMEOUT_SECONDS
from spamfilter.store.store import BRIEF_TIMEOUT_SECONDS, VIEW, Store, exists
from spamfilter.store.upkeep import Upkeep

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOCK_GRACE_SECONDS = 5  # Another writer may hold the lock this long before that is reported, or a stop gives up.
PATIENCE = math.inf  # rebuilding a large view takes minutes
_ROUND_SECONDS = 0.25
_LAST_ROUND_SECONDS = 0.02
_MOST_WAITING = 2000  # lessons held while the store is away; then the queue fills, and workers learn no more


def prepare_store(settings: Settings) -> str:
    """Before mail is taken. Returns what training it lacks. It fails only if there is no usable index, nor will be."""
    try:
        Scanner(settings).update_index(create=True, timeout_seconds=BRIEF_TIMEOUT_SECONDS)
    except TemporaryError:  # Another process is building the index, or a cluster's database is away.
        if (location := settings.store.locate()).url:
            with files.explained(location.folder):
                files.make_folder(location.folder, like_parent=True)  # for the console's secret
        return ""
    try:
        return status_of(settings, lock_timeout_seconds=BRIEF_TIMEOUT_SECONDS).advice
    except SpamfilterError:  # the keeper will say what is wrong
        return ""


def _retry_while_locked(operation: Callable[[], T], timeout_seconds: float) -> T:
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            return operation()
        except LockTimeoutError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_LAST_ROUND_SECONDS)  # Let the other threads use the store.


class Keeper:
    def __init__(self, settings: Settings, listeners: Iterable[socket.socket], queue: LessonQueue) -> None:
        self._settings, self._listeners, self._queue = settings, listeners, queue
        self._waiting: list[Task] = []
        self._using_store, self._taking = threading.Lock(), threading.Lock()
        self._ending = self._stopping = False
        self._complaint = ""
        self._last_success_time = time.monotonic()

    def __call__(self, row: Row, lifeline: Lifeline) -> None:
        self._row, self._last_success_time = row, time.monotonic()
        for listener in self._listeners:
            listener.close()
        self._queue.leave()
        signal.signal(signal.SIGTERM, self._end)
        signal.signal(signal.SIGUSR1, self._stop)
        accept_signals()
        threading.Thread(target=self._collect, daemon=True).start()
        while not self._stopping:
            try:
                self._keep(lifeline)
            except SpamfilterError as error:
                self._report_failure(error)
                self._wait(lifeline)
        self._take_last()
        while self._waiting and not self._ending and self._queue.put(self._waiting[0], patience=1):
            del self._waiting[0]  # for the next keeper
        if self._waiting:
            log.error("%d auto-learned or reported messages were not learned", len(self._waiting))
            row.count_dropped_training(len(self._waiting))

    def _report_failure(self, error: SpamfilterError) -> None:
        if isinstance(error, LockTimeoutError) and time.monotonic() - self._last_success_time < _LOCK_GRACE_SECONDS:
            return
        if str(error) != self._complaint:
            log.error("%s", error)
        self._complaint = str(error)
        self._row.set_store_failing(True)

    def _report_success(self) -> None:
        if self._complaint:
            log.info("the store is back")
        self._complaint, self._last_success_time = "", time.monotonic()
        self._row.set_store_failing(False)

    def _keep(self, lifeline: Lifeline) -> None:
        location = self._settings.store.locate()
        if not exists(location):  # making a new one would get in the way of whoever is moving another into place
            raise StoreError(f"the store {location.folder} is gone, so mail is tagged `untrained`; restore or train it")
        # An empty database may be about to get a dump, so only a node that has never seen it makes the tables.
        store = Store.open(self._settings, not (location.folder / VIEW).exists(), BRIEF_TIMEOUT_SECONDS)
        upkeep = Upkeep(store, self._settings)
        try:
            with closing(ControlServer(store.folder, partial(self._learn_for_client, store))) as control:
                while not (self._stopping or store.replaced):
                    control.reclaim()
                    try:
                        self._tend(store)
                        with self._using_store:
                            upkeep.step()
                        self._report_success()
                    except LockTimeoutError as error:
                        self._report_failure(error)
                    self._wait(lifeline, control)
            if self._stopping and not store.replaced:
                self._take_last()
                if self._waiting:
                    _retry_while_locked(partial(self._tend, store), _LOCK_GRACE_SECONDS)
                with self._using_store, suppress(SpamfilterError):
                    store.seal()
        finally:
            with self._using_store:
                upkeep.close()
                store.close()

    def _tend(self, store: Store) -> None:
        with self._using_store:
            store.follow()
        while tasks := self._waiting[:100]:
            lessons: dict[Teacher, list[Labelled]] = {}
            for specimen, label, teacher in tasks:
                lessons.setdefault(teacher, []).append((specimen, label))
            for teacher, batch in lessons.items():
                with self._using_store:
                    learn(store, batch, teacher, self._settings.scoring)
            del self._waiting[: len(tasks)]

    def _collect(self) -> None:
        """In a thread, so that the queue has room while the store is busy."""
        while select.select([self._queue], [], []):
            while len(self._waiting) >= _MOST_WAITING:
                time.sleep(_ROUND_SECONDS)
            with self._taking:
                if self._stopping:
                    return
                self._waiting += self._queue.take()

    def _take_last(self) -> None:
        """Once stopping, so that `_collect` takes no more. After a reload the rest is the next keeper's."""
        with self._taking:
            while self._ending and (tasks := self._queue.take()):
                self._waiting += tasks

    def _learn_for_client(self, store: Store, mail: list[bytes], label: str, teacher: Teacher) -> list[Outcome]:
        settings = self._settings
        batch = [(specimen_of(raw, settings.actions.subject_tag), label) for raw in mail]

        def learn_batch() -> list[Outcome]:
            with self._using_store:
                if not store.is_open or store.replaced:
                    raise ConnectionAbortedError
                return learn(store, batch, teacher, settings.scoring)

        return _retry_while_locked(learn_batch, LOCK_TIMEOUT_SECONDS)

    def _wait(self, lifeline: Lifeline, *controls: ControlServer) -> None:
        watched = [control.fileno() for control in controls] + ([] if self._ending else [lifeline])
        ready = select.select(watched, [], [], _LAST_ROUND_SECONDS if self._ending else _ROUND_SECONDS)[0]
        if lifeline in ready:
            self._end()
        if self._ending and not self._queue.has_senders():
            self._stop()
        for control in controls if ready else []:
            control.accept()

    def _end(self, *_: object) -> None:
        """The daemon is stopping, but workers may yet send lessons from the messages in flight."""
        self._ending = True

    def _stop(self, *_: object) -> None:
        self._stopping = True
