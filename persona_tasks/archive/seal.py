"""Rewrite a finished pack with full chunks, and a footer that spares readers the scan."""

from pathlib import Path

from persona_tasks.archive.commit import CommitWriter
from persona_tasks.archive.layout import HEADER_BYTES, Directory, Notes, Totals, encode_header
from persona_tasks.archive.reader import Reader
from persona_tasks.system import replacing, write_at

# A read decodes one commit's index, so these bound the cost of a read in a task of any size.
_COMMIT_ENTRIES = 1024
_COMMIT_BYTES = 8 * 1024 * 1024


def write_sealed(path: Path, reader: Reader, notes: Notes) -> None:
    task_id, directory = reader.task_id, Directory()
    with replacing(path) as fd:
        writer = CommitWriter(fd, task_id, HEADER_BYTES, 1, Totals())
        for document in reader.documents():
            writer.begin(document.entry)
            for piece in reader.pieces(document):
                writer.write(piece)
            is_full = (
                len(writer.entries) >= _COMMIT_ENTRIES or writer.content_bytes >= _COMMIT_BYTES
            )
            if is_full or document.ordinal + 1 == reader.totals.documents:
                # The first commit repeats the notes, so that they outlive a lost footer.
                commit = writer.finish(Notes() if directory.offsets else notes)
                directory.add(commit.offset, commit.index.totals)
                writer = CommitWriter(
                    fd, task_id, commit.end, commit.number + 1, commit.index.totals
                )
        footer = writer.finish(notes, directory)
        write_at(fd, encode_header(task_id, footer.offset), 0)
