"""The shipped imapsieve recipe in real Dovecot, whose mail user has no access to the store."""

import re
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from spamfilter.store.ledger import ACTIVE
from tests.support.dovecot import VERSION, Dovecot
from tests.support.instance import snippet
from tests.support.needs import require
from tests.support.product import HAM, ROOT, SPAM, Daemon, crlf, free_address, run, samples
from tests.support.smtp import Sink, wait_until

USER, ODD_USER = "b@example.org", "--help $(exit) `id`;*@example.org"
GROUP = "mail"  # stands in for the group spamfilter
SOCKET_GROUP = "news"  # stands in for the group spamfilter-mark
LETTERS = [crlf(raw) for raw in samples(SPAM)[:3]]
RECIPE = f"dovecot/96-spamfilter-learn-{VERSION}.conf"
PREFIXES = ["", "INBOX.", "INBOX/"]


def format_namespace(prefix):
    return f"namespace inbox {{\n  prefix = {prefix}\n  separator = {prefix[-1:] or '.'}\n}}\n"


def install(folder):
    """A `spamfilter` command for the user nobody, who may be barred from the checkout and from our interpreter."""
    shutil.copytree(ROOT / "spamfilter", folder / "lib/spamfilter")
    (folder / "config.yaml").write_text("store:\n  location: store\n")
    command, libraries = folder / "spamfilter", f"{folder}/lib:{sysconfig.get_path('platlib')}"
    for python in (sys.executable, f"/usr/bin/python{sysconfig.get_python_version()}"):
        probe = ["env", f"PYTHONPATH={libraries}", python, "-P", "-c", "import numpy, yaml"]  # --help loads neither
        if not subprocess.run(probe, user="nobody", capture_output=True).returncode:
            command.write_text(
                f"#!/bin/sh\nexport SPAMFILTER_CONFIG={folder}/config.yaml "
                f'PYTHONPATH={libraries}\nexec {python} -P -m spamfilter "$@"\n'
            )
            command.chmod(0o755)
            return command
    return require(False, "needs a Python and libraries that the user nobody can read")


class Site(ExitStack):
    def build(self, option="--by", settings=""):
        self.dovecot = dovecot = self.enter_context(Dovecot([USER, ODD_USER]))
        folder, self.store = dovecot.folder, dovecot.folder / "store"
        self.store.mkdir()
        shutil.chown(self.store, "daemon", GROUP)
        self.store.chmod(0o2770)
        run("mark", "ham", "--store", self.store, stdin=samples(HAM)[0])
        for name in ("learn-spam.sieve", "learn-ham.sieve"):
            shutil.copy(ROOT / "config/dovecot" / name, folder / "sieve")
        script = folder / "sieve-pipe/spamfilter-mark"
        script.parent.mkdir()
        changes = {"/usr/local/bin/spamfilter": install(folder), "option=--by": f"option={option}"}
        script.write_text(snippet("dovecot/spamfilter-mark", changes))
        script.chmod(0o755)
        recipe = snippet(RECIPE, {"/etc/dovecot": folder}).replace("user = spamfilter", "user = daemon")
        recipe = recipe.replace("= spamfilter-mark", f"= {SOCKET_GROUP}").replace("= spamfilter", f"= {GROUP}")
        dovecot.start(dovecot.imap() + dovecot.junk_rule() + recipe + settings)

    def log_in(self, user=USER):
        self.client = self.enter_context(self.dovecot.client(user))
        for raw in LETTERS:
            self.client.append("INBOX", raw)

    def move(self, source, target):
        """Move the newest message."""
        if not self.client.folder_exists(target):
            self.client.create_folder(target)
        before = self.client.select_folder(target)[b"EXISTS"]
        self.client.select_folder(source)
        self.client.move(self.client.search()[-1:], target)
        assert self.client.select_folder(target)[b"EXISTS"] == before + 1
        assert not self.client.search("DELETED")

    def lessons(self):
        with closing(sqlite3.connect(self.store / "ledger.sqlite")) as ledger:
            query = f"SELECT label, actor, scope FROM lessons WHERE state = {ACTIVE} AND actor != 'root' ORDER BY id"
            return ledger.execute(query).fetchall()


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.mark.parametrize("daemon", [False, True])
def test_junk_archive_and_trash(site, daemon):
    site.build()
    if daemon:
        relay = site.enter_context(Sink()).address
        site.enter_context(Daemon("--store", site.store, "--listen", free_address(), "--relay", relay, "--workers", 1))
        wait_until((site.store / "control.sock").exists)
        (site.store / "lock").chmod(0o000)  # so that only the daemon can have learned it
    site.log_in()
    spam, ham = ("spam", USER, ""), ("ham", USER, "")
    site.move("INBOX", "Archive")
    assert site.lessons() == []
    site.move("Archive", "Junk")
    assert site.lessons() == [spam]
    site.move("Junk", "Archive")
    assert site.lessons() == [ham]
    site.move("INBOX", "Junk")
    site.move("Junk", "Trash")
    assert site.lessons() == [ham, spam]
    site.client.append("Junk", LETTERS[0])
    assert site.lessons() == [ham, spam, spam]
    site.move("Junk", "INBOX")
    assert site.lessons() == [ham, spam, ham]
    assert "Error" not in site.dovecot.log


def test_other_names_for_trash_and_junk_teach_no_ham(site):
    site.build()
    site.log_in()
    site.move("INBOX", "Junk")
    site.client.select_folder("Junk")
    uids = site.client.search()
    for name in ("Deleted Items", "deleted messages", "INBOX.Trash", "Trash.2024", "Éléments supprimés", "Spam"):
        site.client.create_folder(name)
        site.client.copy(uids, name)
        assert site.lessons() == [("spam", USER, "")], name
    site.client.copy(uids, "Junk")
    assert site.lessons() == [("spam", USER, "")]
    site.move("Junk", "Trash collection dates")
    assert site.lessons() == [("ham", USER, "")]


@pytest.mark.parametrize(("option", "scope"), [("--by", ""), ("--user", ODD_USER)])
def test_a_user_name_stays_text(site, option, scope):
    site.build(option)
    site.log_in(ODD_USER)
    site.move("INBOX", "Junk")
    assert site.lessons() == [("spam", ODD_USER, scope)]


@pytest.mark.parametrize("prefix", PREFIXES[1:])
def test_moves_are_learned_in_both_directions_with_namespace_prefix(site, prefix):
    site.build(settings=format_namespace(prefix))
    site.log_in()
    spam, ham = ("spam", USER, ""), ("ham", USER, "")
    site.move("INBOX", f"{prefix}Junk")
    assert site.lessons() == [spam]
    site.move(f"{prefix}Junk", "INBOX")
    assert site.lessons() == [ham]
    site.move("INBOX", f"{prefix}Junk")
    site.move(f"{prefix}Junk", f"{prefix}Trash")
    assert site.lessons() == [spam]
    assert "Error" not in site.dovecot.log


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("agent", ["lmtp", "lda"])
def test_junk_rule_files_only_spam(agent, prefix):
    with Dovecot() as dovecot:
        dovecot.start(dovecot.junk_rule() + format_namespace(prefix))
        deliver = dovecot.deliver_with_lda if agent == "lda" else dovecot.deliver_with_lmtp
        deliver(b"X-Spam-Flag: YES\r\nSubject: spam\r\n\r\nText\r\n")
        deliver(b"Subject: ham\r\n\r\nText\r\n")
        assert [b"Subject: spam" in raw for raw in dovecot.messages(mailbox="Junk")] == [True]
        assert [b"Subject: ham" in raw for raw in dovecot.messages()] == [True]
        assert not re.search("Error|Warning", dovecot.log)


def test_move_to_special_use_trash_with_unlisted_name_teaches_no_ham(site):
    site.build(settings="namespace inbox {\n  mailbox Kuka {\n    special_use = \\Trash\n  }\n}\n")
    site.log_in()
    site.move("INBOX", "Junk")
    site.move("Junk", "Kuka")
    assert site.lessons() == [("spam", USER, "")]


def test_imap_process_lacks_the_store_group(site):
    site.build()
    site.log_in()
    site.move("INBOX", "Junk")
    assert site.lessons() == [("spam", USER, "")]
    wait_until(lambda: "mpid=" in site.dovecot.log)
    (pid,) = re.findall(r"mpid=(\d+)", site.dovecot.log)
    group_ids = re.search(r"Groups:(.*)", Path(f"/proc/{pid}/status").read_text())[1].split()
    assert str(site.store.stat().st_gid) not in group_ids


@pytest.mark.parametrize("arguments", [["--help", USER], ["spam", ""]])
def test_mark_script_rejects_invalid_arguments(arguments):
    script = snippet("dovecot/spamfilter-mark", {"/usr/local/bin/spamfilter": "true"})
    assert subprocess.run(["sh", "-c", script, "spamfilter-mark", *arguments], capture_output=True).returncode == 64


def test_move_succeeds_and_error_is_logged_when_store_is_inaccessible(site):
    site.build()
    site.store.chmod(0)
    site.log_in()
    site.move("INBOX", "Junk")
    site.move("Junk", "Archive")
    assert site.lessons() == []
    assert [crlf(raw) for raw in site.dovecot.messages(mailbox="Archive")] == LETTERS[-1:]
    wait_until(lambda: re.search(f"Error: spamfilter: .*{site.store}", site.dovecot.log))
