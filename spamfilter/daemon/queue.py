"""Lessons on their way from the workers to the keeper. A worker never waits for the store."""

import fcntl
import os
from typing import NamedTuple

from spamfilter.daemon.datagrams import Datagrams
from spamfilter.engine.reading import Specimen, abridged
from spamfilter.engine.teacher import Teacher


class Task(NamedTuple):
    specimen: Specimen
    label: str
    teacher: Teacher


class LessonQueue(Datagrams[Task]):
    """Each child counts as a sender until it ends or leaves."""

    def __init__(self) -> None:
        super().__init__()
        # Each sender holds a shared lock, which ends with its process. Locking a socket's inode needs no disk.
        self._senders = self._in
        os.register_at_fork(after_in_child=lambda: fcntl.lockf(self._senders, fcntl.LOCK_SH))

    def leave(self) -> None:
        fcntl.lockf(self._senders, fcntl.LOCK_UN)

    def has_senders(self) -> bool:
        """Ask only after leaving."""
        try:
            fcntl.lockf(self._senders, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return True
        self.leave()
        return False

    def put(self, task: Task, patience: float = 0) -> bool:
        return self.send(task._replace(specimen=abridged(task.specimen)), patience)
