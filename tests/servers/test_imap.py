"""`train` from real Dovecot."""

import os
import re
import shutil
import socket
from urllib.parse import quote

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.errors import TemporaryError, UsageError
from spamfilter.mailboxes import Mail, imap, imap_account
from spamfilter.mailboxes.imap_account import Login, Url
from tests.cli.commands import complaint, counts
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.product import HAM, SPAM, crlf, free_address, run, samples
from tests.support.smtp import wait_until

HAMS, SPAMS = ([crlf(raw) for raw in samples(mbox)] for mbox in (HAM, SPAM))
JUNK = "Indésirables & 迷惑 #1"


@pytest.fixture
def dovecot(monkeypatch):
    monkeypatch.setenv("SPAMFILTER_IMAP_PASSWORD", PASSWORD)
    with Dovecot() as dovecot:
        yield dovecot


@pytest.fixture
def client(dovecot):
    with dovecot.start(dovecot.imap()).client() as client:
        client.create_folder(JUNK)
        client.multiappend("INBOX", HAMS[:5])
        client.multiappend(JUNK, SPAMS[:5])
        yield client


def url(dovecot, folder="INBOX", scheme="imaps"):
    return f"{scheme}://b@example.org@127.0.0.1:{getattr(dovecot, f'{scheme}_port')}/{folder}"


@pytest.fixture
def train(dovecot, tmp_path):
    def train(*more, scheme="imaps", **options):
        folders = "--ham", url(dovecot, "INBOX", scheme), "--spam", url(dovecot, JUNK, scheme)
        return run("train", "--store", tmp_path / "s", "--imap-ca-file", dovecot.ca_file, *folders, *more, **options)

    return train


def outcomes(done):
    """Learned, relabelled, already known and skipped, for ham and then for spam."""
    return list(map(int, re.findall(rb"\d+", done.stdout)))


@pytest.mark.parametrize("scheme", ["imaps", "imap"])
def test_it_changes_nothing_and_then_fetches_only_new_mail(dovecot, client, train, tmp_path, scheme):
    client.append("INBOX", HAMS[5], [b"\\Deleted"])
    first = train(scheme=scheme)
    assert outcomes(first) == [5, 0, 0, 1, 5, 0, 0, 0] and b"UID=6: flagged deleted" in first.stderr
    assert outcomes(train(scheme=scheme)) == [0] * 8
    client.append(JUNK, SPAMS[5])
    assert outcomes(train(scheme=scheme)) == [0, 0, 0, 0, 1, 0, 0, 0]
    wait_until(lambda: dovecot.log.count("body_count=") >= 9)
    assert sum(map(int, re.findall(r"body_count=(\d+)", dovecot.log))) == 11
    client.select_folder("INBOX")
    assert list(map(set, client.get_flags(client.search()).values())) == [
        *[{b"\\Recent"}] * 5,
        {b"\\Recent", b"\\Deleted"},
    ]
    assert outcomes(train("--imap-all", scheme=scheme)) == [0, 0, 5, 1, 0, 0, 6, 0]
    saved = tmp_path / "s/imap.json"
    assert not saved.stat().st_mode & 0o007 and not re.search(f"{PASSWORD}|example", saved.read_text())


def test_it_starts_again_when_the_folder_the_model_or_the_store_is_another(dovecot, client, train, tmp_path):
    store, everything = tmp_path / "s", [5, 0, 0, 0, 5, 0, 0, 0]
    run("train", "--ham", "-", "--store", store, stdin=HAMS[50])
    earlier = shutil.copytree(store, tmp_path / "earlier")
    assert outcomes(train()) == outcomes(train("--user", "b")) == everything
    for other in (earlier, tmp_path / "new"):
        run("train", "--store", other, "--ham", "-", stdin=HAMS[51])
        shutil.copy(store / "imap.json", other)
        assert outcomes(train("--store", other)) == everything
    client.delete_folder(JUNK)
    client.create_folder(JUNK)
    client.append(JUNK, SPAMS[9])
    assert outcomes(train()) == [0, 0, 0, 0, 1, 0, 0, 0]
    assert outcomes(train("--spam", url(dovecot))) == [0, 0, 0, 0, 0, 5, 0, 0]
    (store / "imap.json").write_text('{"cut')
    assert outcomes(train()) == [0, 5, 0, 0, 0, 0, 1, 0]


def test_a_failed_run_moves_no_bookmark(client, train, tmp_path):
    (cut := tmp_path / "cut.mbox.gz").write_bytes(b"\x1f\x8b\x08\x00cut")
    train("--spam", cut, status=65)
    train()
    assert counts(tmp_path / "s") == (5, 5)


def test_large_folders_mix_with_files_in_forked_readers(client, train, tmp_path):
    client.multiappend(JUNK, [b"Subject: %d\r\n\r\n%s" % (n, b"offer\r\n" * 1200) for n in range(600)])
    assert outcomes(train("--ham", HAM)) == [100, 0, 5, 0, 605, 0, 0, 0]


def test_paging_and_mail_that_goes_meanwhile(dovecot, client, monkeypatch):
    monkeypatch.setattr(imap, "_SEARCH_MESSAGES", 2)
    folder = imap.ImapFolder(Url.parse(url(dovecot, JUNK)), Login(None, dovecot.ca_file), None)
    client.select_folder(JUNK)
    client.move([2], "INBOX")
    found = [each.raw if isinstance(each, Mail) else each.reason for each in folder]
    assert found == [SPAMS[0], "moved or deleted while reading", *SPAMS[2:5]]
    client.unselect_folder()
    client.delete_folder(JUNK)
    client.create_folder(JUNK)
    with pytest.raises(TemporaryError, match="replaced"):
        list(folder)


def test_passwords_and_folders(dovecot, client, train, tmp_path):
    (file := tmp_path / "password").write_bytes(b"\xef\xbb\xbf%s\r\n" % PASSWORD.encode())
    wrong = os.environ | {"SPAMFILTER_IMAP_PASSWORD": "wröng"}
    train("--imap-password-file", file, env=wrong)
    assert "refused the login" in (line := complaint(train(env=wrong, status=77))) and "wröng" not in line
    assert "needs a password" in complaint(train(env=wrong | {"SPAMFILTER_IMAP_PASSWORD": ""}, status=64))
    for written in ("hunter2", "hunter2/x", "hunter2@#"):
        assert "hunter2" not in complaint(train("--ham", f"imaps://b:{written}@127.0.0.1/INBOX", status=64))
    assert JUNK in complaint(train("--ham", url(dovecot, "Missing"), status=66))
    assert "several IMAP hosts" in complaint(train("--ham", url(dovecot).replace("127.0.0.1", "localhost"), status=64))
    assert "refused" in complaint(train("--ham", f"imaps://b@{free_address()}/INBOX", status=69))


@pytest.mark.parametrize("fault", ["name", "authority"])
def test_a_wrong_certificate_gets_no_password(dovecot, train, fault):
    dovecot.start(dovecot.imap("other.example.org" if fault == "name" else "127.0.0.1"))
    if fault == "authority":
        trustme.CA().cert_pem.write_to_path(dovecot.ca_file)
    for scheme in ("imaps", "imap"):
        assert "certificate is not trusted" in complaint(train(scheme=scheme, status=69))
    assert "b@example.org" not in dovecot.log


def test_starttls_is_required(dovecot, train):
    dovecot.start(dovecot.imap() + "ssl = no\n")
    assert "no STARTTLS" in complaint(train(scheme="imap", status=69))
    assert "b@example.org" not in dovecot.log


@pytest.mark.parametrize("scheme", ["imaps", "imap"])
def test_a_silent_server_times_out(monkeypatch, scheme):
    monkeypatch.setenv("SPAMFILTER_IMAP_PASSWORD", PASSWORD)
    monkeypatch.setattr(imap_account, "SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(TemporaryError, match="no answer"):
        imap.ImapFolder(Url(scheme, "b", *silent.getsockname(), "INBOX"), Login(None, None), None)


@given(st.text(min_size=1), st.text(min_size=1).filter(lambda name: name.upper() != "INBOX"))
def test_any_printable_name_can_be_written_in_a_url(user, folder):
    text = f"IMAPS://{quote(user, safe='@')}@[::1]/{quote(folder, safe='')}"
    if (user + folder).isprintable():
        assert Url.parse(text) == ("imaps", user, "::1", 993, folder)
    else:
        with pytest.raises(UsageError):
            Url.parse(text)
