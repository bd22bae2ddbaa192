"""Fit one model to the set of its training records. Only saving the result needs the write lock."""

from typing import NamedTuple

from spamfilter.bayes.fitting import limit_drift, solve_alphas
from spamfilter.sources import OWN_VERDICT
from spamfilter.store.fit_state import FitState
from spamfilter.store.ledger import Ledger
from spamfilter.store.lessons import DEAD, LIMITED, SHARED_SCOPE, RecordHeader
from spamfilter.store.schema import IN_SHARED_BY_END_USER
from spamfilter.store.screening import screen_records
from spamfilter.store.stacks import Stack, get_candidates, group_stacks, settle_stack
from spamfilter.store.training_set import TrainingSet
from spamfilter.store.view import View

MAX_USER_DRIFT = 2.0  # A user's marks are often all of one class, and no record of the other class opposes them.


class Fit(NamedTuple):
    scope: str
    snapshot: FitState
    old_stacks: dict[bytes, Stack]
    new_records: dict[int, RecordHeader]  # By id.


def compute_fit(ledger: Ledger, scope: str, shared_index: View) -> Fit:
    """Fit `scope` from one snapshot of `ledger`. A user's model is fitted on top of `shared_index`."""
    is_shared = scope == SHARED_SCOPE
    with ledger.database.reading():
        key, snapshot = ledger.head().key, ledger.fits.get_state(scope)
        pages = ledger.read_records(_get_scope_condition(scope), [scope])
        training_set = TrainingSet(pages, None if is_shared else shared_index)
        condition = f"{IN_SHARED_BY_END_USER} AND state != {DEAD}"
        query = f"SELECT user_hash, max(actor) FROM lessons WHERE {condition} GROUP BY user_hash"
        user_names = dict(ledger.database.run(query)) if is_shared else {}
    old_stacks = group_stacks(training_set.records)
    candidates = [record for stack in old_stacks.values() for record in get_candidates(stack)]
    if is_shared:
        standings = screen_records(training_set, old_stacks.values(), key, user_names)
    else:
        standings = {}
        training_set.count_records(candidates, 1)
    new_records: dict[int, RecordHeader] = {}
    for stack in old_stacks.values():
        screened = [record._replace(standing=standings.get(record.id, record.standing), step=0) for record in stack]
        new_records |= {record.id: record for record in settle_stack(screened)}
    _uncount_covered_records(training_set, [new_records[record.id] for record in candidates])
    # Our own verdicts add counts only: a step would reinforce those that are wrong.
    counted = sorted(record for record in new_records.values() if record.is_counted and record.source != OWN_VERDICT)
    variables = training_set.extract_dual_variables(counted)
    solve_alphas(variables, [record.digest for record in counted], training_set.vocabulary.size)
    if not is_shared:
        limit_drift(variables, MAX_USER_DRIFT)
    new_records |= {
        record.id: record._replace(step=variable.step) for record, variable in zip(counted, variables, strict=True)
    }
    return Fit(scope, snapshot, old_stacks, new_records)


def _uncount_covered_records(training_set: TrainingSet, candidates: list[RecordHeader]) -> None:
    """Screening counts every user's label of a message; the model counts only one."""
    covered = [record for record in candidates if record.standing != LIMITED and not record.is_counted]
    training_set.count_records(covered, -1)


def save_fit(ledger: Ledger, fit: Fit) -> bool:
    """Write `fit`, except for messages that changed meanwhile. Return False if another fit was saved first."""
    if ledger.fits.get_state(fit.scope).fit_count != fit.snapshot.fit_count:
        return False
    stacks = group_stacks(ledger.find_headers(_get_scope_condition(fit.scope), [fit.scope]))
    unchanged = [record for digest, stack in stacks.items() if stack == fit.old_stacks.get(digest) for record in stack]
    ledger.update_records([(record, fit.new_records[record.id]) for record in unchanged], verify=False)
    if stacks:
        ledger.fits.record_fit(fit.scope, fit.snapshot, len(stacks))
    else:
        ledger.fits.delete_scope(fit.scope)
    if fit.scope == SHARED_SCOPE:
        ledger.mark_fit_boundary()
    return True


def _get_scope_condition(scope: str) -> str:
    return "scope = ?" if scope == SHARED_SCOPE else "scope = ? AND scope != ''"  # The index on scope is partial.
