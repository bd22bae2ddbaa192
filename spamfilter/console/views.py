"""The pages behind the secret."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from aiohttp import web

from spamfilter.console.colouring import coloured
from spamfilter.console.desk import Desk
from spamfilter.console.figures import VERDICTS, Figures
from spamfilter.console.graphs import last_hour, score_chart, traffic_chart
from spamfilter.console.monitoring import health_of
from spamfilter.console.recent import MOST, Recent
from spamfilter.console.render import page, redirect
from spamfilter.console.scored import Scored
from spamfilter.engine.explanation import Explanation
from spamfilter.engine.selection import selection_of
from spamfilter.engine.teacher import LABELS
from spamfilter.errors import DataError, InputError, SpamfilterError, UsageError
from spamfilter.policy.users import scope_of
from spamfilter.settings.schema import Settings
from spamfilter.store.lessons import CATEGORIES, RecordHeader

T = TypeVar("T")
Minutes = Callable[[], Mapping[int, Sequence[float]]]

MOST_UPLOADED = 16 << 20
_OVERVIEW_ROWS, _ROWS, _LESSONS, _WORDS = 8, 50, 100, 30
_STORE_SECONDS = 3
_OUR_PAGE = re.compile(r"/(?:messages(?:/[0-9a-f]+)?|history)?(?:\?[\w=&%+.~*@:/-]*)?", re.ASCII)
# A URL carries only the key, so that no link can put words on a page.
_NOTICES = {
    "learned": "The message is learned.",
    "relabelled": "The message is learned anew, in place of its old label.",
    "reinforced": "The message was known, but still scored wrongly, so its lesson is reinforced.",
    "already-known": "The message was already learned with that label.",
    "undone": "The lesson is undone.",
    "reinstated": "The lesson is undone, and the one that it had replaced is back in force.",
    "gone": "That lesson was gone already.",
}


class Case(NamedTuple):
    key: str
    message: Scored
    why: Explanation | None  # by the model as it is now
    lesson: RecordHeader | None


async def form_of(request: web.Request) -> tuple[dict[str, str], web.FileField | None]:
    if "Transfer-Encoding" in request.headers:
        raise web.HTTPLengthRequired
    if (size := request.content_length or 0) > request.client_max_size:
        raise web.HTTPRequestEntityTooLarge(request.client_max_size, size)
    try:
        form = await request.post()
    except (ValueError, LookupError, RuntimeError, ConnectionError):
        raise UsageError("the form cannot be read; reload the page and send it again") from None
    file = form.get("file")
    texts = {name: value for name, value in form.items() if isinstance(value, str)}
    return texts, file if isinstance(file, web.FileField) else None


def _notice(request: web.Request) -> str:
    return _NOTICES.get(request.query.get("done", ""), "")


def _back(form: Mapping[str, str], done: str) -> web.Response:
    path = form["back"] if _OUR_PAGE.fullmatch(form.get("back", "")) else "/"
    return redirect(f"{path}{'&' if '?' in path else '?'}done={done}")


def _address(request: web.Request) -> str:
    return str(request.rel_url.without_query_params("done"))


class Views:
    def __init__(
        self, settings: Settings, desk: Desk, recent: Recent, figures: Callable[[], Figures], minutes: Minutes
    ) -> None:
        self._settings, self._desk, self._recent = settings, desk, recent
        self._figures, self._minutes = figures, minutes
        self._store_thread = ThreadPoolExecutor(1)  # its own, so that a locked store holds up nothing else

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.overview),
            web.get("/messages", self.messages),
            web.get("/messages/{key}", self.message),
            web.post("/messages/{key}", self.mark),
            web.get("/check", self.check_form),
            web.post("/check", self.check),
            web.get("/history", self.history),
            web.post("/undo", self.undo),
        ]

    def _page(self, request: web.Request, name: str, /, **values: object) -> web.Response:
        return page(name, settings=self._settings, notice=_notice(request), back=_address(request), **values)

    async def _cases(self, messages: list[tuple[str, Scored]], reasons: int | None) -> tuple[list[Case], str]:
        """With what is wrong with the store, if anything: verdicts are worth showing all the more then."""
        for key, message in messages:
            self._recent.hold(message, key)
        scored = [message for _, message in messages]
        explanations = await asyncio.to_thread(self._desk.explain, scored, reasons)
        lessons: list[RecordHeader | None] = [None] * len(scored)
        trouble = ""
        try:
            lessons = await asyncio.wait_for(self._in_store(self._desk.lessons, scored), _STORE_SECONDS)
        except TimeoutError:
            trouble = "the store is busy, so this page cannot say which messages are learned"
        except SpamfilterError as error:
            trouble = str(error)
        return list(map(Case, [key for key, _ in messages], scored, explanations, lessons)), trouble

    def _in_store(self, work: Callable[..., T], *arguments: object) -> "asyncio.Future[T]":
        return asyncio.wrap_future(self._store_thread.submit(work, *arguments))

    def _held(self, request: web.Request) -> tuple[str, Scored]:
        if not (message := self._recent.get(key := request.match_info["key"])):
            raise InputError("that message is no longer held; paste a copy of it on the Check page")
        return key, message

    async def overview(self, request: web.Request) -> web.Response:
        cases, trouble = await self._cases(self._recent.latest()[:_OVERVIEW_ROWS], _WORDS)
        figures, model, scoring = self._figures(), self._desk.model(), self._settings.scoring
        minutes = self._minutes()
        hours = 24 if request.query.get("hours") == "24" else 1
        return self._page(
            request,
            "overview",
            cases=cases,
            trouble=trouble,
            figures=figures,
            health=health_of(figures, model, scoring),
            learned=dict(zip(model.view.layout.classes, model.view.totals.tolist(), strict=False)),
            imported=model.import_weight,
            hours=hours,
            last_hour=last_hour(minutes),
            traffic=traffic_chart(minutes, hours),
            scores=score_chart(figures.probabilities, scoring),
        )

    async def messages(self, request: web.Request) -> web.Response:
        verdict, sought = request.query.get("verdict", ""), request.query.get("find", "").strip()
        found = [
            (key, message)
            for key, message in self._recent.latest()
            if verdict in ("", message.verdict) and sought.casefold() in _searched(message)
        ]
        cases, trouble = await self._cases(found[:_ROWS], _WORDS)
        choice = {"verdict": verdict, "verdicts": VERDICTS, "sought": sought}
        return self._page(request, "messages", cases=cases, trouble=trouble, found=len(found), most=MOST, **choice)

    async def message(self, request: web.Request) -> web.Response:
        (case,), trouble = await self._cases([self._held(request)], None)
        gist = case.message.gist
        words = coloured(gist.specimen.fields, case.why.reasons) if gist and case.why else {}
        return self._page(request, "message", here="messages", case=case, trouble=trouble, words=words)

    async def mark(self, request: web.Request) -> web.Response:
        (_, message), (form, _) = self._held(request), await form_of(request)
        if form.get("label") not in LABELS:
            raise UsageError("the label is missing; press Ham or Spam")
        if not (message.gist and message.gist.learnable):
            raise DataError("too little of that message is held to learn it; run `spamfilter mark` on a copy")
        user = "" if form.get("model") == "shared" else message.user
        actor = request.remote or "unix-socket"
        outcome = await self._in_store(self._desk.mark, message.gist, form["label"], actor, user)
        return _back(form, outcome.replace(" ", "-"))

    async def check_form(self, request: web.Request) -> web.Response:
        return self._page(request, "check", most=MOST_UPLOADED >> 20)

    async def check(self, request: web.Request) -> web.Response:
        form, file = await form_of(request.clone(client_max_size=MOST_UPLOADED))
        content = file.file.read() if file else form.get("text", "").lstrip().encode(errors="replace")
        users = self._settings.users
        user = scope_of(form.get("user", "").strip(), users.local_domains) if users.enabled else ""
        message = await asyncio.to_thread(self._desk.try_out, content, file.filename if file else "", user)
        return redirect(f"/messages/{self._recent.hold(message)}")

    async def history(self, request: web.Request) -> web.Response:
        source, user = (request.query.get(name, "").strip() for name in ("source", "user"))
        domains = self._settings.users.local_domains
        selection = selection_of(sources=[source] if source else [], user=user, local_domains=domains)
        lessons = await self._in_store(self._desk.history, selection, _LESSONS)
        choice = {"source": source, "user": user, "shared": ("", CATEGORIES)}
        return self._page(request, "history", lessons=lessons, most=_LESSONS, **choice)

    async def undo(self, request: web.Request) -> web.Response:
        form, _ = await form_of(request)
        undone = await self._in_store(self._desk.undo, selection_of([form.get("id", "")]), form.get("time", ""))
        return _back(form, "reinstated" if undone.reinstated else "undone" if undone.lessons else "gone")


def _searched(message: Scored) -> str:
    gist = message.gist
    headers = [gist.subject, gist.sender, gist.specimen.fields.recipient, gist.specimen.message_id] if gist else []
    return "\n".join([message.queue_id, message.user, *headers]).casefold()
