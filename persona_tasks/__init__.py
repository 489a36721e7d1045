"""Run an AI persona's delegations at most once, archive everything, read back what is needed."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from persona_tasks.client import Client
    from persona_tasks.contract.errors import TaskError
    from persona_tasks.tools.navigation import project_navigation

__all__ = ["Client", "TaskError", "project_navigation"]

_MODULES = {
    "Client": "client",
    "TaskError": "contract.errors",
    "project_navigation": "tools.navigation",
}


def __getattr__(name: str) -> object:
    # Every runner imports this package, and should not pay for an HTTP client.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
