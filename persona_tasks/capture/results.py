"""Archives a run's patch and its check's attempts. Each step can be repeated after a crash."""

from collections.abc import Iterator
from pathlib import Path

from persona_tasks.archive.pack.layout import CHUNK_BYTES, CheckNote, Notes, PatchNote
from persona_tasks.archive.task import NewDocument, TaskArchive
from persona_tasks.contract.terms import Kind, PatchState
from persona_tasks.runner.checks import log as check_log
from persona_tasks.runner.checks.log import Attempt
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.patches import making, reading, stored
from persona_tasks.runner.patches.stored import Patch
from persona_tasks.system.redaction import Secrets


def has_new_checks(task: TaskArchive, folder: RunFolder) -> bool:
    note = task.pack.notes.check
    return folder.checks.is_file() and folder.checks.stat().st_size > (note.cursor if note else 0)


def collect_checks(task: TaskArchive, folder: RunFolder) -> None:
    """Like a report, they are stored even past the budget."""
    note = task.pack.notes.check
    for attempt, cursor in check_log.read(folder.checks, note.cursor if note else 0):
        _add_attempt(task, attempt, cursor)


def has_patch(folder: RunFolder) -> bool:
    """A local run has a copy to make it from. A machine sends it ready-made, before its end."""
    return folder.copy.is_whole or (folder.bases.exists() and folder.end.exists())


def collect_patch(task: TaskArchive, folder: RunFolder, secrets: Secrets) -> None:
    if folder.copy.is_whole:
        making.make(folder, secrets)
    folder.patch.touch(0o600)  # a machine sends no empty part
    with folder.patch.open("rb") as diff, folder.bases.open("rb") as bases:
        files, about = list(reading.files_of(diff)), stored.about(bases)

    def notes(ordinal: int) -> Notes:
        added, removed = sum(each.added for each in files), sum(each.removed for each in files)
        count = len({each.path for each in files})
        state = PatchState.PENDING if files else PatchState.EMPTY
        more = (about.redactions, tuple(about.left_out))
        return Notes(patch=PatchNote(ordinal, count, added, removed, state, *more))

    both = [_document(Kind.PATCH, folder.patch), _document(Kind.PATCH_BASES, folder.bases)]
    task.add_documents(both, notes)


def stored_patch(task: TaskArchive, note: PatchNote) -> Patch:
    reader = task.reader()
    return Patch(*(reader.read(reader.document(note.ordinal + each)) for each in (0, 1)))


def _add_attempt(task: TaskArchive, attempt: Attempt, cursor: int) -> None:
    earlier = task.pack.notes.check
    texts = ((Kind.CHECK, attempt.output), (Kind.EARLIER_REPORT, attempt.report))

    def notes(ordinal: int) -> Notes:
        latest = ordinal if attempt.output is not None else earlier.ordinal if earlier else None
        redactions = attempt.redactions + (earlier.redactions if earlier else 0)
        facts = (attempt.number, attempt.state, attempt.exit_code, attempt.problem)
        return Notes(check=CheckNote(cursor, *facts, latest, redactions))

    documents = [NewDocument(kind, len(text), [text]) for kind, text in texts if text is not None]
    task.add_documents(documents, notes, past_budget=True)


def _document(kind: Kind, path: Path) -> NewDocument:
    def pieces() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    return NewDocument(kind, path.stat().st_size, pieces())
