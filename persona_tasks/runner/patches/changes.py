"""Turns a stored patch back into each file's version before and after."""

import dataclasses
import io
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.patches import stored
from persona_tasks.runner.patches.stored import Patch, Version
from persona_tasks.system.disk import remove_tree
from persona_tasks.system.git import BareRepository
from persona_tasks.system.text import as_utf8
from persona_tasks.system.tokens import mask

_MOST_NAMED, _NAME_CHARS = 20, 150


@dataclass
class Changes:
    """By paths from the workspace. A new file has no old version, and a deleted one no new."""

    old: dict[str, Version] = field(default_factory=dict)
    new: dict[str, Version] = field(default_factory=dict)
    renames: dict[str, str] = field(default_factory=dict)  # each new path's old one
    already_there: Collection[str] = ()  # an earlier task's paths that it did not have to change

    def __contains__(self, path: str) -> bool:
        return path in self.old or path in self.new


def changes_of(patch: Patch, temp: Path) -> Changes:
    """The new versions come from the diff itself, so what is applied is what was shown."""
    about = stored.about(io.BytesIO(patch.bases))
    if about.redacted:
        raise refusal("A key was redacted in the patch, so it would write a marker", about.redacted)
    if not patch.diff:
        return Changes(already_there=about.already_there)
    remove_tree(temp)
    repository = BareRepository(temp)
    old = dict(stored.old_versions(io.BytesIO(patch.bases)))
    stored.commit(repository, "old", old.items())
    repository.run("read-tree", "old")
    repository.run("apply", "--cached", "--whitespace=nowarn", given=patch.diff)
    changes = _within(_staged(repository, old), about.prefix)
    return dataclasses.replace(changes, already_there=about.already_there)


def refusal(cause: str, paths: Collection[str], code: Code = Code.APPLY_REFUSED) -> TaskError:
    names = [mask(as_utf8(path))[-_NAME_CHARS:] for path in sorted(paths)[:_MOST_NAMED]]
    more = f" and {len(paths) - len(names)} more" if len(paths) > len(names) else ""
    return TaskError(code, f"{cause}: {', '.join(names)}{more}. No file was changed.")


def _staged(repository: BareRepository, old: dict[str, Version]) -> Changes:
    listed = repository.output("diff-index", "--cached", "--find-renames", "-z", "old")
    fields, changes, wanted = iter(os.fsdecode(listed).split("\0")[:-1]), Changes(), []
    for summary in fields:
        _, mode, _, blob, status = summary.split()
        source = path = next(fields)
        if status.startswith("R"):
            changes.renames[path := next(fields)] = source
        if status != "A":
            changes.old[source] = old[source]
        if status != "D":
            wanted.append((path, int(mode, 8), blob))
    names = "".join(f"{blob}\n" for _, _, blob in wanted).encode()
    blobs = io.BytesIO(repository.output("cat-file", "--batch", given=names))
    for path, git_mode, _ in wanted:
        size = int(blobs.readline().split()[2])
        changes.new[path] = Version(git_mode, blobs.read(size + 1)[:-1])
    return changes


def _within(changes: Changes, prefix: str) -> Changes:
    lead = "" if prefix == "." else f"{prefix}/"
    paths = changes.old.keys() | changes.new.keys()
    if outside := [
        path for path in paths if not path.startswith(lead) or {"", "..", "."} & {*path.split("/")}
    ]:
        raise refusal("The patch changes files outside the workspace", outside)
    return Changes(
        {path.removeprefix(lead): version for path, version in changes.old.items()},
        {path.removeprefix(lead): version for path, version in changes.new.items()},
        {new.removeprefix(lead): old.removeprefix(lead) for new, old in changes.renames.items()},
    )
