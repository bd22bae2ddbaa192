"""The supervisor's processes: start them, notice the dead and the stuck, and replace them."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NewType, NoReturn

from spamfilter.daemon import logs
from spamfilter.daemon.board import ROWS, Board, Row
from spamfilter.errors import cause_of

log = logging.getLogger(__name__)

Lifeline = NewType("Lifeline", int)  # a descriptor that turns readable when the supervisor dies
_HELD = {signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGINT}
_LEAST_LIFE_SECONDS = 1  # a child that dies at once is not replaced at once


@dataclass(frozen=True)
class Role:
    """`run` must beat its row at least every `patience` seconds, and call `accept_signals` once it is ready to."""

    name: str
    run: Callable[[Row, Lifeline], None]
    patience: float
    takes_mail: bool = False
    closes: Sequence[socket.socket] = ()  # others' listeners, whose ports it would keep busy


@dataclass
class _Child:
    role: Role
    row: int
    born: float
    wanted: bool = True


def accept_signals() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HELD)


class Children:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._running: dict[int, _Child] = {}
        self._due: list[tuple[float, Role]] = []
        self._lifeline, self._our_end = os.pipe()

    def __len__(self) -> int:
        return len(self._running)

    def replace_all(self, roles: list[Role]) -> None:
        self.dismiss(signal.SIGUSR1)
        self._due = [(0, role) for role in roles]
        self.tend()

    def dismiss(self, with_signal: signal.Signals) -> None:
        self._due = []
        for pid, child in self._running.items():
            child.wanted = False
            self._board.row(child.row).set_serving(False)
            os.kill(pid, with_signal)

    def tend(self) -> None:
        logs.report_dropped_lines()
        for pid, child in list(self._running.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            row = self._board.row(child.row)
            if ended:
                del self._running[pid]
                row.set_serving(False)
                if child.wanted:
                    row.count_restart()
                    code = os.waitstatus_to_exitcode(status)
                    log.error("%s %d ended with status %d; starting another", child.role.name, pid, code)
                    self._due.append((child.born + _LEAST_LIFE_SECONDS, child.role))
            elif row.silence > child.role.patience:
                log.error("%s %d is stuck; killing it", child.role.name, pid)
                os.kill(pid, signal.SIGKILL)
        due, self._due = self._due, []
        for when, role in due:
            if when > time.monotonic() or not self._start(role):
                self._due.append((when, role))

    def _start(self, role: Role) -> bool:
        free = set(range(ROWS)).difference(child.row for child in self._running.values())
        if not free:
            return False
        row = self._board.row(min(free))
        row.beat()
        signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)
        try:
            pid = os.fork() or self._become(role, min(free))
        except OSError as error:
            log.error("cannot start a %s: %s", role.name, error.strerror)
            return False
        finally:
            accept_signals()
        row.set_serving(role.takes_mail)
        self._running[pid] = _Child(role, min(free), time.monotonic())
        return True

    def _become(self, role: Role, row_index: int) -> NoReturn:
        try:
            logs.select_counter(row_index)
            os.close(self._our_end)
            for listener in role.closes:
                listener.close()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for meant_for_supervisor in (signal.SIGHUP, signal.SIGINT):  # a terminal sends them to the whole group
                signal.signal(meant_for_supervisor, signal.SIG_IGN)
            role.run(self._board.row(row_index), Lifeline(self._lifeline))
            os._exit(0)
        except BaseException as error:
            log.error("%s failed: %s", role.name, cause_of(error))
        finally:
            os._exit(1)
