import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from persona_tasks.archive.pack.layout import CHUNK_BYTES
from tests.support.archives import append, contents, new_task, snapshot

# Repeats carry a short drawn text across several chunk edges, at every alignment.
long_texts = st.builds(
    lambda pad, text, count: "x" * pad + text * count,
    st.integers(0, 3),
    st.text(min_size=1, max_size=12),
    st.sampled_from([1, 7, 9_000, 33_000]),
)


def pages(reader, document, max_chars):
    offsets = range(0, document.entry.chars, max_chars)
    return [reader.text(document, offset, max_chars) for offset in offsets]


@given(text=long_texts, max_chars=st.integers(700, 8000), seal=st.booleans())
def test_pages_of_any_text_rejoin_to_its_sha(archive, text, max_chars, seal):
    task = new_task(archive)
    append(task, b"before", text.encode(), b"after")
    task.add_report(text.encode())
    if seal:
        task.seal()
    reader = task.reader()
    for document in (reader.document(2), reader.document(4)):
        found = pages(reader, document, max_chars)
        assert all(len(page) == max_chars for page in found[:-1])
        assert (
            hashlib.sha256("".join(found).encode()).hexdigest() == reader.describe(document).sha256
        )
        assert "".join(found) == text


@given(data=st.data(), pattern=st.binary(min_size=1, max_size=9))
def test_any_byte_range_matches_the_source(archive, data, pattern):
    content = pattern * 25_000
    task = new_task(archive)
    ordinal = snapshot(task, content)
    start = data.draw(st.integers(0, len(content)))
    end = data.draw(st.integers(start, len(content) + 5))
    reader = task.reader()
    document = reader.document(ordinal)
    assert reader.read(document, start, end) == content[start:end]


@pytest.mark.parametrize("bytes_before_edge", [1, 2, 3, 4])
def test_an_emoji_across_a_chunk_edge_is_one_character(archive, bytes_before_edge):
    at = CHUNK_BYTES - bytes_before_edge
    task = new_task(archive)
    ordinal = snapshot(task, ("a" * at + "😀e\u0301z").encode())
    reader = task.reader()
    document = reader.document(ordinal)
    found = [reader.text(document, at + step, 1) for step in range(-1, 5)]
    assert found == ["a", "😀", "e", "\u0301", "z", ""]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (b"", "utf8"),
        (b"\xef\xbb\xbftext\r\n", "utf8"),
        (b"nul\0", "binary"),
        (b"\xff", "binary"),
        ("cut 😀".encode()[:-1], "binary"),
    ],
)
def test_a_snapshot_is_text_only_if_it_is_utf8_without_nul(archive, content, encoding):
    task = new_task(archive)
    ordinal = snapshot(task, content)
    reader = task.reader()
    assert reader.describe(reader.document(ordinal)).encoding == encoding
    assert contents(task)[ordinal] == content


def test_sealing_shrinks_the_pack_and_changes_no_document(archive):
    task = new_task(archive)
    for number in range(1500):
        append(task, b'{"type":"delta","text":"%d"}' % number)
    snapshot(task, bytes(range(256)) * 1000)
    reader = task.reader()
    before = [reader.describe(document) for document in reader.documents()], contents(task)
    size_before = task.pack.end
    task.seal()
    reader = task.reader()
    assert (
        [reader.describe(document) for document in reader.documents()],
        contents(task),
    ) == before
    assert [event.seq for event in reader.events(1020)] == list(range(1021, 1501))
    assert task.pack.end < size_before / 10


def test_a_snapshot_of_a_sealed_task_only_appends(archive):
    task = new_task(archive)
    task.seal()
    path = archive.home.pack(task.task_id)
    before = path.read_bytes()
    snapshot(task, b"later")
    assert path.read_bytes().startswith(before)
    assert contents(task) == [b"prompt", b"later"]
