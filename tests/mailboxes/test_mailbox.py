import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import tarfile
import threading
import tracemalloc
from collections import Counter
from itertools import pairwise

import pytest

from spamfilter.errors import DataError, InputError
from spamfilter.mailboxes import Mail, Mailbox, Skip, mbox
from tests.support import shared

FROM = b"From a@example.org Mon Jan  4 10:00:00 2021\n"
MESSAGE = b"Subject: hello\n\nbody\n"
TWO = (FROM + MESSAGE + b"\n") * 2
PACKERS = {"gzip": gzip.compress, "bzip2": lambda d: bz2.compress(d, 1), "xz": lambda d: lzma.compress(d, preset=0)}
packers = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)

    return write


def read(*paths):
    mailbox = Mailbox(paths)
    items = list(mailbox)
    positions = [item.position for item in items]
    assert positions == sorted(positions)
    assert positions[-1] == mailbox.size
    return {item.origin: item.raw if isinstance(item, Mail) else item.reason for item in items}


def noisy_mbox(count):
    rng = random.Random(1)
    messages = [b"Subject: x\n\n" + rng.randbytes(500).hex().encode() + b"\n" for _ in range(count)]
    return messages, b"".join(FROM + message + b"\n" for message in messages)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (MESSAGE, None),
        (FROM + MESSAGE, MESSAGE),
        (b"\xef\xbb\xbf" + MESSAGE, MESSAGE),
        (b"\xef\xbb\xbf" + (FROM + MESSAGE).replace(b"\n", b"\r\n"), MESSAGE.replace(b"\n", b"\r\n")),
        (b"\n" + FROM + MESSAGE, MESSAGE),
        (MESSAGE + b"\n" + TWO + b">From x\n", None),
        (b"From : a@example.org\n" + MESSAGE, None),
        (b"From here on, no headers\n\n" + TWO, None),
        (b"Subject: \0\n\n\0", None),
        (b"Content-Type: application/pdf\n\n%PDF-1.4\n" + b"x" * 720_000, None),
        (b"", "empty file"),
        (b"\r\n", "empty file"),
        (b"PK\3\4", "zip archive: unpack it first"),
        (b"%PDF-1.7\n", "PDF, not mail"),
        (b"\x89PNG\r\n", "image, not mail"),
        (b"!BDN", "Outlook PST: convert it with readpst"),
        (MESSAGE.decode().encode("utf-16"), "UTF-16 text: save it as UTF-8"),
        (b"\x7fELF\0", "not mail"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_one_file_named_or_piped(write, monkeypatch, content, expected):
    write({"m": content})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read("m", "-") == {"m": expected or content, "-": expected or content}


def test_tar_is_not_mail():
    with tarfile.open("t.tgz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("a:2,S"))
    assert read("t.tgz") == {"t.tgz": "tar archive: unpack it first"}


def test_size_limit_holds_after_unpacking(write, monkeypatch):
    monkeypatch.setattr(mbox, "MAX_MESSAGE", 10**6)
    write({"m": gzip.compress(MESSAGE + b"x" * 10**7)})
    assert read("m") == {"m": "larger than 256 MiB"}


def test_missing_path_fails_at_once():
    with pytest.raises(InputError, match=r"cannot read no\\nsuch: No such file"):
        Mailbox(["-", "no\nsuch"])


def test_fifo_is_spooled_and_streamed():
    message = MESSAGE + b"x" * 10_000 + b"\n"
    content = (FROM + message + b"\n") * 2000
    os.mkfifo("pipe")

    def feed():
        with open("pipe", "wb") as pipe:  # noqa: PTH123
            pipe.write(content)

    threading.Thread(target=feed, daemon=True).start()
    mailbox = Mailbox(["pipe"])
    assert mailbox.size == len(content)
    tracemalloc.start()
    counts = Counter(item.raw for item in mailbox)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == {message: 2000}
    assert peak < len(content) / 5


@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()], ids=["plain", *PACKERS])
def test_position_rises_smoothly(write, pack):
    messages, content = noisy_mbox(1300)
    write({"box": pack(content)})
    mailbox = Mailbox(["box"])
    items = list(mailbox)
    assert [item[:2] for item in items] == [(raw, f"box:{n}") for n, raw in enumerate(messages, 1)]
    mean = mailbox.size / len(items)
    assert all(mean / 4 < b.position - a.position < mean * 4 for a, b in pairwise(items))


@packers
@pytest.mark.parametrize("damage", ["cut", "overwritten", "second stream"])
def test_damaged_archive_gives_whole_messages_then_fails(write, pack, damage):
    messages, content = noisy_mbox(400)
    packed = pack(content)
    damaged = {
        "cut": packed[: len(packed) * 3 // 4],
        "overwritten": packed[:-8] + b"\xff" * 8,
        "second stream": packed + b"?" + packed,
    }
    write({"box": damaged[damage]})
    got = []
    with pytest.raises(DataError, match="box is a truncated or corrupt archive"):
        for item in Mailbox(["box"]):
            got.append(item.raw)
    is_corrupt = damage == "overwritten" or (damage == "second stream" and pack is gzip.compress)
    assert not got if is_corrupt else len(got) > 150
    assert got == messages[: len(got)]


def test_altered_gzip_data_is_never_read_as_mail(write):
    write({"box": gzip.compress(TWO * 2, compresslevel=0).replace(b"hello", b"jello", 1)})
    with pytest.raises(DataError, match="corrupt archive"):
        next(iter(Mailbox(["box"])))


def test_last_message_is_skipped_while_another_process_locks_the_mbox(write):
    write({"box": TWO[:-4]})
    script = "import fcntl; file = open('box', 'ab'); fcntl.lockf(file, fcntl.LOCK_EX); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        items = read("box")
        writer.communicate(b"\n")
    assert items == {"box:1": MESSAGE, "box:2": "mbox is being written: run the command again"}
    assert read("box")["box:2"].startswith(b"Subject")


def test_last_message_is_skipped_when_the_mbox_grows_after_it_was_read(write, tmp_path):
    write({"box": TWO[:-4]})
    items = iter(Mailbox(["box"]))
    assert next(items).raw == MESSAGE
    with (tmp_path / "box").open("ab") as file:
        file.write(TWO[-4:])
    assert [item.reason for item in items] == ["mbox is being written: run the command again"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_cr_only_mbox_gives_the_messages_of_the_lf_file(write, pack):
    messages, content = noisy_mbox(400)  # more than one block
    write({"box": pack(content.replace(b"\n", b"\r"))})
    assert list(read("box").values()) == messages


@pytest.mark.parametrize("name", ["message.eml", "maildir/cur/1:2,S"])
def test_cr_only_message_gives_the_lf_message(write, name):
    write({name: MESSAGE.replace(b"\n", b"\r")})
    assert read(name) == {name: MESSAGE}


@pytest.mark.parametrize("message", [b"Subject: a\rb\n\nc\rd\re\rf\n", b"Subject: a\r\r\n\r\r\nb\r\r\n"])
def test_stray_carriage_returns_are_kept(write, message):
    write({"message": message, "box": FROM + message + b"\n"})
    assert read("message", "box") == {"message": message, "box": message}


@packers
def test_joined_archives_and_packed_maildir_messages(write, pack):
    write({"box": pack(TWO) * 2, "d/cur/1:2,S": pack(MESSAGE)})
    assert read("box", "d") == dict.fromkeys(["box:1", "box:2", "box:3", "box:4", "d/cur/1:2,S"], MESSAGE)


def test_maildir(write):
    files = {
        "d/cur/1,S=9:2,S": (MESSAGE, MESSAGE),
        "d/cur/2:2,STa": (MESSAGE, "flagged deleted"),
        "d/cur/3.T:2,": (TWO, TWO[len(FROM) :]),
        "d/cur/4": (b"", "empty file"),
        "d/new/5": (b"no header\n", b"no header\n"),
        "d/tmp/6": (MESSAGE, "unfinished delivery"),
        "d/dovecot-uidlist": (b"3 V1 N2\n", "Dovecot index"),
        "d/dovecot.index": (b"\7", "Dovecot index"),
        "d/dovecot.index.cache": (MESSAGE, "Dovecot index"),
        "d/subscriptions": (b"V\t2\n", "outside the Maildir's cur and new"),
    }
    write({name: content for name, (content, _) in files.items()})
    write({"d/.Junk/cur/7": MESSAGE, "d/Sent/cur/8": MESSAGE})
    expected = {name: result for name, (_, result) in files.items()}
    subfolders = dict.fromkeys(["d/.Junk", "d/Sent"], "Maildir subfolder: name it on its own")
    assert read("d") == read("d/") == expected | subfolders
    assert read("d/.Junk") == {"d/.Junk/cur/7": MESSAGE}
    assert read("d/cur") == {name: result for name, result in expected.items() if "/cur/" in name}
    assert read("d/cur/3.T:2,") == {"d/cur/3.T:2,": TWO[len(FROM) :]}


def test_mail_clients_folders(write):
    def emlx(flags):
        return b"%-10d\n%s<plist><key>flags</key>\n<integer>%d</integer></plist>" % (len(MESSAGE), MESSAGE, flags)

    files = {
        "f/2.emlx": (emlx(1), MESSAGE),
        "f/10.EMLX": (emlx(3), "flagged deleted"),
        "f/.DS_Store": (b"\0", "hidden"),
        "f/Inbox": (b"From - \nX-Mozilla-Status: 0009\n" + MESSAGE, "flagged deleted"),
        "f/Inbox.msf": (b"// <!-- <mdb:mork", "Thunderbird index"),
        "f/Inbox.sbd/Work": (FROM + MESSAGE, MESSAGE),
        "f/X.mbox/mbox": (FROM + MESSAGE, MESSAGE),
        "f/X.mbox/table_of_contents": (b"\0", "Apple Mail index"),
        "f/new/a.json": (b'{"a": 1}', "not mail"),
        "f/notes": (b"https://example.org\n", "not mail"),
    }
    write({name: content for name, (content, _) in files.items()})
    assert list(read("f").items()) == [(name, result) for name, (_, result) in files.items()]


def test_walk_survives_loops_fifos_and_vanishing_files(write, tmp_path):
    write({"f/gone": MESSAGE, "f/mail": MESSAGE})
    (tmp_path / "f/loop").symlink_to(".")
    (tmp_path / "f/broken").symlink_to("broken")
    os.mkfifo("f/pipe")
    mailbox = Mailbox(["f"])
    (tmp_path / "f/gone").unlink()
    assert [item[:2] for item in mailbox] == [
        ("f/broken", "cannot be read"),
        ("f/gone", "moved or deleted while reading"),
        ("f/loop", "folder already read"),
        (MESSAGE, "f/mail"),
        ("f/pipe", "not a regular file"),
    ]


def test_unreadable_is_an_error_if_named_and_a_skip_if_found(write, tmp_path):
    write({"f/file": MESSAGE, "f/folder/m": MESSAGE})
    tmp_path.chmod(0o755)
    for name in ("f/file", "f/folder"):
        (tmp_path / name).chmod(0)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root reads anything
    try:
        assert read("f") == {"f/file": "cannot be read", "f/folder": "cannot be read"}
        for name in ("f/file", "f/folder"):
            with pytest.raises(InputError, match="Permission denied"):
                Mailbox([name])
    finally:
        os.seteuid(user)
        (tmp_path / "f/folder").chmod(0o700)


def test_reading_one_message_imports_nothing_heavy():
    code = (
        "import sys; before = set(sys.modules); from spamfilter.mailboxes import Mailbox;"
        "assert len(list(Mailbox(['-']))) == 1; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], input=MESSAGE, capture_output=True, check=True).stdout
    assert not {*loaded.decode().split()} & {"numpy", "email", "dataclasses", "pathlib", "tempfile", "gzip", "lzma"}


@pytest.mark.parametrize("corpus", ["mime-samples", "zorua"])
def test_public_samples_give_their_true_counts(write, corpus):
    counts = {"content-length": 29, "issue1189": 4, "simple": 3, "unmunged": 2}
    samples = {n: data for n, data in shared.files(corpus).items() if data and not n.endswith("-summary.txt")}
    write(samples)
    for name in samples:
        items = list(Mailbox([name]))
        assert not [item for item in items if isinstance(item, Skip)]
        assert len(items) == (counts[name.split("/")[-1].split(".")[0]] if name.endswith(".mbox.txt") else 1), name
