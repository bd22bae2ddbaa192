"""Parse and score a worker's messages. It has no side effects, so a failed batch can be repeated."""

from collections.abc import Sequence
from typing import NamedTuple

from spamfilter.bag import Bags
from spamfilter.daemon.gathering import Case
from spamfilter.engine.model import Model
from spamfilter.engine.reading import fields_in
from spamfilter.engine.scanner import Scanner
from spamfilter.errors import UsageError
from spamfilter.message.entity import Entity
from spamfilter.policy.decision import Envelope
from spamfilter.policy.result import Result
from spamfilter.policy.users import normalize_user, scope_of
from spamfilter.settings.schema import Settings
from spamfilter.store.view import View
from spamfilter.tokens.fields import Fields
from spamfilter.tokens.identity import hash_text


class Scan(NamedTuple):
    message: Entity
    fields: Fields
    view: View
    shared: Result  # Without any user's model, since what is auto-learned reaches every user.
    results: list[Result]  # One for the message, or one for each recipient.


class Scorer:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._scanner = settings, Scanner(settings)

    def get_user(self, address: str) -> str:
        """Return the user whose model scores mail to `address`; empty unless per-user models are enabled."""
        users = self._settings.users
        try:
            return scope_of(address, users.local_domains) if users.enabled else ""
        except UsageError:
            return ""

    def score_batch(self, cases: Sequence[Case]) -> list[Scan]:
        model, messages = self._scanner.get_model(), [Entity(raw) for raw, _ in cases]
        texts = [fields_in(message, self._settings.actions.subject_tag) for message in messages]
        bags, recipients = model.hasher.bags(texts), [self._get_recipient(envelope) for _, envelope in cases]
        scans = []
        for index, shared in enumerate(model.classify_bags(texts, bags, self._settings.scoring, recipients)):
            own = self._score_with_user_model(cases[index][1].user, model, texts[index], bags, index)
            scans.append(Scan(messages[index], texts[index], model.view, shared, [own or shared]))
        return scans

    def score_recipients(self, raw: bytes, envelope: Envelope) -> Scan:
        """Parse once, and score again only for recipients that have a model or a mark that matches the message."""
        model, message, scoring = self._scanner.get_model(), Entity(raw), self._settings.scoring
        fields = fields_in(message, self._settings.actions.subject_tag)
        bags = model.hasher.bags([fields])
        (shared,) = model.classify_bags([fields], bags, scoring)
        marks = model.find_marks(fields, bags, 0)
        owner_hashes = set() if marks is None else set(marks["user_hash"].tolist())
        names = [normalize_user(address, self._settings.users.local_domains) for address in envelope.recipients]
        results = {}
        for name, address in dict(zip(names, envelope.recipients, strict=True)).items():
            result = self._score_with_user_model(self.get_user(address), model, fields, bags, 0)
            aliases = (name, name.rpartition("@")[0])  # As in Model.apply_marks.
            if not result and owner_hashes and any(hash_text(model.key, alias) in owner_hashes for alias in aliases):
                (result,) = model.classify_bags([fields], bags, scoring, [name])
            results[name] = result or shared
        return Scan(message, fields, model.view, shared, [results[name] for name in names])

    def _score_with_user_model(self, user: str, shared: Model, fields: Fields, bags: Bags, index: int) -> Result | None:
        """Return None if `user` has no model. `index` is the message's in `bags`, which `shared` hashed."""
        if not (user and (model := self._scanner.get_model(user)).has_overlay):
            return None
        is_same_store = model.key == shared.key  # A restore changes the key of the token hashes.
        own_bags = bags.only([index]) if is_same_store else model.hasher.bags([fields])
        return model.classify_bags([fields], own_bags, self._settings.scoring)[0]

    def _get_recipient(self, envelope: Envelope) -> str:
        """Return the user whose marks apply to the message; empty if it has several recipients."""
        names = envelope.recipients or (envelope.client_user,)
        users = {normalize_user(name, self._settings.users.local_domains) for name in names}
        return users.pop() if len(users) == 1 else ""
