import contextlib

import pytest

from tests.support.learning import Project
from tests.support.rig import Rig

ECHO = {"echo": {"driver": "command", "command": ["cat"]}}


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """Tests keep to their own projects, so all that a process runs can share it."""
    with contextlib.closing(Rig(tmp_path_factory.mktemp("learning"))) as made:
        made.configure(ECHO)
        yield made


@pytest.fixture(scope="session")
def source(daemon):
    return daemon.run("echo 'The build needs 中文 fonts; the port was taken by another server.'")


@pytest.fixture
def project(daemon, source):
    return Project(daemon, source)
