import fcntl
import os
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from spamfilter.settings.address import Address
from spamfilter.store.store import LOCK
from tests.daemon.service import A_HAM, A_SPAM, alive
from tests.support.product import free_address, run
from tests.support.smtp import DROP, Client, Sink, stuffed, wait_until


def can_bind(address):
    try:
        socket.create_server((address.host, address.port)).close()
    except OSError:
        return False
    return True


def test_dead_children_are_replaced_while_clients_wait(serve):
    daemon = serve()
    for pid in daemon.children:
        os.kill(pid, signal.SIGKILL)
    daemon.wait_for("starting another", 2)
    assert daemon.verdict() == "spam"
    wait_until(lambda: len(daemon.children) == 3)


def test_a_stuck_worker_is_replaced(serve):
    daemon = serve(limits={"scan_seconds": 1})
    worker = daemon.children[0]
    os.kill(worker, signal.SIGSTOP)
    assert daemon.verdict(timeout=30) == "spam"
    assert f"worker {worker} is stuck" in daemon.log
    assert not alive(worker)


def test_a_killed_supervisor_frees_the_port_and_leaves_no_orphans(serve):
    daemon = serve(daemon={"workers": 2})
    children = daemon.children
    with Client(daemon.address) as client:
        client.begin()
        daemon.process.kill()
        wait_until(lambda: can_bind(daemon.address), 2)
        client.socket.sendall(stuffed(A_HAM))
        assert client.reply().startswith("250")
        wait_until(lambda: not any(map(alive, children)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_finishes_the_messages_in_flight(serve, number):
    daemon = serve()
    with Client(daemon.address) as busy, Client(daemon.address) as idle:
        busy.begin()
        os.killpg(daemon.process.pid, number)
        assert idle.reply().startswith("421 4.3.2")
        busy.socket.sendall(stuffed(A_HAM))
        assert busy.reply().startswith("250")
        assert daemon.process.wait(10) == 0
    assert daemon.sink.messages[0].data.endswith(A_HAM)


def test_reloads_under_load_defer_nothing(serve):
    daemon, done = serve(daemon={"workers": 2}), threading.Event()

    def load(messages_a_connection):
        replies = []
        while not done.is_set():
            with Client(daemon.address) as client:
                replies += [client.send(A_SPAM)[:3] for _ in range(messages_a_connection)]
        return replies

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(load, count) for count in (1, 1, 1, 50)]
        try:
            for turn in range(1, 6):
                wait_until(lambda turn=turn: len(daemon.sink.messages) > 40 * turn, 20)
                daemon.reload(actions={"subject_threshold": 0.99, "subject_tag": f"[{turn}]"})
                daemon.reload("keeping the old configuration", actions={"subject_treshold": 0.5})
        finally:
            done.set()
    replies = [reply for sender in senders for reply in sender.result()]
    assert replies == ["250"] * len(daemon.sink.messages)
    wait_until(lambda: len(daemon.children) == 4)
    assert b"Subject: [5] " in daemon.deliver(A_SPAM)
    assert "subject_treshold" in daemon.log


def test_a_reload_moves_the_port_unless_it_is_busy(serve):
    daemon = serve()
    daemon.reload("keeping the old configuration", proxy={"listen": str(daemon.sink.address), "relay": "127.0.0.1:1"})
    with Client(daemon.address) as earlier:
        old, daemon.address = daemon.address, free_address()
        daemon.reload()
        assert daemon.verdict() == "spam"
        wait_until(lambda: can_bind(old))
        assert earlier.send(A_HAM).startswith("250")


def test_a_locked_store_holds_up_neither_mail_nor_a_reload(serve, trained):
    daemon = serve()
    with (trained / LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        daemon.reload()
        assert daemon.verdict() == "spam"


def test_a_loop_is_seen_by_another_worker(serve):
    address = free_address()
    daemon = serve(address, proxy={"relay": f"localhost:{address.port}"})
    with Client(address) as client:
        daemon.reload()
        with Client(address):  # the first client's worker has retired, so only another can take the relay's call
            assert client.send(A_HAM).startswith("451 4.4.6")


def test_unix_sockets_outlive_a_reload_and_a_crash(serve, tmp_path):
    path = tmp_path / "in"
    with Sink(path=tmp_path / "out") as sink:
        options = {"listen": Address(path=str(path)), "proxy": {"relay": str(sink.address)}}
        first = serve(**options)
        assert first.send().startswith("250")
        assert b"another server" in run("serve", "--config", first.config, status=69).stderr
        children = first.children
        first.reload()
        wait_until(lambda: not any(map(alive, children)))
        assert first.send().startswith("250")
        children = first.children
        first.process.kill()
        wait_until(lambda: not any(map(alive, children)))
        second = serve(**options)
        assert second.send().startswith("250")
        assert len(sink.messages) == 3
    second.process.terminate()
    assert second.process.wait(10) == 0
    assert not path.exists()


def test_an_address_that_cannot_be_had_gives_one_line(trained):
    with Sink() as other:
        for listen, relay, status, cause in [
            (other.address, free_address(), 69, "Address already in use"),
            (f"unix:{trained}/no/socket", other.address, 69, "No such file or directory"),
            (other.address, other.address, 78, "relay to itself"),
        ]:
            done = run("serve", "--store", trained, "--listen", listen, "--relay", relay, status=status)
            (line,) = done.stderr.decode().splitlines()
            assert cause in line


def test_too_many_workers_are_refused_at_the_start_and_at_a_reload(serve):
    daemon = serve()
    children = daemon.children
    daemon.reload("257 workers are too many", daemon={"workers": 257})
    assert daemon.children == children
    assert b"257 workers are too many" in run("serve", "--config", daemon.config, status=os.EX_CONFIG).stderr


COUNT_LINKS = """
import gc, os, signal
def count(*_):
    os.write(2, b"links held: %d\\n" % sum(type(it).__name__ == "StreamWriter" for it in gc.get_objects()))
signal.signal(signal.SIGUSR2, count)
"""


def test_broken_connections_do_not_pile_up_in_memory(serve, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(COUNT_LINKS)
    daemon = serve(env={"PYTHONPATH": str(tmp_path)})
    daemon.sink.script["."] = DROP
    for _ in range(300):
        assert daemon.send().startswith("451")
    for child in daemon.children:
        os.kill(child, signal.SIGUSR2)
    daemon.wait_for("links held", len(daemon.children))
    assert max(map(int, re.findall(r"links held: (\d+)", daemon.log))) < 100
