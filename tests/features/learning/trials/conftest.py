import contextlib

import pytest

from tests.support.learning import Project
from tests.support.proving import settings
from tests.support.rig import WORKERS, Rig


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with contextlib.closing(Rig(tmp_path_factory.mktemp("proving"))) as made:
        # Some cases leave a mark in their project, for the test to see.
        sh = WORKERS["sh"] | {"writable": [str(made.workspace)]}
        made.configure({"sh": sh}, learning=settings(made))
        made.source = made.run("echo 'no network: pass --offline'")
        yield made


@pytest.fixture
def project(daemon):
    return Project(daemon, daemon.source)
