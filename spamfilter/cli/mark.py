from argparse import ArgumentParser, Namespace

from spamfilter.cli.parser import add_paths, add_teacher, paths_of
from spamfilter.cli.teaching import report, teach_one_label, warn_if_user_models_are_off
from spamfilter.mailboxes import Mailbox


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("label", choices=["spam", "ham"], type=str.lower)
    add_teacher(parser)
    add_paths(parser)


def run(args: Namespace) -> None:
    report(teach_one_label(args, args.label, Mailbox(paths_of(args))), args.label)
    warn_if_user_models_are_off(args)
