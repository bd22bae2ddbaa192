"""Learn or forget whole mailboxes, and count what became of each message."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from spamfilter.bulk.feed import Batch, Item, Source, feed
from spamfilter.engine.reading import Specimen, specimen_of
from spamfilter.engine.teacher import FORGET, LABELS, Tally, Teacher
from spamfilter.policy.users import scope_of
from spamfilter.settings.schema import Settings

if TYPE_CHECKING:
    from spamfilter.store.store import Store

Watcher = Callable[[Batch[Specimen]], None]


_BOTH_LABELS = "it is given as both ham and spam"
_MARK_KEPT = "it was marked with another label, which is kept; `train --relabel` replaces it"


class _Occurrence(NamedTuple):
    label: str
    origin: str
    outcome: str


def teach(
    sources: Mapping[str, Source], teacher: Teacher, settings: Settings, watch: Watcher, create: bool = True
) -> Tally:
    """The label FORGET unlearns. `watch` sees each batch once it is stored, with a reason for each item left out."""
    read = partial(specimen_of, subject_tag=settings.actions.subject_tag)
    with feed(sources, read, beside_daemon=settings.store.locate().is_served) as batches:
        from spamfilter.store.fit_state import CHANGED, DUE
        from spamfilter.store.store import Store
        from spamfilter.store.upkeep import keep_up

        with Store.open(settings, create) as store:
            run = _TrainingRun(store, teacher, settings, has_both_labels=set(LABELS) <= sources.keys())
            for batch in batches:
                watch(batch._replace(items=run.learn_items(batch.items)))
            store.sync()
            keep_up(store, settings)
            if teacher.source == "train":
                store.refit_models(CHANGED)
            else:
                store.refit_models(DUE, skip_leased=FORGET not in sources)
    return run.tally


class _TrainingRun:
    def __init__(self, store: "Store", teacher: Teacher, settings: Settings, has_both_labels: bool) -> None:
        self.tally: Tally = Counter()
        self._store, self._teacher, self._settings, self._has_both_labels = store, teacher, settings, has_both_labels
        self._start_time = time.time()
        self._first_labels: dict[bytes, str] = {}
        self._occurrences: dict[bytes, list[_Occurrence]] = {}
        self._ambiguous_digests: set[bytes] = set()

    def learn_items(self, items: list[Item[Specimen]]) -> list[Item[Specimen]]:
        """Learn `items`. Return them with reasons, plus earlier items that turn out to have both labels."""
        from spamfilter.engine.learning import learn

        retracted = self._retract_ambiguous(items) if self._has_both_labels else []
        items = [
            item._replace(content=None, reason=_BOTH_LABELS) if self._is_ambiguous(item) else item for item in items
        ]
        messages = {index: (item.content, item.label) for index, item in enumerate(items) if item.content}
        outcomes = (
            learn(self._store, list(messages.values()), self._teacher, self._settings.scoring) if messages else []
        )
        for (index, (message, label)), outcome in zip(messages.items(), outcomes, strict=True):
            self.tally[label, outcome] += 1
            if self._has_both_labels and label in LABELS:
                self._occurrences.setdefault(message.digest, []).append(
                    _Occurrence(label, items[index].origin, outcome)
                )
            if outcome == "in conflict":
                items[index] = items[index]._replace(reason=_MARK_KEPT)
        self.tally.update((item.label, "skipped") for item in items if not item.content)
        return [*retracted, *items]

    def _is_ambiguous(self, item: Item[Specimen]) -> bool:
        return item.content is not None and item.label in LABELS and item.content.digest in self._ambiguous_digests

    def _retract_ambiguous(self, items: list[Item[Specimen]]) -> list[Item[Specimen]]:
        """Note which of `items` have both labels, and undo what earlier batches learned from those messages."""
        from spamfilter.store.history import Selection, undo

        retracted: list[Item[Specimen]] = []
        digests = []
        for label, _, message, *_ in items:
            if message and label in LABELS and self._first_labels.setdefault(message.digest, label) != label:
                self._ambiguous_digests.add(message.digest)
                for earlier in self._occurrences.pop(message.digest, []):
                    self.tally.subtract([(earlier.label, earlier.outcome)])
                    self.tally[earlier.label, "skipped"] += 1
                    retracted.append(Item(earlier.label, earlier.origin, None, _BOTH_LABELS))
                    digests.append(message.digest)
        if digests:
            self.tally = +self.tally
            scope = scope_of(self._teacher.scope, self._settings.users.local_domains)
            ids = [
                record.id for stack in self._store.ledger.get_stacks(scope, set(digests)).values() for record in stack
            ]
            if ids:
                undo(self._store, Selection(ids, [self._teacher.source], since=self._start_time))
        return retracted
