"""Read an open file in blocks, unpacking gzip, bzip2 and xz. A damaged archive raises DataError."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from spamfilter.errors import DataError, printable

BLOCK = 1 << 18
_BZIP2 = tuple(b"BZh%d%s" % (level, mark) for level in range(1, 10) for mark in (b"1AY&SY", b"\x17rE8P\x90"))


class Stream:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        self._name = name
        self._marks = deque([(0, 0)])  # (bytes unpacked, bytes of the archive that they took)

    def blocks(self) -> Iterator[bytes]:
        """Every block but the last has at least BLOCK bytes."""
        block = self._file.read(BLOCK)
        if block.startswith(b"\x1f\x8b"):
            import gzip
            import zlib

            yield from self._unpack(lambda: gzip.GzipFile(fileobj=self._file, mode="rb"), zlib.error)
        elif block.startswith(_BZIP2):
            import bz2

            yield from self._unpack(lambda: bz2.BZ2File(self._file), OSError)
        elif block.startswith(b"\xfd7zXZ\0"):
            import lzma

            yield from self._unpack(lambda: lzma.LZMAFile(self._file), lzma.LZMAError)  # noqa: SIM115
        else:
            while block:
                yield block
                block = self._file.read(BLOCK)

    def position(self, offset: int) -> int:
        """The place in the file that matches an offset in the blocks. Offsets must not go back."""
        marks = self._marks
        if len(marks) == 1:
            return offset
        while len(marks) > 2 and marks[1][0] < offset:
            marks.popleft()
        (start, packed_start), (end, packed_end) = marks[0], marks[1]
        return packed_start + (packed_end - packed_start) * (offset - start) // max(end - start, 1)

    def _verify_checksums(self, open_archive: Callable[[], io.BufferedIOBase], corrupt: type[Exception]) -> None:
        """Raise DataError if the archive is corrupt. A checksum follows its data, so this takes a separate pass."""
        self._file.seek(0)
        try:
            with open_archive() as archive, suppress(EOFError):  # The data before a truncation is valid.
                while archive.read1(BLOCK):
                    pass
        except (OSError, corrupt):
            raise self._make_archive_error() from None

    def _make_archive_error(self) -> DataError:
        return DataError(f"{printable(self._name)} is a truncated or corrupt archive: copy or export it again")

    def _unpack(self, open_archive: Callable[[], io.BufferedIOBase], corrupt: type[Exception]) -> Iterator[bytes]:
        self._verify_checksums(open_archive, corrupt)
        self._file.seek(0)
        block, used = bytearray(), 0
        try:
            with open_archive() as archive:
                while piece := archive.read1(BLOCK):  # read() would lose what came just before an error
                    # Cut where the file moved on, so that each block has a stretch of the archive to itself.
                    if len(block) >= (BLOCK if self._file.tell() > used else 16 * BLOCK):
                        yield self._marked(block, used)
                        block.clear()
                    block += piece
                    used = self._file.tell()
            whole = not self._file.read(1)  # bz2 and lzma stop quietly at a later stream that starts badly
        except (EOFError, OSError, corrupt):
            whole = False
        if block:
            yield self._marked(block, used)
        if not whole:
            raise self._make_archive_error()

    def _marked(self, block: bytearray, used: int) -> bytes:
        self._marks.append((self._marks[-1][0] + len(block), used))
        return bytes(block)
