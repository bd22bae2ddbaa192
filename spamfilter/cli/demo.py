"""Each step is checked, so the demo is also a test of an installation."""

import json
import shlex
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from email import message_from_bytes
from email.message import EmailMessage
from pathlib import Path
from tempfile import TemporaryDirectory

from spamfilter.demo import letters
from spamfilter.demo.rig import DemoError, Rig
from spamfilter.shipped import shipped

_LEARNING_SECONDS = 1.2  # the daemon sees a command's learning within a second


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--keep", action="store_true", help="leave the proxy running until Ctrl-C")
    parser.epilog = "The demo has a configuration and a store of its own, and leaves yours alone."


def run(args: Namespace) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # raising while a child starts would orphan it
        signal.signal(number, lambda caught, _: signals.append(caught))
    if args.config or args.store:
        _say("The demo works in a scratch folder, so --config and --store are left alone.\n")
    with TemporaryDirectory(prefix="spamfilter-demo-") as folder:
        rig = Rig(Path(folder), signals)
        _train(rig)
        with rig.serving():
            _filter_and_correct(rig)
            if args.keep:
                _keep(rig)
    _say("\nDone; the scratch folder is removed." + ("" if args.keep else " Add --keep to try mail of your own."))


def _say(*lines: str) -> None:
    print(*lines, sep="\n   ", flush=True)


def _train(rig: Rig) -> None:
    _say("1. Train on the sample corpus", "$ spamfilter train --ham ham.mbox --spam spam.mbox")
    corpus = shipped("corpus")
    report = rig.run("train", "--ham", corpus / "ham.mbox", "--spam", corpus / "spam.mbox")
    _show(report)
    if not json.loads(rig.run("status", "--json"))["ready"]:
        raise DemoError("training left the filter untrained")


def _filter_and_correct(rig: Rig) -> None:
    _say("\n2. Start the proxy", f"$ spamfilter serve --listen {rig.proxy} --relay {rig.sink}")
    _deliver(rig, "3. A colleague writes", letters.HAM, "ham")
    _deliver(rig, "4. So does a thief", letters.SPAM, "spam")
    mistake = _deliver(rig, "5. A mistake: you want this shop's offers", letters.OFFER, "spam", "unsure")
    _say("\n6. Correct it, with the proxy still running", f"$ spamfilter mark ham {mistake.relative_to(rig.folder)}")
    _show(rig.run("mark", "ham", mistake))
    rig.watch(_LEARNING_SECONDS)
    _deliver(rig, "7. The shop's next offer gets through", letters.NEXT_OFFER, "ham")


def _show(report: str) -> None:
    for line in report.splitlines():
        _say(f"   {line}")


def _deliver(rig: Rig, title: str, letter: EmailMessage, *expected: str) -> Path:
    path = rig.send(letter)
    arrived = message_from_bytes(path.read_bytes())
    shown = ("Subject", "X-Spam-Flag", "X-Spam-Probability", "X-Spam-Verdict", "X-Spam-Reason")
    _say(f"\n{title}", *(f"{name}: {arrived[name]}" for name in shown if name in arrived))
    if arrived["X-Spam-Verdict"] not in expected:
        raise DemoError(f"that verdict should have been {' or '.join(expected)}; please report it")
    return path


def _keep(rig: Rig) -> None:
    (rig.folder / "try.eml").write_bytes(letters.SPAM.as_bytes())
    command = f"{shlex.quote(sys.executable)} -m spamfilter"
    with suppress(KeyboardInterrupt):
        _say(
            "\nThe proxy runs until you press Ctrl-C. In another terminal, try:",
            f"cd {shlex.quote(str(rig.folder))}",
            f"curl -s smtp://{rig.proxy} --mail-from you@example.org --mail-rcpt {letters.RECIPIENT} -T try.eml",
            "head inbox/5.eml serve.log",
            f"{command} mark ham --config config.yaml inbox/5.eml",
            f"{command} check --config config.yaml inbox",
        )
        while True:
            rig.watch(0.5)
