"""Reported messages that a worker holds while the training queue is full. Nothing here blocks the event loop."""

import asyncio
import logging
from collections import deque

from spamfilter.daemon.board import Row
from spamfilter.daemon.queue import LessonQueue, Task
from spamfilter.engine.reading import abridged

log = logging.getLogger(__name__)

MAX_BACKLOG_TASKS = 1000
RETRY_SECONDS = 0.05
CLOSE_TIMEOUT_SECONDS = 3.0


class Backlog:
    def __init__(self, queue: LessonQueue, row: Row) -> None:
        self._queue, self._row = queue, row
        self._tasks: deque[Task] = deque()
        self._retry: asyncio.Task[None] | None = None

    def put(self, task: Task) -> bool:
        """Queue `task` now or later, in order. Return False, and count it as dropped, if the backlog is full."""
        if not self._tasks and self._queue.put(task):
            return True
        if len(self._tasks) >= MAX_BACKLOG_TASKS:
            self._row.count_dropped_training()
            return False
        if not self._retry or self._retry.done():
            self._retry = asyncio.create_task(self._flush_tasks())
        self._tasks.append(task._replace(specimen=abridged(task.specimen)))
        return True

    async def close(self) -> None:
        """Wait up to CLOSE_TIMEOUT_SECONDS for the queue, then drop the remaining tasks."""
        if self._retry and self._tasks:
            await asyncio.wait([self._retry], timeout=CLOSE_TIMEOUT_SECONDS)
        if self._tasks:
            log.warning("dropped %d reported messages: the training queue is full at shutdown", len(self._tasks))
            self._row.count_dropped_training(len(self._tasks))
            self._tasks.clear()

    async def _flush_tasks(self) -> None:
        while self._tasks:
            had_capacity = self._queue.has_capacity()
            if self._queue.put(self._tasks[0]):
                self._tasks.popleft()
            elif had_capacity and self._queue.has_capacity():
                log.warning("dropped a reported message: it exceeds the training queue's datagram size")
                self._row.count_dropped_training()
                self._tasks.popleft()
            else:
                await asyncio.sleep(RETRY_SECONDS)
