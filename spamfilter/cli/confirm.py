from argparse import ArgumentParser, Namespace

from spamfilter.cli.history import add_filters, selected
from spamfilter.engine.status import existing_store
from spamfilter.settings.load import load
from spamfilter.store.fit_state import DUE
from spamfilter.store.history import confirm_labels


def arguments(parser: ArgumentParser) -> None:
    add_filters(parser)


def run(args: Namespace) -> None:
    settings = load(args.config, args.store)
    selection = selected(args, settings)
    with existing_store(settings) as store:
        count = confirm_labels(store, selection)
        store.refit_models(DUE)
    print(f"{count} confirmed" if count else "no end user's label matches; see `spamfilter history --contradicted`")
