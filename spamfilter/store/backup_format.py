"""A backup's bytes: a first line with the version, then records, each in a named section. The last is `end`.

A record is its length, a checksum, and a body: one line of JSON, [section, field...], then any raw bytes.
Each checksum covers every body so far, so a record that is lost or moved shows too.
"""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from spamfilter.errors import DataError

MAGIC = b"spamfilter backup "
VERSION = 2
_FRAME = struct.Struct(">II")
_LONGEST = 64 << 20
_END = "end"


class Record(NamedTuple):
    section: str
    fields: list[Any]
    data: bytes = b""


def broken(cause: str) -> DataError:
    return DataError(f"the backup is damaged ({cause}), so nothing was changed; use another copy")


def write_records(file: IO[bytes], records: Iterable[Record]) -> None:
    file.write(MAGIC + b"%d\n" % VERSION)
    checksum = 0
    for part in (records, [Record(_END, [])]):
        for section, fields, data in part:
            body = json.dumps([section, *fields]).encode() + b"\n" + data
            checksum = zlib.crc32(body, checksum)
            file.write(_FRAME.pack(len(body), checksum) + body)


def read_version(file: IO[bytes]) -> int:
    """Consume the first line and return the backup's format."""
    if file.read(len(MAGIC)) != MAGIC:
        advice = "give a file from `spamfilter backup` or `sa-learn --backup`, unpacked if it was compressed"
        raise DataError(f"this is not a backup; {advice}")
    if (version := file.readline(8)) not in (b"1\n", b"2\n"):
        if version.endswith(b"\n") and version[:-1].isdigit():
            raise DataError(f"the backup has format {int(version)}, which this release cannot read; upgrade spamfilter")
        raise broken("its first line was cut or its line ends converted")
    return int(version)


def read_records(file: IO[bytes]) -> Iterator[Record]:
    """Yield the records after the first line. The file is known to be whole only when this has ended."""
    checksum = 0
    while True:
        length, expected = _FRAME.unpack(_exactly(file, _FRAME.size))
        if length > _LONGEST or (checksum := zlib.crc32(body := _exactly(file, length), checksum)) != expected:
            raise broken("a record fails its checksum")
        if (record := _record(body)).section == _END:
            break
        yield record
    if file.read(1):
        raise broken("it goes on after its end")


def _exactly(file: IO[bytes], length: int) -> bytes:
    if len(data := file.read(length)) < length:
        raise broken("it is cut short")
    return data


def _record(body: bytes) -> Record:
    line, _, data = body.partition(b"\n")
    try:
        section, *fields = json.loads(line)
    except (ValueError, TypeError, RecursionError):
        raise broken("a record is unreadable") from None
    return Record(str(section), fields, data)
