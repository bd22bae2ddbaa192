"""Checks of an installation. They change nothing, each has a time limit, and a failed one stops no other."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from spamfilter.daemon import doors
from spamfilter.doctor import access, configuration, network, store
from spamfilter.doctor.findings import Finding, Level, examine
from spamfilter.settings.load import overridden
from spamfilter.settings.schema import Settings


class Doctor:
    def __init__(self, report: Callable[[str, Finding], None], user: str | None, seconds: float) -> None:
        """`report` gets each finding with its subject. `user` is the daemon's, and `seconds` limits one check."""
        self._report, self._user, self._seconds = report, user, seconds
        self.worst = Level.OK

    def run(self, file: Path | None, load: Callable[[], Settings], given_store: str | None) -> None:
        if self._check("configuration", configuration.readable, file, load) is Level.PROBLEM:
            if given_store:
                self._check_store(None, overridden(Settings(), "store", location=given_store))
            self._skip("the rest", "it depends on the configuration")
            return
        settings = load()
        can_start = self._check("configuration", configuration.sensible, file, settings) is not Level.PROBLEM
        self._check_store(file, settings)
        if can_start:
            self._check_network(settings)
        else:
            self._skip("listeners", "the daemon cannot start with this configuration")

    def _check_store(self, file: Path | None, settings: Settings) -> None:
        self._check("permissions", access.permissions, file, settings, self._user)
        self._check("lock", store.check_lock, settings, self._seconds / 3)
        if self._check("store", store.integrity, settings, self._seconds / 2) is Level.OK:
            self._check("training", store.training, settings)
            self._check("feedback", store.check_bursts, settings)
        else:
            self._skip("training", "it needs a sound store")

    def _check_network(self, settings: Settings) -> None:
        addresses, patience = doors.addresses(settings), self._seconds / 3
        levels = [self._check(door, network.listener, door, it, settings, patience) for door, it in addresses.items()]
        if Level.OK in levels:
            self._check("daemon", store.in_use, settings)
        if "proxy" in addresses:
            self._check("next hop", network.next_hop, addresses["proxy"], settings, patience)

    def _check(self, subject: str, check: Callable[..., Iterator[Finding]], *given: object) -> Level:
        found = examine(partial(check, *given), self._seconds)
        for finding in found:
            self._report(subject, finding)
        level = max((finding.level for finding in found), default=Level.OK)
        self.worst = max(self.worst, level)
        return level

    def _skip(self, subject: str, reason: str) -> None:
        self._report(subject, Finding(Level.SKIPPED, reason))
