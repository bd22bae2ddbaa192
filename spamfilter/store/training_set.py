"""One model's training records in memory, with token counts that can leave out any of them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import Bags, Floats
from spamfilter.bayes.corrected import Scores
from spamfilter.bayes.fitting import DualVariable, compute_margins, make_dual_variables
from spamfilter.store.lessons import Change, RecordHeader, unpack_tokens
from spamfilter.store.table import CORRECTION, HAM, KEY, MAX_LOAD, SPAM, Rows, look_up, probe
from spamfilter.store.view import View, slots_for

_BATCH_RECORDS = 64  # Keeps a batch's arrays in the processor's cache.
_INDEX_COLUMN = 1


class Vocabulary:
    """Numbers token keys from 1, in order of first appearance. An unknown key has index 0."""

    def __init__(self) -> None:
        self.size = 1
        self._table: Rows = np.zeros((slots_for(0), 2), np.int32)

    def add_keys(self, keys: NDArray[np.uint32]) -> NDArray[np.int32]:
        """Return the index of each of `keys`."""
        if self.size + len(keys) > MAX_LOAD * len(self._table):
            rows = self._get_used_rows()
            self._table = np.zeros((slots_for(self.size + len(keys)), 2), np.int32)
            self._table[probe(self._table, rows[:, KEY].astype(np.uint32), claim=True)[0]] = rows
        cells = 2 * probe(self._table, keys, claim=True)[0] + _INDEX_COLUMN
        new_cells = np.sort(cells[self._table.take(cells) == 0])
        new_cells = new_cells[np.diff(new_cells, prepend=0) != 0]
        self._table.put(new_cells, np.arange(self.size, self.size + len(new_cells)))
        self.size += len(new_cells)
        return self._table.take(cells)

    def find_indices(self, keys: NDArray[np.uint32]) -> NDArray[np.int32]:
        return look_up(self._table, keys)[:, _INDEX_COLUMN]

    def list_keys(self) -> NDArray[np.uint32]:
        """Return the key of each index; shape (size,)."""
        rows, keys = self._get_used_rows(), np.zeros(self.size, np.uint32)
        keys[rows[:, _INDEX_COLUMN]] = rows[:, KEY]
        return keys

    def _get_used_rows(self) -> Rows:
        return self._table.compress(self._table[:, KEY] != 0, axis=0)


class TrainingSet:
    """`counts` has shape (2, vocabulary size), ham first. No record is counted until `count_records` adds it."""

    def __init__(self, pages: Iterable[Sequence[Change]], base: View | None = None) -> None:
        """`base` is the shared index, for a user's model."""
        self.vocabulary = Vocabulary()
        self.records: list[RecordHeader] = []
        self._tokens: dict[int, tuple[NDArray[np.int32], NDArray[np.uint8]]] = {}  # Indices and places, by record id.
        for page in pages:
            bags = unpack_tokens([change.tokens for change in page])
            indices = self.vocabulary.add_keys(bags.keys)
            for position, change in enumerate(page):
                self.records.append(change.record)
                self._tokens[change.id] = indices[bags.span(position)], bags.places[bags.span(position)]
        self.counts, self.totals = np.zeros((2, self.vocabulary.size), np.int32), [0, 0]
        self._corrections = np.zeros(self.vocabulary.size, np.int32)
        if base:
            rows = look_up(base.table, self.vocabulary.list_keys())
            self.counts[:], self._corrections[:] = rows[:, [HAM, SPAM]].T, rows[:, CORRECTION]
            self.totals = base.totals[:2].tolist()

    def count_records(self, records: Iterable[RecordHeader], increment: int) -> None:
        for record in records:
            class_index = int(record.label == "spam")
            np.add.at(self.counts[class_index], self._tokens[record.id][0], np.int32(increment))
            self.totals[class_index] += increment

    def compute_margins(self, records: Sequence[RecordHeader]) -> list[float]:
        """Return the margin of each of `records`, which must not be counted."""
        margins: list[float] = []
        for batch in _split_batches(records):
            bags, _, signs = self._join_records(batch)
            margins += compute_margins(self._score(bags, self.counts.take(bags.keys, axis=1)), signs).tolist()
        return margins

    def extract_dual_variables(self, records: Sequence[RecordHeader]) -> list[DualVariable]:
        """Return a variable for each of the counted `records`, from leave-one-out counts, and free all tokens."""
        self._tokens = {record.id: self._tokens[record.id] for record in records}  # Any view keeps a whole page alive.
        variables: list[DualVariable] = []
        for batch in _split_batches(records):
            bags, indices, signs = self._join_records(batch)
            counts, is_spam = self.counts.take(indices, axis=1), (signs > 0).repeat(np.diff(bags.offsets))
            counts[0] -= ~is_spam
            counts[1] -= is_spam
            variables += make_dual_variables(bags, indices, self._score(bags, counts), signs)
            for record in batch:
                del self._tokens[record.id]
        return variables

    def _join_records(self, records: Sequence[RecordHeader]) -> tuple[Bags, NDArray[np.int32], Floats]:
        """Return a batch whose keys are vocabulary indices, those indices, and each record's sign."""
        indices, places = zip(*[self._tokens[record.id] for record in records], strict=True)
        joined, offsets = np.concatenate(indices), np.cumsum([0, *map(len, indices)])
        bags = Bags(joined.view(np.uint32), np.concatenate(places), np.ones(len(joined), np.uint8), offsets)
        return bags, joined, np.array([1.0 if record.label == "spam" else -1.0 for record in records])

    def _score(self, bags: Bags, counts: NDArray[np.int32]) -> Scores:
        return Scores(bags, counts[0], counts[1], self._corrections.take(bags.keys), (self.totals[0], self.totals[1]))


def _split_batches(records: Sequence[RecordHeader]) -> Iterator[Sequence[RecordHeader]]:
    return (records[start : start + _BATCH_RECORDS] for start in range(0, len(records), _BATCH_RECORDS))
