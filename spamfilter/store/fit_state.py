"""The `fits` table: what has changed in each model since its corrections were last fitted."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from spamfilter.store.database import Database
from spamfilter.store.lessons import CATEGORIES, SHARED_SCOPE

DUE_FRACTION = 0.1  # A fit is due once this fraction of a model's records has changed,
MIN_DUE_CHANGES = 10  # but not for fewer changes than this.
MIN_LEASE_SECONDS = 10
LEASE_SECONDS_PER_RECORD = 0.002

# SQL conditions that select models to fit.
CHANGED = "change_count > 0"
OUTDATED = f"change_count >= {MIN_DUE_CHANGES} AND change_count >= {DUE_FRACTION} * record_count"
DUE = f"(urgent_count > 0 OR {OUTDATED})"
CONVERTED = "is_converted = 1"


class FitState(NamedTuple):
    fit_count: int = 0
    record_count: int = 0  # At the last fit.
    change_count: int = 0
    urgent_count: int = 0  # Changes that make a fit due at once, such as removals.
    drift: float = 0.0  # The signed sum of the online alphas.
    unpropagated_count: int = 0  # Changes to the shared model since users' models were last made due.


class FitStates:
    """Call the methods that change the table inside a write transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_state(self, scope: str) -> FitState:
        rows = self._database.run(f"SELECT {', '.join(FitState._fields)} FROM fits WHERE scope = ?", [scope])
        return FitState(*rows[0]) if rows else FitState()

    def find_scopes(self, condition: str, skip_leased: bool = False) -> list[str]:
        """Return the scopes that meet the SQL `condition`, the shared one first."""
        query = f"SELECT scope FROM fits WHERE {condition} AND (lease_end < ? OR ? = 0)"
        return sorted(scope for (scope,) in self._database.run(query, [time.time(), int(skip_leased)]))

    def count_changes(self, scopes: Iterable[str], is_urgent: bool = False) -> None:
        """Count one change for each item of `scopes`."""
        self._database.run_many(
            "INSERT INTO fits (scope, change_count, urgent_count) VALUES (?, ?, ?) ON CONFLICT (scope) DO UPDATE SET "
            "change_count = fits.change_count + excluded.change_count, "
            "urgent_count = fits.urgent_count + excluded.urgent_count",
            [(scope, count, int(is_urgent)) for scope, count in Counter(scopes).items() if scope != CATEGORIES],
        )

    def set_drift(self, scope: str, drift: float) -> None:
        self._database.run("UPDATE fits SET drift = ? WHERE scope = ?", [drift, scope])

    def take_lease(self, scope: str) -> None:
        """Tell other processes that a fit of `scope` is in progress. The lease saves work and is not a lock."""
        state = self.get_state(scope)
        seconds = MIN_LEASE_SECONDS + LEASE_SECONDS_PER_RECORD * (state.record_count + state.change_count)
        self._database.run("UPDATE fits SET lease_end = ? WHERE scope = ?", [time.time() + seconds, scope])

    def record_fit(self, scope: str, snapshot: FitState, record_count: int) -> None:
        """Record a fit that read its records at `snapshot`. Later changes stay pending."""
        self._database.run(
            "UPDATE fits SET fit_count = fit_count + 1, record_count = ?, change_count = change_count - ?, "
            "urgent_count = urgent_count - ?, drift = drift - ?, lease_end = 0, is_converted = 0 WHERE scope = ?",
            [record_count, snapshot.change_count, snapshot.urgent_count, snapshot.drift, scope],
        )
        if scope == SHARED_SCOPE:  # Users' corrections are fitted on top of the shared model.
            unpropagated_count = snapshot.unpropagated_count + snapshot.change_count
            if unpropagated_count >= DUE_FRACTION * snapshot.record_count:
                unpropagated_count = 0
                self.count_changes(self.find_scopes("scope != ''"), is_urgent=True)
            self._database.run("UPDATE fits SET unpropagated_count = ? WHERE scope = ''", [unpropagated_count])

    def delete_scope(self, scope: str) -> None:
        self._database.run("DELETE FROM fits WHERE scope = ?", [scope])

    def reset_states(self, is_converted: bool) -> None:
        """Start again after every record was replaced. `is_converted`: they came from format 1."""
        ((fit_count,),) = self._database.run("SELECT coalesce(max(fit_count), 0) + 1 FROM fits")  # Voids running fits.
        self._database.run("DELETE FROM fits")
        self._database.run(
            "INSERT INTO fits (scope, fit_count, record_count, change_count, is_converted) "
            f"SELECT scope, {fit_count}, count(*), 1, {int(is_converted)} FROM lessons "
            "WHERE scope != ? GROUP BY scope",
            [CATEGORIES],
        )
