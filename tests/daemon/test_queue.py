import subprocess
import sys

SCRIPT = """
import os
vars(os).pop("memfd_create", None)
from spamfilter.daemon.queue import LessonQueue
queue = LessonQueue()
(ready_reader, ready_writer), (exit_reader, exit_writer) = os.pipe(), os.pipe()
if not os.fork():
    os.close(exit_writer)
    os.write(ready_writer, b".")
    os.read(exit_reader, 1)
    os._exit(0)
os.read(ready_reader, 1)
print(queue.has_senders())
os.close(exit_writer)
os.wait()
print(queue.has_senders())
"""


def test_queue_tracks_senders_without_memfd_create():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=60)
    assert result.stdout.split() == ["True", "False"], result.stderr
