import pytest

from tests.support.user import confined_rig


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with confined_rig(tmp_path_factory.mktemp("confined")) as rig:
        yield rig


@pytest.fixture
def rig(tmp_path):
    with confined_rig(tmp_path) as made:
        yield made


@pytest.fixture
def fresh(shared, request):
    """The shared daemon, with an empty workspace."""
    shared.workspace = shared.user / "projects" / request.node.name.replace("/", "-")[:60]
    shared.workspace.mkdir(parents=True)
    return shared
