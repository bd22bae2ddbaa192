"""The web application: what is open to all, signing in, and the checks that every request passes."""

import logging
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from spamfilter.console import guard
from spamfilter.console.desk import Desk
from spamfilter.console.figures import Figures
from spamfilter.console.monitoring import Metrics, health_of
from spamfilter.console.recent import Recent
from spamfilter.console.render import TEMPLATES, page, redirect, refusal
from spamfilter.console.views import MOST_UPLOADED, Minutes, Views, form_of
from spamfilter.errors import DataError, InputError, SpamfilterError, UsageError, cause_of
from spamfilter.settings.schema import Settings

log = logging.getLogger(__name__)

_MOST_POSTED = 8192  # bytes of any form but the one for a message
_STATUSES: dict[type, int] = {UsageError: 400, DataError: 422, InputError: 404}
_ASSETS = {"/console.css": "text/css", "/check.js": "text/javascript", "/overview.js": "text/javascript"}


def application(
    settings: Settings, secret: str, recent: Recent, figures: Callable[[], Figures], minutes: Minutes
) -> web.Application:
    desk = Desk(settings)
    front = _Front(settings, secret, desk, figures)
    app = web.Application(middlewares=[_explain_failure, front.check], client_max_size=_MOST_POSTED)
    app.add_routes([*front.open_routes, web.post("/sign-out", front.sign_out)])
    app.add_routes(Views(settings, desk, recent, figures, minutes).routes())
    app.on_response_prepare.append(_add_headers)
    return app


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guard.HEADERS)


@web.middleware
async def _explain_failure(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        return refusal(413, f"that is too large; for a message over {MOST_UPLOADED >> 20} MiB use `spamfilter explain`")
    except web.HTTPException:
        raise
    except SpamfilterError as error:
        return refusal(_STATUSES.get(type(error), 503), str(error))
    except Exception as error:
        log.error("the console cannot answer a request: %s", cause_of(error))
        return refusal(500, "that failed; the daemon's log says where")


class _Front:
    def __init__(self, settings: Settings, secret: str, desk: Desk, figures: Callable[[], Figures]) -> None:
        self._settings, self._desk, self._figures = settings, desk, figures
        self._sessions = guard.Sessions(secret, settings.console.listen.port if settings.console.listen else 0)
        self.open_routes = [
            web.get("/healthz", self.healthz),
            web.get("/metrics", self.metrics),
            web.get("/sign-in", self.sign_in_form),
            web.post("/sign-in", self.sign_in),
            *(web.get(path, self.asset) for path in _ASSETS),
        ]

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """It comes before any of a body is read."""
        if not guard.is_our_host(request.headers.get("Host", "localhost"), self._settings.console):
            return web.Response(status=421, text="the console does not go by that name; add it to console.hosts\n")
        if request.method not in ("GET", "HEAD") and guard.is_cross_site(request):
            return web.Response(status=403, text="another site sent that request; use the console's own pages\n")
        if self._sessions.admits(request) or any(request.path == route.path for route in self.open_routes):
            return await handler(request)
        return redirect("/sign-in")

    async def healthz(self, _: web.Request) -> web.Response:
        state, detail, warnings = health_of(self._figures(), self._desk.model(), self._settings.scoring)
        text = f"{state}: {detail}\n" + "".join(f"warning: {warning}\n" for warning in warnings)
        return web.Response(status=503 if state == "failing" else 200, text=text)

    async def metrics(self, _: web.Request) -> web.Response:
        text = Metrics(self._figures(), self._desk.model(), self._settings.scoring).text()
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def asset(self, request: web.Request) -> web.Response:
        return web.Response(text=TEMPLATES.get_template(request.path[1:]).render(), content_type=_ASSETS[request.path])

    async def sign_in_form(self, request: web.Request) -> web.Response:
        return redirect("/") if self._sessions.admits(request) else page("sign-in")

    async def sign_in(self, request: web.Request) -> web.Response:
        form, _ = await form_of(request)
        if self._sessions.locked:
            response = page("sign-in", 429, trouble="there were too many wrong secrets; wait a minute")
            response.headers["Retry-After"] = "60"
        elif self._sessions.accepts(form.get("secret", "").strip()):
            self._sessions.start(request, response := redirect("/"))
        else:
            log.warning("a wrong secret was given to the console", extra={"facts": {"client": request.remote or ""}})
            response = page("sign-in", 403, trouble="that is not the secret")
        return response

    async def sign_out(self, request: web.Request) -> web.Response:
        self._sessions.end(request, response := redirect("/sign-in"))
        return response
