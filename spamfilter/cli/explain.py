import json
from argparse import ArgumentParser, Namespace

from spamfilter.cli.parser import add_paths, add_user, paths_of, setting
from spamfilter.engine.explanation import Explanation
from spamfilter.engine.reading import fields_of
from spamfilter.engine.scanner import Scanner
from spamfilter.errors import DataError, printable
from spamfilter.mailboxes import Mail, Mailbox
from spamfilter.policy.users import scope_of
from spamfilter.settings.load import load


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a message")
    parser.add_argument("--top", metavar="N", type=setting(int), default=20, help="tokens to list (default: 20)")
    add_user(parser)
    add_paths(parser)


def run(args: Namespace) -> None:
    settings = load(args.config, args.store)
    user = scope_of(args.user or "", settings.users.local_domains)
    scanner = Scanner(settings, repairs_index=True)
    explained, cause = 0, "there is no message"
    for found in Mailbox(paths_of(args)):
        if isinstance(found, Mail):
            why = scanner.explain(fields_of(found.raw, settings.actions.subject_tag), args.top, user)
            print(_as_json(why, found.origin) if args.json else "\n" * bool(explained) + _as_text(why, found.origin))
            explained += 1
        else:
            cause = f"{found.origin}: {found.reason}"
    if not explained:
        raise DataError(f"nothing to explain ({cause}); name a message file")


def _as_json(why: Explanation, origin: str) -> str:
    tokens = [reason._asdict() for reason in why.reasons]
    parts = {"prior": why.prior, "tokens": tokens, "other_tokens": why.other_tokens, "rest": why.rest}
    if why.imported is not None:
        parts["imported"] = why.imported
    return json.dumps({**why.result.as_dict(), "origin": origin, **parts})


def _as_text(why: Explanation, origin: str) -> str:
    result = why.result
    cause = ", as a near duplicate of a marked message" if result.reason == "duplicate" else ""
    lines = [
        f"{printable(origin)}: {result.verdict}, probability {result.probability:.4f}{cause}",
        f"{'weight':>9} {'ham':>7} {'spam':>7}  {'field':10} token",
        f"{why.prior:+9.3f}{'':18}prior",
        *(f"{r.weight:+9.3f} {r.ham:7} {r.spam:7}  {r.field:10} {printable(r.text[:70])}" for r in why.reasons),
        f"{why.rest:+9.3f}{'':18}the other {why.other_tokens} tokens",
        *([] if why.imported is None else [f"{why.imported:+9.3f}{'':18}imported from SpamAssassin"]),
        f"{result.log_odds:+9.3f}{'':18}log-odds (above 0 leans to spam)",
    ]
    return "\n".join(lines + [f"category: {result.category_summary}"] * bool(result.categories))
