"""The daemon as a command starts it. It closes its stdout once it serves, or says there why not."""

import os
import sys

from persona_tasks.system.loading import lasting_imports

with lasting_imports():
    import msgspec

    from persona_tasks.contract.errors import Code, TaskError
    from persona_tasks.daemon.main import log, serve
    from persona_tasks.home import Home


def _serve_detached(home: Home) -> None:
    """Leave the starting command's process tree, which its host may kill as a whole."""
    if os.fork():
        os._exit(0)
    os.setsid()
    try:
        serve(home, detached=True)
    except Exception as error:
        if not isinstance(error, TaskError):
            log.exception("the daemon failed")
            error = TaskError(Code.INTERNAL, f"The daemon failed to start. Read {home.log}.")
        sys.stdout.buffer.write(msgspec.json.encode(error.failure()))
        sys.exit(1)


if __name__ == "__main__":
    _serve_detached(Home(sys.argv[1]))
