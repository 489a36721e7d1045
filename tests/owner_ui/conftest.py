import contextlib

import pytest

from tests.owner_ui.filling import HOSTILE, fill
from tests.support.rig import Rig


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    """A daemon with hostile text in every field of learning, and the pages that show it."""
    with contextlib.closing(Rig(tmp_path_factory.mktemp("learned"))) as rig:
        yield rig, fill(rig, HOSTILE)
