"""Give new records a provisional standing and step, so that they take effect before the next fit."""

import logging
from collections.abc import Sequence

import numpy as np

from spamfilter.bag import Bags, Floats
from spamfilter.bayes.fitting import compute_margins, make_dual_variables, take_online_steps
from spamfilter.engine.blending import score_imported
from spamfilter.engine.duplicates import subtract_record
from spamfilter.engine.model import Model
from spamfilter.errors import printable
from spamfilter.policy.result import logit
from spamfilter.sources import Precedence
from spamfilter.store.bursts import find_user_bursts
from spamfilter.store.database import list_placeholders
from spamfilter.store.influence import (
    DISPUTED_LABEL_BUDGET,
    MIN_REFERENCE_MESSAGES,
    Votes,
    count_other_users,
    is_contradicted,
    is_main_recipient,
    opposes_administrator,
    spend_budget,
)
from spamfilter.store.ledger import Ledger
from spamfilter.store.lessons import ACCEPTED, ACTIVE, DISPUTED, NO_USER, SHARED_SCOPE, Lesson, RecordHeader
from spamfilter.store.overlay import Run
from spamfilter.store.schema import CONTRADICTED, IN_SHARED_BY_END_USER
from spamfilter.store.stacks import Stack
from spamfilter.store.table import CORRECTION, HAM, Rows, look_up
from spamfilter.tokens.fields import Fields

log = logging.getLogger(__name__)

_RECENT_LABEL_COUNT = 30
_CONFIDENT_LOG_ODDS = logit(0.99)


def assess_records(
    ledger: Ledger, model: Model, records: list[Lesson], messages: list[Fields], bags: Bags, stacks: dict[bytes, Stack]
) -> tuple[list[Lesson], float | None]:
    """Return `records`, which share a scope and a user, with provisional values, and the scope's new drift if any."""
    scope, user_hash, is_mark = records[0].scope, records[0].user_hash, records[0].precedence == Precedence.MARK
    is_screened = scope == SHARED_SCOPE and user_hash != NO_USER
    if not (is_mark or is_screened):
        return records, None
    rows, signs = model.rows(bags), np.array([1.0 if record.label == "spam" else -1.0 for record in records])
    for index, record in enumerate(records):
        for old in stacks.get(record.digest, ()):
            if old.is_counted and old.precedence == Precedence.AUTOMATIC:
                subtract_record(rows[bags.span(index)], old.label, old.step)
    if is_screened:
        related = _find_related_records(ledger, records)
        reference = model.scores(bags, _get_reference_rows(ledger, rows, bags, user_hash, related))
        margins = compute_margins(reference, signs)
        if model.import_weight and min(model.totals) < MIN_REFERENCE_MESSAGES:
            margins = signs * [score_imported(model.view.imported, message) for message in messages] / reference.slope
        records = _screen_records(ledger, model, records, margins, related, stacks)
    if not is_mark:
        return records, None
    scores = model.scores(bags, rows)
    variables = make_dual_variables(bags, bags.keys.view(np.int32), scores, signs)
    accepted = [variable for variable, record in zip(variables, records, strict=True) if record.standing == ACCEPTED]
    drift = take_online_steps(accepted, ledger.fits.get_state(scope).drift)
    is_correction = (signs * scores.log_odds < _CONFIDENT_LOG_ODDS) & (min(model.totals) >= MIN_REFERENCE_MESSAGES)
    return [
        record._replace(step=variable.step, is_correction=int(flag))
        for record, variable, flag in zip(records, variables, is_correction.tolist(), strict=True)
    ], drift


def _get_reference_rows(ledger: Ledger, rows: Rows, bags: Bags, user_hash: int, related: list[RecordHeader]) -> Rows:
    """Return `rows` without corrections, the user's recent labels, or disputed labels by them or among `related`."""
    own = f"SELECT id FROM lessons WHERE user_hash = ? AND {IN_SHARED_BY_END_USER} AND is_counted = 1"
    queries = f"{own} ORDER BY id DESC LIMIT {_RECENT_LABEL_COUNT}", f"{own} AND {CONTRADICTED}"
    ids = {id_ for query in queries for (id_,) in ledger.database.run(query, [user_hash])}
    ids.update(
        [other.id for other in related if other.is_counted and other.standing == DISPUTED][-_RECENT_LABEL_COUNT:]
    )
    reference_rows = rows.copy()
    for page in ledger.read_records(f"id IN ({list_placeholders(ids)})", list(ids)):
        Run.of([change._replace(sign=-1) for change in page], census=False).add_to(reference_rows, bags.keys)
    reference_rows[:, CORRECTION] = 0
    return np.maximum(reference_rows, 0)


def _screen_records(
    ledger: Ledger,
    model: Model,
    records: list[Lesson],
    margins: Floats,
    related: list[RecordHeader],
    stacks: dict[bytes, Stack],
) -> list[Lesson]:
    contradicted = [
        _make_header(index, record)
        for index, (record, margin) in enumerate(zip(records, margins.tolist(), strict=True))
        if is_contradicted(record.label, margin)
    ]
    if not contradicted or _is_exempt(ledger, model, records[0]):
        return records
    user_hash = records[0].user_hash
    votes = Votes(related, count_other_users(ledger, user_hash) + 1)
    unsupported = [header for header in contradicted if not votes.has_quorum(header)]
    if len(unsupported) < len(contradicted):
        ledger.fits.count_changes([SHARED_SCOPE], is_urgent=True)  # The other users' labels count now too.
    overruled = {
        header.id for header in unsupported if opposes_administrator(header.label, stacks.get(header.digest, []))
    }
    condition = f"user_hash = ? AND {CONTRADICTED} AND standing = {DISPUTED} AND state = {ACTIVE}"
    standings = spend_budget(unsupported, overruled, ledger.find_headers(condition, [user_hash]))
    return [record._replace(standing=standings.get(index, ACCEPTED)) for index, record in enumerate(records)]


def _make_header(index: int, record: Lesson) -> RecordHeader:
    columns = {name: getattr(record, name) for name in RecordHeader._fields if name in Lesson._fields}
    return RecordHeader(id=index, state=ACTIVE, is_counted=1, **columns)


def _is_exempt(ledger: Ledger, model: Model, record: Lesson) -> bool:
    """Return whether `record`'s user trained nearly the whole model, or is the site's only user."""
    condition = f"user_hash = ? AND {IN_SHARED_BY_END_USER} AND is_counted = 1"
    query = f"SELECT label, count(*) FROM lessons WHERE {condition} GROUP BY label"
    own_counts = dict(ledger.database.run(query, [record.user_hash]))
    ham_total, spam_total = model.totals
    others_count = min(ham_total - own_counts.get("ham", 0), spam_total - own_counts.get("spam", 0))
    if others_count < MIN_REFERENCE_MESSAGES and not model.import_weight:
        return True
    table = model.view.table
    is_main = is_main_recipient(model.key, record.actor, lambda keys: look_up(table, keys)[:, HAM], ham_total)
    return is_main and others_count >= MIN_REFERENCE_MESSAGES and not count_other_users(ledger, record.user_hash)


def _find_related_records(ledger: Ledger, records: Sequence[Lesson]) -> list[RecordHeader]:
    """Return end users' records of the same messages or senders."""
    related: set[RecordHeader] = set()
    for column in ("digest", "sender_hash"):
        values = [value for record in records if (value := getattr(record, column))]
        condition = f"{column} IN ({list_placeholders(values)}) AND {IN_SHARED_BY_END_USER}"
        related.update(ledger.find_headers(condition, values))
    return sorted(related)


def report_new_burst(ledger: Ledger, records: Sequence[Lesson]) -> None:
    """Log a burst and make a fit due, if the just saved `records` took their user over the budget."""
    new_count = sum(record.standing != ACCEPTED for record in records)
    if not (new_count and (bursts := find_user_bursts(ledger, records[0].user_hash))):
        return
    burst = bursts[-1]
    if burst.end_time >= records[0].time and burst.contradicted_count - new_count <= DISPUTED_LABEL_BUDGET:
        ledger.fits.count_changes([SHARED_SCOPE], is_urgent=True)
        log.warning(
            "burst of contradicted labels by %s: only %d of them count in the shared model; remove them with `%s`",
            printable(burst.user),
            DISPUTED_LABEL_BUDGET,
            printable(burst.format_undo_command(is_ongoing=True)),
        )
