"""The console's work with the model and the store. All but `model` may take long, so call them in a thread."""

import time
from collections.abc import Sequence

from spamfilter.console.scored import Gist, Scored, gist_of
from spamfilter.engine.explanation import Explanation, explain
from spamfilter.engine.learning import learn
from spamfilter.engine.model import Model
from spamfilter.engine.reading import fields_in, unwrapped
from spamfilter.engine.scanner import Scanner
from spamfilter.engine.status import existing_store, open_for_reading
from spamfilter.engine.teacher import Outcome, Teacher
from spamfilter.errors import DataError, SpamfilterError
from spamfilter.mailboxes import formats
from spamfilter.mailboxes.folders import Entry as MailFile
from spamfilter.message.entity import Entity
from spamfilter.settings.schema import Settings
from spamfilter.store.history import Entry, Selection, Undone, history, undo
from spamfilter.store.lessons import RecordHeader
from spamfilter.store.view import View

SOURCE, PASTED = "console", "pasted"


class Desk:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._scanner = settings, Scanner(settings)

    def model(self, user: str = "") -> Model:
        try:
            return self._scanner.get_model(user)
        except SpamfilterError:
            return Model(View.empty())

    def explain(self, messages: Sequence[Scored], reasons: int | None) -> list[Explanation | None]:
        scoring = self._settings.scoring
        return [it.gist and explain(self.model(it.user), it.gist.specimen.fields, scoring, reasons) for it in messages]

    def lessons(self, messages: Sequence[Scored]) -> list[RecordHeader | None]:
        wanted = [(it.user, it.gist.specimen.digest if it.gist else b"") for it in messages]
        with open_for_reading(self._settings) as store:
            stacks = [store.ledger.get_stacks(user, [digest]).get(digest) for user, digest in wanted]
        return [stack[-1] if stack else None for stack in stacks]

    def try_out(self, content: bytes, name: str, user: str) -> Scored:
        """`content` is read as `spamfilter mark` reads a file of that name."""
        mail = formats.messages(iter([content]), MailFile(name, len(content), named=True))
        raw, _, last = next(mail, ("empty file", 0, True))
        if isinstance(raw, str):
            raise DataError(f"that cannot be checked ({raw}); paste one message, or drop its .eml file")
        if not last:
            raise DataError("that holds several messages; give one here, or run `spamfilter check` on the file")
        message, tag = Entity(raw), self._settings.actions.subject_tag
        gist = gist_of(message, fields_in(message, tag), self._settings)
        if (inner := unwrapped(message)) is not message:  # A sender can forge the wrapper, so only marking unwraps.
            original = gist_of(inner, fields_in(inner, tag), self._settings)
            specimen = gist.specimen._replace(digest=original.specimen.digest)  # The key of its training record.
            gist = gist._replace(specimen=specimen, learnable=original.learnable, original=original.specimen)
        (result,) = self.model(user).classify([gist.specimen.fields], self._settings.scoring)
        return Scored(time.time(), PASTED, result.verdict, result.probability, gist, user)

    def mark(self, gist: Gist, label: str, actor: str, user: str) -> Outcome:
        with existing_store(self._settings) as store:
            specimen = gist.original or gist.specimen
            return learn(store, [(specimen, label)], Teacher(SOURCE, actor, user), self._settings.scoring)[0]

    def history(self, selection: Selection, most: int) -> list[Entry]:
        with open_for_reading(self._settings) as store:
            return list(history(store, selection, most))

    def undo(self, lesson: Selection, learned_at: str) -> Undone:
        """A restore gives ids to other lessons, so a page names one by its time too."""
        with existing_store(self._settings) as store:
            same = [repr(entry.time) for entry in history(store, lesson, 1)] == [learned_at]
            return undo(store, lesson) if same else Undone(0, 0)
