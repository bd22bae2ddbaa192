"""Find bursts: runs of one end user's labels in which the model contradicts more than the budget."""

import shlex
import time
from datetime import datetime
from typing import NamedTuple

from spamfilter.store.influence import DISPUTED_LABEL_BUDGET
from spamfilter.store.ledger import Ledger
from spamfilter.store.lessons import ACCEPTED, ACTIVE
from spamfilter.store.schema import CONTRADICTED, IN_SHARED_BY_END_USER

MAX_GAP_SECONDS = 3600  # A longer pause between two labels ends a run.
MAX_AGE_SECONDS = 30 * 86400
_ACTIVE_AND_SHARED = f"{IN_SHARED_BY_END_USER} AND state = {ACTIVE}"


class Burst(NamedTuple):
    user: str
    start_time: float
    end_time: float
    label_count: int
    contradicted_count: int

    def format_undo_command(self, is_ongoing: bool = False) -> str:
        words = ["spamfilter", "undo", f"--user={self.user}", "--since", _format_time(self.start_time)]
        return shlex.join(words if is_ongoing else [*words, "--until", _format_time(self.end_time + 0.001)])


def _format_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp - 0.000001).astimezone().isoformat(timespec="milliseconds")


def find_user_bursts(ledger: Ledger, user_hash: int) -> list[Burst]:
    """Return the recent bursts of one user, oldest first."""
    runs: list[Burst] = []
    for label_time, actor, standing in ledger.database.run(
        f"SELECT time, actor, standing FROM lessons WHERE user_hash = ? AND {_ACTIVE_AND_SHARED} AND time > ? "
        "ORDER BY time",
        [user_hash, time.time() - MAX_AGE_SECONDS],
    ):
        if not runs or label_time - runs[-1].end_time > MAX_GAP_SECONDS:
            runs.append(Burst(actor, label_time, label_time, 0, 0))
        run = runs[-1]
        contradicted_count = run.contradicted_count + int(standing != ACCEPTED)
        runs[-1] = Burst(run.user, run.start_time, label_time, run.label_count + 1, contradicted_count)
    return [run for run in runs if run.contradicted_count > DISPUTED_LABEL_BUDGET and run.user]


def find_bursts(ledger: Ledger) -> list[Burst]:
    """Return the recent bursts of all users, the largest first."""
    users = ledger.database.run(
        f"SELECT user_hash FROM lessons WHERE {CONTRADICTED} AND {_ACTIVE_AND_SHARED} "
        f"GROUP BY user_hash HAVING count(*) > {DISPUTED_LABEL_BUDGET}"
    )
    bursts = [burst for (user_hash,) in users for burst in find_user_bursts(ledger, user_hash)]
    return sorted(bursts, key=lambda burst: -burst.contradicted_count)
