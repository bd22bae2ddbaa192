"""What a worker learns from the mail that it passes: reports, and auto-learning. It only queues the lessons."""

import logging
from collections import deque

from spamfilter.daemon.backlog import Backlog
from spamfilter.daemon.board import Row
from spamfilter.daemon.queue import LessonQueue, Task
from spamfilter.engine.autolearning import Pace, admits
from spamfilter.engine.reading import attached_specimens, known_specimen
from spamfilter.engine.teacher import Teacher
from spamfilter.errors import printable
from spamfilter.message.entity import Entity
from spamfilter.policy.autolearn import propose
from spamfilter.policy.decision import Envelope
from spamfilter.policy.reports import report_recipients
from spamfilter.policy.result import Result
from spamfilter.policy.users import scope_of
from spamfilter.settings.schema import Settings
from spamfilter.store.follower import current
from spamfilter.store.store import OWN_VIEW
from spamfilter.store.view import View
from spamfilter.tokens.fields import Fields

log = logging.getLogger(__name__)

_MOST_REPORTED = 200
_REMEMBERED = 100


class Observer:
    def __init__(self, settings: Settings, queue: LessonQueue, pace: Pace) -> None:
        self._settings, self._queue, self._pace = settings, queue, pace
        self._own_path, self._own = settings.store.locate().folder / OWN_VIEW, View.empty()
        self._recent: deque[bytes] = deque(maxlen=_REMEMBERED)  # a copy for each recipient must not use up the rate

    def bind_row(self, row: Row) -> None:
        """Call it in the worker before any message. Dropped training is counted in `row`."""
        self._row, self._backlog = row, Backlog(self._queue, row)

    async def close(self) -> None:
        await self._backlog.close()

    def autolearn(self, message: Entity, fields: Fields, envelope: Envelope, result: Result, view: View) -> str:
        """`result` is the shared model's. Returns the word for X-Spam-Status."""
        if report_recipients(envelope, self._settings.reports):  # it is mostly other mail, whose label is in dispute
            log.warning("report refused", extra={"facts": {"queue_id": envelope.queue_id}})
        elif self._settings.autolearn.enabled:
            return self._autolearn(message, fields, envelope, result, view)
        return "no" if self._settings.autolearn.enabled else "disabled"

    def _autolearn(self, message: Entity, fields: Fields, envelope: Envelope, result: Result, view: View) -> str:
        settings = self._settings
        proposal = propose(message, envelope, result, settings.autolearn)
        if not (proposal and self._pace.allows(proposal.label)):
            return "no"
        specimen = known_specimen(message, fields, settings.actions.subject_tag)
        if specimen.digest in self._recent:
            return "no"
        if not admits(proposal, specimen.fields, view, self._own_view, self._pace, settings):
            return "no"
        if not self._queue.put(Task(specimen, proposal.label, Teacher(proposal.source, "daemon"))):
            self._row.count_dropped_training()
            return "no"
        self._recent.append(specimen.digest)
        return proposal.label

    def report(self, message: Entity, label: str, envelope: Envelope) -> None:
        settings = self._settings
        scope = scope_of(envelope.login) if settings.users.enabled else ""
        teacher = Teacher("report", printable(envelope.login or envelope.client), scope, is_end_user=True)
        attached, specimens = attached_specimens(message, settings.actions.subject_tag)
        queued = 0
        for _, specimen in zip(range(_MOST_REPORTED), specimens, strict=False):
            if self._backlog.put(Task(specimen, label, teacher)):
                queued += 1
        self._row.count_dropped_training(max(0, attached - _MOST_REPORTED))
        facts = {"queue_id": envelope.queue_id, "label": label, "attached": attached, "queued": queued}
        log.log(logging.INFO if 0 < queued == attached else logging.WARNING, "reported", extra={"facts": facts})

    def _own_view(self) -> View:
        self._own = current(self._own, self._own_path)
        return self._own
