import time

import numpy as np
import pytest

from spamfilter.engine.learning import learn
from spamfilter.engine.reading import specimen_of
from spamfilter.engine.selection import selection_of, user_named
from spamfilter.engine.teacher import Teacher
from spamfilter.errors import UsageError
from spamfilter.store.history import Selection, delete_user, history, undo
from spamfilter.store.lessons import ACCEPTED
from spamfilter.store.store import Store
from spamfilter.store.table import HAM, KEY, SPAM
from tests.store.letters import letter, scores, teach


def teach_as(store, messages, label, *teacher):
    return learn(store, [(specimen_of(raw, "[SPAM]"), label) for raw in messages], Teacher(*teacher))


def entries(store, most=10_000, **filters):
    return list(history(store, selection_of(**filters), most))


def counts(view):
    rows = np.concatenate(list(view.live_rows()))[:, [KEY, HAM, SPAM]]
    return sorted(rows.tolist()), view.totals.tolist()


def test_history_is_newest_first_and_filtered(store):
    teach_as(store, [letter(1)], "spam", "auto-trap", "daemon")
    between = time.time()
    teach_as(store, [letter(1)], "ham", "mark", "Ann+x@Example.com")
    teach_as(store, [letter(2)], "spam", "report", "root", "ann@example.com")
    own, shared, trapped = entries(store, 3)
    assert own[2:] == ("spam", "root", "ann@example.com", "report", "<2@example.com>", ACCEPTED, True)
    assert (shared.in_force, trapped.in_force) == (True, False)
    assert entries(store, user="ANN@example.com") == list(history(store, Selection(since=between), 9)) == [own, shared]
    assert entries(store, sources=["auto"]) == entries(store, ids=[str(trapped.id)]) == [trapped]
    assert entries(store, sources=["Auto", "mark"], user="ann@example.com") == [shared]
    assert (len(entries(store, since="1h")), entries(store, until="1h"), entries(store, user="bob")) == (123, [], [])


def test_undo_reinstates_the_newest_lesson_left(store, mail):
    before = scores(store.view, mail)
    teach(store, mail[:1], "spam")
    relabelled = scores(store.view, mail)
    for label in ("ham", "spam", "ham"):
        teach(store, mail[:1], label, "report")
    for source, undone, expected in (("report", (3, 1), relabelled), ("mark", (1, 1), before)):
        assert undo(store, Selection(sources=[source]), dry_run=True) == undone
        assert scores(store.view, mail) != expected
        assert undo(store, Selection(sources=[source])) == undone
        assert scores(store.view, mail) == expected


def test_undoing_auto_learning_gives_the_counts_of_a_store_without_any(store):
    letters = [letter(number, 10) for number in range(1200)]

    def by_hand():
        teach(store, letters[:8:2], "spam")
        teach(store, letters[1:8:2], "ham")

    by_hand()
    expected = counts(store.view)
    undo(store, Selection(sources=["mark"]))
    for index, source in enumerate(["auto-verdict", "auto-outgoing", "auto-trap", "auto-upstream"]):
        teach(store, letters[index::4], "spam", source)
    by_hand()
    assert len(entries(store)) == 1328
    auto = Selection(sources=["auto"])
    assert undo(store, auto, dry_run=True) == undo(store, auto) == (1200, 0)
    assert counts(store.view) == expected
    assert undo(store, Selection(sources=["mark"])) == (8, 0)
    assert counts(store.own_view) == ([], [0, 0])


def test_undo_needs_a_filter(store):
    with pytest.raises(UsageError, match="nothing was chosen"):
        undo(store, selection_of([], []))
    assert undo(store, selection_of(user="nobody")) == (0, 0)
    assert len(entries(store)) == 120


def test_a_deleted_user_leaves_no_trace(store, location, mail):
    for start in range(0, 600, 100):
        own = [letter(number, 5).replace(b"@example", b"@private") for number in range(start, start + 100)]
        teach_as(store, own, "spam", "mark", "root", "zebedee")
        teach_as(store, [letter(start + n, 5) for n in range(50)], "ham", "mark", "Zebedee+junk")
    teach_as(store, [letter(1)], "spam", "mark", "ann", "ann")
    before = scores(store.view, mail)
    with Store(location) as other:
        assert delete_user(other, user_named("ZEBEDEE")) == (600, 300)
    assert (entries(store, user="zebedee"), len(entries(store))) == ([], 421)
    assert scores(store.fresh_view(), mail) == before
    on_disk = b"".join(path.read_bytes() for path in location.folder.rglob("*") if path.is_file())
    assert b"ebedee" not in on_disk and b"@private" not in on_disk


def test_text_that_a_database_cannot_hold_is_escaped(store):
    odd = "?%s'\0\ud800é"
    learn(store, [(specimen_of(letter(1), "")._replace(message_id=odd), "spam")], Teacher("mark", odd))
    (entry,) = entries(store, sources=["mark"])
    assert entry.actor == entry.message_id == r"?%s'\x00\ud800é"
    assert undo(store, Selection(sources=[odd])) == (0, 0)
