"""How soon an isolated task starts, against a git worktree of the same repository."""

import random
import time
from statistics import median

from tests.support.rig import need_sandbox
from tests.support.timing import timed
from tests.support.user import git, repository, write

FILES, PACKAGE_FILES = 20_000, 50_000
ROUNDS = 7


def test_a_start_in_a_copy_against_git_worktree_add(benchmark, figure, rig):
    """Ours runs from the call to the worker's first command, so it includes runner and sandbox."""
    need_sandbox()
    chance = random.Random(1)

    def source():
        lines = min(2000, int(chance.lognormvariate(4, 1)))
        return "".join(
            f"value_{chance.getrandbits(24)} = compute({n}, 'text')\n" for n in range(lines)
        )

    files = {f"src/{n // 400}/{n // 20}/{n}.py": source() for n in range(FILES)}
    project = repository(rig.workspace, files | {".gitignore": "node_modules\n"})
    git(project, "gc")
    write(project, {f"node_modules/{n // 25}/{n}.js": "x" * 2000 for n in range(PACKAGE_FILES)})

    def ours():
        asked = time.time()
        card = rig.run("date +%s.%N; cat node_modules/0/0.js >&2", isolate=True)
        assert card["patch"]["state"] == "empty"
        return float(rig.report(card)) - asked

    def rounds():
        rig.run("true")
        return [
            (ours(), timed(git, project, "worktree", "add", "--detach", rig.folder / f"tree-{n}"))
            for n in range(ROUNDS)
        ]

    start, worktree = map(median, zip(*benchmark.pedantic(rounds, rounds=1), strict=True))
    figure("start in a copy, seconds", start)
    figure("start in a copy / git worktree add", start / worktree, at_most=2)
