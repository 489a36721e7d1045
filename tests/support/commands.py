"""Runs a command in this process, which is much quicker than starting one."""

from click.testing import CliRunner

from persona_tasks.cli.main import commands


def run_here(rig, *arguments, code=0, **more):
    line = ["--home", str(rig.home.path), *map(str, arguments)]
    done = CliRunner().invoke(commands, line, catch_exceptions=False, **more)
    assert done.exit_code == code, done.output
    return done
