"""Faults of the host for benchmarks.faults: a suspended writer, a full disk and a stalled log reader."""

import errno
import os
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

from tests.support.product import COMMAND, HAM, SPAM, Daemon, run
from tests.support.smtp import wait_until

TMPFS_SIZE = "64m"
START_TIMEOUT_SECONDS = 30


@contextmanager
def mount_tmpfs(directory):
    directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={TMPFS_SIZE},mode=700", "tmpfs", directory], check=True)
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


class Trainer:
    """Each run swaps the labels, which changes the whole model and leaves the store's size alone."""

    def __init__(self, config):
        self._arguments = (
            ["train", "--config", str(config), "--ham", str(ham), "--spam", str(spam)]
            for ham, spam in cycle([(HAM, SPAM), (SPAM, HAM)])
        )

    def train(self, expected_status=0):
        return run(*next(self._arguments), status=expected_status)

    @contextmanager
    def suspend(self, skipped_samples):
        """Suspend a `train` once it has been seen to hold the lock `skipped_samples` times, and resume it on exit."""
        while True:
            with subprocess.Popen([*COMMAND, *next(self._arguments)], stdout=subprocess.DEVNULL) as process:
                try:
                    if is_suspended := _suspend_with_lock(process, skipped_samples):
                        yield
                finally:
                    process.send_signal(signal.SIGCONT)
            assert process.returncode == 0, f"train exited with status {process.returncode}"
            if is_suspended:
                return
            skipped_samples //= 2


def _suspend_with_lock(process, skipped_samples):
    """Return False if `process` exits first."""
    while process.poll() is None:
        if _holds_lock(process.pid) and (skipped_samples := skipped_samples - 1) < 0:
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if _holds_lock(process.pid):
                return True
            process.send_signal(signal.SIGCONT)
        time.sleep(0.001)
    return False


def _holds_lock(pid):
    return re.search(rf"^\d+: FLOCK +\w+ +WRITE +{pid} ", Path("/proc/locks").read_text(), re.M)


@contextmanager
def fill_disk(directory):
    """Keep the file system of `directory` full: space that another process frees is used up again."""
    stop = threading.Event()

    def use_free_space():
        try:
            while filler.write(bytes(65536)):
                pass
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def refill():
        while not stop.wait(0.005):
            use_free_space()

    with (directory / "filler").open("wb", buffering=0) as filler:
        use_free_space()
        (thread := threading.Thread(target=refill)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            (directory / "filler").unlink()


class LogPipe:
    """A pipe whose reader can be stalled. It outlives each daemon, as a log collector does."""

    def __init__(self):
        self._read_end, self.write_end = os.pipe()
        self._is_reading, self.lines = threading.Event(), []
        self._is_reading.set()
        threading.Thread(target=self._read_lines, daemon=True).start()

    def _read_lines(self):
        for line in os.fdopen(self._read_end):
            self._is_reading.wait()
            if " info scored " not in line:
                self.lines.append(line)

    @contextmanager
    def stall(self):
        self._is_reading.clear()
        try:
            yield
        finally:
            self._is_reading.set()

    def count_dropped_lines(self):
        return sum(map(int, re.findall(r"log lines dropped count=(\d+)", "".join(self.lines))))


class PipedDaemon(Daemon):
    """A Daemon that logs to a LogPipe. It is ready once it sends a greeting, since its log may be stalled."""

    def __init__(self, config, address, log_pipe, env):
        self.address, self._log_pipe = address, log_pipe
        command = [*COMMAND, "serve", "--config", config]
        self.process = subprocess.Popen(command, stderr=log_pipe.write_end, start_new_session=True, env=env)
        try:
            wait_until(self._sends_greeting, START_TIMEOUT_SECONDS)
        except BaseException:
            self.kill()
            raise

    def _sends_greeting(self):
        assert self.process.poll() is None, "".join(self._log_pipe.lines[-5:])
        with suppress(OSError), socket.create_connection((self.address.host, self.address.port), 1) as connection:
            return connection.recv(3) == b"220"

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise
