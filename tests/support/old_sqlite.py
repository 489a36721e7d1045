"""Makes every Python process of a test use the oldest SQLite that is supported, Debian 11's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.support.rig import need
from tests.support.user import REAL_ENVIRONMENT

VERSION = "3.34.0"

# Python's module takes the library that is loaded already. It may have been built to call newer
# functions, which we never use, so it must bind them lazily.
_SITE = """\
import ctypes, os, sys
ctypes.CDLL({library!r})
flags = sys.getdlopenflags()
sys.setdlopenflags(os.RTLD_LAZY)
import sqlite3
sys.setdlopenflags(flags)
"""


def python_path():
    """A value for PYTHONPATH, which commands pass on to daemons and runners."""
    need("Linux", sys.platform == "linux")
    folder = Path(sys.prefix, f"sqlite-{VERSION}")
    library, site = folder / "lib/libsqlite3.so.0", folder / "site"
    with FileLock(f"{folder}.lock"):
        if not (site / "sitecustomize.py").exists():
            need("micromamba", shutil.which("micromamba"))
            options = ["--yes", "--quiet", "--no-deps", "--prefix", folder, "-c", "conda-forge"]
            subprocess.run(
                ["micromamba", "create", *options, f"sqlite={VERSION}"],
                env=REAL_ENVIRONMENT,
                check=True,
            )
            site.mkdir()
            (site / "sitecustomize.py").write_text(_SITE.format(library=str(library)))
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    asking = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    found = subprocess.check_output(asking, env=os.environ | {"PYTHONPATH": path}, text=True)
    need("a Python that links SQLite dynamically", found.strip() == VERSION)
    return path
