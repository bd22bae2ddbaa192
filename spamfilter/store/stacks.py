"""A stack is the live records of one message in one scope, oldest first. At most one of them is counted."""

from collections.abc import Iterable

from spamfilter.store.lessons import ACTIVE, CANDIDATE, LIMITED, NO_USER, REPLACED, RecordHeader

Stack = list[RecordHeader]


def group_stacks(records: Iterable[RecordHeader]) -> dict[bytes, Stack]:
    """Group the `records` of one scope, given in order of id, by digest."""
    stacks: dict[bytes, Stack] = {}
    for record in records:
        stacks.setdefault(record.digest, []).append(record)
    return stacks


def get_candidates(stack: Stack) -> list[RecordHeader]:
    """Return each user's newest record, newest first, down to the first that is not an end user's."""
    candidates: dict[int, RecordHeader] = {}
    for record in reversed(stack):
        candidates.setdefault(record.user_hash, record)
        if record.user_hash == NO_USER:
            break
    return list(candidates.values())


def settle_stack(stack: Stack) -> Stack:
    """Return `stack` with its newest record active and its newest candidate that is not limited counted."""
    candidates = get_candidates(stack)
    counted = next((record for record in candidates if record.standing != LIMITED), None)
    states = {id(record): ACTIVE if record is stack[-1] else CANDIDATE for record in candidates}
    return [
        record._replace(state=states.get(id(record), REPLACED), is_counted=int(record is counted)) for record in stack
    ]
