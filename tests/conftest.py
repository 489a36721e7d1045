import contextlib
import re

import pytest
from hypothesis import HealthCheck, settings

from tests.support.archives import open_archive
from tests.support.browser import chromium
from tests.support.forks import forking
from tests.support.model import Model
from tests.support.rig import Rig
from tests.support.user import become

pytest.register_assert_rewrite("tests.support.worker_cases", "tests.support.steering_cases")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no process is left with one at the end."""
    items.sort(
        key=lambda item: not re.search(r"/(crash|e2e|owner_ui|remote)/|walk", item.location[0])
    )


@pytest.fixture(scope="session", autouse=True)
def quick_starts(tmp_path_factory):
    """The tests' user has an empty home, so that no worker gets your settings or caches."""
    with pytest.MonkeyPatch.context() as patch:
        become(patch, tmp_path_factory.mktemp("user"))
        with forking():
            yield


@pytest.fixture
def rig(tmp_path):
    """A daemon of this test's own. It starts at the first call."""
    with contextlib.closing(Rig(tmp_path)) as made:
        yield made


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One daemon for a file's tests that leave it as they found it."""
    with contextlib.closing(Rig(tmp_path_factory.mktemp("shared"))) as made:
        yield made


@pytest.fixture(scope="module")
def unconfined(tmp_path_factory):
    """As `shared`, with workers that have `sandbox = false`."""
    with contextlib.closing(Rig(tmp_path_factory.mktemp("unconfined"))) as made:
        yield made.unconfine()


@pytest.fixture(scope="module")
def model():
    with Model() as server:
        yield server
        server.shutdown()


@pytest.fixture
def archive(tmp_path):
    with contextlib.closing(open_archive(tmp_path / "home")) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started
