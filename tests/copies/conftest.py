import copy
import uuid

import pytest

from tests.support.rig import UNCONFINED, WORKERS, Rig, need_sandbox
from tests.support.user import IDENTITY, become, write

MOVED = {f"free-{name}": WORKERS[name] | UNCONFINED for name in ("sh", "acp")}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        become(patch, user := tmp_path_factory.mktemp("user"))
        write(user, {".gitconfig": IDENTITY, ".config/git/ignore": "*.mine\n"})
        made = Rig(user)
        made.configure(MOVED)
        yield made
        made.close()


@pytest.fixture
def here(daemon):
    """The file's daemon, with a workspace of this test's own."""
    own = copy.copy(daemon)
    own.workspace = daemon.workspace / uuid.uuid4().hex[:8]
    own.workspace.mkdir()
    return own


@pytest.fixture(params=["", "free-"], ids=["mounted", "moved"])
def kind(request):
    """What a worker's name starts with: in the sandbox, or outside it."""
    if not request.param:
        need_sandbox()
    return request.param
