"""Find the training record of a message that delivery has changed, so that its digest differs.

Delivery may add a banner, a subject prefix, a Message-ID or a Date, and may re-encode the body. It does not change
the sender or the recipients, or remove text or links.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.bag import Bags, select_text_pairs
from spamfilter.sources import Precedence
from spamfilter.store.database import list_placeholders
from spamfilter.store.ledger import Ledger
from spamfilter.store.lessons import ACTIVE, Change, unpack_tokens
from spamfilter.tokens.hashing import get_word_place

MIN_TEXT_OVERLAP = 0.8  # Of the shorter text's word pairs.
MIN_FORMAT_1_TEXT_OVERLAP = 0.5  # Of the delivered text's, since format 1 does not say which tokens are text.
MAX_CANDIDATES = 20


class MessageIdentity(NamedTuple):
    message_id: str
    sender_hash: int
    date_hash: int


class Original(NamedTuple):
    change: Change
    has_new_links: bool  # In the delivered copy. They may be a banner's or a phish's.


def find_originals(
    ledger: Ledger, scope: str, identities: dict[int, MessageIdentity], bags: Bags, is_bulk: bool
) -> dict[int, Original]:
    """Return the original of each message that has one. Both dictionaries are keyed by index in `bags`.

    Bulk training (`is_bulk`) is not matched with other bulk training, where the result would depend on order.
    """
    identities = {index: identity for index, identity in identities.items() if identity.message_id}
    condition = f"scope = ? AND state = {ACTIVE}" + (f" AND precedence != {Precedence.BULK.value}" if is_bulk else "")
    message_ids = [identity.message_id for identity in identities.values()]
    senders = list({identity.sender_hash for identity in identities.values()} - {0})
    ids_by_identity: dict[tuple[str, int], list[tuple[int, int]]] = {}
    for selector, values in (
        (f"message_id IN ({list_placeholders(message_ids)})", message_ids),
        (f"message_id = '' AND sender_hash IN ({list_placeholders(senders)})", senders),
    ):
        query = f"SELECT id, message_id, sender_hash, date_hash FROM lessons WHERE {selector} AND {condition}"
        for id_, message_id, sender_hash, date_hash in ledger.database.run(query, [*values, scope]):
            ids_by_identity.setdefault((message_id, sender_hash), []).append((id_, date_hash))
    originals = {}
    for index, (message_id, sender_hash, date_hash) in identities.items():
        keys = {(message_id, sender_hash), (message_id, 0), ("", sender_hash)}
        ids = [id_ for key in keys for id_, date in ids_by_identity.get(key, ()) if date in (date_hash, 0)]
        for id_ in sorted(ids, reverse=True)[:MAX_CANDIDATES]:
            if _is_same_message(candidate := ledger.read_record(id_), delivered := bags.only([index])):
                link_keys = delivered.keys[_select_words(delivered, ["link"])]
                originals[index] = Original(
                    candidate, not np.isin(link_keys, unpack_tokens([candidate.tokens]).keys).all()
                )
                break
    return originals


def _is_same_message(record: Change, delivered: Bags) -> bool:
    original = unpack_tokens([record.tokens])
    is_known = np.isin(delivered.keys, original.keys)
    if not is_known[_select_words(delivered, ["sender", "recipient"])].all():
        return False
    is_text = select_text_pairs(delivered)
    shared_count = is_known[is_text].sum()
    if not original.places.any():
        has_same_links = is_known[_select_words(delivered, ["link"])].all()
        return bool(has_same_links and shared_count >= MIN_FORMAT_1_TEXT_OVERLAP * max(is_text.sum(), 1))
    if not np.isin(original.keys[_select_words(original, ["sender", "link"])], delivered.keys).all():
        return False
    return bool(shared_count >= MIN_TEXT_OVERLAP * max(min(is_text.sum(), select_text_pairs(original).sum()), 1))


def _select_words(bags: Bags, field_names: Sequence[str]) -> NDArray[np.bool_]:
    return np.isin(bags.places, [get_word_place(name) for name in field_names])
