"""The hosts that `connect` knows, by the name of their command."""

from persona_tasks.connect import claude, codex, dsh, opencode
from persona_tasks.connect.host import Host

HOSTS: dict[str, Host] = {"dsh": dsh, "codex": codex, "opencode": opencode, "claude": claude}
COMMAND_HOOKS = {"codex": codex.HOOKS, "claude": claude.HOOKS}
