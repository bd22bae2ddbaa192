"""At a fit, decide which labels of end users and of auto-learning the shared model counts.

Each user is compared with a model that lacks all of that user's labels, so that they cannot support each other.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from spamfilter.sources import OWN_VERDICT
from spamfilter.store.influence import (
    MIN_REFERENCE_MESSAGES,
    Votes,
    is_contradicted,
    is_main_recipient,
    opposes_administrator,
    spend_budget,
)
from spamfilter.store.lessons import ACCEPTED, LIMITED, NO_USER, RecordHeader
from spamfilter.store.stacks import Stack, get_candidates
from spamfilter.store.training_set import TrainingSet

_ROUND_COUNT = 2


def screen_records(
    training_set: TrainingSet, stacks: Iterable[Stack], key: bytes, user_names: dict[int, str]
) -> dict[int, int]:
    """Return the standing of each candidate in `stacks`, by id. Count those that are not limited in `training_set`."""
    trusted, own_verdicts, overruled_ids = [], [], set()
    records_by_user: dict[int, list[RecordHeader]] = {}
    for stack in stacks:
        for record in get_candidates(stack):
            if record.user_hash != NO_USER:
                records_by_user.setdefault(record.user_hash, []).append(record)
                if opposes_administrator(record.label, stack):
                    overruled_ids.add(record.id)
            elif record.source == OWN_VERDICT:
                own_verdicts.append(record)
            else:
                trusted.append(record)
    user_records = list(chain.from_iterable(records_by_user.values()))
    standings = {record.id: ACCEPTED for record in chain(trusted, own_verdicts, user_records)}
    training_set.count_records(trusted, 1)
    if len(user_names) == 1 and _is_only_user(training_set, key, *user_names.values()):
        training_set.count_records(user_records, 1)
    else:
        votes = Votes(training_set.records, len(user_names))
        for contradicted in _screen_users(training_set, list(records_by_user.values()), votes):
            standings |= spend_budget(contradicted, overruled_ids)
            training_set.count_records((record for record in contradicted if standings[record.id] != LIMITED), 1)
    standings |= {record.id: LIMITED for record in _find_contradicted(training_set, own_verdicts)}
    training_set.count_records((record for record in own_verdicts if standings[record.id] != LIMITED), 1)
    return standings


def _screen_users(
    training_set: TrainingSet, groups: list[list[RecordHeader]], votes: Votes
) -> list[list[RecordHeader]]:
    """Return the contradicted records in each user's group, and count the others.

    Users support each other's labels on different mail. On the same mail they need a quorum, so such labels start
    outside the reference if the trusted records contradict them. The second round lacks what the first contradicted.
    """
    seconded = [record for record in chain.from_iterable(groups) if votes.is_seconded(record)]
    excluded = {record for record in _find_contradicted(training_set, seconded) if not votes.has_quorum(record)}
    training_set.count_records((record for record in chain.from_iterable(groups) if record not in excluded), 1)
    contradicted_groups: list[list[RecordHeader]] = []
    for _ in range(min(_ROUND_COUNT, len(groups))):
        contradicted_groups = []
        for records in groups:
            counted = [record for record in records if record not in excluded]
            training_set.count_records(counted, -1)
            contradicted = _find_contradicted(training_set, records)
            training_set.count_records(counted, 1)
            contradicted_groups.append([record for record in contradicted if not votes.has_quorum(record)])
        previously_excluded, excluded = excluded, set(chain.from_iterable(contradicted_groups))
        training_set.count_records(previously_excluded - excluded, 1)
        training_set.count_records(excluded - previously_excluded, -1)
    return contradicted_groups


def _is_only_user(training_set: TrainingSet, key: bytes, user: str) -> bool:
    ham_counts, vocabulary = training_set.counts[0], training_set.vocabulary
    return is_main_recipient(key, user, lambda keys: ham_counts[vocabulary.find_indices(keys)], training_set.totals[0])


def _find_contradicted(training_set: TrainingSet, records: Sequence[RecordHeader]) -> list[RecordHeader]:
    """Return the uncounted `records` that the counts contradict, the least contradicted first."""
    if min(training_set.totals) < MIN_REFERENCE_MESSAGES:  # Only an import can have contradicted them.
        return [record for record in records if record.standing != ACCEPTED]
    scored = zip(training_set.compute_margins(records), records, strict=True)
    contradicted = [
        (-margin, record.digest, record) for margin, record in scored if is_contradicted(record.label, margin)
    ]
    return [record for *_, record in sorted(contradicted)]
