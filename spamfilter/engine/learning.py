"""Put messages in the ledger, each once, by the precedence of their labels. A batch is one transaction."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spamfilter.bag import Bags
from spamfilter.engine.model import Model
from spamfilter.engine.originals import MessageIdentity, find_originals
from spamfilter.engine.provisional import assess_records, report_new_burst
from spamfilter.engine.reading import Specimen
from spamfilter.engine.teacher import FORGET, LABELS, Outcome, Teacher
from spamfilter.policy.users import normalize_user, scope_of
from spamfilter.settings.schema import ScoringSettings, Settings
from spamfilter.sources import Precedence
from spamfilter.store.ledger import Ledger
from spamfilter.store.lessons import (
    ACCEPTED,
    CATEGORIES,
    NO_USER,
    PACKED_TOKEN_BYTES,
    SHARED_SCOPE,
    TOKEN_VERSION,
    Lesson,
    pack_tokens,
    unpack_tokens,
)
from spamfilter.store.stacks import Stack
from spamfilter.store.store import Store
from spamfilter.tokens.fields import Fields
from spamfilter.tokens.identity import hash_context, hash_sender, hash_text

Labelled = tuple[Specimen, str]


class _Label(NamedTuple):
    name: str
    precedence: int
    user_hash: int


def learn(
    store: Store, batch: Sequence[Labelled], teacher: Teacher, scoring: ScoringSettings = Settings.scoring
) -> list[Outcome]:
    """The label FORGET unlearns, and any but ham and spam is a category. Of several for a message, the last holds."""
    outcomes: dict[int, Outcome] = {}
    local_domains = store.users.local_domains
    teacher = teacher._replace(scope=scope_of(teacher.scope, local_domains))
    user = teacher.scope or (normalize_user(teacher.actor, local_domains) if teacher.is_end_user else "")
    with store.writing(durable=teacher.precedence == Precedence.MARK):
        for scope, indexes in _by_scope(batch, teacher).items():
            model = Model(store.view, store.overlay(scope), "" if scope == CATEGORIES else user)
            found = _learn(store, model, [batch[index] for index in indexes], teacher._replace(scope=scope), scoring)
            outcomes |= {i: new for i, new in zip(indexes, found, strict=True) if outcomes.get(i) != "forgotten"}
    return [outcomes[index] for index in range(len(batch))]


def _by_scope(batch: Sequence[Labelled], teacher: Teacher) -> dict[str, list[int]]:
    """A message may have a category as well as its label. The administrator's `forget` drops both."""
    scopes: dict[str, list[int]] = {}
    for index, (_, label) in enumerate(batch):
        if label in (*LABELS, FORGET):
            scopes.setdefault(teacher.scope, []).append(index)
        if label not in LABELS and (label != FORGET or not (teacher.scope or teacher.is_end_user)):
            scopes.setdefault(CATEGORIES, []).append(index)
    return scopes


def _learn(
    store: Store, model: Model, batch: list[Labelled], teacher: Teacher, scoring: ScoringSettings
) -> list[Outcome]:
    ledger, bags = store.ledger, model.hasher.bags([specimen.fields for specimen, _ in batch])
    records, tokens = [_make_record(model, teacher, *message) for message in batch], pack_tokens(bags)
    stacks = ledger.get_stacks(teacher.scope, {record.digest for record in records})
    if teacher.precedence != Precedence.AUTOMATIC:
        _substitute_originals(ledger, teacher, records, tokens, bags, stacks)
    labels = {digest: _Label(top.label, top.precedence, top.user_hash) for digest, (*_, top) in stacks.items()}
    outcomes: list[Outcome] = []
    changed: dict[bytes, int] = {}  # The index in `batch` that decides each message.
    for index, record in enumerate(records):
        old, new = labels.get(record.digest), _Label(record.label, record.precedence, record.user_hash)
        outcome = _get_outcome(old, new, teacher.may_relabel)
        if (
            outcome == "forgotten"
            and record.digest in stacks
            and not _select_forgettable(stacks[record.digest], new.user_hash)
        ):
            outcome = "not known"
        is_repeated_mark = outcome == "already known" and new.precedence == Precedence.MARK
        if is_repeated_mark and record.digest not in changed and _is_misclassified(model, batch[index], scoring):
            outcome = "reinforced"
        outcomes.append(outcome)
        if outcome == "forgotten":
            changed[record.digest] = index
            del labels[record.digest]
        elif outcome in ("learned", "relabelled", "reinforced") or (
            outcome == "already known" and _adds_support(old, new)
        ):
            changed[record.digest], labels[record.digest] = index, new
    forgotten = [stacks[digest] for digest in changed if digest not in labels and digest in stacks]
    ledger.remove_records(old for stack in forgotten for old in _select_forgettable(stack, records[0].user_hash))
    if indexes := [index for digest, index in changed.items() if digest in labels]:
        token_count = sum(len(tokens[index]) for index in indexes) // PACKED_TOKEN_BYTES
        is_shared, is_mark = teacher.scope in (SHARED_SCOPE, CATEGORIES), teacher.precedence == Precedence.MARK
        store.reserve_index_space(token_count if is_shared else 0, len(indexes) if is_mark else 0)
        _save_records(
            ledger,
            model,
            [records[i] for i in indexes],
            [batch[i][0].fields for i in indexes],
            [tokens[i] for i in indexes],
            stacks,
        )
    return outcomes


def _make_record(model: Model, teacher: Teacher, specimen: Specimen, label: str) -> Lesson:
    return Lesson(
        *(specimen.digest, teacher.scope, label, teacher.source, teacher.actor, time.time(), specimen.message_id),
        precedence=teacher.precedence.value,
        user_hash=hash_text(model.key, model.user) if model.user else NO_USER,
        sender_hash=hash_sender(model.key, specimen.fields),
        date_hash=hash_text(model.key, specimen.date) if specimen.date else 0,
        context_hash=hash_context(model.key, specimen.fields),
        is_correction=0,
        token_version=TOKEN_VERSION,
        standing=ACCEPTED,
        step=0,
    )


def _substitute_originals(
    ledger: Ledger, teacher: Teacher, records: list[Lesson], tokens: list[bytes], bags: Bags, stacks: dict[bytes, Stack]
) -> None:
    """Give each of `records` that delivery changed its original's digest, and add that message to `stacks`."""
    identities = {
        index: MessageIdentity(record.message_id, record.sender_hash, record.date_hash)
        for index, record in enumerate(records)
        if record.digest not in stacks
    }
    originals = find_originals(ledger, teacher.scope, identities, bags, teacher.precedence == Precedence.BULK)
    for index, (original, has_new_links) in originals.items():
        records[index] = records[index]._replace(digest=original.record.digest)
        # The filter will see the next copy as it saw the original: without the banner.
        if original.record.context_hash and not has_new_links and len(original.tokens) < len(tokens[index]):
            records[index], tokens[index] = (
                records[index]._replace(context_hash=original.record.context_hash),
                original.tokens,
            )
    stacks |= ledger.get_stacks(teacher.scope, {original.record.digest for original, _ in originals.values()})


def _get_outcome(old: _Label | None, new: _Label, may_relabel: bool) -> Outcome:
    if new.name == FORGET:
        return "not known" if old is None else "forgotten"
    if old is None:
        return "learned"
    if new.precedence == Precedence.AUTOMATIC:
        return "already known"
    if old.name == new.name:  # A manual label replaces an automatic one, so that undoing auto-learning keeps it.
        return "learned" if old.precedence == Precedence.AUTOMATIC else "already known"
    return "relabelled" if may_relabel or new.precedence >= old.precedence else "in conflict"


def _adds_support(old: _Label | None, new: _Label) -> bool:
    """Return whether `new` is worth storing over an equal label: it outranks it, or seconds an end user."""
    if old is None or new.precedence != old.precedence:
        return old is not None and new.precedence > old.precedence
    may_second = new.precedence == Precedence.MARK or new.user_hash != NO_USER  # Training Junk confirms nothing.
    return may_second and old.user_hash not in (NO_USER, new.user_hash)


def _select_forgettable(stack: Stack, user_hash: int) -> Stack:
    """In the shared model, an end user forgets only their own records and automatic ones."""
    if user_hash == NO_USER or stack[0].scope != SHARED_SCOPE:
        return stack
    return [old for old in stack if old.user_hash == user_hash or old.precedence == Precedence.AUTOMATIC]


def _is_misclassified(model: Model, message: Labelled, scoring: ScoringSettings) -> bool:
    specimen, label = message
    return label in LABELS and model.classify([specimen.fields], replace(scoring, least_messages=0))[0].verdict != label


def _save_records(
    ledger: Ledger,
    model: Model,
    records: list[Lesson],
    messages: list[Fields],
    tokens: list[bytes],
    stacks: dict[bytes, Stack],
) -> None:
    scope, drift = records[0].scope, None
    if scope != CATEGORIES:
        records, drift = assess_records(ledger, model, records, messages, unpack_tokens(tokens), stacks)
    ledger.add(records, tokens, stacks)
    if drift is not None:
        ledger.fits.set_drift(scope, drift)
    report_new_burst(ledger, records)
