import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from spamfilter.cli.parser import named
from spamfilter.engine.status import open_for_reading
from spamfilter.errors import UsageError, printable
from spamfilter.settings.load import load
from spamfilter.store.backup import back_up, back_up_to_stream, backup_file


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=named, help="a new file, an older backup, or - for stdout")


def run(args: Namespace) -> None:
    if args.file == "-" and sys.stdout.isatty():
        raise UsageError("a backup is not text; name a FILE or redirect standard output")
    with open_for_reading(load(args.config, args.store)) as store:
        if args.file == "-":
            back_up_to_stream(store, sys.stdout.buffer)
            return
        with backup_file(Path(args.file)) as file:
            count = back_up(store, file)
    print(f"{count} lessons written to {printable(args.file)}")
