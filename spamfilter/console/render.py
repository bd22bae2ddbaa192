"""Templates to responses."""

import re
import time
from http import HTTPStatus

from aiohttp import web

from spamfilter.engine.explanation import Reason
from spamfilter.pages import environment
from spamfilter.pages.charts import percent
from spamfilter.store.lessons import STANDING_NAMES

FIELD_NAMES = {
    "text": "text",
    "subject": "subject",
    "sign": "signs",
    "sender": "sender",
    "recipient": "recipients",
    "route": "route",
    "header": "headers",
    "link": "links",
    "part": "parts",
    "hidden": "hidden text",
}


def chance(share: float) -> str:
    """Never rounded to a certainty."""
    return "<0.01%" if share < 0.0001 else ">99.99%" if share > 0.9999 else f"{share:.2%}"


def telling(reasons: list[Reason]) -> list[Reason]:
    """The strongest four that say something out of context: no bare punctuation or lone letters, and no word twice."""
    chosen: list[Reason] = []
    seen: set[str] = set()
    for reason in reasons:
        words = set(re.findall(r"\w{2,}|[^\0-\x7f]", reason.text.removesuffix(" (end)")))
        if words and not words & seen:
            chosen.append(reason)
            seen |= words
    return chosen[:4]


def clock(moment: float, form: str = "%H:%M:%S") -> str:
    return time.strftime(form, time.localtime(moment))


TEMPLATES = environment("spamfilter.console")
TEMPLATES.filters |= {
    "chance": chance,
    "percent": percent,
    "telling": telling,
    "clock": clock,
    "number": lambda count: f"{count:,.0f}",
}
TEMPLATES.globals |= {"field_names": FIELD_NAMES, "standing_names": STANDING_NAMES}


def page(name: str, status: int = 200, /, **values: object) -> web.Response:
    text = TEMPLATES.get_template(f"{name}.html").render({"notice": "", "trouble": "", "here": name} | values)
    return web.Response(body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8")


def refusal(status: int, reason: str) -> web.Response:
    return page("refusal", status, heading=HTTPStatus(status).phrase, trouble=reason)


def redirect(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path})
