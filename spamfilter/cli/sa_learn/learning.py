"""Learn or forget. One message is a person's mark, and more are a folder."""

import glob
import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

from spamfilter.cli import complain
from spamfilter.cli.sa_learn.options import Options, label_for, misuse
from spamfilter.cli.teaching import teach_directly, teach_one_label
from spamfilter.engine.teacher import FORGET, Tally, Teacher
from spamfilter.errors import InputError, printable
from spamfilter.mailboxes import Mail, Mailbox, Skip, get_opposite_paths
from spamfilter.settings.location import expanded, login_name

_CHANGES = ("learned", "relabelled", "forgotten")
_CLASSED = re.compile(r"(ham|spam):\w*:(.*)")
_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_ALTERNATIVES = 1000


class _Limited(Mailbox):
    def __init__(self, paths: list[str], most_bytes: int, excluded_paths: Sequence[str]) -> None:
        super().__init__(paths, excluded_paths)
        self._most_bytes = most_bytes or sys.maxsize

    def __iter__(self) -> Iterator[Mail | Skip]:
        for found in super().__iter__():
            large = isinstance(found, Mail) and len(found.raw) > self._most_bytes
            yield Skip(found.origin, "larger than --max-size", found.position) if large else found


def learn(options: Options, args: Namespace, scope: str) -> int:
    given = options.given
    paths, max_bytes = _paths(options), int(given.get("max-size", 0))
    mailboxes = {label: _Limited(paths[label], max_bytes, get_opposite_paths(paths, label)) for label in paths}
    user = given.get("username")
    teacher = Teacher("sa-learn", printable(user or login_name()), scope, is_end_user=bool(user))
    first = list(islice((label for label, box in mailboxes.items() for found in box if isinstance(found, Mail)), 2))
    tally: Tally = Counter()
    if len(first) == 1:
        tally = teach_one_label(args, first[0], mailboxes[first[0]], teacher)
    elif first:
        tally = teach_directly(args, mailboxes, teacher._replace(is_bulk=True))
    else:
        skip = next((found for box in mailboxes.values() for found in box if isinstance(found, Skip)), None)
        complain("found no mail" + (f" ({skip.origin}: {skip.reason})" if skip else ""))
    examined = sum(count for (_, outcome), count in tally.items() if outcome != "skipped")
    changed = sum(count for (_, outcome), count in tally.items() if outcome in _CHANGES)
    if "showdots" in given:
        print("." * examined, file=sys.stderr)
    if "quiet" not in given:
        verb = "Forgot" if "forget" in given else "Learned"
        print(f"{verb} tokens from {changed} message(s) ({examined} message(s) examined)")
    return 0 if examined else 1


def _paths(options: Options) -> dict[str, list[str]]:
    """By label. Standard input is read once."""
    paths: dict[str, list[str]] = {}
    for label, pattern in _targets(options):
        if pattern == "-" and any("-" in each for each in paths.values()):
            continue
        if not (found := _matches(pattern)):
            complain(f"cannot read {pattern}: there is no such file, or no access to it; check the path")
        paths.setdefault(FORGET if "forget" in options.given else label, []).extend(found)
    return paths


def _targets(options: Options) -> Iterator[tuple[str, str]]:
    given, targets, label = options
    yield from targets
    for line in _lines(given["folders"]) if "folders" in given else []:
        classed = _CLASSED.fullmatch(line)
        yield (classed[1], classed[2]) if classed else (label_for(label, "forget" in given), line)
    if "single" in given or not (targets or "folders" in given):
        if sys.stdin and sys.stdin.isatty():
            raise misuse("no mail was given; name a PATH or pipe a message in")
        yield label_for(label, "forget" in given), "-"


def _lines(name: str) -> list[str]:
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
            lines = file.read().removeprefix(b"\xef\xbb\xbf").splitlines()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path after --folders") from None
    if any(b"\0" in line for line in lines):
        raise misuse(f"{name} is not a list of paths in UTF-8")
    return [os.fsdecode(line) for line in lines if line.strip()]


def _matches(pattern: str) -> list[str]:
    """sa-learn expands patterns itself, and scripts rely on it: `~/Maildir/.Junk/{cur,new}`."""
    if pattern == "-" or os.path.exists(pattern):  # noqa: PTH110 (it never raises)
        return [pattern]
    patterns = [str(expanded(pattern))] if pattern else []
    while any(map(_BRACES.search, patterns)):
        patterns = [each for whole in patterns for each in _alternatives(whole)]
        if len(patterns) > _MOST_ALTERNATIVES:
            raise misuse(f"a path has over {_MOST_ALTERNATIVES} alternatives in braces")
    return [path for each in patterns for path in sorted(glob.glob(each))]  # noqa: PTH207


def _alternatives(pattern: str) -> list[str]:
    if not (braces := _BRACES.search(pattern)):
        return [pattern]
    return [pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(",")]
