"""Starting a process quickly."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the collector away from modules, which live as long as the process.

    Searching them for garbage, while they load and again at exit, takes about a third of the
    time of an SDK's import. Use this only near a process's start: it exempts all that exists.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def defer_models() -> None:
    """Have pydantic build a model when it is first used. An SDK defines hundreds, and we use few.

    It holds for the whole process, so it is for our own programs and never for the library.
    """
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
