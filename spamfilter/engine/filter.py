"""The library: one store, opened for classifying and learning."""

import logging
import os
import threading
import time
import weakref
from typing import Self

from spamfilter.engine.explanation import Explanation, explain
from spamfilter.engine.learning import learn
from spamfilter.engine.model import Model
from spamfilter.engine.reading import fields_of, specimen_of
from spamfilter.engine.scanner import Scanner
from spamfilter.engine.teacher import FORGET, LABELS, Outcome, Teacher, category_named
from spamfilter.errors import DataError, cause_of
from spamfilter.policy.result import FAILED, Result
from spamfilter.policy.users import scope_of
from spamfilter.settings.load import load
from spamfilter.settings.location import login_name
from spamfilter.settings.schema import Settings
from spamfilter.store.fit_state import DUE, OUTDATED
from spamfilter.store.store import Store

log = logging.getLogger(__name__)

_FOLLOWING_SECONDS = 0.25


class Filter:
    """Threads may share one. Processes each open their own, and see each other's learning."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._location = settings.store.locate()
        self._store: Store | None = None
        self._closed, self._complaint = False, ""
        self._scanner = Scanner(settings, repairs_index=not self._location.url)
        self._teacher = Teacher("library", login_name())
        self._lock = threading.Lock()
        self._has_forgotten = False
        self._scanner.update_index(create=True)
        if self._location.url:
            threading.Thread(target=_keep_following, args=[weakref.ref(self)], daemon=True).start()

    @classmethod
    def open(cls, store: str | os.PathLike[str] | None = None, config: str | os.PathLike[str] | None = None) -> Self:
        """Creates the store if needed. What is not given is found as the commands find it."""
        return cls(load(*(None if path is None else os.fspath(path) for path in (config, store))))

    def classify(self, raw: bytes, user: str | None = None) -> Result:
        raw, model = _as_bytes(raw), self._model(user)
        try:
            return model.classify([fields_of(raw, self.settings.actions.subject_tag)], self.settings.scoring)[0]
        except Exception as error:
            log.error("cannot score a message: %s", cause_of(error))
            return FAILED

    def learn(self, raw: bytes, label: str, user: str | None = None) -> Outcome:
        if label not in LABELS:
            raise ValueError(f"the label must be 'ham' or 'spam', not {label!r}")
        return self._teach(raw, label, user)

    def learn_category(self, raw: bytes, name: str) -> Outcome:
        return self._teach(raw, category_named(name))

    def forget(self, raw: bytes, user: str | None = None) -> Outcome:
        return self._teach(raw, FORGET, user)

    def explain(self, raw: bytes, most: int | None = 20, user: str | None = None) -> Explanation:
        model = self._model(user)
        return explain(model, fields_of(_as_bytes(raw), self.settings.actions.subject_tag), self.settings.scoring, most)

    def _model(self, user: str | None) -> Model:
        """It takes no lock, since another thread may be waiting for the store."""
        scope = self._scope(user)
        if self._closed:
            raise ValueError("the filter is closed")
        return self._scanner.get_model(scope)

    def _follow(self) -> bool:
        """Take in what other nodes have learned. False once it is closed."""
        with self._lock:
            if self._closed:
                return False
            try:
                self._opened(create=False).follow()
                self._complaint = ""
            except Exception as error:
                if cause_of(error) != self._complaint:
                    log.warning("scoring from what this node last saw: %s", cause_of(error))
                self._complaint = cause_of(error)
        return True

    def _scope(self, user: str | None) -> str:
        if user is None:
            return ""
        if not isinstance(user, str):
            raise TypeError(f"a user must be a string, not {type(user).__name__}")
        if not user:  # an unset variable must not quietly teach everyone
            raise ValueError("the user is empty; give None for the shared model")
        return scope_of(user, self.settings.users.local_domains)

    def _teach(self, raw: bytes, label: str, user: str | None = None) -> Outcome:
        if (not (raw := _as_bytes(raw)) or raw.isspace()) and label != FORGET:
            raise DataError("the message is empty; there is nothing to learn")
        teacher = self._teacher._replace(scope=self._scope(user))
        specimen = specimen_of(raw, self.settings.actions.subject_tag)
        with self._lock:
            (outcome,) = learn(store := self._opened(), [(specimen, label)], teacher, self.settings.scoring)
            self._has_forgotten |= outcome == "forgotten"
            store.refit_models(OUTDATED, skip_leased=True)
            return outcome

    def _opened(self, create: bool = True) -> Store:
        if self._closed:
            raise ValueError("the filter is closed")
        if self._store and self._store.replaced:
            self._release()
        self._store = self._store or Store.open(self.settings, create)
        return self._store

    def _release(self) -> None:
        if self._store:
            self._store.close()
        self._store = None

    def close(self) -> None:
        with self._lock:
            try:
                if self._store and self._has_forgotten and not self._store.replaced:
                    # Once, since a fit for each `forget` would be quadratic.
                    self._store.refit_models(DUE)
            finally:
                self._release()
                self._scanner, self._closed = Scanner(self.settings), True  # This unmaps the index.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _keep_following(reference: weakref.ref[Filter]) -> None:
    """It holds the filter weakly, so that one that is never closed still lets go of its connection."""
    while (library := reference()) and library._follow():
        del library
        time.sleep(_FOLLOWING_SECONDS)


def _as_bytes(raw: object) -> bytes:
    if not isinstance(raw, bytes | bytearray | memoryview):
        raise TypeError(f"a message must be bytes, not {type(raw).__name__}")
    return bytes(raw)
