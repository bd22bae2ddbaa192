"""What `train`, `mark` and `forget` share. Nothing heavy is imported until the store itself is needed."""

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from spamfilter.cli import complain
from spamfilter.cli.progress import Progress
from spamfilter.engine.teacher import FORGET, Tally, Teacher
from spamfilter.errors import DataError, printable
from spamfilter.mailboxes import Mail, Mailbox, Skip
from spamfilter.policy.users import scope_of
from spamfilter.settings.location import find_config, locate, login_name

if TYPE_CHECKING:
    from spamfilter.bulk.feed import Source


def teach_one_label(args: Namespace, label: str, mailbox: Mailbox, teacher: Teacher | None = None) -> Tally:
    """Through a running daemon if there is one, which spares loading the engine."""
    tally = _through_daemon(args, label, mailbox, teacher or _teacher(args))
    return teach_directly(args, {label: mailbox}, teacher) if tally is None else tally


def teach_directly(args: Namespace, sources: Mapping[str, "Source"], teacher: Teacher | None = None) -> Tally:
    from spamfilter.bulk.training import teach
    from spamfilter.settings.load import load

    settings = load(args.config, args.store)
    # A mistyped location must not become a new store, whose marks no daemon reads.
    is_missing = bool(settings.store.location) and not os.path.lexists(settings.store.locate().folder)
    create = args.command not in ("mark", "forget") or not is_missing
    with Progress() as progress:
        return teach(sources, teacher or _teacher(args), settings, progress, create)


def warn_if_user_models_are_off(args: Namespace) -> None:
    if args.user:
        from spamfilter.settings.load import load

        if not load(args.config, args.store).users.enabled:
            complain("users.enabled is false, so the daemon ignores this user's model; set it, or use --by")


def _teacher(args: Namespace) -> Teacher:
    actor, may_relabel = printable(args.by or args.user or login_name()), getattr(args, "relabel", False)
    return Teacher(args.command, actor, scope_of(args.user or ""), is_end_user=bool(args.by), may_relabel=may_relabel)


def _through_daemon(args: Namespace, label: str, mailbox: Mailbox, teacher: Teacher) -> Tally | None:
    from spamfilter import control

    location = locate(args.store)
    if args.config or ((location.url or not args.store) and find_config(None)):
        from spamfilter.settings.load import load

        location = load(args.config, args.store).store.locate()
    if mailbox.size > control.MOST_BYTES or not location.is_served:
        return None
    found, size = [], 0
    for each in mailbox:
        found.append(each)
        size += len(each.raw) if isinstance(each, Mail) else 0
        if len(found) > control.MOST_MESSAGES or size > control.MOST_BYTES:
            return None
    mail = [each.raw for each in found if isinstance(each, Mail)]
    if not mail or (outcomes := control.ask_to_learn(location.folder, mail, label, teacher)) is None:
        return None
    for each in found:
        if isinstance(each, Skip):
            Progress().skipped(each.origin, each.reason)
            outcomes.append("skipped")
    return Counter((label, outcome) for outcome in outcomes)


def report(tally: Tally, *labels: str) -> None:
    for label in labels:
        print(_summary(tally, label))
    if all(outcome == "skipped" for _, outcome in tally):
        raise DataError("found no mail; name a message file, an mbox, a Maildir or a folder of these")


def _summary(tally: Tally, label: str) -> str:
    outcomes = ["forgotten", "not known"] if label == FORGET else ["learned", "relabelled", "already known"]
    outcomes += [outcome for outcome in ("reinforced", "in conflict") if tally[label, outcome]]
    counts = ", ".join(f"{tally[label, outcome]} {outcome}" for outcome in [*outcomes, "skipped"])
    return f"{label}: {counts}" if label else counts
