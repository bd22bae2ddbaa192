from argparse import ArgumentParser, Namespace

from spamfilter.cli import complain
from spamfilter.cli.history import add_filters, selected
from spamfilter.errors import DiskFullError, UsageError
from spamfilter.settings.load import load
from spamfilter.store import imported
from spamfilter.store.fit_state import DUE
from spamfilter.store.history import Selection, undo
from spamfilter.store.store import Store


def arguments(parser: ArgumentParser) -> None:
    add_filters(parser)
    parser.add_argument("--dry-run", action="store_true", help="only count; `history` lists the same lessons")


def run(args: Namespace) -> None:
    settings = load(args.config, args.store)
    selection = selected(args, settings)
    with Store.open(settings, access="remove") as store:
        if imported.SOURCE in selection.sources:
            _undo_import(store, selection, args.dry_run)
            return
        lessons, reinstated = undo(store, selection, args.dry_run)
        if lessons and not args.dry_run:
            try:
                store.refit_models(DUE)
            except DiskFullError as error:
                complain(f"the model is not refitted yet: {error}")
        if store.is_index_stale:
            complain("the disk has no room to update the index, so scores are unchanged; free some space")
    if not lessons:
        print("no lesson matches; see `spamfilter history`")
    elif args.dry_run:
        print(f"{lessons} would be undone, {reinstated} reinstated")
    else:
        print(f"{lessons} undone, {reinstated} reinstated")


def _undo_import(store: Store, selection: Selection, dry_run: bool) -> None:
    if selection != Selection([], [imported.SOURCE]):
        raise UsageError("an import is undone whole; give --source import alone")
    if (tokens := store.view.imported.tokens) and not dry_run:
        with store.writing() as ledger:
            imported.save(ledger, imported.Imported())
    print(f"{tokens} imported tokens {'would be ' * dry_run}removed")
