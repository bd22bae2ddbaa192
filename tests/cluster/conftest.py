import pytest

from spamfilter.settings.location import Location
from spamfilter.store.fit_state import CHANGED
from spamfilter.store.store import Store
from tests.store.conftest import mail  # noqa: F401
from tests.store.letters import teach
from tests.support.postgresql import new_database, postgresql  # noqa: F401


@pytest.fixture
def url(new_database):  # noqa: F811
    return new_database()


@pytest.fixture
def node(url, tmp_path, mail):  # noqa: F811
    """A store on `url` that has learned the first 60 ham and 60 spam of `mail`."""
    with Store(Location(tmp_path / "first", url)) as store:
        teach(store, mail[0:120:2], "ham", "train")
        teach(store, mail[1:120:2], "spam", "train")
        store.refit_models(CHANGED)
        yield store


@pytest.fixture
def other(node, url, tmp_path):
    with Store(Location(tmp_path / "second", url)) as store:
        yield store
