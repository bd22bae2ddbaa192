"""Whatever goes wrong with the store or the settings, the message still comes out, with the verdict `error`."""

import sys
from argparse import ArgumentParser, Namespace

from spamfilter.cli import complain
from spamfilter.cli.parser import add_user
from spamfilter.engine.reading import fields_of
from spamfilter.engine.scanner import Scanner
from spamfilter.errors import cause_of
from spamfilter.message.splice import newline_of
from spamfilter.policy.actions import decide
from spamfilter.policy.result import FAILED
from spamfilter.policy.users import scope_of
from spamfilter.settings.load import load
from spamfilter.settings.schema import Settings


def arguments(parser: ArgumentParser) -> None:
    add_user(parser)


def run(args: Namespace) -> None:
    raw = sys.stdin.buffer.read()
    try:
        settings = load(args.config, args.store)
        user = scope_of(args.user or "", settings.users.local_domains)
        (result,) = Scanner(settings, repairs_index=True).classify([fields_of(raw, settings.actions.subject_tag)], user)
    except Exception as error:
        complain(f"passing the message unscored: {cause_of(error)}")
        settings, result = Settings(), FAILED
    head, offset = decide(result, settings).new_head(raw, newline_of(raw))
    sys.stdout.buffer.writelines([head, memoryview(raw)[offset:]])
