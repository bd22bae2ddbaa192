"""Score each message with every method, and only then learn it, as `check` and `train` would."""

from dataclasses import replace
from itertools import chain
from typing import get_args, get_type_hints

import numpy as np

from spamfilter.bag import Floats
from spamfilter.bulk.feed import Batch, Item
from spamfilter.engine.learning import learn
from spamfilter.engine.model import Model
from spamfilter.engine.teacher import Teacher
from spamfilter.evaluation.plan import Plan
from spamfilter.evaluation.spool import Spool, Watcher, batches
from spamfilter.settings.schema import ScoringSettings
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store

METHODS = get_args(get_type_hints(ScoringSettings)["method"])
_REFIT_GROWTH = 1.1
_TEACHER = Teacher("train", "evaluate")


def replay(plan: Plan, spool: Spool, store: Store, scoring: ScoringSettings, watch: Watcher) -> dict[str, Floats]:
    """Each method's log-odds for `plan.scored`. The store must be empty, and have a census."""
    scores: dict[ScoringSettings, list[Floats]] = {replace(scoring, method=method): [] for method in METHODS}
    done, fitted_count, start = 0, 0, len(plan.warm_up)
    for batch in chain(batches(plan.warm_up), batches(plan.scored, start)):
        lessons = [(spool.letter(entry).specimen, entry.label) for entry in batch]
        if done >= start:
            model = Model(store.view)
            bags = model.hasher.bags([specimen.fields for specimen, _ in lessons])
            rows = model.rows(bags)
            for variant, found in scores.items():
                found.append(model.evidence(bags, rows, variant).log_odds)
        learn(store, lessons, _TEACHER, scoring)
        done += len(batch)
        if done >= max(start, _REFIT_GROWTH * fitted_count):
            store.refit_models(CHANGED)
            fitted_count = done
        watch(Batch([Item(entry.label, entry.origin, None) for entry in batch], done / (start + len(plan.scored))))
    return {variant.method: np.concatenate(found) for variant, found in scores.items()}
