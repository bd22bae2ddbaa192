"""Mailboxes as batches of messages that are read and ready for the engine."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

from spamfilter.bulk.pool import mapped
from spamfilter.errors import cause_of
from spamfilter.mailboxes import Mail, Skip
from spamfilter.mailboxes.mbox import EMPTY, TOO_LARGE

Read = TypeVar("Read")

_BATCH_MESSAGES, _BATCH_BYTES = 128, 1 << 20
_WORTH_FORKING = 1 << 19
_UNREADABLE = (EMPTY, TOO_LARGE)
_MOST_WORKERS = 4  # more would only wait for the one process that scores


class Source(Protocol):
    size: int

    def __iter__(self) -> Iterator[Mail | Skip]: ...


class Chain:
    """Several sources as one."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = list(sources)
        self.size = sum(source.size for source in self._sources)

    def __iter__(self) -> Iterator[Mail | Skip]:
        done = 0
        for source in self._sources:
            for found in source:
                yield found._replace(position=done + found.position)
            done += source.size


class Item(NamedTuple, Generic[Read]):
    label: str
    origin: str
    content: Read | None
    reason: str = ""  # why there is no content
    broken: bool = False  # it has a message's place in the input, but cannot be read


class Batch(NamedTuple, Generic[Read]):
    items: list[Item[Read]]
    done: float  # the share of all input that is used up


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def feed(
    sources: Mapping[str, Source], read: Callable[[bytes], Read], beside_daemon: bool = False
) -> AbstractContextManager[Iterator[Batch[Read]]]:
    """`sources` are by label. Enter it before importing NumPy or opening a store: it forks, and works meanwhile."""
    free = cores() // 2 if beside_daemon else cores()  # mail comes first
    large = sum(source.size for source in sources.values()) > _WORTH_FORKING and free > 1
    return mapped(partial(_read_batch, read), _batches(sources), min(free, _MOST_WORKERS) if large else 0)


def _items(label: str, source: Source) -> Iterator[tuple[float, Item[bytes]]]:
    for found in source:
        done = found.position / max(source.size, 1)
        if isinstance(found, Mail):
            yield done, Item(label, found.origin, found.raw)
        else:
            yield done, Item(label, found.origin, None, found.reason, broken=found.reason in _UNREADABLE)


def _batches(sources: Mapping[str, Source]) -> Iterable[Batch[bytes]]:
    """The sources are interleaved, so that a daemon never sees a lopsided store. Batches start small, for latency."""
    items: list[Item[bytes]] = []
    size = 0
    merged = heapq.merge(*(_items(*each) for each in sources.items()), key=lambda each: each[0])
    for count, (done, item) in enumerate(merged):
        items.append(item)
        size += len(item.content or b"")
        if len(items) >= min(4 + count // 4, _BATCH_MESSAGES) or size >= _BATCH_BYTES:
            yield Batch(items, done)
            items, size = [], 0
    if items:
        yield Batch(items, 1.0)


def _read_batch(read: Callable[[bytes], Read], batch: Batch[bytes]) -> Batch[Read]:
    return Batch([_read_item(read, item) for item in batch.items], batch.done)


def _read_item(read: Callable[[bytes], Read], item: Item[bytes]) -> Item[Read]:
    try:
        return Item(
            item.label, item.origin, None if item.content is None else read(item.content), item.reason, item.broken
        )
    except Exception as error:
        return Item(item.label, item.origin, None, f"it could not be read ({cause_of(error)})", broken=True)
