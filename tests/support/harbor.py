"""Harbor's own ATIF models, pinned, without the rest of what Harbor needs."""

import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.support.rig import need
from tests.support.user import REAL_ENVIRONMENT

PACKAGE = "harbor==0.26.0"


def trajectory_model():
    """Install Harbor inside the virtual environment, once, and return its `Trajectory`."""
    folder = Path(sys.prefix, "pip", PACKAGE.replace("==", "-"))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        marker = folder / "installed"
        # Harbor asks for Python 3.12, which its models do not need.
        options = ["--quiet", "--no-deps", "--ignore-requires-python", "--upgrade"]
        install = [sys.executable, "-m", "pip", "install", *options, "--target", folder, PACKAGE]
        if not marker.exists() and subprocess.run(install, env=REAL_ENVIRONMENT).returncode == 0:
            marker.touch()
    need(PACKAGE, marker.exists())
    sys.path.append(str(folder))
    from harbor.models.trajectories import Trajectory

    return Trajectory
