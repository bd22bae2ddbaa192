"""The commands. Only the chosen one's module is imported; it has `arguments(parser)` and `run(args)`."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from spamfilter.errors import SpamfilterError, StoreError, cause_of, printable, without_passwords

_LARGE_BLOCK = 16 << 20
COMMANDS = {
    "demo": "Show the whole job in a scratch folder.",
    "init": "Write a configuration, and print the mail server's lines.",
    "train": "Learn folders of ham and spam.",
    "mark": "Learn or relabel single messages.",
    "forget": "Unlearn messages.",
    "check": "Score messages without learning.",
    "filter": "Copy a message from standard input to standard output, with our headers.",
    "explain": "Show the words behind a score.",
    "evaluate": "Measure accuracy on your own folders, in a scratch store.",
    "status": "Show what has been learned.",
    "history": "List what was learned, when, by whom and from which source.",
    "undo": "Take lessons back by source, user, time or id.",
    "confirm": "Let users' labels count in full, even if the model contradicts them.",
    "delete-user": "Remove a user's lessons and name for good.",
    "backup": "Write the whole store to a file.",
    "restore": "Fill a store from a backup, or import SpamAssassin's.",
    "sa-learn": "Learn, with the flags and output of SpamAssassin's sa-learn.",
    "serve": "Run the daemon in the foreground.",
    "doctor": "Check the configuration, the store, the listeners and the next hop.",
    "completion": "Print a completion script for bash, zsh or fish.",
}


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads cost start-up time, and we fork
    bytes(_LARGE_BLOCK)  # once it has freed one, glibc keeps smaller blocks, so NumPy's arrays need no fresh pages
    gc.set_threshold(50_000)  # we make few cycles, and looking for them is a good part of importing
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: PTH123, SIM115 (or `print` would fall back on stdout)
    try:
        from spamfilter.cli.parser import parse

        args = parse(sys.argv[1:] if argv is None else argv)
        status: int | None = import_module(f"{__name__}.{args.command.replace('-', '_')}").run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except SpamfilterError as error:
        complain(str(error))
        return error.exit_code
    except OSError as error:
        complain(f"{error.filename or 'input or output'}: {error.strerror}; check the path and the free space")
        return StoreError.exit_code
    except Exception as error:
        complain(f"internal error: {cause_of(error)}; please report it")
        return SpamfilterError.exit_code
    finally:
        _settle_output()
    gc.freeze()  # or Python would look through everything again as it exits
    return status or 0


def sa_learn_main() -> int:
    return main(["sa-learn", *sys.argv[1:]])


def complain(text: str) -> None:
    """A full or closed log must not cost the mail, or the exit code."""
    with suppress(OSError):
        print(f"spamfilter: {printable(without_passwords(text))}", file=sys.stderr)


def _settle_output() -> None:
    """Drop what cannot be written, or Python would try again at exit and end with code 120."""
    for stream in [it for it in (sys.stdout, sys.stderr) if it]:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
