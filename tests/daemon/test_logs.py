import fcntl
import json
import os
import pty
import re
import select
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from spamfilter import Filter
from spamfilter.errors import cause_of
from tests.daemon.service import A_HAM
from tests.support.product import COMMAND, free_address
from tests.support.smtp import Client, Sink, wait_until

SECRET = "confidential text"
FAULTY_SCORING = f"""
from spamfilter.message.entity import Entity
def raise_error(*_, **__):
    raise ValueError({SECRET!r})
Entity.__init__ = raise_error
"""
FLOOD = """
import os, sys, time
from spamfilter.daemon import logs
logs.start("json")
for row_index in range(3):
    if not os.fork():
        logs.select_counter(row_index)
        for _ in range(50):
            logs.events("scored", [{"padding": "x" * 300}] * 20)
        os._exit(0)
for _ in range(3):
    os.wait()
print(logs.get_dropped_line_count(), flush=True)
while not sys.stdin.readline() == "":
    logs.report_dropped_lines()
"""


def open_unix_sockets():
    return [end.detach() for end in socket.socketpair()]


def open_tcp_sockets():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        writer = socket.create_connection(listener.getsockname())
        writer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        return listener.accept()[0].detach(), writer.detach()


@pytest.fixture(params=[os.pipe, open_unix_sockets, pty.openpty, open_tcp_sockets], ids=lambda opener: opener.__name__)
def log_channel(request):
    """The read and write descriptors of one kind of log destination."""
    descriptors = request.param()
    yield descriptors
    for descriptor in descriptors:
        os.close(descriptor)


def read_available(descriptor):
    output = b""
    while select.select([descriptor], [], [], 0.05)[0]:
        output += os.read(descriptor, 65536)
    return output


def run_script(script, **options):
    source = f"import logging, sys, threading\nfrom spamfilter.daemon import logs\nlogs.start('json')\n{script}"
    return subprocess.run([sys.executable, "-c", source], timeout=60, check=True, **options)


def test_stalled_reader_gets_only_whole_lines_and_the_exact_dropped_count(log_channel):
    read_end, write_end = log_channel
    output = bytearray()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": write_end}
    with subprocess.Popen([sys.executable, "-c", FLOOD], bufsize=0, **pipes) as process:

        def has_report():
            process.stdin.write(b"\n")
            output.extend(read_available(read_end))
            return b"log lines dropped" in output and output.endswith(b"\n")

        try:
            assert select.select([process.stdout], [], [], 60)[0], "the writers are blocked"
            dropped_count = int(process.stdout.readline())
            assert not fcntl.fcntl(write_end, fcntl.F_GETFL) & os.O_NONBLOCK
            wait_until(has_report, 30)
        finally:
            process.kill()
    *scored, report = map(json.loads, output.splitlines())
    assert 0 < report["count"] == dropped_count == 3000 - len(scored)


def test_daemon_starts_relays_and_stops_while_the_log_is_stalled(trained):
    read_end, write_end = os.pipe()
    os.write(write_end, b"\n" * fcntl.fcntl(write_end, fcntl.F_GETPIPE_SZ))
    address, output = free_address(), bytearray()

    def send_message():
        with suppress(ConnectionRefusedError), Client(address, timeout=10) as client:
            return client.send(A_HAM).startswith("250")

    def has_report():
        output.extend(read_available(read_end))
        return b"warning log lines dropped count=" in output

    with Sink() as sink:
        arguments = ["--store", trained, "--listen", address, "--relay", sink.address, "--workers", 1]
        arguments += ["--console", free_address()]
        with subprocess.Popen([*COMMAND, "serve", *map(str, arguments)], stderr=write_end) as process:
            try:
                wait_until(send_message, 60)
                assert b"X-Spam-Verdict: ham" in sink.messages[0].data
                wait_until(has_report, 30)
                with open(f"/proc/self/fd/{write_end}", "wb", 0, opener=open_nonblocking) as pipe:
                    while pipe.write(b"\n"):
                        pass
                process.terminate()
                assert process.wait(30) == 0
            finally:
                os.close(read_end)
                os.close(write_end)
                process.terminate()


def open_nonblocking(path, flags):
    return os.open(path, flags | os.O_NONBLOCK)


def test_full_log_file_ends_with_a_whole_line(tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
logs.events("scored", [{}] * 100)
print(logs.get_dropped_line_count())
"""
    with (tmp_path / "log").open("wb") as log_file:
        dropped_count = int(run_script(script, stdout=subprocess.PIPE, stderr=log_file).stdout)
    events = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert 0 < len(events) == 100 - dropped_count


def test_oversized_event_is_truncated_to_valid_json():
    line = run_script("logs.events('é' * 9000, [{'id': 'x' * 9000, 'bytes': 5}])", capture_output=True).stderr
    assert len(line) <= select.PIPE_BUF
    assert json.loads(line)["bytes"] == 5


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_internal_error_logs_frames_without_exception_text(serve, tmp_path, log_format):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_SCORING)
    python_path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    daemon = serve(env={"PYTHONPATH": python_path}, daemon={"workers": 1, "log_format": log_format})
    daemon.send()
    assert re.search(r"ValueError at \S+sitecustomize.py:4 in raise_error( < \S+\.py:\d+ in \S+){2}", daemon.log)
    assert SECRET not in daemon.log


@pytest.mark.parametrize(
    "trigger",
    [
        "threading.Thread(target=convert, args=[secret]).start()",
        "type('Finalized', (), {'__del__': lambda _: convert(secret)})()",
        "import asyncio; loop = asyncio.new_event_loop(); loop.call_soon(convert, secret)\n"
        "loop.run_until_complete(asyncio.sleep(0)); loop.close()",
    ],
    ids=["thread", "finalizer", "callback"],
)
def test_uncaught_exception_logs_frames_without_exception_text(trigger):
    script = f"secret = {SECRET!r}\ndef convert(text): int(text)\n{trigger}"
    event = json.loads(run_script(script, capture_output=True).stderr)["event"]
    assert re.search(r"ValueError at <string>:\d+ in convert < ", event)
    assert SECRET not in event


def test_library_logs_frames_without_exception_text(trained, monkeypatch, caplog):
    from spamfilter.message.entity import Entity

    with Filter.open(trained) as spam_filter:
        monkeypatch.setattr(Entity, "__init__", lambda *_, **__: int(SECRET))
        assert spam_filter.classify(A_HAM).verdict == "error"
    assert re.search(r"ValueError at \S+test_logs.py:\d+ in <lambda> < \S+\.py:\d+ in ", caplog.text)
    assert SECRET not in caplog.text


def test_cause_of_includes_chained_exceptions_and_bounds_deep_stacks():
    def recurse():
        recurse()

    with pytest.raises(KeyError) as raised:
        try:
            recurse()
        except RecursionError as error:
            raise KeyError(SECRET) from error
    description = cause_of(raised.value)
    assert re.fullmatch(r"KeyError at .*, caused by RecursionError at .* < \d+ more frames < .*", description)
    assert len(description) < 2000
