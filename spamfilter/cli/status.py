import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from spamfilter.cli.parser import named
from spamfilter.engine.status import status_of, try_update_index
from spamfilter.errors import printable
from spamfilter.settings.load import load
from spamfilter.store.expiry import PROTECTED_DAYS

_IMPORTED = "{ham} ham, {spam} spam, {tokens} tokens from SpamAssassin; weight {weight:.0%}"
_OVER_LIMIT = (
    f"; the store is over it. Manual lessons under {PROTECTED_DAYS} days old and the last of a class never expire: "
    "raise store.max_size, or take some back with `spamfilter undo`"
)


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--user", metavar="NAME", type=named, help="also count this user's own lessons")


def run(args: Namespace) -> None:
    settings = load(args.config, args.store)
    try_update_index(settings)
    status = status_of(settings, args.user or "")
    if args.json:
        print(json.dumps(status._asdict()))
        return
    lines = {
        "store": printable(status.store) + ("" if status.size else " (not created yet)"),
        "ham": status.ham,
        "spam": status.spam,
        "ready": "yes" if status.ready else f"no; {status.advice}",
        **({"imported": _IMPORTED.format_map(status.imported)} if status.imported else {}),
        "auto-learned": status.auto_learned,
        "limited": status.limited,
        "categories": _listed(status.categories) or "none",
        "users": status.users,
        **({"this user": _listed(status.user)} if status.user else {}),
        "size": _mebibytes(status.size),
        "limit": _mebibytes(status.limit) + _OVER_LIMIT * status.over_limit,
        "expired": status.expired,
    }
    for name, value in lines.items():
        print(f"{name + ':':14}{value}")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {label}" for label, count in counts.items())


def _mebibytes(size: int) -> str:
    return f"{size / (1 << 20):.1f} MiB"
