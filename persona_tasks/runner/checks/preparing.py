"""What a check is given: its worker's tools and sandbox, without keys and without the network."""

from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Origin
from persona_tasks.home import Home
from persona_tasks.runner import temp_link
from persona_tasks.runner.copies.isolating import source_for
from persona_tasks.runner.drivers.command import CommandWorker
from persona_tasks.runner.folder import CheckSpec, RunFolder
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.sandbox import planning
from persona_tasks.runner.user_tools import places
from persona_tasks.runner.worker import ProgramWorker, Worker
from persona_tasks.system import git, variables

_TOOLS = (*variables.BASIC, *variables.TOOLCHAINS, *variables.TOOL_SETTINGS)


def checker_for(worker: Worker, receipt: Receipt, home: Home) -> CommandWorker:
    """For a resolved worker. Raises if the task's check could not run."""
    if receipt.repairs and not worker.is_agent:
        raise TaskError(
            Code.INVALID, "repairs needs an agent, which can take another turn. Leave it out."
        )
    git.program()
    given = variables.own(variables.BASIC) | receipt.environment | worker.env
    names = (*_TOOLS, *(variables.NETWORK if worker.check_network else ()))
    env = {name: variables.without_login(given[name]) for name in names if name in given}
    program = worker if isinstance(worker, ProgramWorker) else CommandWorker(command=("sh",))
    return CommandWorker(
        command=("/bin/sh",),
        env=env,
        sandbox=program.sandbox,
        network=worker.check_network or not program.sandbox,
        readable=(*program.readable, *program.writable),
        hidden=program.hidden,
    ).with_sandbox(home)


def check_spec(
    worker: Worker, receipt: Receipt, workspace: Path, home: Home, folder: RunFolder
) -> CheckSpec:
    """It also fills the check's home. `folder` is the check's own."""
    checker, private = checker_for(worker, receipt, home), PrivateHome(folder.home, folder.cache)
    places.prepare_home(private)
    plan = None
    if checker.is_confined:
        plan = planning.plan_around(checker, workspace, home, folder, private)
    return CheckSpec(
        command=str(receipt.check),
        repairs=receipt.repairs,
        timeout_seconds=receipt.check_timeout_seconds or worker.check_timeout_seconds,
        needs_approval=receipt.origin is Origin.ASSISTANT and plan is None,
        source=source_for(checker, workspace, home),
        read_only=receipt.read_only,
        home=str(home.path),
        environment={"HOME": str(folder.home)} | temp_link.variables(folder) | checker.env,
        caches=[own.name for own in private.caches],
        sandbox=plan,
    )
