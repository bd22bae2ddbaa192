"""The jobs that work on the whole store."""

import sys
from argparse import Namespace

from spamfilter.cli import backup, complain
from spamfilter.cli.restore import restore_from
from spamfilter.cli.sa_learn.options import Options
from spamfilter.engine.scanner import Scanner
from spamfilter.engine.status import open_for_reading
from spamfilter.errors import UsageError
from spamfilter.settings.load import load
from spamfilter.settings.schema import Settings
from spamfilter.store.backup import clear
from spamfilter.store.fit_state import DUE
from spamfilter.store.history import Selection, User, undo
from spamfilter.store.lessons import ACTIVE
from spamfilter.store.store import Store, exists
from spamfilter.store.upkeep import keep_up


def do(job: str, options: Options, args: Namespace, scope: str) -> int:
    given, settings = options.given, load(args.config, args.store)
    if options.label or "forget" in given:
        complain(f"--{job} learns nothing, as in SpamAssassin; learn in a run of its own")
    if job == "dump":
        return _dump(given[job], settings, scope)
    if job == "clear":
        _clear(settings, given.get("username", ""), scope)
    elif job == "backup":
        backup.run(Namespace(config=args.config, store=args.store, file="-"))
    elif job == "restore":
        if "username" in given:  # or a loop over users would leave everyone with the last one's file
            raise UsageError("--restore works on the model that all users share; leave out --username")
        done = restore_from(given[job], settings, replace=True)
        if sys.stderr.isatty() and "quiet" not in given:
            print(done, file=sys.stderr)
    else:
        with Store.open(settings) as store:
            store.sync()
            if job == "force-expire":
                keep_up(store, settings)
            store.refit_models(DUE)
    return 0


def _clear(settings: Settings, user: str, scope: str) -> None:
    if user and not scope:
        raise UsageError("users.enabled is off, so --clear would empty everyone's model; leave out --username for that")
    if exists(settings.store.locate()):
        with Store.open(settings) as store:
            if scope:
                undo(store, Selection(user=User(scope, is_called=lambda _: False)))
            else:
                clear(store)


def _dump(what: str, settings: Settings, scope: str) -> int:
    if what in ("", "all", "data"):
        raise UsageError(f"--dump {what or 'all'} is not supported, as tokens are only hashes; use --dump magic")
    if what != "magic":
        complain(f"there is no --dump {what}; use --dump magic")
        return 1
    with open_for_reading(settings) as store:
        model = Scanner(settings, repairs_index=True).get_model(scope)
        (ham, spam), imported = model.totals, model.view.imported
        tokens = sum(map(len, model.view.live_rows()))
        ((oldest, newest),) = store.ledger.database.run(
            f"SELECT min(time), max(time) FROM lessons WHERE state = {ACTIVE} AND scope IN ('', ?)", [scope]
        )
    facts = {
        "bayes db version": 3,
        "nspam": spam + imported.spam,
        "nham": ham + imported.ham,
        "ntokens": tokens + imported.tokens,
        "oldest atime": int(oldest or 0),
        "newest atime": int(newest or 0),
        "last journal sync atime": 0,
        "last expiry atime": 0,
        "last expire atime delta": 0,
        "last expire reduction count": 0,
    }
    for name, value in facts.items():
        print(f"0.000 {0:10} {value:10} {0:10}  non-token data: {name}")
    return 0
