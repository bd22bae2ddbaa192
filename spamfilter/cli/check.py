import json
import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from spamfilter.bulk.feed import feed
from spamfilter.cli.parser import add_paths, add_user, paths_of
from spamfilter.cli.progress import Progress
from spamfilter.engine.reading import fields_of
from spamfilter.errors import printable
from spamfilter.mailboxes import Mailbox
from spamfilter.policy.result import FAILED, Result
from spamfilter.policy.users import scope_of
from spamfilter.settings.load import load


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    add_user(parser)
    add_paths(parser)


def run(args: Namespace) -> None:
    settings = load(args.config, args.store)
    read, line = partial(fields_of, subject_tag=settings.actions.subject_tag), _as_json if args.json else _as_text
    with feed({"": Mailbox(paths_of(args))}, read) as batches, Progress(bar=not sys.stdout.isatty()) as progress:
        from spamfilter.engine.scanner import Scanner

        scanner, user = Scanner(settings, repairs_index=True), scope_of(args.user or "", settings.users.local_domains)
        scanner.get_model(user)  # A damaged store is an error even if there is no mail.
        for batch in batches:
            results = iter(scanner.classify([item.content for item in batch.items if item.content], user))
            mail = [item for item in batch.items if item.content or item.broken]
            sys.stdout.write("".join([line(FAILED if item.broken else next(results), item.origin) for item in mail]))
            progress(batch)


def _as_json(result: Result, origin: str) -> str:
    return json.dumps({**result.as_dict(), "origin": origin}) + "\n"


def _as_text(result: Result, origin: str) -> str:
    category = f"  ({result.category_summary})" if result.categories else ""
    reason = "" if result.reason == "classifier" else f"  ({result.reason})"
    return f"{result.verdict:9} {result.probability:.4f}  {printable(origin)}{reason}{category}\n"
