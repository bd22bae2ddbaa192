import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from spamfilter.daemon import doors
from spamfilter.daemon.listeners import Listeners
from spamfilter.errors import UnavailableError
from spamfilter.settings.address import Address
from spamfilter.settings.load import overridden
from spamfilter.settings.schema import Settings
from tests.console.rig import letter
from tests.daemon.service import A_HAM, A_SPAM, alive
from tests.support.product import run
from tests.support.smtp import Client, wait_until


def console_process(console):
    console.ask("/healthz")
    (pid,) = [pid for pid in console.children if "aiohttp" in Path(f"/proc/{pid}/maps").read_text()]
    return pid


def test_counts_are_summed_and_outlive_every_process(start):
    console = start(daemon={"workers": 2}, proxy={"placement": "before-queue"}, actions={"reject_threshold": 0.5})
    first, second = console.children[:2]
    for asleep, message in ((first, A_HAM), (second, A_SPAM)):
        os.kill(asleep, signal.SIGSTOP)
        console.send(message)
        os.kill(asleep, signal.SIGCONT)
    for pid in console.children:
        os.kill(pid, signal.SIGKILL)
    console.send(A_HAM)
    wait_until(lambda: console.metrics()["spamfilter_workers"] == 2)
    console.reload(daemon={"workers": 1})
    console.send(A_HAM)
    metrics = console.metrics()
    assert all(name.startswith("spamfilter_") for name in metrics)
    expected = {
        "messages_total ham": 3,
        "messages_total spam": 1,
        "rejected_total": 1,
        "restarts_total": 5,
        "workers": 1,
        "probability_bucket 0.5": 3,
        "probability_bucket +Inf": 4,
        "scan_seconds_count": 4,
        "scanned_bytes_total": 3 * len(A_HAM) + len(A_SPAM),
        "learned_messages spam": 100,
        "trained": 1,
    }
    assert {name: metrics[f"spamfilter_{name}"] for name in expected} == expected
    assert "example" not in console.ask("/metrics").text

    def charted():
        traffic = console.ask("/").text.partition("</figure>")[0]
        return sum(map(int, re.findall(r"<title>(\d+) ", traffic)))

    console.sign_in()
    wait_until(lambda: charted() == 4)


def test_health_fails_while_no_worker_answers(start):
    console = start(limits={"scan_seconds": 0.2})
    assert console.ask("/healthz").text == "ok: 1 worker is taking mail\n"
    worker = console.children[0]
    os.kill(worker, signal.SIGSTOP)
    wait_until(lambda: console.ask("/healthz").status == 503)
    assert "Mail is not being filtered No worker" in console.sign_in().reads("/")
    os.kill(worker, signal.SIGCONT)
    wait_until(lambda: console.ask("/healthz").status == 200)


def test_health_tells_an_untrained_store_from_a_lost_one(start, tmp_path):
    console = start(tmp_path / "new").sign_in()
    _, path = console.pass_through(letter())
    assert console.ask("/healthz").status == 200 and console.ask("/healthz").text.startswith("untrained")
    assert "Not trained yet" in console.reads("/") and "untrained" in console.reads(path)
    shutil.move(console.store, tmp_path / "moved")
    assert console.ask("/healthz").status == 503
    assert "There is no store" in console.reads("/")


def test_a_frozen_console_holds_up_no_mail(console):
    frozen = console_process(console)
    os.kill(frozen, signal.SIGSTOP)
    with Client(console.address) as client:  # far more than the feed holds
        replies = {client.send(letter(body=("word" * 200 + "\n") * 28))[:3] for _ in range(500)}
    os.kill(frozen, signal.SIGCONT)
    assert replies == {"250"} and console.metrics()["spamfilter_messages_total error"] == 0
    assert len(console.listed()) == 50


def test_a_reload_turns_it_off_and_frees_its_port(console):
    old = console_process(console)
    with Client(console.address):  # this keeps an old worker alive
        console.reload(console={})
        wait_until(lambda: not alive(old))
        socket.create_server((console.web.host, console.web.port)).close()
        console.deliver(letter())
    console.reload()
    assert console.sign_in().listed() == []


def test_the_console_alone_leaves_the_default_proxy_open_and_needs_its_own_port():
    settings = overridden(Settings(), "console", listen=Address("127.0.0.1", 8025))
    assert doors.addresses(settings) == {"proxy": doors.DEFAULT_PROXY, "console": settings.console.listen}
    assert b"both listen" in run("serve", "--console", doors.DEFAULT_PROXY, status=78).stderr


def test_the_daemon_imports_no_web_library_of_itself():
    code = "import sys, spamfilter.cli.serve; print({'aiohttp', 'jinja2', 'prometheus_client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"


def test_a_forbidden_low_port_gets_its_own_advice(monkeypatch):
    def forbid(*_, **__):  # root, and everyone in a container, may bind any port
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(socket, "create_server", forbid)
    with pytest.raises(UnavailableError, match="Permission denied; a port below 1024 needs root or CAP_NET_BIND"):
        Listeners({}).arrange({"spamd": Address("127.0.0.1", 783)})
