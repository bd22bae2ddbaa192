"""The daemon under the seccomp filters of its systemd unit."""

import os
import pwd
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from spamfilter.store import files
from spamfilter.store.overlay_follower import BOOKMARK
from tests.daemon import sandbox
from tests.daemon.service import A_HAM, A_SPAM
from tests.support import product
from tests.support.needs import require
from tests.support.postgresql import new_database, postgresql  # noqa: F401
from tests.support.product import HAM, SPAM, free_address, run
from tests.support.smtp import wait_until

SANDBOX = [sys.executable, sandbox.__file__]
GROUP_ID = 54321
# The modules are imported as root, since the checkout may be unreadable to other users.
MARK_AS_GROUP_MEMBER = f"""
import os, sys
from spamfilter import Filter
store, config, scratch_store, user_id = sys.argv[1:]
message = sys.stdin.buffer.read()
with Filter.open(scratch_store, config) as spam_filter:
    spam_filter.learn(message, "ham", user="bob@example.net")
if store.startswith("postgresql"):
    Filter.open(store, config).close()
os.setgroups([{GROUP_ID}]), os.setgid(int(user_id)), os.setuid(int(user_id))
with Filter.open(store, config) as spam_filter:
    print(spam_filter.learn(message, "ham", user="bob@example.net"))
"""


@pytest.fixture(autouse=True)
def _require_systemd():
    require(shutil.which("systemd-analyze"), "systemd-analyze is not installed")


@pytest.fixture
def state_directory():
    """An equivalent of the unit's StateDirectory=, at a path that other users can reach."""
    require(os.geteuid() == 0, "changing the group requires root")
    with tempfile.TemporaryDirectory(prefix="spamfilter-state-") as directory:
        os.chown(directory, -1, GROUP_ID)
        Path(directory).chmod(int(sandbox.SETTINGS["StateDirectoryMode"], 8))
        yield Path(directory)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    "statement",
    ["os.chmod('.', 0o2770)", "mmap.mmap(-1, 4096, prot=7)", "socket.socket(socket.AF_PACKET)", "os.chroot('.')"],
)
def test_sandbox_denies_what_the_unit_restricts(tmp_path, statement):
    command = [*SANDBOX, sys.executable, "-c", f"import mmap, os, socket; {statement}"]
    error = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "Operation not permitted" in error or "Address family not supported" in error


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_sandboxed_daemon_learns_refits_restarts_and_repairs_modes(
    serve, state_directory, tmp_path, monkeypatch, request, backend
):
    store = {"location": str(state_directory)}
    if backend == "postgresql":
        store = {"location": request.getfixturevalue("new_database")(), "views": str(state_directory)}

    def start_daemon():
        with monkeypatch.context() as patch:
            patch.setattr(product, "COMMAND", SANDBOX + product.COMMAND)
            return serve(store=store, users={"enabled": True}, console={"listen": str(free_address())})

    def stop_daemon():
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0
        assert " error " not in daemon.log

    daemon = start_daemon()
    wait_until(lambda: any(state_directory.rglob("control.sock")), 30)
    run("mark", "spam", "--user", "alice@example.net", "--config", daemon.config, stdin=A_HAM)
    (users_directory,) = state_directory.rglob("users")
    directories = {users_directory, users_directory.parent} - {state_directory}
    assert {get_mode(directory) for directory in directories} == {0o2770}
    run("mark", "ham", HAM, "--config", daemon.config)
    run("mark", "spam", SPAM, "--config", daemon.config)
    daemon.wait_for("refitted", seconds=60)
    assert max(os.getpriority(os.PRIO_PROCESS, pid) for pid in daemon.children) > os.getpriority(os.PRIO_PROCESS, 0)
    stop_daemon()

    # A denied chmod left this mode, and an interrupted update of the per-user models.
    for directory in directories:
        directory.chmod(0o2700)
    (users_directory.parent / BOOKMARK).write_bytes(b"")
    daemon = start_daemon()
    assert daemon.verdict(A_SPAM + b"large enough for a temporary file\r\n" * 40_000) != "error"
    wait_until(lambda: {get_mode(directory) for directory in directories} == {0o770}, 30)
    stop_daemon()

    shutil.copy(daemon.config, config := state_directory / "config.yaml")
    arguments = [store["location"], config, tmp_path / "scratch", pwd.getpwnam("nobody").pw_uid]
    command = [sys.executable, "-c", MARK_AS_GROUP_MEMBER, *map(str, arguments)]
    result = subprocess.run(command, input=A_SPAM, capture_output=True)
    assert result.stdout == b"learned\n", result.stderr
    assert {path.stat().st_gid for path in state_directory.rglob("*")} == {GROUP_ID}


def test_existing_private_store_directory_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o700)
    files.make_folder(tmp_path)
    assert get_mode(tmp_path) == 0o700
