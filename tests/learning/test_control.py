import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from spamfilter.control import socket_path
from tests.cli.commands import counts, log_odds
from tests.learning.rig import fresh, keeper_of, lessons
from tests.support.needs import require
from tests.support.product import run
from tests.support.smtp import wait_until

TELLING_IMPORTS = """
import sys
from spamfilter.cli import main
assert main() == 0
print({"numpy", "yaml"} & set(sys.modules) or "light")
"""
# The daemon's code is loaded first, since Python itself may lie where only root can read.
AS_NOBODY = """
import os, pkgutil, pwd, spamfilter, webencodings
from importlib import import_module
for module in pkgutil.walk_packages([spamfilter.__path__[0] + "/daemon"], "spamfilter.daemon."):
    import_module(module.name)
list(map(webencodings.lookup, webencodings.LABELS))
from spamfilter.cli import main
fork = os.fork
def fork_as_nobody():
    if not (pid := fork()):
        os.setgroups([]), os.setgid(pwd.getpwnam("nobody").pw_gid), os.setuid(pwd.getpwnam("nobody").pw_uid)
    return pid
os.fork = fork_as_nobody
main()
"""


def lightly(store, *arguments, stdin=b""):
    """The output of a command that has no configuration file and must load neither NumPy nor YAML."""
    env = os.environ | {"SPAMFILTER_CONFIG": "", "XDG_CONFIG_HOME": str(store)}
    command = [sys.executable, "-c", TELLING_IMPORTS, *arguments, "--store", store]
    done = subprocess.run(command, input=stdin, capture_output=True, env=env, check=True, timeout=60)
    assert done.stdout.endswith(b"light\n")
    return done.stdout.removesuffix(b"light\n"), done.stderr


def test_the_same_with_a_daemon_however_deep_its_store(serve, trained, tmp_path):
    deep = shutil.copytree(trained, tmp_path / ("deep" * 50))
    keeper_of(serve(store={"location": str(deep)}), deep)
    (folder := tmp_path / "mail").mkdir()
    for name, raw in {"a": fresh("spam"), "b": fresh("ham"), "empty": b""}.items():
        (folder / name).write_bytes(raw)
    for arguments in [("mark", "spam", folder), ("mark", "ham", folder), ("forget", folder / "a"), ("forget",)]:
        direct = run(*arguments, "--store", trained, stdin=(unknown := fresh("ham")))
        assert lightly(deep, *arguments, stdin=unknown) == (direct.stdout, direct.stderr)
    assert lessons(deep) == lessons(trained) == [("ham", "mark")]
    wait_until(lambda: log_odds(deep) == log_odds(trained), 20)


def test_root_marks_for_an_unprivileged_daemon(serve, trained, monkeypatch):
    require(os.geteuid() == 0, "needs root")
    owner = pwd.getpwnam("nobody")[2:4]
    with tempfile.TemporaryDirectory() as folder:  # pytest's are closed to other users
        store = shutil.copytree(trained, Path(folder), dirs_exist_ok=True)
        for path in (store, *store.iterdir()):
            os.chown(path, *owner)
        monkeypatch.setattr("tests.support.product.COMMAND", [sys.executable, "-c", AS_NOBODY])
        with serve(store={"location": folder}) as daemon:
            wait_until((store / "control.sock").exists)
            assert lightly(store, "mark", "ham", stdin=fresh("spam"))[0].startswith(b"ham: 1 learned")
            assert {path.stat().st_uid for path in store.iterdir()} == {owner[0]}
            assert " error " not in daemon.log


def test_mark_falls_back_while_the_store_is_away(serve, trained, tmp_path):
    daemon = serve()
    keeper_of(daemon, trained)
    moved = trained.rename(tmp_path / "moved")
    daemon.wait_for("is gone")
    run("mark", "spam", "--store", moved, stdin=fresh("spam"))
    assert counts(moved) == (100, 101)
    run("mark", "spam", "--store", trained, stdin=fresh("spam"), status=66)


def connected(store):
    client = socket.socket(socket.AF_UNIX)
    with socket_path(store) as path:
        client.connect(path)
    return client


def test_bad_requests_get_an_error_while_others_go_on(serve, trained):
    keeper_of(daemon := serve(), trained)
    good = {"label": "spam", "teacher": ["mark", "ann", ""], "sizes": [2]}
    faults = [{"label": "x"}, {"teacher": ["auto-trap", "", ""]}, {"teacher": ["mark", "", "\n"]}]
    faults += [{"sizes": sizes} for sizes in ([3], [-1], [1 << 40], ["2"], None)]

    @given(st.binary() | st.sampled_from([b"[" * 9999, *(json.dumps(good | fault).encode() for fault in faults)]))
    def refused(line):
        with connected(trained) as client:
            client.sendall(line + b"\nab")
            client.shutdown(socket.SHUT_WR)
            assert "error" in json.loads(client.recv(4096))

    with connected(trained):  # it says nothing
        refused()
        lightly(trained, "mark", "spam", stdin=fresh("spam"))
    assert lessons(trained) == [("spam", "mark")]
    assert " error " not in daemon.log
