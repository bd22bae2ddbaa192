import json
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from spamfilter.cli.parser import named
from spamfilter.cli.progress import Progress
from spamfilter.engine.teacher import LABELS
from spamfilter.errors import StoreError, UsageError
from spamfilter.evaluation.plan import plan
from spamfilter.evaluation.spool import Spool
from spamfilter.mailboxes import Mailbox
from spamfilter.settings.load import load
from spamfilter.settings.location import locate


def arguments(parser: ArgumentParser) -> None:
    for label in LABELS:
        meaning = f"{label}: mboxes, Maildirs, folders or -"
        parser.add_argument(f"--{label}", nargs="+", action="extend", required=True, metavar="PATH", help=meaning)
    parser.add_argument("--report", metavar="FILE.html", type=named, help="also write a page with charts")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: Namespace) -> None:
    if (args.ham + args.spam).count("-") > 1:
        raise UsageError("standard input can be read only once; give - to one option")
    settings = load(args.config)
    # Standard input is drained before the handler is set, as Python misses a signal just before a read that blocks.
    mailboxes = {"ham": Mailbox(args.ham, args.spam), "spam": Mailbox(args.spam, args.ham)}
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the scratch folder holds mail, so it must go
    with ExitStack() as cleanup:
        draft = cleanup.enter_context(_drafted(Path(args.report))) if args.report else None
        scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix="spamfilter-evaluate-")))
        spool = Spool(cleanup.enter_context((scratch / "spool").open("w+b")))
        with Progress() as progress:
            spool.fill(mailboxes, settings.actions.subject_tag, progress)
        order = plan(spool.entries, settings.scoring.least_messages)

        from spamfilter.engine.model import Model  # NumPy must wait until the readers are forked
        from spamfilter.evaluation.replay import replay
        from spamfilter.evaluation.summary import Summary
        from spamfilter.store.store import Store

        store = cleanup.enter_context(Store(locate(str(scratch / "store")), census=True))
        with Progress() as progress:
            log_odds = replay(order, spool, store, settings.scoring, progress)
        summary = Summary(order, spool.skipped, log_odds, settings.scoring)
        if draft:
            from spamfilter.evaluation.hindsight import Hindsight
            from spamfilter.evaluation.report import page

            draft.write_text(page(summary, Hindsight(order.entries, spool, Model(store.view))), "utf-8")
    print(json.dumps(summary.as_dict()) if args.json else summary.as_text())


@contextmanager
def _drafted(report: Path) -> Iterator[Path]:
    """A private file that becomes the report once it is whole. A bad path is found before the work, not after."""
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():  # a slip must not overwrite a mailbox
        raise UsageError(f"{report} cannot be the report; name a file that ends in .html")
    try:
        folder = TemporaryDirectory(prefix=".spamfilter-", dir=report.parent)
    except OSError as error:
        raise StoreError(f"cannot write {report}: {error.strerror}; check its folder") from None
    with folder:
        draft = Path(folder.name, report.name)
        draft.touch(0o600)
        yield draft
        draft.replace(report)
