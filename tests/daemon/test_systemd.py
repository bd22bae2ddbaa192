import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.daemon.service import A_HAM
from tests.support.needs import require
from tests.support.product import COMMAND, ROOT, free_address
from tests.support.smtp import Client, Sink, wait_until

UNITS = ROOT / "systemd"
SERVICE = (UNITS / "spamfilter.service").read_text()


def tool(name, *arguments):
    require(shutil.which(name), f"{name} is not installed")
    done = subprocess.run([name, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def setting(name):
    return re.search(f"^{name}=(.*)", SERVICE, re.M)[1].split()


@contextmanager
def started(*command):
    require(shutil.which(command[0]), f"{command[0]} is not installed")
    with subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)


def read_until(process, text):
    return next(line for line in process.stderr if text in line)


@pytest.mark.parametrize("abstract", [False, True])
def test_the_manager_is_told_each_state(serve, tmp_path, abstract):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * abstract + str(tmp_path / "notify"))
        manager.settimeout(10)
        daemon = serve(env={"NOTIFY_SOCKET": "@" * abstract + str(tmp_path / "notify")})
        states = iter(lambda: manager.recv(4096), b"")
        changes = (state for state in states if state != b"WATCHDOG=1")
        assert [next(states) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        for outcome, limits in [("listening", {"recipients": 5}), ("keeping the old", {"recipients": "many"})]:
            daemon.reload(outcome, limits=limits)
            assert re.fullmatch(rb"RELOADING=1\nMONOTONIC_USEC=\d+", next(changes))
            assert next(changes) == b"READY=1"
        daemon.process.terminate()
        assert next(changes) == b"STOPPING=1"


def activated(addresses, store, relay):
    serve = [*COMMAND, "serve", "--store", store, "--listen", free_address(), "--relay", relay, "--workers", 1]
    return started("systemd-socket-activate", "-ESPAMFILTER_CONFIG", *(f"-l{it}" for it in addresses), *serve)


def test_socket_activation(trained):
    address = free_address()
    with Sink() as sink, activated([address], trained, sink.address) as process:
        read_until(process, "Listening on")
        for _ in range(2):
            with Client(address, timeout=30) as client:
                assert client.send(A_HAM).startswith("250")
            assert f"proxy={address}" in read_until(process, " listening ")
            process.send_signal(signal.SIGHUP)


def test_a_second_socket_is_not_left_unanswered(trained):
    first, second = free_address(), free_address()
    with activated([first, second], trained, free_address()) as process:
        read_until(process, str(second))
        with socket.create_connection((first.host, first.port)):
            assert process.wait(30) == 78
        assert "two sockets" in process.stderr.read()


def test_the_units_verify(tmp_path):
    (tmp_path / "spamfilter.service").write_text(SERVICE.replace(setting("ExecStart")[0], sys.executable))
    shutil.copy(UNITS / "spamfilter.socket", tmp_path)
    assert "spamfilter" not in tool("systemd-analyze", "verify", *tmp_path.glob("spamfilter.*"))


def test_exposure_is_at_most_2():
    tool("systemd-analyze", "security", "--offline=true", "--threshold=20", UNITS / "spamfilter.service")


def test_sysusers_names_the_services_user(tmp_path):
    (tmp_path / "etc").mkdir()
    plan = tool("systemd-sysusers", "--dry-run", f"--root={tmp_path}", UNITS / "spamfilter.sysusers")
    assert re.search(f"Creating user '?{setting('User')[0]}", plan)


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", tool("systemd-analyze", "syscall-filter", name), re.M)
    return set().union(*map(system_calls, members))


def test_the_sandbox_allows_what_the_daemon_does(trained, tmp_path):
    address, trace = free_address(), tmp_path / "trace"
    (trained / "view").unlink()
    with Sink() as sink:
        serve = [*COMMAND, "serve", "--store", trained, "--listen", address, "--relay", f"localhost:{sink.port}"]
        with started("strace", "-fo", trace, *serve, "--workers", 1) as process:
            read_until(process, " listening ")
            with Client(address, timeout=30) as client:
                assert client.send(A_HAM + b"large enough for a temporary file\r\n" * 40_000).startswith("250")
            wait_until(lambda: not sink.open)
    text = trace.read_text()
    calls = set(re.findall(r"^\d+ +(\w+)\(", text, re.M))
    assert {"flock", "connect", "exit_group"} <= calls <= set().union(*map(system_calls, setting("SystemCallFilter")))
    assert set(re.findall(r" socket(?:pair)?\((\w+)", text)) <= set(setting("RestrictAddressFamilies"))
    # On Python 3.14, importing ctypes tries one such mapping, and works without it when the sandbox denies it.
    baseline = subprocess.run(["strace", sys.executable, "-c", "import ctypes"], capture_output=True, text=True).stderr
    writable_code = re.compile(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC")
    assert len(writable_code.findall(text)) == len(writable_code.findall(baseline))
