"""Faults of the host: a suspended writer, and a disk that is full or read-only."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.needs import require

SUSPENDING_WRITER = """
import os, signal, sys
from pathlib import Path
from spamfilter.settings.location import Location
from spamfilter.store.store import Store

with Store(Location(Path(sys.argv[1]))) as store, store.writing() as ledger:
    ledger.touch()
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@contextmanager
def suspend_writer(store):
    """Yield the id of a process that is suspended inside a write transaction."""
    # In our process group, the kernel would resume it if that group became orphaned.
    with subprocess.Popen([sys.executable, "-c", SUSPENDING_WRITER, store], start_new_session=True) as writer:
        try:
            assert os.waitid(os.P_PID, writer.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED
            yield writer.pid
        finally:
            writer.send_signal(signal.SIGCONT)


class Disk:
    """A small tmpfs, unmounted on exit."""

    def __init__(self, megabytes):
        require(os.geteuid() == 0, "needs root")
        self.path = Path(tempfile.mkdtemp(prefix="spamfilter-disk-"))
        done = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", self.path])
        if done.returncode:
            self.path.rmdir()
        require(done.returncode == 0, "needs the right to mount a tmpfs")

    def fill(self, free_bytes=0):
        with (self.path / "filler").open("wb", buffering=0) as filler:
            with suppress(OSError):
                while True:
                    filler.write(bytes(1 << 16))
            filler.truncate(filler.tell() - free_bytes)

    def free(self):
        (self.path / "filler").unlink()

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self.path], check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self.path.rmdir()
