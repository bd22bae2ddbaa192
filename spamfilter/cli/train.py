from argparse import ArgumentParser, Namespace
from contextlib import suppress

from spamfilter.cli.parser import add_teacher, named
from spamfilter.cli.teaching import report, teach_directly, warn_if_user_models_are_off
from spamfilter.engine.teacher import category_named
from spamfilter.errors import DataError, UsageError
from spamfilter.mailboxes import Mailbox, get_opposite_paths
from spamfilter.policy.users import scope_of


def arguments(parser: ArgumentParser) -> None:
    add_teacher(parser)
    for label in ("ham", "spam"):
        parser.add_argument(
            f"--{label}",
            nargs="+",
            action="extend",
            metavar="PATH",
            help=f"{label}: mail files, folders, IMAP URLs or -",
        )
    parser.add_argument(
        "--category",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "PATH"),
        help="a named class, its mail",
    )
    parser.add_argument("--relabel", action="store_true", help="also replace labels that people have marked")
    imap = parser.add_argument_group("IMAP", "A PATH may be imaps://USER@HOST/FOLDER, or imap:// for STARTTLS.")
    imap.add_argument(
        "--imap-password-file", metavar="FILE", type=named, help="holds the password (or set SPAMFILTER_IMAP_PASSWORD)"
    )
    imap.add_argument("--imap-ca-file", metavar="FILE", type=named, help="trust these authorities, not the system's")
    imap.add_argument("--imap-all", action="store_true", help="also read the mail that earlier runs have read")


def run(args: Namespace) -> None:
    paths = {label: given for label in ("ham", "spam") if (given := getattr(args, label))}
    for name, *given in args.category:
        if not given:
            raise UsageError(f"--category {name} has no mail; give a PATH after the name")
        paths.setdefault(category_named(name), []).extend(given)
    if not paths:
        raise UsageError("nothing to learn; give --ham PATH, --spam PATH or both")
    if sum(given.count("-") for given in paths.values()) > 1:
        raise UsageError("standard input can be read only once; give - to one option")
    if any(_is_imap(path) for given in paths.values() for path in given):
        _train_with_imap(args, paths)
    else:
        report(teach_directly(args, {label: _open_files(paths, label) for label in paths}), *paths)
    warn_if_user_models_are_off(args)


def _open_files(paths: dict[str, list[str]], label: str) -> Mailbox:
    return Mailbox([path for path in paths[label] if not _is_imap(path)], get_opposite_paths(paths, label))


def _is_imap(path: str) -> bool:
    return path.lower().startswith(("imap:", "imaps:"))


def _train_with_imap(args: Namespace, paths: dict[str, list[str]]) -> None:
    from spamfilter.bulk.feed import Chain, Source
    from spamfilter.mailboxes import imap_bookmarks as bookmarks
    from spamfilter.mailboxes.imap import ImapFolder
    from spamfilter.mailboxes.imap_account import Login, Url
    from spamfilter.settings.load import load

    urls = [(label, Url.parse(path)) for label, given in paths.items() for path in given if _is_imap(path)]
    if len({url.host for _, url in urls}) > 1:
        raise UsageError("one password would go to several IMAP hosts; train from each host in a run of its own")
    settings, login = load(args.config, args.store), Login(args.imap_password_file, args.imap_ca_file)
    sources: dict[str, list[Source]] = {label: [_open_files(paths, label)] for label in paths}
    wanted = {bookmarks.name_of(url, label, scope_of(args.user or "")): (label, url) for label, url in urls}
    since = {} if args.imap_all else bookmarks.load(settings, list(wanted))
    ends = {}
    for name, (label, url) in wanted.items():
        folder = ImapFolder(url, login, since.get(name))
        sources[label].append(folder)
        ends[name] = folder.end
    tally = teach_directly(args, {label: Chain(parts) for label, parts in sources.items()})
    bookmarks.save(settings, ends)
    with suppress(DataError):  # finding no new mail is no fault
        report(tally, *paths)
